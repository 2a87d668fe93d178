"""A shipped example in a folder of its own, driven by the real command."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager

from oloproof_pipeline.examples import copy_example


class Example:
    def __init__(self, name, folder):
        copy_example(name, folder)
        self.folder = folder

    def python(self, *arguments, exits=0):
        done = subprocess.run([sys.executable, *arguments], cwd=self.folder, capture_output=True, encoding="utf-8")
        assert done.returncode == exits, done.stdout + done.stderr
        return done.stdout + done.stderr * bool(exits and not done.stdout)

    def oloproof(self, command, exits=0):
        return self.python("-P", "-m", "oloproof_pipeline", *command.split(), exits=exits)

    def decisions(self, command, exits=0):
        """Each rule's decision, by its metric."""
        report = json.loads(self.oloproof(f"{command} --json", exits))
        return {decision["metric"]: decision for decision in report["decisions"]}

    def failures(self):
        """The ids of the latest run's failed cases, by criterion."""
        from oloproof import connect

        failed = "status not in ('pass', 'scored')"
        query = f"select criterion, list(case_id order by case_id) from verdicts where {failed} group by all"
        with connect(self.folder) as store:
            return dict(store.execute(query).fetchall())

    def cases(self):
        return [json.loads(line) for line in (self.folder / "cases.jsonl").read_text("utf-8").splitlines()]

    @contextmanager
    def stand_in(self):
        """The example's judge on a free port, with its YAML files pointing at it."""
        command = [sys.executable, "judge.py", "--port", "0"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True) as judge:
            try:
                url = judge.stdout.readline().strip()
                assert "no model" in judge.stdout.readline()
                for config in self.folder.glob("*.yaml"):
                    config.write_text(re.sub(r"http://127.0.0.1:879\d/v1", url, config.read_text("utf-8")), "utf-8")
                yield url
            finally:
                judge.terminate()

    def label_the_baseline(self):
        """Run the media example's baseline, and import generated labels for all of it."""
        decisions = self.decisions("run", exits=1)
        self.oloproof("labels export latest --criterion caption_colour --sample 20 --out labels.csv")
        self.python("generate_labels.py", "labels.csv")
        self.oloproof("labels import labels.csv")
        return decisions
