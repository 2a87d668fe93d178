"""Gates, metrics and decisions, as text and as JSON."""

from collections.abc import Sequence
from typing import Any

from oloproof_pipeline.cli.console import one_line, say, say_table
from oloproof_pipeline.gate import wording
from oloproof_pipeline.gate.results import Decision, Estimate, Metric, Outcome
from oloproof_pipeline.release.gating import GateReport
from oloproof_pipeline.values import without_secrets

NOTHING_GATED = "Nothing was gated: there is no release.yaml, and no --policy was given."


def notes(sentences: Sequence[str]) -> list[str]:
    """Fit for a CI log: they may name a file by its signed URL."""
    return [without_secrets(sentence) for sentence in sentences]


def metric_name(metric: Metric) -> str:
    return f"{metric.metric} [{metric.scope}]" if metric.scope else metric.metric


def say_gate(outcome: Outcome) -> None:
    say(f"Gate: {outcome.action} (exit {outcome.exit_code})", states=True)


def say_metrics(metrics: Sequence[Metric]) -> None:
    """Each criterion, and then its slices."""
    rows = [
        (
            metric_name(metric),
            wording.estimate_text(metric.interval),
            wording.interval_text(metric.interval),
            wording.counts_text(metric),
        )
        for metric in sorted(metrics, key=lambda metric: metric.scope is not None)
    ]
    say_table(("Metric", "Estimate", "Interval", "Cases"), rows)
    say_bases(metrics)


def say_bases(metrics: Sequence[Metric]) -> None:
    for metric in metrics:
        if metric.scope is None and (basis := wording.basis_text(metric)):
            say(f"{one_line(metric.metric)} {basis}.")


def say_next_steps(decisions: Sequence[Decision]) -> None:
    if steps := [decision for decision in decisions if decision.next_step]:
        say("\nNext:")
        for decision in steps:
            say(f"  {one_line(decision.rule_id)} - {one_line(decision.next_step)}")


def figure_json(figure: Estimate) -> dict[str, Any]:
    return {"estimate": figure.estimate, "interval": {"lower": figure.lower, "upper": figure.upper}}


def metric_json(metric: Metric) -> dict[str, Any]:
    cases = {"observed": metric.observed, "eligible": metric.observed + metric.missing}
    return {
        "metric": metric.metric,
        "scope": metric.scope,
        **figure_json(metric.interval),
        "method": metric.interval.method,
        "basis": metric.basis,
        "judge": metric.judge_interval and figure_json(metric.judge_interval),
        "observed_failures": metric.failures,
        "cases": cases | {"missing": metric.missing, "excluded": metric.excluded},
    }


def outcome_json(outcome: Outcome, policy: str | None, evidence: str) -> dict[str, Any]:
    """`release_action` is null where nothing was gated."""
    decisions = [
        {"rule_id": decision.rule_id, "kind": decision.kind, "state": decision.state, "reasons": decision.reasons}
        | metric_json(decision.metric)
        | {"release_action": decision.action, "next_step": decision.next_step}
        for decision in outcome.decisions
    ]
    action = outcome.action if policy or outcome.exit_code else None
    whole = {"release_action": action, "exit_code": outcome.exit_code, "evidence": evidence, "policy": policy}
    return whole | {"decisions": decisions}


def report_json(report: GateReport) -> dict[str, Any]:
    return {
        "run_id": report.run.run_id,
        **outcome_json(report.outcome, report.policy, report.evidence),
        "metrics": [metric_json(metric) for metric in report.metrics],
        "notes": notes(report.notes),
    }
