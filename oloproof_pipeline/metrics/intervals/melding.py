"""A pass rate from a judge's verdicts on every case and labels on a random sample of them.

The rate is q p1 + (1 - q) p0, and its bounds are quantiles of that sum over the three rates' beta
confidence distributions (the melding of Fay, Proschan and Brittain). The integral is taken over a fixed
lattice, so it is deterministic. NumPy alone does it, because a gate cannot afford to import SciPy.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oloproof_pipeline.metrics.intervals.roots import Interval

Draws = NDArray[np.float64]

# A Korobov lattice: each of five dimensions visits every one of the evenly spaced levels once.
POINTS = 32_749
MULTIPLIER = 4_532


class Stratum(NamedTuple):
    """The cases that got one verdict from the judge, and the labels of those that were sampled."""

    cases: float
    passed: float
    failed: float
    blank: float

    def mirrored(self) -> "Stratum":
        return self._replace(passed=self.failed, failed=self.passed)


@cache
def labelled_rate(passes: Stratum, fails: Stratum, unjudged: Stratum, alpha: float) -> Interval:
    """A blank label counts against each bound, and so does an unjudged case without a label."""
    return (
        _lower(passes, fails, unjudged, alpha),
        1 - _lower(fails.mirrored(), passes.mirrored(), unjudged.mirrored(), alpha),
    )


def _lower(high: Stratum, low: Stratum, unjudged: Stratum, alpha: float) -> float:
    rate = _mix(
        high.cases,
        _beta(high.passed, high.failed + high.blank + 1, 0),
        low.cases,
        _beta(low.passed, low.failed + low.blank + 1, 1),
        2,
    )
    if unjudged.cases:
        # Not scaled up from the sample: a case whose system failed had nothing to label.
        known = _beta(unjudged.passed, unjudged.cases - unjudged.passed + 1, 3)
        rate = _mix(high.cases + low.cases, rate, unjudged.cases, known, 4)
    rank = int(POINTS * alpha / 2) - 1
    return float(np.partition(rate, rank)[rank]) if rank >= 0 else 0.0


def _mix(first_cases: float, first: Draws, second_cases: float, second: Draws, dimension: int) -> Draws:
    """The weighted rate of two strata, their shares taken on whichever side gives less."""
    least = _beta(first_cases, second_cases + 1, dimension)
    most = _beta(first_cases + 1, second_cases, dimension)
    return second + (first - second) * np.where(first >= second, least, most)


def _beta(a: float, b: float, dimension: int) -> Draws:
    return beta_quantiles(a, b)[_lattice(dimension)]


@cache
def _lattice(dimension: int) -> NDArray[np.int64]:
    return np.arange(POINTS, dtype=np.int64) * pow(MULTIPLIER, dimension, POINTS) % POINTS


def beta_quantiles(a: float, b: float) -> Draws:
    """Beta(a, b) at evenly spaced levels. It is integrated over the log odds, where its density is smooth."""
    if a <= 0 or b <= 0:
        return np.full(POINTS, float(a > 0))
    steps = np.linspace(-1, 1, 2001) * np.arcsinh(20 / min(a, b, 1) ** 0.5)
    odds = np.log(a / b) + np.sqrt(1 / a + 1 / b) * np.sinh(steps)
    log_density = -a * np.logaddexp(0, -odds) - b * np.logaddexp(0, odds)
    density = np.exp(log_density - log_density.max()) * np.cosh(steps)
    below = np.append(0, np.cumsum(density[1:] + density[:-1]))
    levels = (np.arange(POINTS) + 0.5) / POINTS
    quantiles: Draws = np.interp(levels * below[-1], below, np.exp(-np.logaddexp(0, -odds)))
    return quantiles
