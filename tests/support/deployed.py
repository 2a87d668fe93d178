"""Projects for the tests of a deployment."""

import json
import shutil
import time
from dataclasses import asdict, replace

from oloproof_pipeline.project.project import Project
from oloproof_pipeline.store.tables import RUNS
from tests.support.deployment import Loopback
from tests.support.projects import Catalogue, Folder

QUICK = {"interval_s": 1, "settle_s": 0}


def amend_run(folder, run_id, **columns):
    """Store a run's row again, as a run that was started in another way would have left it."""
    with Project(folder.root) as project:
        project.store.write(RUNS, [asdict(replace(project.runs.get(run_id), **columns))], run_id)


class Thumbnails(Catalogue):
    """The catalogue with its thumbnails made elsewhere, so that a changed one stays changed."""

    def __init__(self, root, judge_url):
        super().__init__(root, judge_url)
        shutil.copytree(self.root / "photos", self.root / "thumbs")
        evaluators = self.suite["evaluators"]
        evaluators[0]["max_width"] = 128
        files = {"output": "thumbs/{id}.png", "input": "{input.photo}"}
        self.configure(system={"files": files}, evaluators=evaluators, watch=QUICK)

    def replace(self, case_id, seed):
        """Put another picture in a thumbnail's place, and return the old one's bytes."""
        before = (self.root / f"thumbs/{case_id}.png").read_bytes()
        self.draw("spare", seed)
        (self.root / "photos/spare.png").replace(self.root / f"thumbs/{case_id}.png")
        return before


class Service(Folder):
    """A captioning service that `captioner` answers for. Set `broken` and it gets every case wrong."""

    def __init__(self, root):
        super().__init__(root)
        self.broken, self.delay_s = False, 0
        self.captioner = Loopback(self._caption)

    def _caption(self, method, path, body):
        time.sleep(self.delay_s)
        return 200, json.dumps({"caption": "a blur" if self.broken else body["word"]}).encode(), {}

    def set_up(self, **schedule):
        words = [f"word{number}" for number in range(30)]
        self.write("cases.jsonl", [{"id": w, "input": {"word": w}, "expected": {"caption": w}} for w in words])
        suite = {"project": "captions", "dataset": "cases.jsonl", "watch": QUICK}
        suite["system"] = {"version": "v1", "http": {"url": self.captioner.url}}
        suite["evaluators"] = [{"type": "exact_match", "criterion": "right", "field": "caption"}]
        self.write("oloproof.yaml", suite | {"schedule": {"cron": "* * * * *", "policy": "nightly.yaml", **schedule}})
        rule = {"id": "no-worse", "metric": "right", "kind": "non_inferiority", "margin": 0.2}
        self.write("nightly.yaml", {"version": 1, "rules": [rule]})
