"""What every stage is given: one project's configuration, store and system, opened as they are needed."""

import os
import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from oloproof_pipeline.config.policy import Policy
from oloproof_pipeline.config.suite import CONFIG_FILE, POLICY_FILE
from oloproof_pipeline.errors import ConfigError, RunStopped, described
from oloproof_pipeline.project.config import PolicyFile, ProjectConfig
from oloproof_pipeline.store import catalog
from oloproof_pipeline.store.file_index import FileIndex
from oloproof_pipeline.store.runs import Run, Runs
from oloproof_pipeline.store.store import Store, home_of
from oloproof_pipeline.store.tables import Table
from oloproof_pipeline.systems.base import Runner
from oloproof_pipeline.systems.registry import runner_for

if TYPE_CHECKING:
    import duckdb

    from oloproof_pipeline.release.gating import GateReport


@dataclass(frozen=True)
class Options:
    """How one run differs from a plain one. `policy` is a path; without it release.yaml holds, if there is one."""

    policy: str | None = None
    fresh: bool = False
    rejudge: tuple[str, ...] = ()
    verify: bool = False
    max_judge_calls: int | None = None
    trigger: str = "command"


@dataclass
class StepSummary:
    """What a stage wrote. `computed` counts the rows that were not reused, by the reason why."""

    rows: int = 0
    digest: str = ""
    reused: int = 0
    computed: Counter[str] = field(default_factory=Counter)
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None

    def spend(self, input_tokens: int | None, output_tokens: int | None, cost_usd: float | None) -> None:
        self.input_tokens += input_tokens or 0
        self.output_tokens += output_tokens or 0
        if cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + cost_usd


class Progress:
    """Where stages report. This one says nothing."""

    def begin(self, task: str, total: int) -> None:
        pass

    def advance(self) -> None:
        pass

    def note(self, text: str) -> None:
        pass

    def end(self) -> None:
        pass


class Project:
    """`place` is a project's folder or its YAML file. `attempt` is the Dagster run at work, if there is one."""

    def __init__(self, place: Path, options: Options | None = None, progress: Progress | None = None) -> None:
        config = place / CONFIG_FILE if place.is_dir() else place
        self.root = config.parent.resolve()
        self.config_path = self.root / config.name
        self.options = options or Options()
        self.progress = progress or Progress()
        self.attempt = secrets.token_hex(16)
        self.store = Store(home_of(self.root))
        self.runs = Runs(self.store)
        self.tallies: dict[str, StepSummary] = {}
        self.run_id: str | None = None
        self.report: GateReport | None = None
        self.failure: BaseException | None = None
        if not (self.config_path.is_file() or self.store.exists):
            raise ConfigError(f"There is no {config}. Name the file with --config, or start one with `oloproof init`.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        opened = vars(self)
        if "runner" in opened:
            self.runner.close()
        for evaluator in self.config.evaluators.values() if "config" in opened else ():
            evaluator.close()
        if "index" in opened:
            self.index.save()

    def beside(self, config: str) -> "Project":
        """The project of another YAML file in this folder, which shares the store."""
        other = Project(self.root / config, self.options, self.progress)
        other.index = self.index
        return other

    @cached_property
    def config(self) -> ProjectConfig:
        return ProjectConfig(self.config_path)

    @cached_property
    def index(self) -> FileIndex:
        return FileIndex(self.store, self.root, verify=self.options.verify)

    @cached_property
    def policy(self) -> PolicyFile:
        if self.options.policy is None and not os.path.lexists(self.root / POLICY_FILE):
            return PolicyFile(None, Policy())
        return self.read_policy(self.options.policy or POLICY_FILE)

    def read_policy(self, name: str | None) -> PolicyFile:
        """A policy file, by a path from the project's folder. No name is no policy."""
        return PolicyFile.read(self.root, self.root / name) if name else PolicyFile(None, Policy())

    @cached_property
    def runner(self) -> Runner:
        with self.config.at("system", "files"):
            return runner_for(self.root, self.config.suite.system, self.index.measure)

    def connect(self) -> "duckdb.DuckDBPyConnection":
        self.runs.settle()
        return catalog.connect(self.store)

    def lock(self) -> AbstractContextManager[None]:
        return self.runs.project_lock(
            lambda: self.progress.note("Another run is at work in this project. Waiting to reuse its work.")
        )

    @contextmanager
    def stage(self, run_id: str) -> Iterator[Run]:
        """Work on a run that this attempt began, or on a completed one. An error stops only the former."""
        run = self.runs.stored(run_id)
        if run is None:
            raise ConfigError(f"{run_id} has no cases. Materialise every asset together to start a run.")
        if run.status != "completed" and run.dagster_run_id != self.attempt:
            raise RunStopped(f"{run_id} did not complete, and cannot be taken up again. A new run reuses its work.")
        try:
            yield run
        except BaseException as error:
            self.failure = error
            if run.status != "completed":
                # If even this cannot be written, the next command finds the run abandoned.
                with suppress(RunStopped):
                    self.runs.stop(run, stop_reason(error))
            raise

    def written(self, table: Table, run_id: str) -> StepSummary | None:
        """The tally of a frozen table that has been written before."""
        summary = self.store.summary(table, run_id)
        return StepSummary(*summary, reused=summary[0]) if summary else None


def stop_reason(error: BaseException) -> str:
    return described(error) if isinstance(error, Exception) else "It was interrupted."
