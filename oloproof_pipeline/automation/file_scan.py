"""What differs from a run's records, found a part at a time so that a sensor's tick stays short."""

import itertools
import os
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

from oloproof_pipeline.media import uris
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.release.staleness import Recorded, digests_now, drift, recorded_files
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.values import digest_of, shortened, without_secrets

MAX_NAMED = 5
# Times are looked at between batches, and no request to a server is left in flight.
LOCAL_BATCH, REMOTE_BATCH = 1024, 64
PROJECT_KINDS = ("dataset", "system", "code", "evaluators")


@dataclass
class Sweep:
    """What differs from the run `base`, among its first `offset` files. Its size does not grow with the project's.

    `uses` is at least the number of cases concerned, and `whose` is a digest of which they are.
    `since` says that something is known to have changed after the run ended.
    """

    base: str = ""
    offset: int = 0
    digest: str = ""
    kinds: dict[str, int] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    uses: int = 0
    whose: str = ""
    since: bool = False
    unreachable: int = 0

    def add(self, kind: str, name: str, state: object, whose: object) -> None:
        self.digest = digest_of([self.digest or self.base, name, state])
        self.whose = digest_of([self.whose, whose])
        self.kinds[kind] = self.kinds.get(kind, 0) + 1
        if len(self.names) < MAX_NAMED:
            self.names.append(shortened(without_secrets(name), 100))

    @property
    def text(self) -> str:
        more = sum(self.kinds.values()) - len(self.names)
        return ", ".join(self.names) + (f" and {more:,} more" if more else "")


def sweep_files(project: Project, base: Run, later: list[Run], sweep: Sweep, seconds: float) -> int:
    """Go on for about so long, and return how many files are left. `later` are the runs since `base`."""
    files: dict[str, Recorded] = {}
    uses: Counter[str] = Counter()
    for file in recorded_files(project, base.run_id):
        files.setdefault(file.uri, file)
        uses[file.uri] += 1
    size = REMOTE_BATCH if any(map(uris.is_remote, files)) else LOCAL_BATCH
    rest, deadline = itertools.islice(files.values(), sweep.offset, None), time.monotonic() + seconds
    while batch := list(itertools.islice(rest, size)):
        for file, digest in digests_now(project, ((file, file.uri) for file in batch)):
            if digest == file.digest:
                continue
            written = _last_write(project, file.uri)
            if digest is None and uris.is_remote(file.uri):
                # An outage is no change, and a run during one would only lose cases.
                sweep.unreachable += 1
            elif not (digest and file.role == "output" and project.runner.paid and _by_one_of(later, written)):
                sweep.add(file.role, file.uri, digest, file.position)
                sweep.uses += uses[file.uri]
                sweep.since |= digest is not None and not _by_one_of([base], written)
        sweep.offset += len(batch)
        if time.monotonic() > deadline:
            break
    return max(0, len(files) - sweep.offset)


def sweep_project(project: Project, base: Run, sweep: Sweep) -> None:
    """The dataset, the `system` block, the code and the evaluators."""
    for kind, names in drift(project, base).items():
        for name in names:
            if kind == "evaluators":
                state: str | None = project.config.evaluators[name].version
            else:
                state = project.runner.digest if kind == "system" else project.index.digest(name)
            sweep.add(kind, name, state, name)
            sweep.since |= kind == "evaluators" or not _by_one_of([base], _last_write(project, name))


def _last_write(project: Project, uri: str) -> datetime | None:
    """By ctime, which no copy or archive can set back. None for a file that is remote or gone."""
    try:
        return datetime.fromtimestamp(os.stat(uris.local_path(project.root, uri)).st_ctime, UTC)
    except (OSError, ValueError):
        return None


def _by_one_of(runs: list[Run], written: datetime | None) -> bool:
    """Whether one of these runs may have written a file."""
    return any(written is None or run.started_at <= written <= (run.finished_at or written) for run in runs)
