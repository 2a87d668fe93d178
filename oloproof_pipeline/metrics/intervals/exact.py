"""The exact unconditional interval for a paired difference, with outcomes ordered by Tango's score."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, gammaln, xlog1py, xlogy

from oloproof_pipeline.metrics.intervals.roots import Interval
from oloproof_pipeline.metrics.intervals.score import score_variance

# The p-value changes fastest at the ends of the nuisance rate's range, so the points crowd there.
GRID = (1 - np.cos(np.linspace(0, np.pi, 49))) / 2
PIECES = 16
TOLERANCE = 2.0**-14


def exact_score(better: int, worse: int, same: int, missing: int, alpha: float) -> Interval:
    """A missing pair counts as worse for the lower bound and as better for the upper."""
    pairs = better + worse + same + missing
    return _lower(better, worse + missing, pairs, alpha), -_lower(worse, better + missing, pairs, alpha)


@cache
def _lower(better: int, worse: int, pairs: int, alpha: float) -> float:
    """The least difference that is not rejected.

    The p-value is not monotone: it drops whenever an outcome leaves the tail. So a span is set aside
    only if the tails of both its ends, taken together at its upper end, are still too unlikely.
    """
    if worse == pairs:
        return -1.0

    @cache
    def tail(difference: float) -> NDArray[np.int64]:
        return tail_edge(better, worse, pairs, difference)

    def search(low: float, high: float) -> float | None:
        if largest_chance(np.minimum(tail(low), tail(high)), high, alpha / 2) <= alpha / 2:
            return None
        if high - low <= TOLERANCE:
            return low
        middle = (low + high) / 2
        found = search(low, middle)
        return search(middle, high) if found is None else found

    starts = (2 * piece / PIECES - 1 for piece in range(PIECES))
    return next(found for start in starts if (found := search(start, start + 2 / PIECES)) is not None)


@cache
def _outcomes(pairs: int) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """Every (worse, better) in order, and where each count of worse pairs begins."""
    worse, discordant = np.triu_indices(pairs + 1)
    return worse, discordant - worse, np.flatnonzero(discordant == worse)


def tail_edge(better: int, worse: int, pairs: int, difference: float) -> NDArray[np.int64]:
    """For each count of worse pairs, the fewest better pairs that score at least as high as the observed."""
    difference = min(max(difference, -1 + 1e-9), 1 - 1e-9)
    down, up, starts = _outcomes(pairs)
    scores = (up - down - pairs * difference) / np.sqrt(score_variance(up, down, pairs, difference) + 1e-300)
    below = scores < scores[starts[worse] + better] - 1e-9
    edge: NDArray[np.int64] = np.add.reduceat(below, starts, dtype=np.int64)
    return edge


def largest_chance(edge: NDArray[np.int64], difference: float, level: float) -> float:
    """The tail's chance, maximised over the discordance rate; closely so where it is just under `level`."""
    chances = _chances(edge, difference, GRID)
    if level * 0.9 < chances.max() <= level:
        walled = np.pad(chances, 1)
        peaks = np.flatnonzero((chances >= walled[:-2]) & (chances >= walled[2:]) & (chances > level * 0.97))
        around = np.add.outer(np.append(peaks, chances.argmax()), np.array([-0.5, -0.25, 0, 0.25, 0.5]))
        chances = _chances(edge, difference, np.interp(np.unique(around), np.arange(GRID.size), GRID))
    return float(chances.max())


def _chances(edge: NDArray[np.int64], difference: float, shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """The tail's chance at each discordance rate, given as a share of the range that `difference` allows."""
    pairs = edge.size - 1
    worse_rate = (max(-difference, 0) + shares * (1 - abs(difference)) / 2)[:, None]
    better_rate = np.clip((worse_rate + difference) / np.maximum(1 - worse_rate, 1e-300), 0, 1)
    worse = np.flatnonzero(edge <= pairs - np.arange(pairs + 1))
    ways = gammaln(pairs + 1) - gammaln(worse + 1) - gammaln(pairs - worse + 1)
    weights = np.exp(ways + xlogy(worse, worse_rate) + xlog1py(pairs - worse, -worse_rate))
    # Terms too small to matter keep their whole weight, which errs on the safe side.
    beyond = bdtrc(edge[worse] - 1, pairs - worse, better_rate, where=weights > 1e-10, out=np.ones_like(weights))
    chances: NDArray[np.float64] = (weights * beyond).sum(axis=1)
    return chances
