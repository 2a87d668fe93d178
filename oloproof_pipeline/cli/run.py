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
from oloproof_pipeline.engine.cases import preflight
from oloproof_pipeline.engine.dry_run import estimate_run
from oloproof_pipeline.errors import ConfigError, OloproofError, RunStopped
from oloproof_pipeline.gate.wording import quantity
from oloproof_pipeline.project.project import Project, StepSummary, stop_reason
from oloproof_pipeline.release.gating import STOPPED, GateReport
from oloproof_pipeline.values import without_secrets
from oloproof_pipeline.views.missing_causes import missing_causes


def run(
    config: Config = DEFAULT_CONFIG,
    policy: PolicyPath = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Execute every case again.")] = False,
    rejudge: Annotated[list[str] | None, typer.Option(metavar="CRITERION", help="Ask this judge again.")] = None,
    verify: Verify = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be executed and judged.")] = False,
    max_judge_calls: Annotated[int | None, typer.Option(min=0, help="Judge nothing if more are needed.")] = None,
    as_json: AsJson = False,
    junit: JUnit = None,
    summary: Summary = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write one offline page.")] = None,
    include_content: IncludeContent = False,
) -> None:
    """Run the system on its dataset, judge what changed, and gate the release."""
    options = {"fresh": fresh, "rejudge": tuple(rejudge or ()), "verify": verify, "max_judge_calls": max_judge_calls}
    reports = reporting(junit=junit, summary=summary, html=html, include_content=include_content)
    with reports as write, opened(config, policy, **options) as project:
        if include_content and not html:
            raise ConfigError("--include-content is for the page that --html FILE writes.")
        if dry_run and (junit or summary or html):
            raise ConfigError("--dry-run decides nothing, so there is no --junit, --summary or --html to write.")
        if dry_run:
            _say_estimate(project, as_json=as_json)
            return
        report, exit_code = _evaluate(project)
        project.progress.end()
        if as_json:
            work = {name: _tally_json(tally) for name, tally in project.tallies.items()}
            say_json(results.report_json(report) | {"exit_code": exit_code, "work": work})
        else:
            _say_report(project, report)
        write(project, report)
    raise typer.Exit(exit_code)


def _evaluate(project: Project) -> tuple[GateReport, int]:
    """The report, also of a run that began and was stopped."""
    preflight(project)
    # A bad line is refused now, before Dagster's start-up and any wait for another run.
    for _ in project.config.dataset.cases(lambda note: None):
        pass
    from oloproof_pipeline.deploy import launch

    try:
        report = launch.evaluate(project)
    except BaseException as raised:
        error = project.failure or raised
        begun = project.run_id and project.runs.stored(project.run_id)
        if not begun or (isinstance(error, OloproofError) and not isinstance(error, RunStopped)):
            raise (error if isinstance(error, Exception) else KeyboardInterrupt()) from None
        if begun.status == "completed":
            raise RunStopped(f"{stop_reason(error)} {begun.run_id} is whole: decide it with `oloproof gate`.") from None
        complain(f"Stopped: {without_secrets(stop_reason(error))}")
        note = "The run stopped, and cannot be allowed. The next one reuses its finished work."
        report = GateReport(project.runs.get(begun.run_id), project.policy.name, STOPPED, [], "incomplete", [note])
    return report, report.outcome.exit_code


def _say_report(project: Project, report: GateReport) -> None:
    say(f"Run {report.run.run_id}")
    if report.policy or report.outcome.exit_code:
        results.say_gate(report.outcome)
    else:
        say(results.NOTHING_GATED)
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
    say()
    for name, tally in project.tallies.items():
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
