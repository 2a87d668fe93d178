"""oloproof run"""

from pathlib import Path
from typing import Annotated, Any

import typer

from oloproof_pipeline.cli import results
from oloproof_pipeline.cli.console import complain, one_line, say, say_json, say_table
from oloproof_pipeline.cli.options import (
    DEFAULT_CONFIG,
    AsJson,
    Config,
    IncludeContent,
    JUnit,
    PolicyPath,
    Summary,
    Verify,
    opened,
    reporting,
)
from oloproof_pipeline.deploy.command import run_in_dagster
from oloproof_pipeline.engine.dry_run import estimate_run
from oloproof_pipeline.engine.run import RunResult
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.gate.wording import quantity
from oloproof_pipeline.network.urls import without_secrets
from oloproof_pipeline.project.project import Project, StepSummary
from oloproof_pipeline.views.missing_causes import missing_causes

SET_HELP = "Override one key of the YAML file for this run, such as system.config.checkpoint=ck1."


def run(
    config: Config = DEFAULT_CONFIG,
    policy: PolicyPath = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Execute every case again.")] = False,
    rejudge: Annotated[list[str] | None, typer.Option(metavar="CRITERION", help="Ask this judge again.")] = None,
    verify: Verify = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be executed and judged.")] = False,
    max_judge_calls: Annotated[int | None, typer.Option(min=0, help="Judge nothing if more are needed.")] = None,
    tag: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Name the run.")] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help=SET_HELP)] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="A trial on the first so many cases.")] = None,
    cases: Annotated[list[str] | None, typer.Option(metavar="ID,...", help="A trial on these cases.")] = None,
    only_failed: Annotated[str | None, typer.Option(metavar="RUN", help="A trial on the cases that it failed.")] = None,
    as_json: AsJson = False,
    junit: JUnit = None,
    summary: Summary = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write one offline page.")] = None,
    include_content: IncludeContent = False,
) -> None:
    """Run the system on its dataset, judge what changed, and gate the release."""
    options: dict[str, Any] = {
        "fresh": fresh,
        "rejudge": tuple(rejudge or ()),
        "verify": verify,
        "max_judge_calls": max_judge_calls,
    }
    options |= {"tags": tuple(tag or ()), "overrides": tuple(overrides or ())}
    options |= {"limit": limit, "cases": tuple(cases or ()), "only_failed": only_failed}
    reports = reporting(junit=junit, summary=summary, html=html, include_content=include_content)
    with reports as write, opened(config, policy, **options) as project:
        if include_content and not html:
            raise ConfigError("--include-content is for the page that --html FILE writes.")
        if dry_run and (junit or summary or html):
            raise ConfigError("--dry-run decides nothing, so there is no --junit, --summary or --html to write.")
        if dry_run:
            _say_estimate(project, as_json=as_json)
            return
        result = run_in_dagster(project)
        report, exit_code = result.report, result.report.outcome.exit_code
        project.progress.end()
        if result.stop_reason:
            complain(f"Stopped: {without_secrets(result.stop_reason)}")
        if as_json:
            work = {name: _tally_json(tally) for name, tally in result.work.items()}
            say_json(results.report_json(report) | {"exit_code": exit_code, "work": work})
        else:
            _say_report(project, result)
        write(project, report)
    raise typer.Exit(exit_code)


def _say_report(project: Project, result: RunResult) -> None:
    report = result.report
    say(f"Run {report.run.run_id}")
    if report.policy or report.outcome.exit_code:
        results.say_gate(report.outcome)
    else:
        say(results.NOTHING_GATED)
    results.say_warnings(report.warnings)
    for note in results.notes(report.notes):
        say(one_line(note))
    if report.evidence == "incomplete":
        return
    if decisions := report.outcome.decisions:
        say()
        rows = [(d.rule_id, results.metric_name(d.metric), d.state, ", ".join(d.reasons)) for d in decisions]
        say_table(("Rule", "Metric", "State", "Reasons"), rows)
    say()
    results.say_metrics(report.metrics)
    for matrix in report.matrices:
        results.say_matrix(matrix)
    say()
    for name, tally in result.work.items():
        say(one_line(_tally_text(name, tally)))
    for trouble in results.notes(list(missing_causes(project.store, report))):
        say(one_line(trouble))
    results.say_next_steps(decisions)
    if not any(decision.next_step for decision in decisions):
        say(f"\nNext: `oloproof inspect {report.run.run_id} --failures`, or `oloproof workbench` to see the media.")


def _tally_text(name: str, tally: StepSummary) -> str:
    _, _, criterion = name.partition("/")
    if criterion:
        text = f"Verdicts, {criterion}: {tally.computed.total():,} new, {tally.reused:,} reused"
    else:
        text = f"Executions: {tally.computed.total():,} new, {tally.reused:,} reused{_reasons(tally.computed)}"
    if tally.input_tokens or tally.output_tokens:
        text += f" · {tally.input_tokens:,} tokens in, {tally.output_tokens:,} out"
    return text if tally.cost_usd is None else f"{text} · ${tally.cost_usd:,.4f}"


def _reasons(counts: dict[str, int]) -> str:
    return f" ({'; '.join(f'{count:,} because {why}' for why, count in counts.items())})" if counts else ""


def _tally_json(tally: StepSummary) -> dict[str, Any]:
    spent = {"input_tokens": tally.input_tokens, "output_tokens": tally.output_tokens, "cost_usd": tally.cost_usd}
    return {"computed": tally.computed.total(), "reused": tally.reused, "reasons": tally.computed, **spent}


def _say_estimate(project: Project, *, as_json: bool) -> None:
    estimate = estimate_run(project)
    executions = estimate.executions.total()
    if as_json:
        work = {"executions": executions, "reasons": estimate.executions, "verdicts": estimate.verdicts}
        say_json({"cases": estimate.cases, **work, "judge_calls": estimate.judge_calls})
        return
    at_most = "at most " if executions else ""
    say(f"Would execute {executions:,} of {quantity(estimate.cases, 'case')}{_reasons(estimate.executions)}.")
    for criterion, count in estimate.verdicts.items():
        say(f"Would evaluate {at_most}{quantity(count, 'case')} for {one_line(criterion)}.")
    say(f"That is {at_most}{quantity(estimate.judge_calls, 'judge call')}. Nothing was executed or judged.")
