"""The wall time and peak memory of a whole command, with the processes that it starts."""

import itertools
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_EVERY_S = 0.1
SAMPLES_PER_SEARCH = 5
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
    with tempfile.TemporaryFile("w+") as output, ThreadPoolExecutor(1) as sampler:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        ended = threading.Event()
        peak = sampler.submit(_peak_resident, process.pid, ended)
        process.wait()
        seconds = time.perf_counter() - began
        ended.set()
        output.seek(0)
        return Timing(seconds, peak.result() / 1e6, process.returncode, output.read())


def _peak_resident(pid: int, ended: threading.Event) -> int:
    peak, processes = 0, []
    for sample in itertools.count():
        # Finding the children reads every process of the machine, with cycles that the timed command then lacks.
        if sample < SAMPLES_PER_SEARCH or sample % SAMPLES_PER_SEARCH == 0:
            with suppress(psutil.NoSuchProcess):
                top = psutil.Process(pid)
                processes = [top, *top.children(recursive=True)]
        peak = max(peak, sum(map(_resident, processes)))
        if ended.wait(SAMPLE_EVERY_S):
            break
    return peak


def _resident(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0
