"""Betting bounds: for a paired difference, and for a mean over groups of dependent cases.

A bettor stakes a share of their capital on each independent unit's total being above what a mean `u`
allots to that unit. If the mean is at most `u` the capital's expectation is at most 1, so by Markov's
inequality it reaches 2/alpha with a chance of at most alpha/2.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from math import exp, log, log1p

from oloproof_pipeline.stats.roots import Interval, last_rejected

STAKES = tuple(step / 21 for step in range(1, 21))

# (a unit's total score, its number of cases) -> how many such units there are. A case scores from 0 to 1.
Units = Mapping[tuple[float, int], float]


def mean_lower_bound(units: Units, alpha: float) -> float:
    """Holds for any dependence inside a unit, and for units of unequal size and unequal mean."""
    return _mean_lower_bound(tuple(sorted((*unit, times) for unit, times in units.items() if times)), alpha)


@cache
def _mean_lower_bound(units: tuple[tuple[float, int, float], ...], alpha: float) -> float:
    if not any(total for total, _, _ in units):
        return 0.0
    sizes = {size for _, size, _ in units}
    mean_size = sum(size * times for _, size, times in units) / sum(times for _, _, times in units)
    # Any allotment that adds up to the number of cases is fair (by the AM-GM inequality). Allotting by
    # size wastes the stake where one group dwarfs the rest; allotting evenly, where sizes vary widely.
    games = [[(total / max(sizes), size / max(sizes), times) for total, size, times in units]]
    if len(sizes) > 1:
        games.append([(total / mean_size, 1.0, times) for total, _, times in units])

    def rejects(mean: float) -> bool:
        capitals = [
            sum(times * log1p(stake * (total / mean - allotted)) for total, allotted, times in game)
            for game in games
            for stake in STAKES
        ]
        return _log_mean_exp(capitals) >= log(2 / alpha)

    return last_rejected(rejects, 0.0, 1.0)


def _log_mean_exp(values: list[float]) -> float:
    top = max(values)
    return top + log(sum(exp(value - top) for value in values) / len(values))


def paired_difference(better: int, worse: int, same: int, missing: int, alpha: float) -> Interval:
    """A missing pair counts as worse for the lower bound and as better for the upper."""

    def lower(up: int, down: int) -> float:
        return 2 * mean_lower_bound({(1.0, 1): up, (0.5, 1): same, (0.0, 1): down + missing}, alpha) - 1

    return lower(better, worse), -lower(worse, better)


def grouped_mean(groups: Iterable[tuple[float, float, int]], alpha: float, copies: float = 1) -> Interval:
    """Each group is (its observed scores' sum, the sum of their complements, its cases, missing ones included).

    `copies` weighs every group that many times, to foresee the interval of a larger suite.
    """
    gains: Counter[tuple[float, int]] = Counter()
    losses: Counter[tuple[float, int]] = Counter()
    for gain, loss, size in groups:
        if size:
            gains[gain, size] += 1
            losses[loss, size] += 1
    lower, complement = (
        mean_lower_bound({unit: times * copies for unit, times in side.items()}, alpha) for side in (gains, losses)
    )
    return lower, 1 - complement
