"""Student's t interval, for a mean with no range. It is approximate: rare, extreme scores make it miss."""

import math

import numpy as np

from oloproof_pipeline.metrics.intervals.roots import Interval
from oloproof_pipeline.metrics.intervals.sample import Sample


def student_t(sample: Sample, alpha: float, copies: float = 1.0) -> Interval:
    """Missing scores drop out, since nothing bounds them. With fewer than two observations both sides are open.

    `copies` counts every observation that many times, to foresee a larger suite.
    """
    from scipy.special import stdtrit

    scores, weights = sample.by_unit(sample.scores)
    count = scores.size * copies
    if scores.size < 2 or count < 2:
        return -math.inf, math.inf
    mean = float(np.average(scores, weights=weights))
    # The jackknife: how far the mean moves without each unit. With equal weights it is the usual variance.
    # A unit that outweighs the rest, such as a pasted case, lies close to the mean and would otherwise look certain.
    moves = weights * (scores - mean) / (weights.sum() - weights)
    variance = float(moves @ moves) * (scores.size - 1) / scores.size / copies
    margin = float(stdtrit(count - 1, 1 - alpha / 2)) * math.sqrt(variance)
    return mean - margin, mean + margin
