"""The betting bound for a mean over cases, where only whole groups are independent.

The bettor stakes on each group's total being above its allotment of the mean. Any allotments that add up
to the number of cases make a fair game (by the AM-GM inequality), so the bound holds for any dependence
inside a group, and for groups of unequal size and unequal mean.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cache

import numpy as np

from oloproof_pipeline.metrics.intervals.betting import STAKES, wins
from oloproof_pipeline.metrics.intervals.roots import Interval, last_rejected


def grouped_mean(groups: Iterable[tuple[float, float, int]], alpha: float, copies: float = 1) -> Interval:
    """Each group is (its observed scores' sum, the sum of their complements, its cases, missing ones included).

    A score lies from 0 to 1. `copies` weighs every group that many times, to foresee a larger suite.
    """
    kinds = sorted((group, times * copies) for group, times in Counter(groups).items() if group[2])
    return (
        _lower(tuple((gain, size, times) for (gain, _, size), times in kinds), alpha),
        1 - _lower(tuple((loss, size, times) for (_, loss, size), times in kinds), alpha),
    )


@cache
def _lower(kinds: tuple[tuple[float, int, float], ...], alpha: float) -> float:
    totals, sizes, times = np.array(kinds, dtype=float).T
    # Allotting by size wastes the stake where one group dwarfs the rest, and allotting evenly wastes it
    # where sizes vary widely, so half the capital plays each way.
    allotments = np.array([sizes, np.full_like(sizes, np.average(sizes, weights=times))])
    stakes = np.array(STAKES)[:, None, None] / allotments.max(axis=1, keepdims=True)

    def rejects(mean: float) -> bool:
        return wins((np.log1p(stakes * (totals / mean - allotments)) @ times).ravel().tolist(), alpha)

    return last_rejected(rejects, 0.0, 1.0)
