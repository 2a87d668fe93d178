"""Evidence and a policy in, a release action out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from oloproof_pipeline.config.policy import Policy, Rule
from oloproof_pipeline.gate.advice import advise
from oloproof_pipeline.gate.evidence import Evidence, PairedEvidence, RunEvidence
from oloproof_pipeline.gate.results import Advice, Decision, Outcome
from oloproof_pipeline.gate.tiers import decide_rules

# A policy that blocks on PASS still blocks, with the code of a failure.
EXIT_CODES = {"FAIL": 1, "PASS": 1, "INSUFFICIENT_EVIDENCE": 3, "MANUAL_REVIEW": 4}


def decide_run(evidence: Sequence[RunEvidence], policy: Policy) -> Outcome:
    """`evidence` has an entry for every metric and scope that a run rule names."""
    return _outcome(policy.run_rules, evidence, policy)


def decide_comparison(evidence: Sequence[PairedEvidence], policy: Policy) -> Outcome:
    """`evidence` has an entry for every metric and scope that a comparison rule names."""
    return _outcome(policy.comparison_rules, evidence, policy)


def combine_exit_codes(codes: Iterable[int]) -> int:
    """The gravest of several: 1, then 5, 4 and 3."""
    return max(codes, key=lambda code: (code == 1, code), default=0)


def advised(
    rules: Sequence[Rule], evidence: Sequence[Evidence], policy: Policy
) -> Iterator[tuple[Decision, Advice | None]]:
    """Each rule's decision, and advice unless it passes."""
    by_name = {(entry.metric, entry.scope): entry for entry in evidence}
    by_rule = {rule: by_name[rule.metric, rule.scope] for rule in rules}
    for (rule, entry), decision in zip(by_rule.items(), decide_rules(by_rule, policy), strict=True):
        yield decision, None if decision.state == "PASS" else advise(rule, decision, entry, policy)


def _outcome(rules: Sequence[Rule], evidence: Sequence[Evidence], policy: Policy) -> Outcome:
    decisions = tuple(
        replace(decision, next_step=advice.text) if advice else decision
        for decision, advice in advised(rules, evidence, policy)
    )
    actions = {decision.action for decision in decisions}
    return Outcome(
        "BLOCK" if "BLOCK" in actions else "WARN" if "WARN" in actions else "ALLOW",
        combine_exit_codes(EXIT_CODES[decision.state] for decision in decisions if decision.action == "BLOCK"),
        decisions,
    )
