"""A full disk, a judge that dies, and commands that run at once."""

import os
import random
import subprocess
import threading
from collections import Counter

import pytest

from tests.support.projects import Catalogue


@pytest.fixture
def small_disk(tmp_path, monkeypatch):
    """A file system of 8 MB, which holds the store."""
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("only root on Linux can mount a small disk")
    monkeypatch.setenv("OLOPROOF_HOME", str(disk / "store"))
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, leave=0):
    facts = os.statvfs(disk)
    (disk / "ballast").write_bytes(bytes(max(0, facts.f_bavail * facts.f_frsize - leave)))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_full_disk_stops_the_run_with_its_cause_and_harms_nothing(catalogue, small_disk, seed):
    earlier = catalogue.cli("run", "--json").json["run_id"] if seed % 2 else None
    catalogue.draw("c0", 100)
    fill(small_disk, random.Random(seed).randrange(250_000 if earlier else 900_000) * (seed > 1))

    with catalogue.spawn("run") as process:
        out, errors = process.communicate(timeout=120)

    assert process.returncode == 5, out + errors
    assert "Traceback" not in errors
    assert "no space left on" in (out + errors).lower()
    if earlier:
        assert catalogue.cli("inspect", earlier).code == 0
    (small_disk / "ballast").unlink()
    again = catalogue.cli("run")
    assert again.code == 0, again.out + again.err
    assert set(catalogue.verdicts("caption_ok").values()) == {"pass"}
    assert {status for (status,) in catalogue.sql("SELECT status FROM runs")} <= {"completed", "stopped"}


@pytest.mark.slow
def test_a_disk_that_fills_in_mid_run_stops_the_paid_calls(tmp_path, judge, small_disk):
    project = Catalogue(tmp_path / "project", judge.url, 200)
    project.configure(concurrency={"judge": 1})
    judge.delay = 0.05

    def decide(request):
        if judge.calls == 30:
            fill(small_disk)
        return True

    judge.decide = decide
    stopped = project.cli("run")

    assert stopped.code == 5
    assert "no space left on" in (stopped.out + stopped.err).lower()
    assert judge.calls < 60
    (small_disk / "ballast").unlink()
    judge.delay = 0
    assert project.cli("run").code == 0
    assert judge.calls < 200 + 30


@pytest.mark.slow
def test_a_judge_that_dies_halfway_leaves_missing_cases_which_alone_are_asked_again(tmp_path, judge):
    project = Catalogue(tmp_path, judge.url, 12)
    project.configure(concurrency={"judge": 1})
    rules = [{"id": "captions", "metric": "caption_ok", "max_failures": 0}]
    project.write("release.yaml", {"version": 1, "require_validated_evaluators": False, "rules": rules})

    def decide(request):
        if judge.calls == 6:
            (death := threading.Thread(target=judge.stop)).start()
            death.join()
        return True

    judge.decide = decide
    assert project.cli("run").code == 3
    assert Counter(project.verdicts("caption_ok").values()) == {"pass": 5, "missing": 7}

    judge.start()
    assert project.cli("run").code == 0
    assert judge.calls == 6 + 7


@pytest.mark.slow
@pytest.mark.parametrize("runs", [2, 4])
def test_first_runs_at_once_all_finish_and_pay_once_a_case(catalogue, judge, runs):
    judge.delay = 0.2
    processes = [catalogue.spawn("run") for _ in range(runs)]
    said = [process.communicate(timeout=180) for process in processes]

    assert [process.returncode for process in processes] == [0] * runs, said
    assert sorted(catalogue.executed) == catalogue.ids
    assert judge.calls == 6
    whole = "SELECT count(*) FROM verdicts JOIN runs USING (run_id) WHERE runs.status = 'completed' GROUP BY run_id"
    assert catalogue.sql(whole) == [(18,)] * runs


@pytest.mark.slow
def test_labels_are_imported_and_a_gate_is_decided_while_a_run_is_at_work(catalogue, judge):
    first = catalogue.evaluate().run_id
    sheet = catalogue.label("caption_ok")
    catalogue.write("rubric.md", "Pass when the caption is true.")
    asked, release = threading.Event(), threading.Event()
    judge.decide = lambda request: asked.set() or release.wait(60)

    with catalogue.spawn("run") as process:
        assert asked.wait(60)
        imported, gate = catalogue.cli("labels", "import", sheet), catalogue.cli("gate", first)
        unfinished = catalogue.cli("gate", "latest")
        release.set()
        process.communicate(timeout=60)

    assert (imported.code, gate.code, unfinished.code, process.returncode) == (0, 0, 5, 0)
    assert catalogue.sql("SELECT count(*) FROM labels") == [(6,)]
    assert catalogue.sql("SELECT DISTINCT status FROM runs") == [("completed",)]
