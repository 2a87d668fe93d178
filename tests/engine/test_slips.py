"""A slip on the command line allows nothing and destroys nothing."""

from tests.support.projects import Folder
from tests.support.small import code, project


def test_latest_is_the_named_configurations(tmp_path):
    folder = project(tmp_path, "def f(c): return 'good'\ndef g(c): return 'bad'", [{"input": 1}])
    folder.write("other.yaml", folder.suite | {"project": "other", "system": {"name": "t", "callable": "app:g"}})
    assert (code(folder, "other.yaml"), code(folder)) == (1, 0)
    gated = folder.cli("gate", "latest", "--config", "other.yaml")
    assert (gated.code, "came from oloproof.yaml, not other.yaml" in gated.err) == (2, True)
    assert "This run came from other.yaml." in folder.cli("gate", "latest~1").out


def test_a_dangling_release_yaml_is_an_error(tmp_path):
    folder = project(tmp_path, "def f(case): return 'bad'", [{"input": 1}])
    (tmp_path / "release.yaml").unlink()
    (tmp_path / "release.yaml").symlink_to("../policies/release.yaml")
    assert folder.cli("run").code == 2


def test_a_mistyped_config_is_not_gated_on_another_files_run(tmp_path):
    folder = project(tmp_path, "def f(case): return 'good'", [{"input": 1}])
    folder.evaluate()
    assert folder.cli("gate", "latest", "--config", "candidat.yaml").code == 2


def test_a_sheet_never_replaces_a_file_that_is_no_sheet(tmp_path):
    folder = project(tmp_path, "def f(case): return 'good'", [{"input": 1}])
    dataset = folder.write("cases.csv", "id,input.text\na,hello\n")
    folder.configure(dataset="cases.csv")
    folder.evaluate()
    folder.cli("labels", "export", "latest", "--criterion", "ok", "--sample", 1, "--out", "cases.csv")
    assert dataset.read_text() == "id,input.text\na,hello\n"


def test_a_sheet_with_a_mistyped_verdict_is_not_overwritten(tmp_path):
    folder = project(tmp_path, "def f(case): return 'good'", [{"input": n} for n in range(5)])
    folder.evaluate()
    sheet = folder.label("ok")
    sheet.write_text(sheet.read_text().replace(",pass,", ",pas,", 1))
    filled = sheet.read_text()
    folder.cli("labels", "export", "latest", "--criterion", "ok", "--sample", 5)
    assert sheet.read_text() == filled


def test_a_trailing_comma_names_no_case(tmp_path):
    folder = project(tmp_path, "def f(case): return 'good'", [{"id": "a", "input": 1}])
    folder.evaluate()
    assert folder.cli("labels", "export", "latest", "--criterion", "ok", "--cases", "a,", "--json").json["cases"] == 1


def test_init_in_a_folder_that_cannot_be_made_is_exit_2(tmp_path):
    folder = Folder(tmp_path)
    folder.write("file", "")
    assert folder.cli("init", "file/evals").code == 2


def test_a_report_never_replaces_the_configuration(tmp_path):
    folder = project(tmp_path, "def f(case): return 'good'", [{"input": 1}])
    folder.evaluate()
    before = (tmp_path / "oloproof.yaml").read_text()
    folder.cli("report", "latest", "--html", "oloproof.yaml")
    assert (tmp_path / "oloproof.yaml").read_text() == before
