"""The interval for a quantile, from order statistics. A side that too few cases cannot bound is infinite."""

import math
from bisect import bisect_left

import numpy as np

from oloproof_pipeline.metrics.intervals.binomial import at_least
from oloproof_pipeline.metrics.intervals.gaffke import chance_above
from oloproof_pipeline.metrics.intervals.roots import Interval
from oloproof_pipeline.metrics.intervals.sample import Floats, Sample


def quantile_estimate(sample: Sample, q: float) -> float | None:
    """The least observed score that a share `q` of the observed scores do not exceed."""
    scores = np.sort(sample.scores[sample.observed])
    if not scores.size:
        return None
    # Rounding first keeps 0.07 * 100, which is 7.000000000000001, from being taken for the eighth.
    rank = math.ceil(round(q * scores.size, 9))
    return float(scores[max(rank, 1) - 1])


def quantile_interval(sample: Sample, q: float, alpha: float) -> Interval:
    """A missing score counts against each bound. Give a call that timed out the value `math.inf`."""
    lower = -_upper_bound(sample, -sample.filled(-math.inf), 1 - q, alpha)
    return lower, _upper_bound(sample, sample.filled(math.inf), q, alpha)


def quantile_difference(candidate: Sample, baseline: Sample, q: float, alpha: float) -> Interval:
    """Each bound uses one bound of each run, and each of those may miss half as often."""
    our_lower, our_upper = quantile_interval(candidate, q, alpha / 2)
    their_lower, their_upper = quantile_interval(baseline, q, alpha / 2)
    lower, upper = our_lower - their_upper, our_upper - their_lower
    # Where both runs timed out, infinity minus infinity says nothing.
    return -math.inf if math.isnan(lower) else lower, math.inf if math.isnan(upper) else upper


def cases_to_bound(q: float, alpha: float) -> int:
    """The fewest cases that bound the quantile from above. For the lower bound, pass 1 - q."""
    return math.ceil(math.log(alpha / 2) / math.log(q))


def _upper_bound(sample: Sample, scores: Floats, q: float, alpha: float) -> float:
    """The least score that more than a share `q` of the population is shown not to exceed."""

    def bounds(limit: float) -> bool:
        if sample.units is None:
            return at_least(int((scores <= limit).sum()), scores.size, q) <= alpha / 2
        # Gaffke's bound on each unit's share above the limit. With one row to a unit, it is the test above.
        shares, sizes = sample.by_unit((scores > limit).astype(float))
        return chance_above(shares, sizes, 1.0, 1 - q) <= alpha / 2

    limits = np.unique(scores).tolist()
    index = bisect_left(limits, True, key=bounds)
    return float(limits[index]) if index < len(limits) else math.inf
