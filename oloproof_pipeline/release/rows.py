"""The gate's results as table rows, and back."""

from dataclasses import fields

from oloproof_pipeline.gate.results import Decision, Estimate, Metric
from oloproof_pipeline.store.store import Row

_COUNTS = ("observed", "failures", "labelled", "missing", "excluded")
_RULE = tuple(field.name for field in fields(Decision) if field.name != "metric")


def metric_row(metric: Metric, confidence_level: float) -> Row:
    interval, own = metric.interval, metric.judge_interval
    row: Row = {name: getattr(metric, name) for name in ("metric", "scope", "basis", *_COUNTS)}
    row |= {"estimate": interval.estimate, "lower": interval.lower, "upper": interval.upper, "method": interval.method}
    row |= {f"judge_{name}": getattr(own, name, None) for name in ("estimate", "lower", "upper")}
    return row | {"confidence_level": confidence_level}


def rule_row(decision: Decision) -> Row:
    return {name: getattr(decision, name) for name in _RULE} | {"reasons": list(decision.reasons)}


def metric_of(row: Row) -> Metric:
    """From a row of `metrics`, `decisions` or `comparisons`."""
    interval = Estimate(row["estimate"], row["lower"], row["upper"], row["method"])
    own = (
        Estimate(row["judge_estimate"], row["judge_lower"], row["judge_upper"], "")
        if row["basis"] == "labels"
        else None
    )
    counts = {name: row[name] for name in _COUNTS}
    return Metric(row["metric"], row["scope"], interval, row["basis"], judge_interval=own, **counts)


def decision_of(row: Row) -> Decision:
    """From a row of `decisions`."""
    rule: Row = {name: row[name] for name in _RULE} | {"reasons": tuple(row["reasons"])}
    return Decision(metric=metric_of(row), **rule)
