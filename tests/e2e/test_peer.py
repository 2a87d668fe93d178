"""A project and a script that are written for the Oloproof package give the same figures here.

The figures below are that package's. Where `make bench` has installed it, it is run too, and held to them.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.projects import Catalogue

PEER = Path(os.environ.get("OLOPROOF_PEER", Path(__file__).parents[2] / ".bench")) / "bin"
BOTH = [
    pytest.param(Path(sys.executable).parent, id="here"),
    pytest.param(PEER, id="peer", marks=pytest.mark.skipif(not PEER.exists(), reason="the package is not installed")),
]
pytestmark = pytest.mark.slow

COUNTER = """
    from oloproof import current_case

    def count(case):
        number = case["number"]
        current_case().usage(input_tokens=5, output_tokens=1, cost_usd=0.001)
        return {"count": number + (number % 5 == 0), "word": "odd" if number == 4 else "fine"}
"""
SCRIPT = """
    import json, sys
    from pathlib import Path

    from PIL import Image

    from oloproof import assert_gate, current_case, evaluate, evaluate_comparison, media_file, system
    from oloproof.evaluators import ImageMatchesReference, MediaCheck, RubricJudge, evaluator

    @evaluator(criterion="length", value_type="score", score_range=(0, 20))
    def length(case):
        return len(case.output["caption"])

    def thumbnailer(wide):
        @system(name=f"wide-{wide}", records=["media/v1"])
        def thumbnail(case):
            photo = Path(case["photo"])
            path = Path(f"thumb-{wide}-{photo.name}").absolute()
            number = int(photo.stem[1:])
            with Image.open(photo) as picture:
                picture.rotate(180 * (number == 7)).resize((80, 60) if number < wide else (64, 48)).save(path)
            current_case().media([media_file(path)])
            return {"caption": f"Product {number}"}
        return thumbnail

    model = {"provider": "openai_compatible", "base_url": sys.argv[1], "model": "double", "media": "output"}
    evaluators = [
        MediaCheck(criterion="fits", max_width=64),
        ImageMatchesReference(criterion="same_photo", reference_field="photo"),
        RubricJudge(criterion="caption_ok", rubric_file="rubric.md", **model),
    ]
    given = {"dataset": "cases.jsonl", "policy": "release.yaml"}
    result = evaluate(system=thumbnailer(3), evaluators=[*evaluators, length], **given)
    try:
        assert_gate(result)
        raised = False
    except AssertionError:
        raised = True
    systems = {"candidate_system": thumbnailer(0), "baseline_system": thumbnailer(10)}
    compared = evaluate_comparison(**systems, dataset="cases.jsonl", evaluators=evaluators[:1], policy="compare.yaml")
    print(json.dumps({
        "metrics": {
            m.metric: [m.scope, round(m.estimate, 4), round(m.interval.lower, 4), round(m.interval.upper, 4),
                       m.n_observed, m.n_missing]
            for m in result.metrics if m.metric != "length"
        },
        "length": [m.estimate for m in result.metrics if m.metric == "length"],
        "decisions": {d.rule_id: d.state for d in result.decisions},
        "gate": [result.gate.release_action, result.gate.exit_code, raised],
        "failures": sorted(case.scenario.id for case in result.failures()),
        "compared": [compared.comparison.differences[0].estimate, compared.comparison.gate.release_action],
    }))
