"""The tables as DuckDB views."""

import glob
from typing import TYPE_CHECKING

from oloproof_pipeline.store import disk
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.store.tables import LABELS, TABLES
from oloproof_pipeline.values import digest_of

if TYPE_CHECKING:
    import duckdb


def connect(store: Store, database: str = ":memory:") -> "duckdb.DuckDBPyConnection":
    """The views list their files at each query, so an open connection sees new rows and holds up no writer."""
    import duckdb

    store.create()
    connection = duckdb.connect(database, config={"autoinstall_known_extensions": False})
    for statement in _views(store):
        connection.execute(statement)
    return connection


def publish(store: Store) -> None:
    """Write catalog.duckdb, unless it already has these views. They name the folder, so a move renews it."""
    catalog, stamp = store.home / "catalog.duckdb", store.home / "catalog.digest"
    digest = digest_of(_views(store))
    if catalog.exists() and stamp.exists() and stamp.read_text(encoding="utf-8") == digest:
        return
    with disk.whole_file(catalog) as partial:
        connect(store, str(partial)).close()
    disk.write_text(stamp, digest)


def _views(store: Store) -> list[str]:
    statements = []
    for table in TABLES.values():
        files = f"{glob.escape((store.home / 'tables' / table.name).as_posix())}/**/*.parquet".replace("'", "''")
        latest = f"revision = max(revision) OVER (PARTITION BY {', '.join(table.current_by)})"
        statements += [
            f"CREATE VIEW {table.name}_history AS "
            f"FROM read_parquet('{files}', union_by_name = true, hive_partitioning = false)",
            f"CREATE VIEW {table.name} AS FROM {table.name}_history "
            f"QUALIFY {latest}{' AND passed IS NOT NULL' if table is LABELS else ''}",
        ]
    return statements
