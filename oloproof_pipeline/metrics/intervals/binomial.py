"""The Clopper-Pearson interval, without SciPy: importing that would take half of a gate's time."""

from functools import cache
from math import exp, lgamma, log, log1p

from oloproof_pipeline.metrics.intervals.roots import Interval, last_rejected


def at_least(successes: int, trials: int, chance: float) -> float:
    """P(X >= successes) for a binomial X."""
    if successes <= 0 or successes > trials:
        return float(successes <= 0)
    if chance <= 0 or chance >= 1:
        return float(chance >= 1)
    if successes < trials * chance:
        # Sum the short tail, whose terms shrink from the first.
        return 1 - _tail(trials - successes + 1, trials, 1 - chance)
    return _tail(successes, trials, chance)


def _tail(successes: int, trials: int, chance: float) -> float:
    ways = lgamma(trials + 1) - lgamma(successes + 1) - lgamma(trials - successes + 1)
    total = term = exp(ways + successes * log(chance) + (trials - successes) * log1p(-chance))
    odds = chance / (1 - chance)
    for count in range(successes, trials):
        term *= odds * (trials - count) / (count + 1)
        total += term
        if term <= total * 1e-15:
            break
    return total


@cache
def _lower(successes: int, trials: int, alpha: float) -> float:
    if successes == 0:
        return 0.0
    return last_rejected(lambda chance: at_least(successes, trials, chance) <= alpha / 2, 0.0, successes / trials)


def clopper_pearson(passed: int, failed: int, missing: int, alpha: float) -> Interval:
    """The missing cases count against each bound."""
    trials = passed + failed + missing
    return _lower(passed, trials, alpha), 1 - _lower(failed, trials, alpha)
