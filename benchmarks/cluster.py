"""Two Celery workers against one, each held to a core of its own, on a system that only computes.

    python -m benchmarks.cluster [--cases 300]

It needs Linux, two idle cores, Redis and PostgreSQL. A time is that of the whole `oloproof run`.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.cluster import postgres_server, redis_server, worker
from tests.support.projects import COMMAND, Folder

SYSTEM = """
    import time

    def compute(case):
        began = time.thread_time()
        while time.thread_time() - began < 0.5:
            sum(range(10_000))
        return f"done {case['number']}"
"""


def seconds_with(workers: int, cases: int, root: Path) -> float:
    project = Folder(root / f"{workers}-workers")
    project.write("app.py", SYSTEM)
    project.write("cases.jsonl", [{"id": f"c{number}", "input": {"number": number}} for number in range(cases)])
    suite = {"project": "compute", "dataset": "cases.jsonl", "system": {"callable": "app:compute"}}
    suite["evaluators"] = [{"type": "regex", "criterion": "done", "pattern": "done"}]
    suite |= {"cluster": {"broker": "${BROKER}", "shards": workers}, "concurrency": {"system": workers}}
    project.write("oloproof.yaml", suite)
    project.write("release.yaml", {"rules": [{"id": "done", "metric": "done", "max_failures": 0}]})
    with ExitStack() as stack:
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            stack.enter_context(worker(project, f"core-{core}", prefix=["taskset", "--cpu-list", core]))
        began = time.perf_counter()
        done = subprocess.run([*COMMAND, "run"], cwd=project.root, capture_output=True, text=True)
        seconds = time.perf_counter() - began
    executed = project.sql("SELECT count(*) FROM outputs WHERE status = 'ok' AND NOT from_cache")
    if done.returncode or executed != [(cases,)]:
        raise SystemExit(done.stdout + done.stderr)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=300, help="Each takes half a second of processor time.")
    cases = parser.parse_args().cases
    with redis_server() as broker, postgres_server() as database, tempfile.TemporaryDirectory() as folder:
        settings = {"storage": {"postgres": {"postgres_url": database}}, "telemetry": {"enabled": False}}
        Path(folder, "dagster.yaml").write_text(json.dumps(settings))
        os.environ.update(BROKER=broker, DAGSTER_HOME=folder, DAGSTER_DISABLE_TELEMETRY="1")
        one, two = (seconds_with(workers, cases, Path(folder)) for workers in (1, 2))
    print(f"{cases} cases: one worker {one:.1f} s, two workers {two:.1f} s, {one / two:.2f} times as fast")


if __name__ == "__main__":
    main()
