"""The Python examples in the docs."""

import re
import subprocess
import sys
import types
from pathlib import Path

import pytest

from oloproof_pipeline.evaluators.registry import TYPES
from tests.support.small import project

PAGE = Path(__file__).parents[2] / "docs/python.md"


@pytest.mark.slow
@pytest.mark.parametrize(("width", "said"), [(256, "1 passed"), (300, "all-fit: FAIL")])
def test_it_passes_under_pytest_and_fails_for_a_wrong_system(tmp_path, width, said):
    (example,) = re.findall(r"```python\n(import pytest.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    (tmp_path / "test_gate.py").write_text(example.replace("(256, 192)", f"({width}, 192)"))
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, said in done.stdout) == (int(width > 256), True), done.stdout


def test_the_evaluator_that_the_architecture_page_adds(tmp_path, monkeypatch):
    page = PAGE.with_name("architecture.md").read_text("utf-8")
    (source,) = re.findall(r"```python\n(.*?class WordCount.*?)```", page, re.DOTALL)
    module = types.ModuleType("oloproof_pipeline.evaluators.word_count")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(source, vars(module))
    monkeypatch.setitem(TYPES, "word_count", "WordCount")
    cases = [{"input": "one"}, {"input": "one two three"}]
    folder = project(tmp_path, "def f(text): return {'text': text}", cases, {"type": "word_count", "criterion": "ok"})
    (tmp_path / "release.yaml").unlink()

    folder.evaluate()

    assert folder.sql("SELECT estimate, unit, direction FROM metrics") == [(2.0, "words", "lower")]
