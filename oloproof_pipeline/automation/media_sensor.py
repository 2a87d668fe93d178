"""The media sensor's rules: when a change is worth one run.

A run is asked for once two whole sweeps have found the same changes, and only once for those changes.
"""

import json
import time
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple, Self

from oloproof_pipeline.automation.file_scan import PROJECT_KINDS, Sweep, sweep_files, sweep_project
from oloproof_pipeline.engine.dry_run import estimate_run
from oloproof_pipeline.engine.judging import is_judge
from oloproof_pipeline.gate.wording import quantity
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.tables import VERDICTS
from oloproof_pipeline.values import digest_of

SWEEP_S = 15
AT_WORK = "A run is at work."
# A file that changes during one run may be a person's second save. During the next too, it is the runs' own doing.
MAX_ECHOES = 1


@dataclass
class MediaCursor:
    """The sensor's cursor. `seen` is the last whole sweep, and `answered` the one that `answer` was given for."""

    sweep: Sweep = field(default_factory=Sweep)
    seen: str = ""
    seen_at: float = 0
    answered: str = ""
    answer: str = ""
    whose: str = ""
    echoes: int = 0

    @classmethod
    def read(cls, cursor: str | None) -> Self:
        try:
            fields = json.loads(cursor or "")
            return cls(**fields | {"sweep": Sweep(**fields["sweep"])})
        except (ValueError, TypeError, KeyError):
            # The UI lets anyone edit a cursor.
            return cls()

    @property
    def cursor(self) -> str:
        return json.dumps(asdict(self))


class MediaTick(NamedTuple):
    """With `changed`, a run is to start."""

    cursor: str
    message: str
    changed: Sweep | None = None


def watch(project: Project, cursor: str | None, sweep_s: float = SWEEP_S) -> MediaTick:
    memory = MediaCursor.read(cursor)
    if not project.config.suite.watch.enabled:
        return MediaTick(MediaCursor().cursor, f"`watch` is off in {project.config_path.name}.")
    anew = replace(memory, sweep=Sweep(), seen="").cursor
    if project.store.exists and _is_busy(project):
        return MediaTick(anew, AT_WORK)
    base, later = _latest(project)
    if base is None:
        return MediaTick(
            anew, f"{project.config_path.name} has no completed run to compare with. Start the first by hand."
        )
    sweep = memory.sweep = memory.sweep if memory.sweep.base == base.run_id else Sweep(base.run_id)
    if left := sweep_files(project, base, later, sweep, sweep_s):
        return MediaTick(memory.cursor, f"Looked at {sweep.offset:,} files of {base.run_id}; {left:,} are left.")
    sweep_project(project, base, sweep)
    memory.sweep = Sweep()
    if reason := _reason_to_wait(project, base, sweep, memory):
        return MediaTick(memory.cursor, reason)
    # A run that began meanwhile takes these changes with it.
    if _is_busy(project) or _latest(project) != (base, later):
        return MediaTick(anew, AT_WORK)
    return MediaTick(memory.cursor, f"Changed: {sweep.text}.", sweep)


def try_project_lock(project: Project) -> AbstractContextManager[None]:
    """The project's turn. Entering raises BlockingIOError if anything holds it."""

    def give_up() -> None:
        raise BlockingIOError

    return project.runs.project_lock(give_up)


def _is_busy(project: Project) -> bool:
    try:
        with try_project_lock(project):
            return False
    except BlockingIOError:
        return True


def _latest(project: Project) -> tuple[Run | None, list[Run]]:
    """This file's latest completed run, and the runs since, which stopped or are another file's."""
    later: list[Run] = []
    for run in project.runs.newest_first():
        if run.status == "completed" and run.config == project.config_path.name:
            return run, later
        later.append(run)
    return None, later


def _reason_to_wait(project: Project, base: Run, sweep: Sweep, memory: MediaCursor) -> str | None:
    settings = project.config.suite.watch
    if not sweep.digest:
        memory.seen = memory.answered = memory.whose = ""
        unreachable = f" {quantity(sweep.unreachable, 'remote file')} cannot be read now." if sweep.unreachable else ""
        return f"Nothing has changed since {base.run_id}.{unreachable}"
    question = digest_of([sweep.digest, settings.max_judge_calls])
    if memory.answered == question:
        return memory.answer
    first_sight = memory.seen != sweep.digest
    if first_sight:
        memory.seen, memory.seen_at = sweep.digest, time.time()
    if first_sight or 0 <= time.time() - memory.seen_at < settings.settle_s:
        return f"Waiting until these stop changing: {sweep.text}."
    refusal = _echo(base, sweep, memory) or _over_cap(project, base, sweep, settings.max_judge_calls)
    memory.answered = question
    memory.answer = refusal or (
        f"A run was started for {sweep.text}, and has not completed. "
        "If it stopped, change something or start the next by hand."
    )
    return refusal


def _echo(base: Run, sweep: Sweep, memory: MediaCursor) -> str | None:
    again = base.trigger == "sensor" and sweep.whose == memory.whose and not sweep.since
    memory.whose, memory.echoes = sweep.whose, memory.echoes + 1 if again else 0
    if memory.echoes <= MAX_ECHOES:
        return None
    return f"Nothing was started: each run changes or removes {sweep.text} again."


def _over_cap(project: Project, base: Run, sweep: Sweep, cap: int) -> str | None:
    judges = list(filter(is_judge, project.config.evaluators.values()))
    if not judges:
        return None
    # Where only files changed, a bound comes without importing the system or reading every case.
    if sweep.kinds.keys().isdisjoint(PROJECT_KINDS) and all(judge.cacheable for judge in judges):
        codes = (project.store.columns(VERDICTS, base.run_id, ("code",), judge.criterion)[0] for judge in judges)
        if sum(sweep.uses + sum(map(bool, unanswered)) for unanswered in codes) <= cap:
            return None
    calls = estimate_run(project).judge_calls
    if calls <= cap:
        return None
    return (
        f"Nothing was started: a run for {sweep.text} may need {quantity(calls, 'judge call')}, and "
        f"watch.max_judge_calls is {cap:,}. Raise it, or start the run by hand."
    )
