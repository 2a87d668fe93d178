"""The one reader of sheets: CSV as spreadsheets save it."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from oloproof_pipeline.errors import ConfigError

MAX_BYTES = 256 * 2**20
MAX_CELL_CHARACTERS = 16 * 2**20
HEADER_WITHIN_ROWS = 50


def read_sheet(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not empty, by its number in a spreadsheet. Rows above the header are passed over."""
    text = _text(path)
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    headers = [(found, delimiter) for delimiter in ",;\t" if (found := _header(text, delimiter, is_header))]
    if not headers:
        raise ConfigError(f"{path.name} has no header row with {wanted}.")
    (number, names), delimiter = max(headers, key=lambda header: len(header[0][1]))
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        raise ConfigError(f"{path.name}, row {number}: two columns are called {twice}; keep one.")
    rows = islice(_rows(text, delimiter, strict=True), number, None)
    try:
        for cells in rows:
            number += 1
            if any(cell.strip() for cell in cells[len(names) :]):
                raise ConfigError(
                    f"{path.name}, row {number}: more cells than columns; quote cells with a {delimiter!r}."
                )
            if any(cell.strip() for cell in cells):
                yield number, dict(zip(names, cells, strict=False))
    except csv.Error as error:
        raise ConfigError(
            f"{path.name}, row {number + 1}: a quote is unclosed or a cell too long ({error})."
        ) from error


def _text(path: Path) -> str:
    from charset_normalizer import from_bytes

    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path.name} is above the limit of {MAX_BYTES // 2**20} MiB for a sheet.")
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from error
    # No threshold: captions and JSON look like noise to the guesser, and would rule out the right encoding.
    decoded = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    if decoded is None or data.startswith(b"PK\x03\x04"):
        raise ConfigError(f"{path.name} is not CSV text. In the spreadsheet, save it as CSV UTF-8.")
    return str(decoded).removeprefix("\ufeff")


def _rows(text: str, delimiter: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _header(text: str, delimiter: str, is_header: Callable[[list[str]], bool]) -> tuple[int, list[str]] | None:
    rows = _rows(text[: MAX_CELL_CHARACTERS // 16], delimiter, strict=False)
    for number, cells in enumerate(islice(rows, HEADER_WITHIN_ROWS), 1):
        # `Input.Photo` is the field `input`, whose key is the user's own `Photo`.
        names = [field.lower() + dot + key for field, dot, key in (cell.strip().partition(".") for cell in cells)]
        if is_header(names):
            return number, names
    return None
