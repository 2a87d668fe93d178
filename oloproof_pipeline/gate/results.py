"""What a gate answers."""

from dataclasses import dataclass
from typing import Literal

State = Literal["PASS", "FAIL", "INSUFFICIENT_EVIDENCE", "MANUAL_REVIEW"]
Action = Literal["ALLOW", "WARN", "BLOCK"]


@dataclass(frozen=True, slots=True)
class Figure:
    """A rate or a difference, unrounded. `estimate` is None where nothing was observed."""

    estimate: float | None
    lower: float
    upper: float
    method: str


@dataclass(frozen=True, slots=True)
class Metric:
    """`basis` says what `figure` rests on. Where that is labels, `judge_figure` is the judge's own rate."""

    metric: str
    scope: str | None
    figure: Figure
    basis: Literal["measured", "judge", "labels"]
    observed: int
    failures: int  # in a comparison, the cases that got worse
    missing: int
    excluded: int
    judge_figure: Figure | None = None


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
