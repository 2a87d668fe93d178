"""The typed records that pass between the steps of a run."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    input: Any
    expected: Any
    metadata: dict[str, Any]
    group_id: str | None
    replicate: int = 0
