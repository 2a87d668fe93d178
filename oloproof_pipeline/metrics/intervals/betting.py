"""The betting bound for a paired difference.

A bettor stakes a share of their capital on each case scoring above a mean `u`. If the mean is at most `u`
the capital's expectation is at most 1, so it reaches 2/alpha with a chance of at most alpha/2 (Markov).
"""

from collections.abc import Sequence
from functools import cache
from math import exp, log, log1p

from oloproof_pipeline.metrics.intervals.roots import Interval, last_rejected

STAKES = tuple(step / 21 for step in range(1, 21))


def wins(log_capitals: Sequence[float], alpha: float) -> bool:
    """Whether the average of the capitals reaches 2/alpha."""
    top = max(log_capitals)
    return top + log(sum(exp(capital - top) for capital in log_capitals) / len(log_capitals)) >= log(2 / alpha)


@cache
def _lower(better: int, worse: int, same: int, alpha: float) -> float:
    def rejects(mean: float) -> bool:
        up, level = 1 / mean - 1, 0.5 / mean - 1
        return wins([better * log1p(f * up) + same * log1p(f * level) + worse * log1p(-f) for f in STAKES], alpha)

    return 2 * last_rejected(rejects, 0.0, 1.0) - 1


def paired_difference(better: int, worse: int, same: int, missing: int, alpha: float) -> Interval:
    """A missing pair counts as worse for the lower bound and as better for the upper."""
    return _lower(better, worse + missing, same, alpha), -_lower(worse, better + missing, same, alpha)
