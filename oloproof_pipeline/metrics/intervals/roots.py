"""Bisection, which inverts a test into a bound, and a bound into a sample size."""

from bisect import bisect_left
from collections.abc import Callable

Interval = tuple[float, float]


def last_rejected(rejects: Callable[[float], bool], low: float, high: float) -> float:
    """The greatest value in [low, high) that `rejects`, which holds below some point and not above it.

    It is `low` where there is none. The ends are never tried, and the error is always on the low side.
    """
    while high - low > 1e-13:
        middle = (low + high) / 2
        if rejects(middle):
            low = middle
        else:
            high = middle
    return low


def least_count(suffices: Callable[[int], bool], limit: int) -> int | None:
    """About the least count from 1 to `limit` that suffices: exactly, if all greater ones do too."""
    low, high = 0, 1
    while high > limit or not suffices(high):
        if high >= limit:
            return None
        low, high = high, min(2 * high, limit)
    return low + 1 + bisect_left(range(low + 1, high), True, key=suffices)
