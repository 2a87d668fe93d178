"""Label sheets: CSV files that go to a person or a script, and come back."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from oloproof_pipeline.datasets.sheet import read_sheet
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.values import shortened

COLUMNS = (
    "scenario_id", "input", "expected", "output", "passed", "labelled_by", "note",
    "run_id", "criterion", "purpose", "sample_id", "binding", "media",
)  # fmt: skip
VERDICTS = dict.fromkeys(("pass", "passed", "true", "yes", "y", "1"), True) | dict.fromkeys(
    ("fail", "failed", "false", "no", "n", "0"), False
)
_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")


@dataclass(frozen=True)
class SheetRow:
    """A row with a verdict. `place` names file and row."""

    place: str
    passed: bool
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "").strip()


def inert(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def binding(position: int, content_key: str) -> str:
    """What ties a row to its case and content. Its letters keep a spreadsheet from reading it as a number."""
    return f"case{position}_{content_key.removeprefix('sha256:')[:16]}"


def bound_position(text: str) -> int | None:
    found = re.fullmatch(r"case(\d{1,12})_[0-9a-f]{16}", text)
    return int(found[1]) if found else None


def write_label_sheet(path: Path, rows: Iterable[Mapping[str, str]], *, excel: bool) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8-sig" if excel else "utf-8", newline="") as sheet:
            writer = csv.DictWriter(sheet, COLUMNS)
            writer.writeheader()
            writer.writerows({column: inert(cell) for column, cell in row.items()} for row in rows)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}.") from error


def read_label_sheet(path: Path) -> Iterator[SheetRow]:
    """The rows that have a verdict."""

    def is_header(names: list[str]) -> bool:
        return "passed" in names and bool({"scenario_id", "binding"} & set(names))

    for number, cells in read_sheet(path, is_header, "the columns scenario_id and passed"):
        place, word = f"{path.name}, row {number}", cells.get("passed", "").strip()
        if not word:
            continue
        # A data frame writes a column of 1, 0 and blanks as 1.0 and 0.0.
        if (passed := VERDICTS.get(re.sub(r"(?<=^[01])[.,]0+$", "", word.lower()))) is None:
            raise ConfigError(f"{place}: {shortened(word, 40)!r} is no verdict. Write pass or fail, or leave it blank.")
        yield SheetRow(place, passed, {column: _unguarded(cell) for column, cell in cells.items()})


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
