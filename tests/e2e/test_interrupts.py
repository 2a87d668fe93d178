"""Ctrl-C ends a command with exit 5, wherever in an import it falls."""

import subprocess
import sys

import pytest

COMMAND = """
import signal
import time

from oloproof_pipeline.cli import app, main


class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)


def build_app(names):
    {interrupted}
    for _ in range(2000):
        time.sleep(0.01)
    raise SystemExit(0)


print("kept", end="")
app.build_app = build_app
main()
"""


@pytest.mark.parametrize(
    "interrupted",
    ['exec("signal.raise_signal(signal.SIGINT)")', "Finalised()"],
    ids=["in generated code, as of a dataclass", "in a finaliser"],
)
def test_an_interrupt_gives_exit_5_and_loses_no_output(tmp_path, interrupted, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    (tmp_path / "command.py").write_text(COMMAND.format(interrupted=interrupted))
    ended = subprocess.run([sys.executable, "-m", "command"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout, ended.stderr) == (5, "kept", "Stopped: interrupted.\n")
