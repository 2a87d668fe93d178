"""What kind of number a metric is."""

from dataclasses import dataclass
from typing import Literal

Aggregation = Literal["pass_rate", "mean", "ratio", "quantile"]


@dataclass(frozen=True, slots=True)
class MetricSpec:
    """`low` and `high` bound one case's value, and are None where it has no bound."""

    aggregation: Aggregation
    unit: str = ""
    low: float | None = None
    high: float | None = None
    better: Literal["higher", "lower"] = "higher"
    quantile: float | None = None

    @property
    def is_pass_rate(self) -> bool:
        return self.aggregation == "pass_rate"

    @property
    def is_share(self) -> bool:
        """Whether it is shown as a percentage."""
        return self.aggregation in ("pass_rate", "ratio")

    @property
    def sign(self) -> int:
        """A value times this is greater where it is better."""
        return 1 if self.better == "higher" else -1


PASS_RATE = MetricSpec("pass_rate", low=0.0, high=1.0)
