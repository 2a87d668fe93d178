"""Figures as text: one decimal, estimates rounded half to even and bounds outward."""

from collections.abc import Callable
from math import ceil, floor

from oloproof_pipeline.gate.results import Agreement, Estimate, Metric

NO_ESTIMATE = "n/a"


def _points(share: float, rounding: Callable[[float], int]) -> float:
    # Without the first rounding, float error would print a bound of exactly 0.025 as 2.4.
    return rounding(round(share * 1000, 8)) / 10


def percent(share: float | None) -> str:
    return NO_ESTIMATE if share is None else f"{_points(share, round):.1f}%"


def estimate_text(interval: Estimate) -> str:
    return percent(interval.estimate)


def lower_text(interval: Estimate) -> str:
    return f"{_points(interval.lower, floor):.1f}%"


def interval_text(interval: Estimate) -> str:
    return f"[{lower_text(interval)}, {_points(interval.upper, ceil):.1f}%]"


def rate_text(interval: Estimate) -> str:
    return f"{estimate_text(interval)} {interval_text(interval)}"


def points_text(share: float | None) -> str:
    return NO_ESTIMATE if share is None else f"{_points(share, round):+.1f} points"


def points_interval_text(interval: Estimate) -> str:
    return f"[{_points(interval.lower, floor):+.1f}, {_points(interval.upper, ceil):+.1f}]"


def difference_text(interval: Estimate) -> str:
    return f"{points_text(interval.estimate)} {points_interval_text(interval)}"


def counts_text(metric: Metric) -> str:
    return f"{metric.observed - metric.failures} / {metric.observed} observed · {_unobserved(metric)}"


def pairs_text(metric: Metric) -> str:
    return f"{metric.observed} paired · {_unobserved(metric)}"


def _unobserved(metric: Metric) -> str:
    return f"{metric.missing} missing · {metric.excluded} excluded"


def basis_text(metric: Metric) -> str:
    """Which rate this is, for a run or a comparison; empty for a plain check."""
    if metric.judge_interval is not None:
        labels = quantity(metric.labelled, "label")
        return f"rests on {labels} of this run; the judge alone gives {rate_text(metric.judge_interval)}"
    return "rests on the judge alone" if metric.basis == "judge" else ""


def agreement_text(agreement: Agreement) -> str:
    kappa = "undefined (only one class occurs)" if agreement.kappa is None else f"{agreement.kappa:z.3f}"
    return (
        f"agreement {rate_text(agreement.agreement)} · {agreement.agreed} of {agreement.labelled} labelled cases agreed"
        f" · {agreement.unjudged} labelled but not judged · kappa {kappa if agreement.labelled else 'undefined'}"
    )


def bias_text(agreement: Agreement) -> str:
    """The line under `agreement_text`: which way the judge errs."""
    return (
        f"bias {difference_text(agreement.bias)} · agreement on labelled passes {percent(agreement.pass_agreement)}"
        f", on labelled failures {percent(agreement.fail_agreement)} · {agreement.disputed} disputed"
    )


def quantity(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
