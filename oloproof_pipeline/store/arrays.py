"""A run's columns as NumPy arrays, for work on every row of a large run.

Text is read dictionary-encoded, straight from Parquet: importing pyarrow.compute would slow every small gate.
"""

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from oloproof_pipeline.store import disk
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.store.tables import OUTPUTS, VERDICTS, Table

K = TypeVar("K", bound=Hashable)
Integers = NDArray[np.int64]
Floats = NDArray[np.float64]


def categories(
    store: Store, table: Table, run_id: str, name: str, key: Callable[[str | None], K], part: str | None = None
) -> tuple[Integers, list[K]]:
    """The distinct values of `key(text)` in a text column, and each row's index into them."""
    index_of: dict[K, int] = {}
    parts: list[Integers] = [np.empty(0, np.int64)]
    for rows, texts in _encoded_chunks(store, table, run_id, name, part):
        indexes = [index_of.setdefault(key(text), len(index_of)) for text in texts]
        parts.append(np.array(indexes, np.int64)[rows])
    return np.concatenate(parts), list(index_of)


def present(store: Store, table: Table, run_id: str, name: str, part: str | None = None) -> Iterator[tuple[int, str]]:
    """The position and text of each row where a column is neither null nor an empty JSON object."""
    start = 0
    for rows, texts in _encoded_chunks(store, table, run_id, name, part):
        wanted = np.flatnonzero(np.array([text not in (None, "{}") for text in texts], dtype=bool)[rows])
        yield from (
            (start + row, str(texts[index])) for row, index in zip(wanted.tolist(), rows[wanted].tolist(), strict=True)
        )
        start += rows.size


def column_batches(store: Store, table: Table, run_id: str, names: Sequence[str]) -> Iterator[list[list[Any]]]:
    """Some columns as lists, one row group at a time."""
    for file in store.files(table, run_id):
        with disk.open_parquet(file) as source:
            for group in range(source.num_row_groups):
                rows = source.read_row_group(group, list(names), use_threads=False)
                yield [rows[name].to_pylist() for name in names]


def numbers(store: Store, table: Table, run_id: str, name: str, part: str | None = None) -> Floats:
    """NaN stands for null."""
    return _floats(_chunks(store, table, run_id, name, part))


def measurement(store: Store, run_id: str, criterion: str, name: str) -> Floats:
    """One entry of each verdict's `measurements`, or NaN where it has none."""
    import pyarrow.compute as pc

    chunks = _chunks(store, VERDICTS, run_id, "measurements", criterion)
    return _floats(pc.map_lookup(chunk, name, "first") for chunk in chunks)


def measurement_names(store: Store, run_id: str, criterion: str) -> set[str]:
    chunks = _chunks(store, VERDICTS, run_id, "measurements", criterion)
    return {name for chunk in chunks for name in chunk.keys.unique().to_pylist()}


class ContentKeys:
    """A run's `content_key` column. `numbers` has one for each row, equal where the keys are."""

    def __init__(self, store: Store, run_id: str) -> None:
        self.numbers, self._keys = categories(store, OUTPUTS, run_id, "content_key", str)

    def find(self, keys: Container[str]) -> dict[str, list[int]]:
        """The positions of those of `keys` that the run has."""
        positions = np.flatnonzero(np.array([key in keys for key in self._keys], dtype=bool)[self.numbers])
        found: dict[str, list[int]] = {}
        for position, number in zip(positions.tolist(), self.numbers[positions].tolist(), strict=True):
            found.setdefault(self._keys[number], []).append(position)
        return found

    def counts(self) -> dict[str, int]:
        """How many rows have each key. Runs with equal counts hold the same contents, in some order."""
        return dict(zip(self._keys, np.bincount(self.numbers).tolist(), strict=True))


def _floats(chunks: Iterator[pa.Array]) -> Floats:
    return np.concatenate([np.empty(0), *(chunk.to_numpy(zero_copy_only=False) for chunk in chunks)])


def _encoded_chunks(
    store: Store, table: Table, run_id: str, name: str, part: str | None
) -> Iterator[tuple[Integers, list[str | None]]]:
    """For each row group of a text column: each row's index into the group's distinct values, and those values."""
    for chunk in _chunks(store, table, run_id, name, part):
        if chunk.null_count == len(chunk):
            yield np.zeros(len(chunk), np.int64), [None]
            continue
        texts = chunk.dictionary.to_numpy(zero_copy_only=False).tolist()
        rows = np.nan_to_num(chunk.indices.to_numpy(zero_copy_only=False), nan=len(texts)).astype(np.int64)
        yield rows, [*texts, None] if chunk.null_count else texts


def _chunks(store: Store, table: Table, run_id: str, name: str, part: str | None) -> Iterator[pa.Array]:
    """One row group at a time. A column that was added after the file was written reads as null."""
    kind = table.schema.field(name).type
    for file in store.files(table, run_id, part):
        with disk.open_parquet(file) as source:
            metadata, is_stored = source.metadata, name in source.schema_arrow.names
        if not is_stored:
            yield pa.nulls(metadata.num_rows, kind)
            continue
        with disk.open_parquet(file, metadata, dictionary=name if kind == pa.string() else None) as source:
            for group in range(source.num_row_groups):
                yield from source.read_row_group(group, [name], use_threads=False)[name].chunks
