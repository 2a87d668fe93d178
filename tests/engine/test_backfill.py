"""`oloproof backfill`."""

import pytest

from tests.support import small
from tests.support.deployed import Thumbnails

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path, judge):
    return Thumbnails(tmp_path / "project", judge.url)


def test_a_judge_added_after_three_runs_is_applied_without_the_system(catalogue, judge):
    evaluators = catalogue.suite["evaluators"]
    catalogue.configure(evaluators=evaluators[:2])
    run_ids = [catalogue.evaluate().run_id for _ in range(3)]
    catalogue.configure(evaluators=evaluators)
    catalogue.write("app.py", "raise SystemExit('never imported')")

    plan = catalogue.cli("backfill", "--criterion", "caption_ok", "--dry-run")
    assert plan.out.endswith("Would give 6 new verdicts over 3 runs, with 6 judge calls. Nothing was judged.\n")
    capped = catalogue.cli("backfill", "--criterion", "caption_ok", "--max-judge-calls", 5)
    assert (capped.code, judge.calls) == (5, 0)

    done = catalogue.cli("backfill", "--criterion", "caption_ok", "--json")
    work = [(run["run_id"], run["computed"], run["release_action"]) for run in done.json["runs"]]
    assert (done.code, work) == (0, list(zip(run_ids, (6, 0, 0), ["ALLOW"] * 3, strict=True)))
    assert catalogue.sql("SELECT observed FROM metrics WHERE metric = 'caption_ok'") == [(6,)] * 3
    assert (len(catalogue.executed), judge.calls) == (6, 6)
    assert "Nothing to do" in catalogue.cli("backfill", "--criterion", "caption_ok").out


def test_a_changed_file_stops_its_own_run_and_a_gone_one_is_missing(project):
    changed = project.evaluate().run_id
    project.replace("c1", seed=99)
    whole = project.evaluate().run_id
    (project.root / "thumbs/c2.png").unlink()
    project.edit("oloproof.yaml", "max_width: 128", "max_width: 100")
    assert f"{changed}: would stop" in project.cli("backfill", "--criterion", "fits", "--dry-run").out

    result = project.cli("backfill", "--criterion", "fits", "--runs", "latest", "latest~1")
    first, second, total = result.out.splitlines()
    assert first.startswith(f"{changed}: stopped: thumbs/c1.png is not the recorded content")
    assert (result.code, second) == (5, f"{whole}: 5 new, 0 reused · Gate: BLOCK")
    assert total.startswith("Backfilled 1 run; 1 stopped")
    assert project.verdicts("fits") == dict.fromkeys(project.ids, "fail") | {"c2": "missing"}
    kept = "SELECT count(DISTINCT evaluator_version) FROM verdicts_history WHERE criterion = 'fits' GROUP BY run_id"
    assert project.sql(f"{kept} ORDER BY run_id") == [(1,), (2,)]
    assert project.sql("SELECT DISTINCT status FROM runs") == [("completed",)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--criterion", "fit"), "Did you mean fits?"),
        (("--criterion", "fits", "same_photo"), "repeat --criterion"),
        (("--criterion", "fits", "--runs", "latest"), "There is no run latest"),
    ],
)
def test_a_mistake_is_refused(project, arguments, words):
    result = project.cli("backfill", *arguments)
    assert (result.code, words in result.err) == (2, True)


def test_a_replaced_input_does_not_stop_the_backfill_of_a_judge_that_never_sees_it(project, judge):
    project.evaluate()
    project.draw("c1", seed=99)
    project.write("rubric.md", "Pass a clear caption.")
    result = project.cli("backfill", "--criterion", "caption_ok", "--json")
    (run,) = result.json["runs"]
    assert (result.code, run["error"], run["computed"], judge.calls) == (0, None, 6, 12)
    # The run's own gate still rests on the old photo.
    assert run["release_action"] == "BLOCK"


def test_a_score_is_backfilled_gated_and_graded_again_without_new_work(tmp_path):
    heard = {"a": "one two three four", "b": "one two tree four", "c": "one"}
    cases = [{"id": name, "input": text, "expected": {"text": heard["a"]}} for name, text in heard.items()]
    any_text = {"type": "regex", "criterion": "ok", "pattern": "one"}
    project = small.project(tmp_path, "def f(case): return {'text': case}", cases, any_text)
    run_id = project.evaluate().run_id
    wer = {"type": "error_rate", "criterion": "wer", "field": "text", "expected_field": "text", "pass_at_most": 0.5}
    project.configure(evaluators=[any_text, wer])
    project.write("release.yaml", {"rules": [{"id": "wer", "metric": "wer.pass_rate", "max_failures": 0}]})
    project.write("app.py", "raise SystemExit('never imported')")

    (done,) = project.cli("backfill", "--criterion", "wer", "--json").json["runs"]
    assert (done["run_id"], done["computed"], done["release_action"]) == (run_id, 3, "BLOCK")
    scores = project.sql("SELECT case_id, score, status FROM verdicts WHERE criterion = 'wer' ORDER BY case_id")
    assert scores == [("a", 0, "pass"), ("b", 0.25, "pass"), ("c", 0.75, "fail")]
    assert project.sql("SELECT estimate FROM metrics WHERE metric = 'wer'") == [(pytest.approx(4 / 12),)]

    project.configure(evaluators=[any_text, wer | {"pass_at_most": 0.8}])
    (done,) = project.cli("backfill", "--criterion", "wer", "--json").json["runs"]
    assert (done["computed"], done["release_action"]) == (0, "ALLOW")
