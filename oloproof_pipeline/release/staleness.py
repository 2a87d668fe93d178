"""Whether a run's evidence is still what is on disk, and whether the project has moved on since."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.media import uris
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.store.records import versions
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.tables import MEDIA, OUTPUTS, VERDICTS
from oloproof_pipeline.threads import Job, in_order

T = TypeVar("T")

REMOTE_LOOKUPS_AT_ONCE = 16


class Recorded(NamedTuple):
    """A file that a case rests on. `criterion` is set for a reference; `digest` is None for a file that was absent."""

    position: int
    uri: str
    digest: str | None
    role: str
    criterion: str | None = None


@dataclass(frozen=True)
class Changes:
    """`appeared` holds the files that were absent when the run was made."""

    changed: list[Recorded]
    gone: list[Recorded]
    appeared: list[Recorded]

    def lost_positions(self, criterion: str) -> set[int]:
        return {file.position for file in self.gone if file.criterion in (None, criterion)}


def digests_now(project: Project, files: Iterable[tuple[T, str]]) -> Iterator[tuple[T, str | None]]:
    """Each entry with its URI's digest today, or None if it cannot be read."""
    digest = project.index.digest

    def measured(entry: T, uri: str) -> tuple[T, str | None]:
        return entry, digest(uri)

    jobs = (Job(partial(measured, *file)) if uris.is_remote(file[1]) else Job.known(measured(*file)) for file in files)
    return in_order(jobs, REMOTE_LOOKUPS_AT_ONCE)


def recorded_files(project: Project, run_id: str) -> Iterator[Recorded]:
    store = project.store
    yield from map(Recorded, *store.columns(MEDIA, run_id, ("position", "uri", "digest", "role")))
    for position, named in enumerate(store.columns(OUTPUTS, run_id, ("named_files",))[0]):
        yield from (Recorded(position, uri, digest, "input") for uri, digest in json.loads(named).items())
    for criterion in versions(store, run_id):
        references = zip(
            *store.columns(VERDICTS, run_id, ("reference_uri", "reference_digest"), criterion), strict=True
        )
        yield from (
            Recorded(n, uri, digest, "reference", criterion) for n, (uri, digest) in enumerate(references) if uri
        )


def changes_since(project: Project, run_id: str) -> Changes:
    files = list(recorded_files(project, run_id))
    now = dict(digests_now(project, ((uri, uri) for uri in dict.fromkeys(file.uri for file in files))))
    changes = Changes([], [], [])
    for file in files:
        if now[file.uri] != file.digest:
            (changes.appeared if file.digest is None else changes.changed if now[file.uri] else changes.gone).append(
                file
            )
    return changes


def drift(project: Project, run: Run) -> dict[str, list[str]]:
    """What differs from the run's, under `dataset`, `system`, `code` and `evaluators`. Imports no project code."""
    config, index = project.config, project.index
    code = json.loads(run.code_files)
    for late in set(project.store.columns(OUTPUTS, run.run_id, ("late_modules",))[0]):
        code |= json.loads(late)
    try:
        added = [uri for uri in project.runner.code_paths() if uri not in code]
    except ConfigError:
        added = []
    judged = versions(project.store, run.run_id)
    differing = {
        "dataset": [config.dataset.uri] if config.dataset.digest(index.digest) != run.dataset_digest else [],
        "system": [project.config_path.name] if project.runner.digest != run.system_digest else [],
        "code": [uri for uri, digest in code.items() if index.digest(uri) != digest] + added,
        "evaluators": [name for name, evaluator in config.evaluators.items() if judged.get(name) != evaluator.version],
    }
    return {what: names for what, names in differing.items() if names}
