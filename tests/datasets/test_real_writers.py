"""Files written by datasets, pandas, openpyxl and XlsxWriter give the same cases as their JSON Lines."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.tables import read

WRITTEN = Path(__file__).parent / "written"
MAPPING = {"input": ["prompt"], "expected": ["reference"], "metadata": ["seed"], "id": "name", "group_id": "speaker"}


def names(pattern):
    found = sorted(path.name for path in WRITTEN.glob(pattern))
    assert found
    return found


@pytest.mark.parametrize("name", names("flat-*"))
def test_a_flat_table(name):
    cases, warnings = read(WRITTEN, name, **MAPPING)
    if "sv" in name:
        # CSV has no numbers.
        cases = [replace(case, metadata={key: float(text) for key, text in case.metadata.items()}) for case in cases]
    assert (cases, warnings) == read(WRITTEN, "flat.jsonl", **MAPPING)


@pytest.mark.parametrize("name", names("nested-*"))
def test_a_nested_table(name):
    assert read(WRITTEN, name) == read(WRITTEN, "nested.jsonl")


def test_an_image_folder_and_its_parquet(tmp_path):
    in_folder = [((WRITTEN / case.input["file"]).read_bytes(), case.expected) for case in read(WRITTEN, "pets")[0]]
    cases, _ = read(tmp_path, str(WRITTEN / "pets.parquet"))
    assert [((tmp_path / case.input["image"]).read_bytes(), case.expected) for case in cases] == in_folder
    assert [expected for _, expected in in_folder] == [{"label": "cat"}, {"label": "dog"}]
