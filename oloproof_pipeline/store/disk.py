"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from oloproof_pipeline.errors import RunStopped

PARTIAL_SUFFIX = ".partial"


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A place to write, synced and renamed to `path` when the block ends. Parquet readers skip its dot name."""
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        with writing(path):
            _sync(partial, os.O_RDWR)
            partial.replace(path)
            if os.name == "posix":
                _sync(path.parent, os.O_RDONLY)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise RunStopped(f"Cannot write in {path.parent}: {cause}. What was stored before is intact.") from error


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as partial, writing(path):
        partial.write_text(text, encoding="utf-8")


def write_parquet(path: Path, rows: pa.Table, rows_per_group: int | None = None) -> None:
    with whole_file(path) as partial, writing(path):
        pq.write_table(rows, partial, compression="zstd", row_group_size=rows_per_group)


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    # Opened here because, given a name, Arrow would guess at a URI scheme.
    with pa.OSFile(str(path)) as source:
        try:
            yield pq.ParquetFile(source)
        except (pa.ArrowInvalid, OSError) as error:
            raise RunStopped(f"{path} is damaged ({error}). Restore it from a backup, or remove it.") from error


def parquet_files(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if name.endswith(".parquet")]
    except FileNotFoundError:
        return []


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
