"""The files and modules that users' code reads decide what is reused, wherever the repository stands."""

import json
import shutil

import pytest

from oloproof_pipeline.usercode.host import ChildHost
from oloproof_pipeline.usercode.source import watched_files
from tests.support.projects import Folder
from tests.support.small import SAYS_GOOD, code, project


def executed(folder):
    """The cases that a run executes."""
    folder.evaluate()
    latest = "run_id = (SELECT max(run_id) FROM runs)"
    return sorted(name for (name,) in folder.sql(f"SELECT case_id FROM outputs WHERE {latest} AND NOT from_cache"))


def dependencies(root, app, inputs, files=()):
    """The files that each call depends on, when the calls are made in order."""
    folder = Folder(root)
    folder.write("app.py", app)
    for name in files:
        folder.write(name, "text")
    host = ChildHost(folder.root, "app:f")
    try:
        replies = [host.call({"input": value, "case_id": "case"}, 60) for value in inputs]
    finally:
        host.close()
    assert [reply.error for reply in replies if reply.error] == []
    return [sorted(reply.dependencies) for reply in replies]


def test_an_edited_prompt_redoes_every_case_and_a_cases_own_file_only_that_case(tmp_path):
    app = """
        from functools import cache
        from pathlib import Path

        prompt = cache(Path("prompt.txt").read_text)

        def f(name):
            with open("calls.log", "a") as log:
                log.write(name)
            return prompt() + Path("notes", name + ".txt").read_text()
    """
    folder = project(tmp_path, app, [{"id": name, "input": name} for name in "abc"])
    for name in ("prompt", "notes/a", "notes/b", "notes/c"):
        folder.write(f"{name}.txt", "good" if name == "prompt" else name)
    assert executed(folder) == ["a", "b", "c"]
    folder.write("notes/a.txt", "edited")
    assert executed(folder) == ["a"]
    folder.write("prompt.txt", "bad")
    assert executed(folder) == ["a", "b", "c"]
    assert set(folder.verdicts("ok").values()) == {"fail"}


def test_each_way_of_reading_counts_for_the_right_calls(tmp_path):
    app = """
        import contextlib, functools, pathlib, subprocess, sys
        from concurrent.futures import ThreadPoolExecutor

        def read(path):
            with contextlib.suppress(FileNotFoundError):
                return pathlib.Path(path).read_text()

        read("settings.json"), read(".env"), read("../prompts/beside.txt"), read("absent.txt")
        kept = functools.cache(read)

        def f(case):
            kept(f"languages/{case['language']}.txt")
            with ThreadPoolExecutor() as pool:
                pool.submit(read, f"frames/frame_{case.pop('number'):04d}.txt").result()
            pathlib.Path("count.txt").write_text(read("count.txt") + "x")
            subprocess.run([sys.executable, "-S", "-c", "open('made.txt', 'a').write('x')"], check=True)
            read("made.txt"), read(case["photo"])
    """
    files = ["settings.json", ".env", "../prompts/beside.txt", "count.txt", "languages/en.txt", "languages/fr.txt"]
    files += ["p.png", *(f"frames/frame_000{number}.txt" for number in range(3))]
    languages = ["en", "fr", "en"]
    inputs = [{"language": language, "number": n, "photo": "p.png"} for n, language in enumerate(languages)]
    assert dependencies(tmp_path / "evals", app, inputs, files) == [
        ["../prompts/beside.txt", "absent.txt", f"frames/frame_000{n}.txt", f"languages/{name}.txt", "settings.json"]
        for n, name in enumerate(languages)
    ]


def test_a_file_for_each_case_under_a_name_of_its_own_is_not_listed_for_every_later_case(tmp_path):
    app = """
        from pathlib import Path
        def f(number):
            Path("data", "x" * number + ".txt").read_text()
            return number == 60 and Path("late.txt").read_text()
    """
    files = ["late.txt", *(f"data/{'x' * number}.txt" for number in range(1, 81))]
    last = dependencies(tmp_path, app, range(1, 81), files)[-1]
    assert (len(last), {"late.txt", files[-1]} <= set(last)) == (34, True)


def test_an_import_that_reads_very_many_files_keeps_them_in_the_key(tmp_path):
    app = """
        from pathlib import Path
        TEXTS = {path.read_text() for path in Path("index").iterdir()}
        def f(case): return min(TEXTS)
    """
    folder = project(tmp_path, app, [{"input": 1}])
    for number in range(501):
        folder.write(f"index/{number}.txt", "good")
    assert (code(folder), folder.sql("SELECT late_modules FROM outputs")) == (0, [("{}",)])
    folder.write("index/7.txt", "bad")
    assert code(folder) == 1


