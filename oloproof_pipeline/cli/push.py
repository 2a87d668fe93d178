"""oloproof push"""

from pathlib import Path
from typing import Annotated

import typer

from oloproof_pipeline.cli.console import complain, say, say_json
from oloproof_pipeline.cli.options import DEFAULT_CONFIG, AsJson, Config, RunName, opened
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.gate.wording import quantity
from oloproof_pipeline.team.client import ADDRESS_VARIABLE, Workspace

Address = Annotated[
    str | None, typer.Option("--workspace", metavar="URL", envvar=ADDRESS_VARIABLE, help="The workspace's address.")
]
Authority = Annotated[
    Path | None, typer.Option("--ca", metavar="FILE", help="Trust this certificate for the workspace's address.")
]

_OUTCOMES = {"stored": "Pushed {}", "replaced": "Pushed {} again", "unchanged": "The workspace already has {}"}
_NO_EGRESS_KEY = (
    "{config} has no `egress` key, so a push sends inputs, expected values, outputs, errors, judges' words, label "
    "notes, settings and file paths, but never the media. Write `egress: []` to withhold all of them, or list those "
    "that may leave, as in `egress: [raw_outputs]`."
)


def push(
    run: RunName,
    address: Address = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Send nothing. It needs no workspace.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write exactly what is, or would be, sent.")] = None,
    ca: Authority = None,
    config: Config = DEFAULT_CONFIG,
    as_json: AsJson = False,
) -> None:
    """Send a run's records to a workspace: never its media, nor what `egress` withholds."""
    from oloproof_pipeline.team.egress import bundle_of, has_egress_key

    workspace = None if dry_run else Workspace(address, ca)
    with opened(config) as project:
        found = project.runs.find(run)
        bundle = bundle_of(project, found)
        if not has_egress_key(project, found):
            complain(_NO_EGRESS_KEY.format(config=project.config_path.name))
    body = bundle.encode()
    if out:
        try:
            out.write_bytes(body)
        except OSError as error:
            raise ConfigError(f"Cannot write {out}: {error.strerror}.") from error
    receipt = workspace.push(body) if workspace else None
    outcome = receipt.outcome if receipt else "dry_run"
    url = f"{receipt.origin}/runs/{found.run_id}" if receipt else None
    if as_json:
        facts = {"withheld": bundle.withheld, "size_bytes": len(body), "url": url}
        say_json({"run_id": found.run_id, "outcome": outcome, **facts})
        return
    said = _OUTCOMES.get(outcome, "Would push {}").format(found.run_id)
    withheld = " and ".join(bundle.withheld) or "nothing but the media (see `egress` in the YAML file)"
    say(f"{said}: {quantity(found.cases, 'case')}, {quantity(len(body), 'byte')}.\nWithheld: {withheld}.")
    if out:
        say(f"Wrote it to {out}.")
    if url:
        say(url)
