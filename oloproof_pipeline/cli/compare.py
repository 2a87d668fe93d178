"""oloproof compare"""

from pathlib import Path
from typing import Annotated, Any

import typer

from oloproof_pipeline.cli import results
from oloproof_pipeline.cli.console import one_line, say, say_json, say_table
from oloproof_pipeline.cli.options import (
    DEFAULT_CONFIG,
    AllowStale,
    AsJson,
    Config,
    JUnit,
    Summary,
    confirm_kept,
    opened,
    reporting,
)
from oloproof_pipeline.gate import wording
from oloproof_pipeline.release import comparing


def compare(
    candidate: Annotated[str, typer.Argument(help="The run that would ship.")],
    baseline: Annotated[str, typer.Argument(help="The run to hold it against.")],
    config: Config = DEFAULT_CONFIG,
    policy: Annotated[Path | None, typer.Option(help="A policy with comparison rules.")] = None,
    common: Annotated[bool, typer.Option("--common", help="Leave out the cases that cannot be paired.")] = False,
    allow_stale: AllowStale = False,
    as_json: AsJson = False,
    junit: JUnit = None,
    summary: Summary = None,
) -> None:
    """Compare two runs, case by case."""
    with reporting(junit=junit, summary=summary) as write, opened(config, policy) as project:
        runs = project.runs.find(candidate), project.runs.find(baseline)
        rules = project.read_policy(project.options.policy)
        _, comparison = comparing.compare(project, *runs, rules, common=common, allow_stale=allow_stale)
        confirm_kept(project, *runs)
        if as_json:
            say_json(_comparison_json(comparison))
        else:
            _say_comparison(comparison)
        write(project, comparison)
    raise typer.Exit(comparison.outcome.exit_code)


def _comparison_json(comparison: comparing.Comparison) -> dict[str, Any]:
    metrics = [
        results.metric_json(metric) | {"better": entry.pairs.better, "worse": entry.pairs.worse}
        for metric, entry in zip(comparison.metrics, comparison.inputs, strict=True)
    ]
    return {
        "run_id": comparison.candidate.run_id,
        "baseline_run_id": comparison.baseline.run_id,
        **results.outcome_json(comparison.outcome, comparison.policy, comparison.evidence),
        "metrics": metrics,
        "unpaired": {pair.case_id: pair.unlike for pair in comparison.pairs if pair.unlike},
        "notes": results.notes(comparison.notes),
    }


def _say_comparison(comparison: comparing.Comparison) -> None:
    say(f"Candidate {comparison.candidate.run_id}\nBaseline  {comparison.baseline.run_id}\n")
    for metric in sorted(comparison.metrics, key=lambda metric: metric.scope is not None):
        name = results.metric_name(metric)
        say(f"{one_line(name)}: {wording.difference_text(metric.interval)} · {wording.pairs_text(metric)}")
    results.say_bases(comparison.metrics)
    for note in results.notes(comparison.notes):
        say(one_line(note))
    say()
    if decisions := comparison.outcome.decisions:
        rows = [(d.rule_id, results.metric_name(d.metric), d.kind, d.state, ", ".join(d.reasons)) for d in decisions]
        say_table(("Rule", "Metric", "Kind", "State", "Reasons"), rows)
    if comparison.policy or comparison.outcome.exit_code:
        results.say_gate(comparison.outcome)
    else:
        say("Nothing was gated: no --policy was given.")
    results.say_next_steps(decisions)
