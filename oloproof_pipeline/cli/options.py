"""Arguments that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from oloproof_pipeline.cli.progress import terminal_progress
from oloproof_pipeline.stages.pipeline import Options, Pipeline
from oloproof_pipeline.suite.config import CONFIG_FILE

DEFAULT_CONFIG = Path(CONFIG_FILE)

Config = Annotated[Path, typer.Option(help="The project's YAML file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
RunName = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's id, a unique prefix or suffix, latest or latest~N.")
]
PolicyPath = Annotated[Path | None, typer.Option(help="The policy file. By default release.yaml, if there is one.")]
AllowStale = Annotated[bool, typer.Option("--allow-stale", help="Decide even if recorded files have changed or gone.")]
Verify = Annotated[bool, typer.Option("--verify", help="Hash every file, whatever its size and times say.")]


def policy_path(config: Path, policy: Path | None) -> str | None:
    """A policy is looked for where the command runs, and then beside the project's YAML file."""
    if policy is None:
        return None
    beside = (config if config.is_dir() else config.parent) / policy
    return str((policy if policy.exists() or not beside.exists() else beside).absolute())


@contextmanager
def opened(config: Path, policy: Path | None = None, **options: Any) -> Iterator[Pipeline]:
    with (
        terminal_progress() as progress,
        Pipeline(config, Options(policy_path(config, policy), **options), progress) as pipeline,
    ):
        yield pipeline
