"""The wall time and peak memory of a whole command, with the processes that it starts."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_EVERY_S = 0.1
_QUIET = {"DAGSTER_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float
    exit_code: int
    output: str


def timed(command: Sequence[str | Path], folder: Path, cores: int | None = None) -> Timing:
    """With `cores`, the command and its children are held to so many."""
    if cores:
        command = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores])), *command]
    environment = {k: v for k, v in os.environ.items() if k not in ("DAGSTER_HOME", "OLOPROOF_HOME")} | _QUIET
    with tempfile.TemporaryFile("w+") as output:
        began, peak = time.perf_counter(), 0
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        sample_at = began
        while process.poll() is None:
            if time.perf_counter() >= sample_at:
                peak, sample_at = max(peak, _resident(process.pid)), time.perf_counter() + SAMPLE_EVERY_S
            time.sleep(0.005)
        seconds = time.perf_counter() - began
        output.seek(0)
        return Timing(seconds, peak / 1e6, process.returncode, output.read())


def _resident(pid: int) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        top = psutil.Process(pid)
        for process in (top, *top.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
    return total
