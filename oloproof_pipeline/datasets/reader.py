"""Datasets: JSON Lines, a JSON array, CSV or Parquet, read one case at a time."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from oloproof_pipeline.datasets.sheet import read_sheet
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.records import Case
from oloproof_pipeline.values import MAX_DEPTH, digest_of, shortened, storable, to_json, too_deep

MAX_LINE_CHARACTERS = 16 * 2**20
MAX_ARRAY_BYTES = 256 * 2**20
MAX_ID_CHARACTERS = 1000
NESTED_FIELDS = ("input", "expected", "metadata")

Rows = Iterator[tuple[str, Any]]


def read_cases(path: Path) -> Iterator[Case]:
    reader = {".json": _array, ".csv": _sheet, ".tsv": _sheet, ".parquet": _parquet}.get(path.suffix.lower(), _lines)
    seen: dict[str, str] = {}
    unnamed: Counter[str] = Counter()
    try:
        for place, row in reader(path):
            try:
                case = _case(row, unnamed)
            except (ValueError, TypeError) as error:
                raise ConfigError(f"{path.name}{place}: {error}.") from error
            if case.id in seen:
                raise ConfigError(
                    f"{path.name}{place}: the id {case.id!r} is already used at {path.name}{seen[case.id]}."
                )
            seen[case.id] = place
            yield case
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path.name} is not UTF-8 text ({error.reason}); save it as UTF-8.") from error
    if not seen:
        raise ConfigError(f"{path.name} has no cases.")


def _case(row: Any, unnamed: Counter[str]) -> Case:
    if not isinstance(row, dict):
        raise ValueError(f'a case is an object such as {{"input": ...}}, not {shortened(repr(row), 40)}')
    if row.get("input") is None:
        has = "it is null" if "input" in row else f"this case has only: {shortened(', '.join(row)) or 'nothing'}"
        raise ValueError(f"input is required, and {has}")
    if too_deep(row):
        raise ValueError(f"nested past the limit of {MAX_DEPTH} levels")
    metadata = row.get("metadata")
    if not isinstance(metadata, dict | None):
        raise ValueError("metadata should be an object")
    # Refuses what JSON cannot hold, such as NaN or a Parquet column of bytes.
    to_json([row["input"], row.get("expected"), metadata])
    case_id = _name(row, "id")
    if case_id is None:
        # From the input alone, so that mending `expected` does not execute the case again.
        case_id = "case_" + digest_of(row["input"])[7:23]
        unnamed[case_id] += 1
        case_id += f"_{unnamed[case_id]}" if unnamed[case_id] > 1 else ""
    return Case(case_id, row["input"], row.get("expected"), metadata or {}, _name(row, "group_id"))


def _name(row: dict[str, Any], field: str) -> str | None:
    value = row.get(field)
    if value is None or value == "":
        return None
    # A data frame with one blank id writes all the others as 7.0.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) not in (str, int) or len(str(value)) > MAX_ID_CHARACTERS:
        limit = f"at most {MAX_ID_CHARACTERS} characters"
        raise ValueError(f"{field} should be an integer or text of {limit}, not {shortened(repr(value), 40)}")
    return storable(str(value))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return members


def _json(text: str | bytes, name: str, line: int | None = None) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        form = "each line holds one whole case" if line else "a .json dataset is one array; name JSON Lines .jsonl"
        problem = f"not valid JSON at column {error.colno}: {error.msg} ({form})"
        raise ConfigError(f"{name}:{line or error.lineno}: {problem}.") from error
    except (RecursionError, ValueError) as error:
        problem = f"nested past the limit of {MAX_DEPTH} levels" if isinstance(error, RecursionError) else str(error)
        raise ConfigError(f"{name}{f':{line}' if line else ''}: {problem}.") from error


def _lines(path: Path) -> Rows:
    with path.open(encoding="utf-8-sig") as source:
        for number, line in enumerate(iter(lambda: source.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise ConfigError(f"{path.name}:{number}: the line is above the limit of 16 MiB; name files by path.")
            if line.strip():
                yield f":{number}", _json(line, path.name, number)


def _array(path: Path) -> Rows:
    if path.stat().st_size > MAX_ARRAY_BYTES:
        raise ConfigError(f"{path.name} is above the limit of 256 MiB for a JSON array; use JSON Lines.")
    rows = _json(path.read_bytes(), path.name)
    if not isinstance(rows, list):
        raise ConfigError(f"{path.name}:1: a .json dataset is an array of cases.")
    return ((f", case {number}", row) for number, row in enumerate(rows, 1))


def _sheet(path: Path) -> Rows:
    def is_header(names: list[str]) -> bool:
        return any(name.partition(".")[0] == "input" for name in names)

    for number, cells in read_sheet(path, is_header, "a column called input or input.<key>"):
        row: dict[str, Any] = {name: cell.strip() for name, cell in cells.items() if cell.strip()}
        for field in NESTED_FIELDS:
            if row.get(field, "").startswith(('{"', "{}", '["')):
                row[field] = _json(row[field], f"{path.name}, row {number}, {field}")
        yield f", row {number}", _nested(row, f"{path.name}, row {number}")


def _parquet(path: Path) -> Rows:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as source:
            used = [n for n in source.schema_arrow.names if n.partition(".")[0] in (*NESTED_FIELDS, "id", "group_id")]
            batches = source.iter_batches(batch_size=2048)
            rows = (row for batch in batches for row in batch.select(used).to_pylist(maps_as_pydicts="strict"))
            for number, row in enumerate(rows, 1):
                present = {name: _plain(value) for name, value in row.items() if value is not None}
                yield f", row {number}", _nested(present, f"{path.name}, row {number}")
    except (pa.ArrowException, KeyError) as error:
        raise ConfigError(f"{path.name} cannot be read as Parquet: {error}") from error


def _plain(value: Any) -> Any:
    """Dates and decimals become text. Bytes are left, to be refused: a dataset names its media."""
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_plain(part) for part in value]
    return value if isinstance(value, str | int | float | bytes | None) else str(value)


def _nested(columns: dict[str, Any], place: str) -> dict[str, Any]:
    """Columns such as `input.photo` as members of their field."""
    row: dict[str, Any] = {}
    for name in sorted(columns, key=lambda name: name.count(".")):
        *parents, key = name.split(".")
        target = row
        for parent in parents:
            target = target.setdefault(parent, {})
            if not isinstance(target, dict):
                raise ConfigError(f"{place}: the columns {parent} and {name} are both filled; keep one.")
        target[key] = columns[name]
    return row
