"""Tango's score interval for a paired difference: exact for small suites, corrected for continuity above."""

from functools import cache
from math import sqrt
from statistics import NormalDist
from typing import Any

from oloproof_pipeline.metrics.intervals.roots import Interval, last_rejected

EXACT_UP_TO = 200


def score_variance(better: Any, worse: Any, pairs: int, difference: float) -> Any:
    """The variance of better - worse, at the rates most likely given `difference`. Takes numbers or arrays."""
    linear = (2 * pairs - better + worse) * difference - better - worse
    root = abs(linear**2 + 8 * pairs * worse * difference * (1 - difference)) ** 0.5
    worse_rate = (root - linear) / (4 * pairs)
    return abs(pairs * (2 * worse_rate + difference * (1 - difference)))


@cache
def _corrected_lower(better: int, worse: int, pairs: int, alpha: float) -> float:
    critical = -NormalDist().inv_cdf(alpha / 2)

    def rejects(difference: float) -> bool:
        # The usual half step misses too often where few pairs differ, or nearly all move one way.
        # This is a whole step, which is 1 near a difference of zero and 2 at either end.
        excess = better - worse - pairs * difference - (1 + abs(difference))
        return excess > critical * sqrt(score_variance(better, worse, pairs, difference))

    return last_rejected(rejects, -1.0, (better - worse) / pairs) if pairs else -1.0


def corrected_score(better: int, worse: int, same: int, missing: int, alpha: float) -> Interval:
    """A missing pair counts as worse for the lower bound and as better for the upper."""
    pairs = better + worse + same + missing
    return (
        _corrected_lower(better, worse + missing, pairs, alpha),
        -_corrected_lower(worse, better + missing, pairs, alpha),
    )
