"""The workflow that `init --ci github` writes, and its steps played on a new checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.projects import Catalogue, Folder

PLACES = ("", "evals/product photos", "évals: 'one'")


def steps_of(workflow):
    job = yaml.safe_load(workflow.read_text("utf-8"))["jobs"]["gate"]
    return job["defaults"]["run"]["working-directory"], {step.get("name"): step for step in job["steps"]}


def written(top, place):
    (top / ".git").mkdir()
    done = Folder(top).cli("init", top / place, "--ci", "github")
    assert done.code == 0, done.err
    (workflow,) = (top / ".github/workflows").iterdir()
    return workflow


@pytest.mark.parametrize("place", PLACES)
def test_the_workflow_stands_at_the_top_and_points_at_the_project(tmp_path, place):
    folder, steps = steps_of(written(tmp_path, place))
    assert (tmp_path / folder / "oloproof.yaml").is_file()
    restore, keep = steps["Restore finished work"], steps["Keep finished work"]
    assert restore["with"]["path"] == keep["with"]["path"]
    assert str(Path(folder, ".oloproof")) in keep["with"]["path"].splitlines()
    assert keep["if"].startswith("always()")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
@pytest.mark.parametrize("place", PLACES)
def test_actionlint_finds_nothing(tmp_path, place):
    done = subprocess.run(["actionlint", written(tmp_path, place)], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_project_gains_a_workflow_and_loses_nothing(catalogue):
    before = catalogue.suite
    assert catalogue.cli("init", "--ci", "github").code == 0
    assert catalogue.suite == before
    workflow = catalogue.write(".github/workflows/oloproof.yml", "edited")
    again = catalogue.cli("init", "--ci", "github")
    assert (again.code, workflow.read_text()) == (2, "edited")


@pytest.mark.parametrize(
    ("place", "service", "message"), [("a", "jenkins", "knows github"), ("${{a}}", "github", "Rename")]
)
def test_what_cannot_be_written_is_refused_and_leaves_nothing(tmp_path, place, service, message):
    (tmp_path / ".git").mkdir()
    done = Folder(tmp_path).cli("init", place, "--ci", service)
    assert done.code == 2 and message in done.err
    assert os.listdir(tmp_path) == [".git"]


@pytest.mark.slow
def test_a_second_job_pays_for_nothing_and_committed_validations_count(tmp_path, judge):
    laptop = Catalogue(tmp_path / "laptop", judge.url, size=20)
    laptop.edit("app.py", 'Path("thumbs", photo.name)', "current_case().output_dir / photo.name")
    laptop.write("release.yaml", {"rules": [{"id": "captions", "metric": "caption_ok", "min": 0.5}]})
    laptop.write(".gitignore", "oloproof-outputs/\ncalls.log\nlabels.csv\n__pycache__/\n")
    assert laptop.cli("init", "--ci", "github").code == 0
    laptop.evaluate()
    assert laptop.cli("labels", "import", laptop.label("caption_ok")).code == 0
    assert laptop.cli("evaluators", "validate", "caption_ok", "--by", "qa").code == 0
    # As docs/ci.md has it.
    share = "git add --force .oloproof/tables/{labels,samples,validations}/project"
    commit = "git -c user.name=qa -c user.email=qa@example.com commit -qm Validate"
    subprocess.run(["bash", "-ec", f"git init -q; git add .; {share}; {commit}"], cwd=laptop.root, check=True)
    _, steps = steps_of(laptop.root / ".github/workflows/oloproof.yml")

    def job(name, cached=None):
        checkout, scratch = tmp_path / name, tmp_path / f"{name}-temp"
        subprocess.run(["git", "clone", "-q", laptop.root, checkout], check=True)
        for path in steps["Restore finished work"]["with"]["path"].splitlines() if cached else ():
            shutil.copytree(cached / path, checkout / path, dirs_exist_ok=True)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        runner = {"PATH": path, "RUNNER_TEMP": str(scratch), "GITHUB_STEP_SUMMARY": str(scratch / "summary")}
        command = ["bash", "-ec", steps["Evaluate and gate"]["run"]]
        done = subprocess.run(command, cwd=checkout, env=os.environ | runner, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "Gate: ALLOW" in (scratch / "summary").read_text("utf-8")
        assert sorted(os.listdir(scratch / "oloproof")) == ["junit.xml", "report.html"]
        return checkout

    first = job("first")
    calls = judge.calls
    second = job("second", cached=first)
    assert (first / "calls.log").exists() and not (second / "calls.log").exists()
    assert judge.calls == calls == 40
