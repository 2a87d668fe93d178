"""The chance that a weighted sum of independent unit exponentials is positive.

With K the sum's cumulant generating function, that chance is the integral of exp(K(s)) / (2 pi i s) along a
contour that crosses the real axis between 0 and K's first pole. The contour used here is the path of steepest
descent from the saddle point. Nothing oscillates along it, so about thirty points give eight digits at any size.
"""

import cmath
import math

import numpy as np

from oloproof_pipeline.metrics.intervals.roots import last_rejected
from oloproof_pipeline.metrics.intervals.sample import Floats

BINS_PER_E_FOLD = 32
# The points of the path, as w where the integrand has fallen to exp(-w^2 / 2) of its peak.
STEP = 0.3
DEPTHS = STEP * np.arange(1, 26)


def chance_positive(coefficients: Floats, counts: Floats) -> float:
    """P(sum of c_i G_i > 0), where G_i is the sum of `counts[i]` unit exponentials. A count may be fractional."""
    if not (coefficients > 0).any():
        return 0.0
    if not (coefficients < 0).any():
        return 1.0
    scales, shapes = _merged(coefficients / coefficients.max(), counts)

    def falling(s: float) -> bool:
        return bool(shapes @ (scales / (1 - scales * s)) < 1 / s)

    saddle = max(last_rejected(falling, 0.0, 1.0), 1e-13)
    log_peak = -float(shapes @ np.log1p(-scales * saddle)) - math.log(saddle)
    # Measured from the saddle, the integrand is a product of (1 - scale z) ** -shape, and 1/s is one more factor.
    heights = _path_heights(np.append(scales / (1 - scales * saddle), -1 / saddle), np.append(shapes, 1.0))
    integral = STEP * float((DEPTHS * np.exp(-(DEPTHS**2) / 2)) @ heights)
    return min(math.exp(log_peak) * integral / math.pi, 1.0)


def _merged(coefficients: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Replace the terms within about 3% of each other by one gamma variable of the same mean and variance."""
    kept = np.abs(coefficients) > 1e-100
    coefficients, counts = coefficients[kept], counts[kept]
    sizes = np.floor(np.log(np.abs(coefficients)) * BINS_PER_E_FOLD).astype(np.int64)
    bins = 2 * (sizes - sizes.min()) + (coefficients > 0)
    means = np.bincount(bins, counts * coefficients)
    variances = np.bincount(bins, counts * coefficients**2)
    used = variances > 0
    return variances[used] / means[used], means[used] ** 2 / variances[used]


def _path_heights(scales: Floats, shapes: Floats) -> Floats:
    """The imaginary part of the path at each of DEPTHS. Newton's method finds each point from the one before."""
    heights = np.empty(DEPTHS.size)
    point = 1j * STEP / math.sqrt(shapes @ scales**2)
    for index, depth in enumerate(DEPTHS):
        for _ in range(50):
            factors = 1 - scales * point
            excess = depth**2 / 2 - complex(shapes @ np.log(factors))
            slope = complex(shapes @ (scales / factors))
            move = -excess / slope
            while (point + move).imag <= 0:
                move /= 2
            point += move
            if abs(excess) < 1e-5:
                break
        else:
            raise ArithmeticError("The path of steepest descent was lost.")
        heights[index] = point.imag
        # Far from the saddle the path grows geometrically, so the next point is predicted on a log scale.
        point_ahead = point * cmath.exp(-depth * STEP / (slope * point))
        if point_ahead.imag > 0:
            point = point_ahead
    return heights
