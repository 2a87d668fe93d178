"""Random histories of a project. Whatever has happened, nothing bad is allowed, and every face gives one answer."""

import os
import random
import re

import pytest

from tests.support.deployment import dagster_answers
from tests.support.histories import CRITERIA, History
from tests.support.served import workbench

STEPS = 14
SEEDS = range(int(os.environ.get("OLOPROOF_TEST_HISTORIES", "4")))


class Player:
    def __init__(self, history, monkeypatch):
        self.history, self.random, self.monkeypatch = history, history.random, monkeypatch

    def cli(self, *arguments, codes=(0, 1, 3, 4, 5)):
        result = self.history.folder.cli(*arguments)
        self.history.log.append(f"{' '.join(arguments)}: exit {result.code}")
        assert result.code in codes and "Traceback" not in result.err, result.out + result.err
        return result

    def any_run(self):
        return self.random.choice(self.history.folder.sql("SELECT run_id FROM runs ORDER BY ALL"))[0]

    def run(self):
        """The run's id. It is allowed only if the model knows of no fault, and a new store allows it too."""
        history = self.history
        options = self.random.choice([(), (), ("--if-changed",), ("--if-changed",), ("--verify",)])
        result = self.cli("run", "--json", *options)
        if result.code == 0:
            assert history.faults == []
            assert history.new_store().evaluate().report.outcome.exit_code == 0
        stored = history.folder.sql("SELECT DISTINCT exit_code FROM decisions WHERE run_id = ?", result.json["run_id"])
        assert stored == [(result.code,)]
        return result.json["run_id"]

    def run_twice(self):
        self.run()
        calls = self.history.judge.calls
        work = self.cli("run", "--json").json["work"]
        assert ({name: done["computed"] for name, done in work.items() if done["computed"]}) == {}
        assert self.history.judge.calls == calls

    def edit(self):
        self.history.edit()
        if self.random.random() < 0.6:
            self.run()

    def mend(self):
        self.history.mend()
        self.run()

    def move(self):
        self.run()
        self.history.move()
        assert self.cli("run", "--dry-run", "--json", codes=[0]).json["executions"] == 0
        self.history.edit()
        self.run()

    def label(self):
        self.history.label(self.run())
        self.cli("evaluators", "validate", "lit", "--by", "generated", codes=[0])

    def outage(self):
        """No run that lacks an answer is allowed, and the next one makes up for it."""
        history = self.history
        history.edit()
        with self.monkeypatch.context() as patched:
            if self.random.random() < 0.5:
                history.log.append(f"the judge answers {history.break_judge()}")
                self.cli("run", "--rejudge", "lit", codes=[1, 3, 5])
            else:
                patched.setenv("FAILING_PHOTO", f"photos/{next(iter(history.photos.values())).name}.bmp")
                self.cli("run", "--fresh", codes=[1, 3])
        history.restore_judge()
        self.run()

    def backfill(self):
        self.history.edit()
        self.cli("backfill", "--criterion", self.random.choice(CRITERIA), codes=[0, 5])

    def gate(self):
        run_id = self.any_run()
        result = self.cli("gate", run_id)
        stored = self.history.folder.sql("SELECT DISTINCT exit_code FROM decisions WHERE run_id = ?", run_id)
        assert stored == [(result.code,)] or (stored, result.code) == ([], 5)

    def prune(self):
        self.cli("prune", "--keep", "2", "--yes", codes=[0])

    def check_faces(self):
        folder = self.history.folder
        tables = dict(folder.sql("SELECT DISTINCT run_id, release_action FROM decisions"))
        listed = {run["run_id"]: run["release_action"] for run in folder.cli("runs", "--json").json}
        assert {run_id: action for run_id, action in listed.items() if action} == tables
        with workbench(folder) as web:
            headlines = {run_id: web.get(f"/runs/{run_id}").text.partition('id="gate"')[2] for run_id in tables}
        assert {run_id: re.search("ALLOW|WARN|BLOCK", text)[0] for run_id, text in headlines.items()} == tables
        assert dagster_answers(folder, "shop") == tables


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_no_history_allows_a_bad_release_or_gives_two_answers(tmp_path, judge, monkeypatch, seed):
    history = History(tmp_path, judge, random.Random(seed))
    player = Player(history, monkeypatch)
    steps = {player.edit: 6, player.mend: 4, player.label: 3, player.move: 2, player.outage: 2, player.backfill: 2}
    steps |= {player.gate: 3, player.run_twice: 1, player.prune: 1}
    try:
        player.label()
        player.cli("run", codes=[0])
        for step in history.random.choices(list(steps), list(steps.values()), k=STEPS):
            step()
        player.check_faces()
    finally:
        print(*history.log, sep="\n")
