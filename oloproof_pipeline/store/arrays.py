"""A run's columns as NumPy arrays, for work on every row of a large run."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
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
    for chunk in _chunks(store, table, run_id, name, part):
        encoded = chunk.dictionary_encode(null_encoding="encode")
        indexes = [index_of.setdefault(key(text), len(index_of)) for text in encoded.dictionary.to_pylist()]
        parts.append(np.array(indexes, np.int64)[np.from_dlpack(encoded.indices).astype(np.int64)])
    return np.concatenate(parts), list(index_of)


def present(store: Store, table: Table, run_id: str, name: str, part: str | None = None) -> Iterator[tuple[int, str]]:
    """The position and text of each row where a column is neither null nor an empty JSON object."""
    start = 0
    for chunk in _chunks(store, table, run_id, name, part):
        if chunk.null_count < len(chunk) and not set(chunk.unique().to_pylist()) <= {None, "{}"}:
            yield from ((start + n, text) for n, text in enumerate(chunk.to_pylist()) if text not in (None, "{}"))
        start += len(chunk)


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
    """A run's `content_key` column. It stays in Arrow, where a million keys take a third of the memory."""

    def __init__(self, store: Store, run_id: str) -> None:
        self._keys = pa.chunked_array(list(_chunks(store, OUTPUTS, run_id, "content_key", None)), pa.string())

    def numbered(self) -> Integers:
        """A number for each row, equal where the keys are."""
        indices = self._keys.combine_chunks().dictionary_encode(null_encoding="encode").indices
        return np.from_dlpack(indices).astype(np.int64)

    def find(self, keys: Collection[str]) -> dict[str, list[int]]:
        """The positions of those of `keys` that the run has."""
        import pyarrow.compute as pc

        found: dict[str, list[int]] = {}
        if keys and len(self._keys):
            positions = pc.indices_nonzero(pc.is_in(self._keys, value_set=pa.array(list(keys), pa.string())))
            for position, key in zip(positions.to_pylist(), self._keys.take(positions).to_pylist(), strict=True):
                found.setdefault(key, []).append(position)
        return found

    def same_as(self, other: "ContentKeys") -> bool:
        """Whether both runs hold the same contents, in any order."""
        return len(self._keys) == len(other._keys) and bool(self._keys.sort().equals(other._keys.sort()))


def _floats(chunks: Iterator[pa.Array]) -> Floats:
    return np.concatenate([np.empty(0), *(chunk.cast(pa.float64()).to_numpy(zero_copy_only=False) for chunk in chunks)])


def _chunks(store: Store, table: Table, run_id: str, name: str, part: str | None) -> Iterator[pa.Array]:
    """One row group at a time. A column that was added after the file was written reads as null."""
    for file in store.files(table, run_id, part):
        with disk.open_parquet(file) as source:
            if name not in source.schema_arrow.names:
                yield pa.nulls(source.metadata.num_rows, table.schema.field(name).type)
                continue
            for group in range(source.num_row_groups):
                yield from source.read_row_group(group, [name], use_threads=False)[name].chunks
