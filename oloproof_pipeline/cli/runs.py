"""oloproof runs"""

from dataclasses import asdict
from itertools import islice
from typing import Annotated

import typer

from oloproof_pipeline.cli.console import say, say_json, say_table
from oloproof_pipeline.cli.options import DEFAULT_CONFIG, AsJson, Config, opened
from oloproof_pipeline.store.tables import DECISIONS


def runs(
    config: Config = DEFAULT_CONFIG,
    limit: Annotated[int | None, typer.Option(min=1, help="Show only so many.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the runs, newest first, each with its latest gate."""
    with opened(config) as project:
        found = list(islice(project.runs.newest_first(), limit))
        gates = [
            next(iter(project.store.columns(DECISIONS, run.run_id, ("release_action",))[0]), None) for run in found
        ]
    if as_json:
        say_json([asdict(run) | {"release_action": gate} for run, gate in zip(found, gates, strict=True)])
    elif not found:
        say("No runs yet. Start one with `oloproof run`.")
    else:
        rows = [
            (
                run.run_id,
                f"{run.started_at.astimezone():%Y-%m-%d %H:%M}",
                " ".join(filter(None, (run.system_name, run.system_version))),
                f"{run.cases:,}",
                run.status,
                gate or "-",
            )
            for run, gate in zip(found, gates, strict=True)
        ]
        say_table(("Run", "Started", "System", "Cases", "Status", "Gate"), rows)
