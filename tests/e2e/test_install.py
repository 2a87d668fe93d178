"""The package as users get it: outside the checkout, in an environment of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
INSTALLED_NAMES = """
from importlib.metadata import files
print(*sorted({file.parts[0] for file in files("oloproof-pipeline") if file.suffix == ".py"}))
"""
INSTALLED_FILES = "from importlib.metadata import files; print(*files('oloproof-pipeline'), sep='\\n')"


def run(*command, cwd):
    done = subprocess.run([str(part) for part in command], cwd=cwd, capture_output=True, text=True, timeout=1500)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_works_when_installed(tmp_path, source):
    clone, python = tmp_path / "clone", tmp_path / "env/bin/python"
    run("git", "clone", "--quiet", CHECKOUT, clone, cwd=tmp_path)
    shipped = run("git", "ls-files", "oloproof_pipeline", cwd=clone).splitlines()
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, clone, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run(python, "-m", "pip", "install", "--quiet", "-c", clone / "constraints.txt", requirement, cwd=tmp_path)
    shutil.rmtree(clone)

    assert run(python, "-c", INSTALLED_NAMES, cwd=tmp_path).split() == ["oloproof", "oloproof_pipeline"]
    assert set(shipped) <= set(run(python, "-c", INSTALLED_FILES, cwd=tmp_path).splitlines())
    assert "workbench" in run(python.with_name("oloproof"), "--help", cwd=tmp_path)
    assert "The candidate may ship." in run(python.with_name("oloproof"), "demo", cwd=tmp_path)


def test_the_package_and_the_quick_commands_load_nothing_heavy(catalogue):
    catalogue.evaluate()
    script = """
import shlex, sys, oloproof
assert not {"dagster", "duckdb", "scipy", "pyarrow"} & set(sys.modules)
from oloproof_pipeline.cli.app import invoke
for command in ("gate latest", "inspect latest", "compare latest latest", "runs", "sql 'FROM runs'",
                "labels export latest --criterion caption_ok --sample 3"):
    assert invoke(shlex.split(command)) == 0, command
print("dagster" in sys.modules)
"""
    assert run(sys.executable, "-c", script, cwd=catalogue.root).endswith("False\n")
