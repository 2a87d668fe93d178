"""After any sequence of changes, a run says what a run from an empty cache would, and judges nothing twice."""

import hashlib
import json
import random
import shutil

import pytest

from tests.support.projects import Catalogue, Folder

RESULT = """
    SELECT case_id, criterion, v.status, code, evaluator_version, content_key
    FROM verdicts v JOIN outputs USING (run_id, case_id) WHERE run_id = (SELECT max(run_id) FROM runs) ORDER BY ALL
"""


class Story:
    def __init__(self, folder, judge, seed):
        self.folder, self.random, self.moves = folder, random.Random(seed), 0
        self.project = Catalogue(folder / "project", judge.url, size=4)
        rules = [{"id": name, "metric": name, "min": 0.3} for name in ("fits", "same_photo", "caption_ok")]
        self.project.write("release.yaml", {"judge_floor": "none", "rules": rules})
        self.undo, self.asked, self.incremental = [], [], True
        judge.decide = self.decide

    def decide(self, request):
        content = hashlib.sha256(request.text.encode() + b"".join(request.images)).digest()
        if self.incremental:
            self.asked.append(content)
        return content[0] % 3 > 0

    def pick(self, *folders):
        """A file to change, remembered so that it can be reverted."""
        name = f"{self.random.choice(folders)}/{self.random.choice(self.project.ids)}.png"
        return self.remember(name)

    def remember(self, name):
        path = self.project.root / name
        self.undo.append((name, path.read_bytes() if path.exists() else None))
        return path

    def edit_photo(self):
        self.project.draw(self.pick("photos").stem, self.random.randrange(8))

    def edit_output(self):
        self.pick("thumbs").write_bytes(self.random.randbytes(20))

    def edit_text(self):
        name, one, other = self.random.choice(
            [("app.py", "(64, 48)", "(65, 48)"), ("app.py", "Product", "Article"), ("rubric.md", "Pass", "Accept")]
        )
        text = self.remember(name).read_text()
        self.project.write(name, text.replace(one, other) if one in text else text.replace(other, one))

    def edit_dataset(self):
        rows = [json.loads(line) for line in self.remember("cases.jsonl").read_text().splitlines()]
        self.random.choice(rows)["expected"] = {"photo": f"photos/{self.random.choice(self.project.ids)}.png"}
        self.project.write("cases.jsonl", self.random.sample(rows, len(rows)))

    def delete(self):
        self.pick("photos", "thumbs").unlink(missing_ok=True)

    def revert(self):
        if self.undo:
            name, content = self.undo.pop()
            self.project.write(name, content or b"")
            if content is None:
                (self.project.root / name).unlink()

    def move(self):
        self.moves += 1
        self.project.root = self.project.root.rename(self.folder / f"moved {self.moves}")

    def relabel(self):
        self.run()
        if any(status != "missing" for status in self.project.verdicts("caption_ok").values()):
            sheet = self.project.label("caption_ok", lambda case_id: self.random.random() < 0.7, size=3)
            assert self.project.cli("labels", "import", sheet).code == 0
            assert self.project.cli("evaluators", "validate", "caption_ok", "--by", "test").code == 0

    def run(self):
        copy = shutil.copytree(self.project.root, self.folder / "cold", ignore=shutil.ignore_patterns("cache"))
        warm = self.project.evaluate().report
        self.incremental = False
        cold = Folder(copy).evaluate().report
        self.incremental = True
        assert self.project.sql(RESULT) == Folder(copy).sql(RESULT)
        assert (warm.inputs, warm.outcome.exit_code) == (cold.inputs, cold.outcome.exit_code)
        assert len(self.asked) == len(set(self.asked))
        shutil.rmtree(copy)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_incremental_runs_equal_runs_from_an_empty_cache(tmp_path, judge, seed):
    story = Story(tmp_path, judge, seed)
    story.run()
    edits = [story.edit_photo, story.edit_output, story.edit_text, story.edit_dataset]
    for step in story.random.choices(
        [*edits, story.delete, story.revert, story.revert, story.move, story.relabel, story.run], k=24
    ):
        step()
    story.run()
    assert len(story.asked) >= 4
