"""Reads for a server, which asks small questions of the same store many times."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from oloproof_pipeline.store import disk
from oloproof_pipeline.store.store import Row, Store, scan_file
from oloproof_pipeline.store.tables import PROJECT_TABLES, RUNS, Table


class BrowsedStore(Store):
    """Keeps the tables of many small files in memory, such as a file for each label. No file is ever edited."""

    def scan(
        self, table: Table, run_id: str | None = None, part: str | None = None, columns: Sequence[str] | None = None
    ) -> Iterator[Row]:
        if table not in (*PROJECT_TABLES, RUNS):
            return super().scan(table, run_id, part, columns)
        return (row for file in self.files(table, run_id, part) for row in _rows_in(file))


@lru_cache(maxsize=100_000)
def _rows_in(file: Path) -> tuple[Row, ...]:
    return tuple(scan_file(file))


def positions_with(store: Store, table: Table, run_id: str, part: str | None, statuses: Collection[str]) -> list[int]:
    """The positions with one of these statuses in `outputs` or `verdicts`: in one part (a criterion), or in any."""
    found = None
    for file in store.files(table, run_id, part):
        with disk.open_parquet(file) as source:
            column = source.read(["status"], use_threads=False)["status"]
        matches = pc.is_in(column, value_set=pa.array(list(statuses), pa.string()))
        found = matches if found is None else pc.or_(found, matches)
    return [] if found is None else list(pc.indices_nonzero(found).to_numpy().tolist())
