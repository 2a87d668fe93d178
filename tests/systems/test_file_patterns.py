"""The patterns of a `files` system."""

import unicodedata

from tests.support.service import picture
from tests.systems.no_code import project_of, results


def recorded(folder, case_id):
    latest = "run_id = (SELECT max(run_id) FROM runs)"
    (media,) = folder.sql(f"SELECT media::JSON ->> '$[*].uri' FROM outputs WHERE case_id = ? AND {latest}", case_id)[0]
    return media


def test_a_star_matches_media_in_number_order_and_a_cases_own_characters_are_literal(tmp_path):
    ids = ["a", "*", "[a]", "../outside", "café", "none"]
    folder = project_of(tmp_path, {"files": {"output": "renders/run*/{id}_*"}}, {name: name for name in ids})
    names = ["a_10.png", "a_2.png", "a_2.json", "ab_1.png", "[a]_1.png", "../outside_1.png"]
    for name in [*names, unicodedata.normalize("NFD", "café_1.png")]:
        folder.write(f"renders/run1/{name}", picture())
    lost = dict.fromkeys(["*", "none"], "media_unavailable") | {"../outside": "unsafe_value"}
    assert results(folder) == {"a": {}, "[a]": {}, "café": {}} | lost
    assert recorded(folder, "a") == ["renders/run1/a_2.png", "renders/run1/a_10.png"]
    assert recorded(folder, "[a]") == ["renders/run1/[a]_1.png"]
    folder.write("renders/run2/a_1.png", b"damaged")
    folder.evaluate()
    assert folder.verdicts("ok")["a"] == "fail"


def test_a_field_may_be_a_whole_path_or_lead_down_but_not_out_of_its_folder(tmp_path):
    files = {"input": "{input}", "output": "{config.folder}/{id}-{replicate}.png"}
    inputs = dict.fromkeys(["cats/1", "../up"], "../photo.png")
    folder = project_of(tmp_path / "evals", {"files": files, "config": {"folder": "../renders"}}, inputs)
    for name in ("photo.png", "renders/cats/1-0.png", "up-0.png"):
        folder.write(f"../{name}", picture())
    assert results(folder) == {"cats/1": {}, "../up": "unsafe_value"}
