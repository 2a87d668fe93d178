"""The tutorial and the demo, as a new user meets them."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.projects import Folder

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
STEP_END = "=== end of a step"


def words(text):
    return " ".join(text.split())


@pytest.mark.slow
def test_the_tutorials_commands_print_what_it_says(tmp_path):
    steps = re.findall(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", TUTORIAL.read_text("utf-8"), re.DOTALL)
    script = "".join(f"{commands}echo '{STEP_END}'\n" for commands, _ in steps)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=environment, process_group=0, **pipes) as shell:
        try:
            said = shell.communicate(timeout=240)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

    assert len(steps) == 9
    assert "Error" not in said
    for (commands, promised), printed in zip(steps, said.split(STEP_END), strict=False):
        for line in promised.splitlines():
            assert words(line) in words(printed), f"{commands}\n{printed}"
    assert said.count(STEP_END) == len(steps)


@pytest.mark.slow
def test_the_demo_ends_in_allow_twice_and_keeps_its_first_take(tmp_path):
    folder = Folder(tmp_path)
    for take in ("demo", "demo/take-2"):
        with folder.spawn("demo", "demo") as process:
            said, errors = process.communicate(timeout=300)
        assert process.returncode == 0, said + errors
        assert re.findall(r"^Gate: (\w+)", said, re.MULTILINE) == ["BLOCK", "BLOCK", "ALLOW", "ALLOW"]
        for figure in ("evaluator_not_validated", "kappa 1.000", "+40.0 points [+1.8, +72.7]", f"cd {take}\n"):
            assert figure in said
    assert Folder(tmp_path / "demo").sql("SELECT count(*) FROM runs") == [(2,)]
