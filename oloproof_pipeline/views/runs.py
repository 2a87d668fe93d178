"""What the store already says of runs, judges and comparisons. Nothing here decides or writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Generic, TypeVar

from oloproof_pipeline.config.policy import Policy
from oloproof_pipeline.gate.results import Outcome
from oloproof_pipeline.project.config import PolicyFile
from oloproof_pipeline.release.cases import slice_positions
from oloproof_pipeline.release.comparing import Comparison, Pair, compare_stored
from oloproof_pipeline.release.gating import GateReport, decide
from oloproof_pipeline.release.rows import decision_of, metric_of
from oloproof_pipeline.store.browsing import positions_with
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.store.tables import COMPARISONS, DECISIONS, METRICS, OUTPUTS

T = TypeVar("T")

STATUSES = ("pass", "fail", "missing", "excluded")
CHANGES = ("worse", "missing", "better", "same")
_NO_POLICY = PolicyFile(None, Policy())


@dataclass(frozen=True)
class Stored(Generic[T]):
    """A result as it was recorded, which may no longer hold. `decided_at` is None where no gate is on record."""

    result: T
    decided_at: datetime | None


def stored_gate(store: Store, run: Run) -> Stored[GateReport]:
    if run.status != "completed":
        return Stored(decide(store, run, _NO_POLICY, None), None)
    metrics = [metric_of(row) for row in store.rows(METRICS, run.run_id)]
    if not (rows := store.rows(DECISIONS, run.run_id)):
        return Stored(GateReport(run, None, Outcome("ALLOW", 0), metrics), None)
    first = rows[0]
    outcome = Outcome(first["release_action"], first["exit_code"], tuple(map(decision_of, rows)))
    return Stored(GateReport(run, first["policy"], outcome, metrics, first["evidence"]), first["created_at"])


def stored_comparison(store: Store, candidate: Run, baseline: Run, policy: Policy) -> Stored[Comparison]:
    """Today's pairs and differences, with the rules of the last `oloproof compare` that had a policy."""
    ruleless = PolicyFile(None, policy.model_copy(update={"rules": (), "families": ()}))
    result = compare_stored(store, candidate, baseline, ruleless)
    rows = store.rows(COMPARISONS, candidate.run_id, baseline.run_id)
    if result.evidence == "incomplete" or not rows or not rows[0]["policy"]:
        return Stored(result, None)
    first, decisions = rows[0], tuple(decision_of(row | rule) for row in rows for rule in row["rules"])
    outcome = Outcome(first["release_action"], first["exit_code"], decisions)
    gated = replace(result, policy=first["policy"], outcome=outcome, evidence=first["evidence"])
    return Stored(gated, first["created_at"])


def ranked_pairs(comparison: Comparison, criterion: str | None) -> dict[str, list[tuple[int, Pair]]]:
    """Each pair, with its index, under its gravest change."""
    columns = [moved for name, moved in comparison.changes.items() if criterion in (None, name)]
    ranked: dict[str, list[tuple[int, Pair]]] = {change: [] for change in CHANGES}
    for index, pair in enumerate(comparison.pairs):
        moved = {column[index] for column in columns}
        ranked[next((change for change in CHANGES if change in moved), "same")].append((index, pair))
    return ranked


def select_cases(store: Store, run: Run, criterion: str | None, status: str | None, scope: str | None) -> Sequence[int]:
    """With no criterion, a status of any one is enough; but a case that fails or is missing does not pass."""
    chosen: Sequence[int] = range(run.cases if store.files(OUTPUTS, run.run_id) else 0)
    if status:
        chosen = positions_with(store, run.run_id, criterion, [status])
    if status == "pass" and not criterion:
        chosen = sorted(set(chosen).difference(positions_with(store, run.run_id, None, ["fail", "missing"])))
    if scope and chosen:
        within = slice_positions(store, run, scope)
        chosen = sorted(set(within).intersection(chosen)) if status else within
    return chosen
