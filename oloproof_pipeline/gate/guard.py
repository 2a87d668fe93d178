"""Whether a PASS that rests on a judge's word survives the errors that labels have caught it in."""

from typing import NamedTuple

from oloproof_pipeline.config.policy import Policy, Rule
from oloproof_pipeline.gate.evidence import Confusion, LabelSample, RunEvidence
from oloproof_pipeline.gate.measure import own_sample
from oloproof_pipeline.gate.results import Metric
from oloproof_pipeline.metrics.intervals.binomial import at_least

ENOUGH_LABELS = 5


class Leak(NamedTuple):
    """The labelled cases that count against a rule, and how many of them the judge let through."""

    labelled: int
    missed: int
    disputed: int = 0

    @property
    def share(self) -> float:
        total = self.labelled + self.disputed
        return (self.missed + self.disputed) / total if total else 0.0


def leak(rule: Rule, confusion: Confusion) -> Leak:
    """Failures count against a rule, except under `max`, where passes do."""
    if rule.max is not None:
        return Leak(confusion.both_pass + confusion.false_fail, confusion.false_fail, confusion.disputed_fail)
    return Leak(confusion.both_fail + confusion.false_pass, confusion.false_pass, confusion.disputed_pass)


def survives(rule: Rule, metric: Metric, evidence: RunEvidence, policy: Policy) -> bool:
    judge = evidence.judge
    if not policy.judge_guard or judge is None or judge.status != "VALIDATED":
        return True
    errors = leak(rule, judge.confusion)
    if rule.max_failures is not None:
        return _count_survives(rule.max_failures - metric.failures - metric.missing, evidence, errors, policy.alpha)
    if metric.basis == "labels":
        return True
    bound, limit = (
        (metric.interval.lower, rule.min or 0) if rule.max is None else (1 - metric.interval.upper, 1 - rule.max)
    )
    if limit == 0:
        return True
    return errors.labelled >= ENOUGH_LABELS and errors.share < 1 and bound - errors.share >= limit * (1 - errors.share)


def _count_survives(spare: int, evidence: RunEvidence, errors: Leak, alpha: float) -> bool:
    """Had the unlabelled cases held one failure too many, would the judge have been unlikely to show so few?"""
    sample = own_sample(evidence) or LabelSample()
    if evidence.counts.passed - sample.judged_pass.eligible <= spare:
        return True
    # Labels of earlier runs must not drown out what this run's own labels show.
    own = Leak(sample.judged_pass.failed + sample.judged_fail.failed, sample.judged_pass.failed)
    shown = evidence.counts.failed - sample.judged_fail.observed
    hidden_chance = at_least(spare + 1, shown + spare + 1, max(errors.share, own.share))
    return errors.labelled >= ENOUGH_LABELS and round(hidden_chance - alpha, 12) <= 0