def test_a_cacheable_evaluator_sees_the_file_that_expected_names(tmp_path):
    check = {"type": "python", "criterion": "ok", "callable": "check:ok", "deterministic": True}
    cases = [{"id": name, "input": name, "expected": f"{name}.txt"} for name in "ab"]
    folder = project(tmp_path, "def f(case): return case", cases, check)
    folder.write(
        "check.py",
        """
        from pathlib import Path
        from oloproof.evaluators import evaluator

        @evaluator(criterion="ok", cacheable=True)
        def ok(case): return Path(case.expected).read_text() == case.output
        """,
    )
    for name in "ab":
        folder.write(f"{name}.txt", name)
    assert code(folder) == 0
    folder.write("a.txt", "overwritten")
    assert folder.cli("gate", "latest").code == 5
    assert code(folder) == 1
    assert folder.verdicts("ok", "from_cache") == {"a": False, "b": True}


@pytest.mark.slow
def test_a_crash_that_counts_as_a_failure_is_drawn_again_once_its_cause_is_edited(tmp_path):
    app = """
        import os, pathlib
        SETTING = pathlib.Path("setting.txt").read_text()
        def f(case): return SETTING or os._exit(1)
    """
    folder = project(tmp_path, app, [{"input": 1}], SAYS_GOOD | {"on_execution_error": "fail"})
    folder.write("setting.txt", "")
    assert code(folder) == 1
    folder.write("setting.txt", "good")
    assert code(folder) == 0


LATE_IMPORT = """
    import sys
    from pathlib import Path

    def f(case):
        sys.path.insert(0, str(Path(__file__).parents[1] / "src"))
        import model
        return model.TEXT
"""


def test_a_moved_repository_reuses_its_work_and_a_copy_checks_its_own_code(tmp_path):
    original = project(tmp_path / "original/evals", LATE_IMPORT, [{"id": "a", "input": 1}])
    original.write("../src/model.py", "TEXT = 'good'")
    assert code(original) == 0
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    copy = Folder(tmp_path / "copy/evals")
    copy.write("../src/model.py", "TEXT = 'poor'")
    assert code(copy) == 1
    (tmp_path / "original").rename(tmp_path / "moved")
    assert executed(Folder(tmp_path / "moved/evals")) == []


def test_an_absolute_path_from_an_earlier_release_is_checked_beside_the_project(tmp_path):
    for repository in ("original", "copy"):
        Folder(tmp_path / repository / "evals").write("../src/model.py", "")
    stored = {(tmp_path / "original/src/model.py").as_uri(): "sha256:1", "generated:///made.py": "sha256:2"}
    for repository in ("original", "copy"):
        assert watched_files(tmp_path / repository / "evals", stored) == {"../src/model.py": "sha256:1"}


@pytest.mark.parametrize("when", ["generate()", ""], ids=["on_import", "in_a_call"])
def test_a_module_generated_under_a_random_name_costs_nothing(tmp_path, when):
    app = f"""
        import importlib.util, os, secrets, tempfile

        def load(path):
            with open(path, "w") as file:
                file.write("TEXT = 'good'")
            spec = importlib.util.spec_from_file_location("generated", path)
            spec.loader.exec_module(importlib.util.module_from_spec(spec))

        def generate():
            with tempfile.NamedTemporaryFile(prefix="__autograph_generated_file", suffix=".py") as file:
                load(file.name)
            with tempfile.TemporaryDirectory() as folder:
                load(os.path.join(folder, "remote_module.py"))
            load(f"kernel_{{secrets.token_hex(4)}}.py")

        {when}
        def f(case): return generate() or "good"
    """
    folder = project(tmp_path, app, [{"id": "a", "input": 1}])
    assert (executed(folder), executed(folder)) == (["a"], [])
    stored = json.loads(folder.sql("SELECT code_files FROM runs")[0][0])
    assert list(watched_files(tmp_path, stored)) == ["app.py"]


def test_a_file_behind_a_resolved_link_counts_under_the_links_name_too(tmp_path):
    app = """
        from pathlib import Path
        def f(case):
            folder = Path("latest").resolve()
            (folder / "log.txt").write_text("written")
            return [(folder / name).read_text() for name in ("log.txt", "prompt.txt")]
    """
    (tmp_path / "latest").symlink_to("best")
    (tmp_path / "best").symlink_to("steps/1")
    read = dependencies(tmp_path, app, [1], ["steps/1/prompt.txt"])
    assert read == [["best/prompt.txt", "latest/prompt.txt", "steps/1/prompt.txt"]]
