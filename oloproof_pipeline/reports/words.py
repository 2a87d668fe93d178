"""What every report says of a gate or a comparison, as plain text."""

from oloproof_pipeline.gate import wording
from oloproof_pipeline.gate.results import Action, Decision, Metric
from oloproof_pipeline.network.urls import without_secrets
from oloproof_pipeline.release.comparing import Comparison
from oloproof_pipeline.release.gating import GateReport
from oloproof_pipeline.store.runs import Run

Result = GateReport | Comparison


def run_of(result: Result) -> Run:
    """The run that would ship."""
    return result.candidate if isinstance(result, Comparison) else result.run


def is_gated(result: Result) -> bool:
    return bool(result.policy or result.outcome.exit_code)


def headline(result: Result) -> str:
    outcome = result.outcome
    return f"Gate: {outcome.action} (exit {outcome.exit_code})" if is_gated(result) else "Nothing was gated"


def notes(result: Result) -> list[str]:
    """With why the run stopped, if they do not already say."""
    reason = run_of(result).stop_reason
    unsaid = [reason] if reason and not any(reason in note for note in result.notes) else []
    return [without_secrets(note) for note in (*unsaid, *result.notes)]


def metric_name(metric: Metric) -> str:
    return f"{metric.metric} [{metric.scope}]" if metric.scope else metric.metric


def figure_text(result: Result, metric: Metric) -> str:
    return (wording.difference_text if isinstance(result, Comparison) else wording.rate_text)(metric.interval)


def cases_text(result: Result, metric: Metric) -> str:
    return (wording.pairs_text if isinstance(result, Comparison) else wording.counts_text)(metric)


def demand_text(result: Result, decision: Decision) -> str:
    """What the rule asks for. A threshold is never rounded: 99.95% must not read as 100.0%."""
    if decision.max_failures is not None:
        return f"at most {wording.quantity(decision.max_failures, 'failure')}"
    shown = "{:+g} points" if isinstance(result, Comparison) else "{:g}%"
    sides = ("above", "below") if decision.kind in ("superiority", "equivalence") else ("at least", "at most")
    bounds = zip(sides, (decision.floor, decision.ceiling), strict=True)
    return " and ".join(f"{side} {shown.format(bound * 100 + 0.0)}" for side, bound in bounds if bound is not None)


def result_text(result: Result, decision: Decision) -> str:
    """What the rule was held against: a count, or an interval."""
    metric = decision.metric
    if decision.max_failures is None:
        return figure_text(result, metric)
    return wording.quantity(metric.failures, "failure") + (f", {metric.missing:,} missing" if metric.missing else "")


def tone_of(decision: Decision) -> Action:
    """A rule that the policy lets through without passing is neither green nor red."""
    return "WARN" if decision.action == "ALLOW" and decision.state != "PASS" else decision.action
