"""The private cache of finished work: append-only Parquet segments, the only files that are ever compacted."""

import json
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

import pyarrow as pa

from oloproof_pipeline.errors import RunStopped
from oloproof_pipeline.store import disk
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.values import to_json

FLUSH_EVERY_S = 0.4
COMPACT_ABOVE_SEGMENTS = 8

_SCHEMA = pa.schema(
    [
        ("key", pa.string()),
        ("text", pa.string()),
        ("attempt", pa.string()),
        ("reusable", pa.bool_()),
        ("at", pa.int64()),
    ]
)


class Entry(NamedTuple):
    """`attempt` is the Dagster run that did the work. An error is not `reusable`: it answers that attempt alone."""

    text: str
    attempt: str
    reusable: bool
    at: int

    @property
    def value(self) -> Any:
        return json.loads(self.text)


def cache_folder(store: Store, kind: str, version: str = "") -> Path:
    """One folder per system or evaluator version, so that a run loads only what it could use."""
    return store.home / "cache" / kind / (version.removeprefix("sha256:")[:32] or "all")


class Cache:
    """The newest entry of each key. Inside `with`, new entries reach the disk within a second.

    With `fresh`, only this attempt's own work is found; so a retried shard repeats nothing either way.
    """

    def __init__(self, folder: Path, attempt: str = "", *, fresh: bool = False) -> None:
        self.attempt, self.name = attempt, folder.name
        self._folder, self._fresh = folder, fresh
        self._entries: dict[str, Entry] = {}
        self._segments: list[Path] = []
        self._unsaved: list[tuple[str, Entry]] = []
        self._claims: set[str] = set()
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._flusher = threading.Thread(target=self._flush_often, daemon=True)
        self._failure: RunStopped | None = None
        self._load()

    def __enter__(self) -> Self:
        self._flusher.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._closing.set()
        self._flusher.join()
        self.save()

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def items(self) -> Collection[tuple[str, Entry]]:
        return self._entries.items()

    def get(self, key: str) -> Entry | None:
        entry = self._entries.get(key)
        usable = entry and (entry.attempt == self.attempt or (entry.reusable and not self._fresh))
        return entry if usable else None

    def put(self, key: str, value: Any, *, reusable: bool = True) -> Entry:
        with self._changed:
            earlier = self._entries.get(key)
            entry = Entry(to_json(value), self.attempt, reusable, max(time.time_ns(), earlier.at + 1 if earlier else 0))
            self._entries[key] = entry
            self._unsaved.append((key, entry))
        return entry

    @contextmanager
    def claim(self, key: str) -> Iterator[None]:
        """Hold a key while working on it, so that two cases with the same content pay once."""
        if self._failure:
            # Work that cannot be kept must not be paid for.
            raise self._failure
        with self._changed:
            self._changed.wait_for(lambda: key not in self._claims)
            self._claims.add(key)
        try:
            yield
        finally:
            with self._changed:
                self._claims.remove(key)
                self._changed.notify_all()

    def remember(self, key: str, work: Callable[[], Any]) -> Any:
        with self.claim(key):
            return (self.get(key) or self.put(key, work())).value

    def save(self) -> None:
        self._flush()
        if len(self._segments) > COMPACT_ABOVE_SEGMENTS:
            self.compact()

    def compact(self, keep: Callable[[str, Entry], bool] = lambda key, entry: True) -> None:
        """Replace the segments seen here by one. Those that another process has added meanwhile stay."""
        merged, self._segments = self._segments, []
        with self._changed:
            entries = [(key, entry) for key, entry in self._entries.items() if keep(key, entry)]
        self._write(entries)
        for segment in merged:
            segment.unlink(missing_ok=True)

    def _flush_often(self) -> None:
        while not self._closing.wait(FLUSH_EVERY_S):
            try:
                self._flush()
            except RunStopped as failure:
                self._failure = failure

    def _flush(self) -> None:
        with self._changed:
            entries = self._unsaved[:]
        self._write(entries)
        with self._changed:
            del self._unsaved[: len(entries)]

    def _write(self, entries: list[tuple[str, Entry]]) -> None:
        if entries:
            columns = [[key for key, _ in entries], *zip(*(entry for _, entry in entries), strict=True)]
            segment = self._folder / f"{time.time_ns()}-{secrets.token_hex(4)}.parquet"
            disk.write_parquet(segment, pa.table(columns, schema=_SCHEMA), rows_per_group=16384)
            self._segments.append(segment)

    def _load(self) -> None:
        # Listed again until nothing is new, since another process may compact while this one reads.
        while unread := sorted(set(disk.parquet_files(self._folder)) - set(self._segments)):
            for segment in unread:
                try:
                    self._read(segment)
                except FileNotFoundError:
                    continue
                self._segments.append(segment)

    def _read(self, segment: Path) -> None:
        entries = self._entries
        attempts: dict[str, str] = {}
        with disk.open_parquet(segment) as source:
            for group in range(source.num_row_groups):
                columns = (column.to_pylist() for column in source.read_row_group(group, use_threads=False).columns)
                for key, text, attempt, reusable, at in zip(*columns, strict=True):
                    if key not in entries or entries[key].at < at:
                        entries[key] = Entry(text, attempts.setdefault(attempt, attempt), reusable, at)
