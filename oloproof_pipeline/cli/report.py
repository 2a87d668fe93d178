"""oloproof report"""

from pathlib import Path
from typing import Annotated

import typer

from oloproof_pipeline.cli.console import say
from oloproof_pipeline.cli.options import (
    DEFAULT_CONFIG,
    AllowStale,
    Config,
    IncludeContent,
    PolicyPath,
    RunName,
    confirm_kept,
    opened,
    reporting,
)
from oloproof_pipeline.release import gating


def report(
    run: RunName,
    html: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")],
    include_content: IncludeContent = False,
    config: Config = DEFAULT_CONFIG,
    policy: PolicyPath = None,
    allow_stale: AllowStale = False,
) -> None:
    """Write a run, decided as `gate` decides it, as one offline page."""
    with reporting(html=html, include_content=include_content) as write, opened(config, policy) as project:
        decided = gating.gate(project, gating.find_run(project, run), allow_stale=allow_stale)
        confirm_kept(project, decided.run)
        write(project, decided)
    content = "with" if include_content else "without"
    say(f"Wrote {decided.run.run_id} to {html}, {content} inputs, outputs, judges' words and previews.")