"""


class Counter(BaseHTTPRequestHandler):
    def do_POST(self):
        number = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["number"]
        body = json.dumps({"count": number + (number % 5 == 0), "word": "odd" if number == 4 else "fine"}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Counter) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/count"
        server.shutdown()


def run(folder, *command):
    # That package keeps keys in the home folder.
    quiet = os.environ | {"DO_NOT_TRACK": "1", "HOME": str(folder.root)}
    return subprocess.run(list(map(str, command)), cwd=folder.root, capture_output=True, text=True, env=quiet)


@pytest.mark.parametrize("programs", BOTH)
@pytest.mark.parametrize("way", ["http", "callable"])
def test_a_project_with_every_shared_key(tmp_path, judge, service, way, programs):
    folder = Catalogue(tmp_path, size=0)
    folder.write("app.py", COUNTER)
    system = {"http": {"url": service, "version": "7"}} if way == "http" else {"callable": "app:count", "version": "7"}
    judge.decide = lambda request: request.input["number"] != 9
    rows = [
        {"id": f"n{n}", "input": {"number": n}, "expected": {"count": n}, "metadata": {"large": n > 16}}
        for n in range(20)
    ]
    folder.write("cases.jsonl", rows)
    model = {"provider": "openai_compatible", "base_url": judge.url, "model": "double"}
    folder.configure(
        system={"name": "counter", **system},
        replicates=2,
        evaluators=[
            {"type": "exact_match", "criterion": "exact", "field": "count"},
            {"type": "regex", "criterion": "worded", "field": "word", "pattern": "fine"},
            {"type": "rubric_judge", "criterion": "apt", "rubric_text": "The count is apt.", **model},
        ],
        metrics=[
            {"id": "p95", "type": "quantile", "source": "latency_ms", "quantile": 0.95},
            {"id": "all_ok", "type": "every_criterion", "criteria": ["exact", "worded"]},
            {"id": "reliable", "type": "every_replicate", "criterion": "exact"},
        ],
        slices=["metadata.large"],
        min_slice_support=5,
        suite_role="release",
        pricing=[{"model": "double", "input_per_mtok": 1, "output_per_mtok": 4}],
        # That package takes a limit on tokens or dollars only for a system that reports them.
        budget={"model_calls": 100} | ({} if way == "http" else {"tokens": 100_000, "usd": 5}),
        egress=["judge_rationales"],
    )
    rules = [{"id": "mostly", "metric": "all_ok", "min": 0.3}, {"id": "steady", "metric": "reliable", "min": 0.95}]
    folder.write("release.yaml", {"version": 1, "rules": rules})

    done = run(folder, programs / "oloproof", "run", "--policy", "release.yaml")

    assert done.returncode == 1, done.stdout + done.stderr
    lines = [line.replace("│", " ").split() for line in done.stdout.splitlines()]
    shown = {words[0]: words[1] for words in lines if len(words) > 2 and words[1][0].isdigit()}
    rates = {"exact": "80.0%", "worded": "95.0%", "apt": "95.0%", "all_ok": "75.0%", "reliable": "80.0%"}
    assert rates.items() <= shown.items(), done.stdout
    # That package lists a quantile over replicates, but does not compute it.
    assert "p95" in shown or programs == PEER


@pytest.mark.parametrize("programs", BOTH)
def test_a_script_with_a_closure_checks_and_a_judge(tmp_path, judge, programs):
    folder = Catalogue(tmp_path, size=20)
    judge.decide = lambda request: request.output["caption"] != "Product 9"
    folder.write("script.py", SCRIPT)
    rules = [{"id": "fits", "metric": "fits", "min": 0.8}, {"id": "same", "metric": "same_photo", "min": 0.7}]
    folder.write("release.yaml", {"version": 1, "rules": rules})
    folder.write("compare.yaml", {"version": 1, "rules": [{"id": "better", "metric": "fits", "kind": "superiority"}]})

    done = run(folder, programs / "python", "script.py", judge.url)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "metrics": {
            "fits": ["global", 0.85, 0.6211, 0.9679, 20, 0],
            "same_photo": ["global", 0.95, 0.7513, 0.9987, 20, 0],
            "caption_ok": ["global", 0.95, 0.7513, 0.9987, 20, 0],
        },
        "length": [9.5],
        "decisions": {"fits": "INSUFFICIENT_EVIDENCE", "same": "PASS"},
        "gate": ["BLOCK", 3, True],
        "failures": ["c0", "c1", "c2", "c7", "c9"],
        "compared": [0.5, "ALLOW"],
    }
