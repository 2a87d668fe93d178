"""Where the marks of a chart stand, in percent of its width or height. The templates draw them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from oloproof_pipeline.gate.results import Decision, Estimate

_STEPS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5)


@dataclass(frozen=True)
class Interval:
    """`allowed` is the span in which a rule wants the interval, and `limits` are its thresholds."""

    lower: float
    upper: float
    estimate: float | None
    ticks: list[tuple[float, str]]
    limits: list[float]
    allowed: tuple[float, float] | None


def interval(
    figure: Estimate, floor: float | None = None, ceiling: float | None = None, *, difference: bool = False
) -> Interval:
    """On an axis that spans the interval and its thresholds, so that a narrow one can still be read."""
    marks = [
        mark for mark in (figure.lower, figure.upper, floor, ceiling, 0 if difference else None) if mark is not None
    ]
    step = next(step for step in _STEPS if max(marks) - min(marks) <= 4 * step)
    start = max(math.floor(min(marks) / step - 0.2) * step, -1 if difference else 0)
    end = min(math.ceil(max(marks) / step + 0.2) * step, 1)
    shown = "{:+g}" if difference else "{:g}%"
    values = [round(start + n * step, 6) + 0.0 for n in range(round((end - start) / step) + 1)]
    ticks = [(value, "0" if difference and not value else shown.format(value * 100)) for value in values]
    return _placed(figure, floor, ceiling, ticks)


def rule(decision: Decision, *, difference: bool = False) -> Interval:
    """A count rule's interval runs from the failures seen to those that missing cases could add."""
    if decision.max_failures is None:
        return interval(decision.metric.interval, decision.floor, decision.ceiling, difference=difference)
    failures, missing = decision.metric.failures, decision.metric.missing
    most = max(failures + missing, decision.max_failures) + 1
    step = next(step for power in range(20) for base in (1, 2, 5) if 4 * (step := base * 10**power) >= most)
    ticks = [(float(n * step), f"{n * step:,}") for n in range(max(math.ceil(most / step), 4) + 1)]
    return _placed(Estimate(failures, failures, failures + missing, ""), None, decision.max_failures, ticks)


def whole_scale(figure: Estimate, *, difference: bool = False) -> Interval:
    """On one axis for all rows of a table."""
    return _placed(figure, None, None, [(value, "") for value in ((-1, 0, 1) if difference else (0, 0.5, 1))])


def _placed(figure: Estimate, floor: float | None, ceiling: float | None, ticks: list[tuple[float, str]]) -> Interval:
    start, end = ticks[0][0], ticks[-1][0]

    def at(value: float) -> float:
        return round(100 * (value - start) / (end - start), 2)

    limits = [at(limit) for limit in (floor, ceiling) if limit is not None]
    allowed = (0 if floor is None else at(floor), 100 if ceiling is None else at(ceiling)) if limits else None
    estimate = None if figure.estimate is None else at(figure.estimate)
    return Interval(at(figure.lower), at(figure.upper), estimate, [(at(v), text) for v, text in ticks], limits, allowed)


@dataclass(frozen=True)
class Point:
    """Heights are from the top. `joined` is unset where the evaluator version differs from the run before."""

    run_id: str
    figure: Estimate
    x: float
    y: float | None
    top: float
    bottom: float
    joined: bool


@dataclass(frozen=True)
class Trend:
    points: list[Point]
    floor_text: str


def trend(runs: Sequence[tuple[str, str | None, Estimate]]) -> Trend:
    """From each run's id, evaluator version and figure, oldest first."""
    floor = max(start for start in (0, 0.5, 0.8, 0.9, 0.98) if start <= min(figure.lower for *_, figure in runs))

    def at(value: float) -> float:
        return round(100 * (1 - value) / (1 - floor), 2)

    points: list[Point] = []
    for n, (run_id, version, figure) in enumerate(runs):
        y = None if figure.estimate is None else at(figure.estimate)
        joined = n > 0 and runs[n - 1][1] == version and None not in (y, points[-1].y)
        x = round(100 * (n + 0.5) / len(runs), 2)
        points.append(Point(run_id, figure, x, y, at(figure.upper), at(figure.lower), joined))
    return Trend(points, f"{floor:.0%}")
