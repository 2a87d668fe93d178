"""Root finding, which turns a test into a bound, and a bound into a sample size."""

from bisect import bisect_left
from collections.abc import Callable

Interval = tuple[float, float]

SECANT_STEPS = 20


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


def crossing(
    rising: Callable[[float], float], low: float, high: float, guesses: tuple[float, float], tolerance: float
) -> float:
    """Where a smooth, rising function crosses zero between `low` and `high`, which are never tried.

    It is the secant method from two guesses, with bisection wherever a step would leave what is bracketed.
    """
    tried: list[tuple[float, float]] = []
    point = guesses[0]
    while high - low > tolerance:
        if not low < point < high or len(tried) > SECANT_STEPS:
            point = (low + high) / 2
        value = rising(point)
        if value < 0:
            low = point
        else:
            high = point
        tried.append((point, value))
        if len(tried) == 1:
            point = guesses[1]
            continue
        earlier_point, earlier_value = tried[-2]
        if value != earlier_value:
            step = value * (point - earlier_point) / (earlier_value - value)
            point += step
            if abs(step) < tolerance and abs(value) < 1e-4 and low <= point <= high:
                return point
    return high


def least_count(suffices: Callable[[int], bool], limit: int) -> int | None:
    """About the least count from 1 to `limit` that suffices: exactly, if all greater ones do too."""
    low, high = 0, 1
    while high > limit or not suffices(high):
        if high >= limit:
            return None
        low, high = high, min(2 * high, limit)
    return low + 1 + bisect_left(range(low + 1, high), True, key=suffices)
