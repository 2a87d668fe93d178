"""One project's names in Dagster. Each begins with the project's, so that several can stand side by side."""

from collections import Counter
from collections.abc import Iterable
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

    def judging(self, criteria: Iterable[str]) -> list[dg.AssetKey]:
        """What a backfill of these criteria materialises. With none, what decides a run again."""
        after = ("label_sets", "judge_validations", "metrics", "gate_decisions")
        return [*map(self.verdicts, criteria), *map(self.key, after)]


def check_names(rule_ids: Iterable[str]) -> dict[str, str]:
    """Each rule's asset check. Hyphens become underscores, unless two rules would then share a name."""
    plain = {rule_id: rule_id.replace("-", "_") for rule_id in rule_ids}
    shared = Counter(plain.values())
    return {rule_id: slug(name if shared[name] == 1 else rule_id) for rule_id, name in plain.items()}
