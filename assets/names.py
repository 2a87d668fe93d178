"""One project's names in Dagster. Each begins with the project's, so that several can stand side by side."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import dagster as dg

from oloproof_pipeline.values import slug


@dataclass(frozen=True)
class Names:
    project: str
    config: Path

    @property
    def prefix(self) -> str:
        return slug(self.project.replace("-", "_"))

    @cached_property
    def runs(self) -> dg.DynamicPartitionsDefinition:
        """One partition is one evaluation run; its key is the run's id."""
        return dg.DynamicPartitionsDefinition(name=self.of("runs"))

    def of(self, name: str) -> str:
        return f"{self.prefix}_{name}"

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, asset])

    def verdicts(self, criterion: str) -> dg.AssetKey:
        return dg.AssetKey([self.prefix, "verdicts", slug(criterion)])
