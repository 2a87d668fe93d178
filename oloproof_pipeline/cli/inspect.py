"""oloproof inspect"""

import json
from typing import Annotated, Any

import typer

from oloproof_pipeline.cli.console import one_line, say, say_json
from oloproof_pipeline.cli.options import DEFAULT_CONFIG, AsJson, Config, RunName, opened
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.store.records import Record, records_at, versions
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.store import Row, Store
from oloproof_pipeline.store.tables import OUTPUTS, VERDICTS
from oloproof_pipeline.values import nearest, shortened, to_json

_WORDS = {"pass": "passed", "fail": "failed"}
_VERDICT_COLUMNS = (
    "criterion",
    "evaluator_version",
    "status",
    "code",
    "reason",
    "source",
    "from_cache",
    "measurements",
)


def inspect(
    run: RunName,
    config: Config = DEFAULT_CONFIG,
    failures: Annotated[bool, typer.Option("--failures", help="Only failed and missing verdicts.")] = False,
    case: Annotated[str | None, typer.Option(metavar="ID", help="One case, in full.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="Show at most so many cases.")] = 50,
    show_judge: Annotated[bool, typer.Option("--show-judge", help="Accepted; judges' verdicts always show.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a run's cases: output, media, and each verdict with its reason."""
    with opened(config) as project:
        store, found = project.store, project.runs.find(run)
    stored = versions(store, found.run_id)
    criteria = [criterion for criterion in dict.fromkeys([*found.criteria, *stored]) if criterion in stored]
    positions = _positions(store, found, criteria, case, failures=failures)
    records = records_at(store, found.run_id, positions[:limit])
    verdicts = [store.at(VERDICTS, found.run_id, records, criterion) for criterion in criteria]
    cases = [(record, [rows[position] for rows in verdicts]) for position, record in records.items()]
    if as_json:
        listed = [_case_json(record, its) for record, its in cases]
        say_json({"run_id": found.run_id, "status": found.status, "total": len(positions), "cases": listed})
        return
    say(
        f"Run {found.run_id}"
        + ("" if found.status == "completed" else f" is {found.status}. {found.stop_reason or ''}")
    )
    for record, its in cases:
        _say_case(
            record, [v for v in its if not failures or v["status"] in ("fail", "missing")], whole=case is not None
        )
    more = " Raise --limit for more." if len(positions) > limit else ""
    say(f"\n{len(cases):,} of {len(positions):,} {'failing or missing ' if failures else ''}cases shown.{more}")


def _positions(store: Store, run: Run, criteria: list[str], case: str | None, *, failures: bool) -> list[int]:
    ids, outcomes = store.columns(OUTPUTS, run.run_id, ("case_id", "status"))
    if case is not None:
        if case not in ids:
            raise ConfigError(f"{run.run_id} has no case {case}. {nearest(case, ids)}")
        return [ids.index(case)]
    columns = [outcomes, *(store.columns(VERDICTS, run.run_id, ("status",), criterion)[0] for criterion in criteria)]
    wanted = {"error", "fail", "missing"}
    return [n for n, statuses in enumerate(zip(*columns, strict=True)) if not failures or wanted.intersection(statuses)]


def _say_case(record: Record, verdicts: list[Row], *, whole: bool) -> None:
    say(f"\n{one_line(record.case.id)}")
    if record.error is None:
        say(f"  output: {to_json(record.output) if whole else shortened(to_json(record.output), 400)}")
    else:
        say(f"  error: {one_line(record.error)}")
    for verdict in verdicts:
        say(f"  {one_line(verdict['criterion'])}: {_WORDS.get(verdict['status'], verdict['status'])}")
        source = "judge text, not verified" if verdict["source"] == "judge" else "measured"
        if verdict["reason"] or verdict["code"]:
            say(f"    {verdict['code'] or source}: {one_line(verdict['reason'])}")
    for item in record.media:
        say(f"  {item.role} file: {one_line(item.uri)}")
    if whole:
        say(f"  input: {to_json(record.case.input)}\n  expected: {to_json(record.case.expected)}")


def _case_json(record: Record, verdicts: list[Row]) -> dict[str, Any]:
    return {
        "case_id": record.case.id,
        "input": record.case.input,
        "expected": record.case.expected,
        "output": record.output,
        "error": record.error,
        "media": [item.model_dump() for item in record.media],
        "verdicts": [
            {name: verdict[name] for name in _VERDICT_COLUMNS} | {"details": json.loads(verdict["details"] or "{}")}
            for verdict in verdicts
        ],
    }
