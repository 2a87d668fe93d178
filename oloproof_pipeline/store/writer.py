"""Writing one revision of a table, a batch of rows at a time."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from oloproof_pipeline.store.disk import writing
from oloproof_pipeline.store.tables import Table
from oloproof_pipeline.values import storable

ROWS_PER_GROUP = 2048
DIGEST_KEY = b"oloproof.digest"

# How a row came to be is no part of what it says, so these stay out of the data version.
_INCIDENTAL = frozenset({"run_id", "from_cache", "cache_key", "latency_s", "cost_usd", "revision", "created_at"})


class Writer:
    """Row groups stay small, so that neither writing a run nor showing a page of it holds it all."""

    def __init__(self, table: Table, path: Path, revision: str) -> None:
        self.rows = 0
        self._table, self._path = table, path
        self._stamps = {"revision": revision, "created_at": datetime.now(UTC)}
        self._pending: list[Mapping[str, Any]] = []
        self._sha256 = hashlib.sha256()
        with writing(path):
            self._file = pq.ParquetWriter(str(path), table.schema, compression="zstd")

    @property
    def digest(self) -> str:
        """The digest of the rows, once all are written."""
        return "sha256:" + self._sha256.hexdigest()

    def add(self, row: Mapping[str, Any]) -> None:
        """A column that the row leaves out is null."""
        self._pending.append(row)
        self.rows += 1
        if len(self._pending) == ROWS_PER_GROUP:
            self.flush()

    def flush(self) -> None:
        if not self._pending:
            return
        columns = []
        for field in self._table.schema:
            if field.name in self._stamps:
                columns.append(pa.repeat(pa.scalar(self._stamps[field.name], field.type), len(self._pending)))
                continue
            values = [row.get(field.name) for row in self._pending]
            columns.append(_array(values, field.type))
            if field.name not in _INCIDENTAL:
                self._sha256.update(ascii(values).encode())
        self._pending.clear()
        with writing(self._path):
            self._file.write_batch(pa.RecordBatch.from_arrays(columns, schema=self._table.schema))

    def close(self) -> None:
        with writing(self._path):
            self._file.add_key_value_metadata({DIGEST_KEY: self.digest})
            self._file.close()


def _array(values: list[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(values, kind)
    except UnicodeEncodeError:
        return pa.array([value and storable(value) for value in values], kind)
