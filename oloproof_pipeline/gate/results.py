"""What a gate answers."""

from dataclasses import dataclass
from typing import Literal

from oloproof_pipeline.config.policy import State as State

Action = Literal["ALLOW", "WARN", "BLOCK"]
Basis = Literal["measured", "judge", "labels"]


@dataclass(frozen=True, slots=True)
class Estimate:
    """A rate or a difference, unrounded. `estimate` is None where nothing was observed."""

    estimate: float | None
    lower: float
    upper: float
    method: str


@dataclass(frozen=True, slots=True)
class Metric:
    """`basis` says what `interval` rests on. Where that is labels, `judge_interval` is the judge's own rate."""

    metric: str
    scope: str | None
    interval: Estimate
    basis: Basis
    observed: int
    failures: int  # in a comparison, the cases that got worse
    missing: int
    excluded: int
    judge_interval: Estimate | None = None
    labelled: int = 0  # how many of the run's own labels `interval` rests on


@dataclass(frozen=True, slots=True)
class Decision:
    """One rule. `floor` and `ceiling` are what its interval is held against; a count rule has `max_failures`."""

    rule_id: str
    kind: str
    metric: Metric
    state: State
    reasons: tuple[str, ...]
    action: Action
    next_step: str = ""
    floor: float | None = None
    ceiling: float | None = None
    max_failures: int | None = None


@dataclass(frozen=True, slots=True)
class Outcome:
    action: Action
    exit_code: int
    decisions: tuple[Decision, ...] = ()


@dataclass(frozen=True, slots=True)
class Agreement:
    """A judge against labels. `labelled` cases have both; `kappa` is None where only one class occurs."""

    agreement: Estimate
    bias: Estimate
    kappa: float | None
    agreed: int
    labelled: int
    unjudged: int
    disputed: int
    pass_agreement: float | None  # the share of labelled passes that the judge passed
    fail_agreement: float | None
    clears: bool
    shortfall: str


@dataclass(frozen=True, slots=True)
class Advice:
    """What would settle one rule. A interval is None where more of that would not help."""

    rule_id: str
    text: str
    more_cases: int | None = None
    more_labels: int | None = None
    passes_needed: int | None = None
