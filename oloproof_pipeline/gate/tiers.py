"""The order in which a rule is decided: review, then trust in the evidence, then the rule itself."""

from collections.abc import Mapping

from oloproof_pipeline.config.policy import Policy, Rule
from oloproof_pipeline.gate.agreement import clears_bars
from oloproof_pipeline.gate.evidence import Evidence, JudgeStatus, LabelSample, RunEvidence
from oloproof_pipeline.gate.guard import survives
from oloproof_pipeline.gate.measure import measure_pairs, measure_run, own_sample
from oloproof_pipeline.gate.results import Action, Decision, Metric, State
from oloproof_pipeline.gate.rules import UNDECIDED, hold, limits, with_labels

ALWAYS_BLOCK = frozenset({"no_observations", "missingness_exceeds_policy"})


def decide_rules(rules: Mapping[Rule, Evidence], policy: Policy) -> list[Decision]:
    """The decisions, without their next steps."""
    decisions = {rule: decide_rule(rule, evidence, policy) for rule, evidence in rules.items()}
    for family in policy.families:
        members = [rule for rule in rules if rule.id in family.rules]
        failing = {rule: rules[rule] for rule in members if decisions[rule].state == "FAIL"}
        for rule in _unconfirmed(failing, len(members), policy):
            reasons = ["family_correction_withholds_failure"]
            decisions[rule] = _decision(rule, decisions[rule].metric, UNDECIDED, reasons, policy)
    return list(decisions.values())


def _unconfirmed(failing: Mapping[Rule, Evidence], members: int, policy: Policy) -> list[Rule]:
    """Holm's step-down: a FAIL stands if it holds at alpha over the number of rules not yet shown to fail."""
    if not failing:
        return []
    strict = policy.model_copy(update={"confidence_level": 1 - policy.alpha / members})
    left = {rule: its for rule, its in failing.items() if hold(rule, _measure(rule, its, strict))[0] != "FAIL"}
    confirmed = len(failing) - len(left)
    return _unconfirmed(left, members - confirmed, policy) if confirmed else list(left)


def decide_rule(rule: Rule, evidence: Evidence, policy: Policy) -> Decision:
    metric = _measure(rule, evidence, policy)
    return _decision(rule, metric, *_state(rule, metric, evidence, policy), policy)


def _decision(rule: Rule, metric: Metric, state: State, reasons: list[str], policy: Policy) -> Decision:
    blocks = state in policy.block_on or not ALWAYS_BLOCK.isdisjoint(reasons)
    action: Action = "BLOCK" if blocks else "WARN" if state in policy.warn_on else "ALLOW"
    floor, ceiling = limits(rule)
    return Decision(rule.id, rule.kind, metric, state, tuple(reasons), action, "", floor, ceiling, rule.max_failures)


def _measure(rule: Rule, evidence: Evidence, policy: Policy) -> Metric:
    if not isinstance(evidence, RunEvidence):
        return measure_pairs(evidence, policy)
    metric, sample = measure_run(evidence, policy), own_sample(evidence) or LabelSample()
    return metric if rule.max_failures is None else with_labels(metric, sample, evidence.labelled_failing)


def _state(rule: Rule, metric: Metric, evidence: Evidence, policy: Policy) -> tuple[State, list[str]]:
    review, gaps = _review(rule, evidence.judge), _gaps(rule, metric)
    # A review that the policy waves through must not carry a gap in the evidence with it.
    if review and (not gaps or "MANUAL_REVIEW" in policy.block_on):
        return "MANUAL_REVIEW", review
    thin = _applying(insufficient_support=metric.observed < (rule.min_support or 0))
    if doubts := gaps + _distrust(evidence.judge, policy) + thin:
        return UNDECIDED, doubts
    state, reason = hold(rule, metric)
    if state == "PASS" and isinstance(evidence, RunEvidence) and not survives(rule, metric, evidence, policy):
        return UNDECIDED, ["judge_bias_could_change_outcome"]
    return state, [reason]


def _review(rule: Rule, judge: JudgeStatus | None) -> list[str]:
    return _applying(
        policy_requires_review=rule.requires_manual_review,
        evaluator_retired=judge is not None and judge.status == "RETIRED",
    )


def _gaps(rule: Rule, metric: Metric) -> list[str]:
    missing_share = metric.missing / (metric.observed + metric.missing) if metric.missing else 0
    return _applying(
        no_observations=metric.observed == 0,
        missingness_exceeds_policy=rule.max_missing_fraction is not None and missing_share > rule.max_missing_fraction,
    )


def _distrust(judge: JudgeStatus | None, policy: Policy) -> list[str]:
    if judge is None or not policy.require_validated_evaluators:
        return []
    validated = judge.status == "VALIDATED"
    return _applying(
        evaluator_not_validated=judge.status == "UNVALIDATED",
        evaluator_below_policy_bar=validated and not clears_bars(judge.confusion, policy),
        evaluator_recalibration_required=validated and judge.model_changed,
    )


def _applying(**reasons: bool) -> list[str]:
    return [reason for reason, applies in reasons.items() if applies]
