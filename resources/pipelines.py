"""The one resource: each project, opened once for a Dagster run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import dagster as dg

from oloproof_pipeline.automation.label_sensor import last_policy
from oloproof_pipeline.engine.run import Evaluation
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.project.project import Options, Progress, Project
from oloproof_pipeline.store.store import RUN_ID

TAG = "oloproof/"
# Marks a Dagster run whose process holds this store's turn for as long as the run lasts.
STORE_TAG = f"{TAG}store"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
# The event log keeps everything. A deployment's terminal gets what a person should read.
BRIEF = {"loggers": {"console": {"config": {"log_level": "INFO"}}}}
_TEXT_OPTIONS = ("policy", "trigger", "only_failed")
_EXAMPLES = {
    "rejudge": '["criterion"]',
    "max_judge_calls": "200",
    "tags": '["main"]',
    "overrides": '["system.version=v2"]',
    "limit": "5",
    "cases": '["a", "b"]',
}


def tags_of(options: Options) -> dict[str, str]:
    """Options travel as run tags, such as `oloproof/fresh: true`, which the UI shows and can set."""
    given = {name: value for name, value in asdict(options).items() if value not in (None, ()) and value is not False}
    return {TAG + name: value if name in _TEXT_OPTIONS else json.dumps(value) for name, value in given.items()}


def options_of(tags: Mapping[str, str]) -> Options:
    given = {field.name: tags[TAG + field.name] for field in fields(Options) if TAG + field.name in tags}
    values: dict[str, Any] = {"trigger": "dagster"}
    for name, text in given.items():
        try:
            values[name] = text if name in _TEXT_OPTIONS else _tag_value(name, json.loads(text))
        except ValueError:
            raise ConfigError(f"The tag {TAG}{name} should be such as {_EXAMPLES.get(name, 'true')}.") from None
    return Options(**values)


def _tag_value(name: str, value: Any) -> Any:
    if type(value) is not type(json.loads(_EXAMPLES.get(name, "true"))):
        raise ValueError
    return tuple(map(str, value)) if isinstance(value, list) else value


class Log(Progress):
    def __init__(self, context: dg.AssetExecutionContext | dg.OpExecutionContext) -> None:
        self._log = context.log

    def note(self, text: str) -> None:
        self._log.info(text)


class Pipelines:
    """`given` is an evaluation that a command has begun already, and will close."""

    def __init__(self, given: Evaluation | None = None) -> None:
        self.stack = ExitStack()
        self._open = {given.project.config_path: given.project} if given else {}
        self._evaluations = {given.project.config_path: given} if given else {}

    def evaluation(self, config: Path, context: dg.AssetExecutionContext) -> Evaluation:
        """The engine for the partition. The project's lock is held from here to the Dagster run's end."""
        project = self.of(config, context)
        if config not in self._evaluations:
            self.stack.enter_context(project.lock())
            self._evaluations[config] = self.stack.enter_context(Evaluation(project, context.partition_key))
        return self._evaluations[config]

    def of(self, config: Path, context: dg.AssetExecutionContext) -> Project:
        """The project as its files stand now, not as they stood when the code location was loaded.

        A run that has been decided before is held to the same policy, unless a tag names another.
        """
        if config not in self._open:
            project = Project(config, options_of(context.run.tags), Log(context))
            self._open[config] = self.stack.enter_context(project)
            if RUN_ID.fullmatch(run_id := context.run.tags.get("dagster/partition", "")):
                policy = project.options.policy or last_policy(project, run_id)
                project.options = replace(project.options, policy=policy)
        if isinstance(self._open[config].progress, Log):
            self._open[config].progress = Log(context)
        self._open[config].attempt = context.run.run_id
        return self._open[config]


@dg.resource(description="Each project's configuration, store, system and model endpoints.")
def oloproof() -> Iterator[Pipelines]:
    pipelines = Pipelines()
    with pipelines.stack:
        yield pipelines
