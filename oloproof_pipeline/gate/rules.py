"""One rule against one metric, before any question of trust."""

from dataclasses import replace

from oloproof_pipeline.config.policy import Rule
from oloproof_pipeline.gate.evidence import Counts, LabelSample
from oloproof_pipeline.gate.results import Estimate, Metric, State

Finding = tuple[State, str]

UNDECIDED: State = "INSUFFICIENT_EVIDENCE"


def limits(rule: Rule) -> tuple[float | None, float | None]:
    """The floor and the ceiling that the rule's interval is held against."""
    if rule.margin is None:
        return (0.0, None) if rule.kind == "superiority" else (rule.min, rule.max)
    if rule.kind == "equivalence":
        return -rule.margin, rule.margin
    return (None, rule.margin) if rule.direction == "max" else (-rule.margin, None)


def hold(rule: Rule, metric: Metric) -> Finding:
    if rule.max_failures is None:
        return hold_interval(rule, metric.interval)
    if metric.failures > rule.max_failures:
        return "FAIL", "observed_failures_exceed_limit"
    if metric.failures + metric.missing > rule.max_failures:
        return UNDECIDED, "missing_could_change_outcome"
    return "PASS", "observed_failures_within_limit"


def hold_interval(rule: Rule, interval: Estimate) -> Finding:
    lower, upper, margin = interval.lower, interval.upper, rule.margin or 0.0
    if rule.direction == "max":
        lower, upper = -upper, -lower
    if rule.min is not None:
        passes, fails = lower >= rule.min, upper < rule.min
        reasons = "lower_bound_meets_minimum", "upper_bound_below_minimum", "interval_overlaps_threshold"
    elif rule.max is not None:
        passes, fails = upper <= rule.max, lower > rule.max
        reasons = "upper_bound_meets_maximum", "lower_bound_above_maximum", "interval_overlaps_threshold"
    elif rule.kind == "superiority":
        passes, fails = lower > 0, upper <= 0
        reasons = "difference_above_zero", "difference_below_zero", "interval_overlaps_zero"
    elif rule.kind == "non_inferiority":
        passes, fails = lower >= -margin, upper < -margin
        reasons = "lower_bound_above_margin", "upper_bound_below_margin", "interval_overlaps_margin"
    else:
        passes, fails = -margin < lower and upper < margin, upper <= -margin or lower >= margin
        reasons = "interval_within_margins", "interval_outside_margins", "interval_overlaps_margins"
    return ("PASS", reasons[0]) if passes else ("FAIL", reasons[1]) if fails else (UNDECIDED, reasons[2])


def with_labels(metric: Metric, sample: LabelSample, labelled_failing: Counts) -> Metric:
    """The counts for a count rule: a label overrules the judge, and a pass whose label is blank is in doubt."""
    failures = metric.failures + sample.judged_pass.failed + sample.unjudged.failed - sample.judged_fail.passed
    failures += labelled_failing.passed + labelled_failing.missing
    missing = max(metric.missing - sample.unjudged.observed - labelled_failing.missing, 0) + sample.judged_pass.missing
    return replace(metric, observed=metric.observed + metric.missing - missing, failures=failures, missing=missing)
