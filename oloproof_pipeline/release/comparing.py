"""The `comparisons` asset and `oloproof compare`: two runs, paired by case id."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from oloproof_pipeline.gate.decide import decide_comparison
from oloproof_pipeline.gate.evidence import PairedEvidence, Pairs
from oloproof_pipeline.gate.measure import measure_pairs
from oloproof_pipeline.gate.results import Metric, Outcome
from oloproof_pipeline.gate.wording import quantity
from oloproof_pipeline.project.config import PolicyFile
from oloproof_pipeline.project.project import Project, StepSummary
from oloproof_pipeline.release.evidence import Layout, RunVerdicts
from oloproof_pipeline.release.gating import BACKFILL_HINT, STOPPED, gate_columns, save_if_new, settled, stale_notes
from oloproof_pipeline.release.rows import metric_row, rule_row
from oloproof_pipeline.release.staleness import Changes, changes_since
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.store.tables import CASES, COMPARISONS, MEDIA, OUTPUTS, VERDICTS
from oloproof_pipeline.values import digest_of

Change = Literal["better", "worse", "same", "missing", "excluded"]
_CHANGES: dict[tuple[str, str], Change] = {
    ("pass", "fail"): "better",
    ("fail", "pass"): "worse",
    ("pass", "pass"): "same",
    ("fail", "fail"): "same",
    ("excluded", "excluded"): "excluded",
}


@dataclass(frozen=True, slots=True)
class Pair:
    """A case's position in each run. `unlike` says why its two verdicts cannot be held against each other."""

    case_id: str
    candidate: int | None
    baseline: int | None
    unlike: str | None


@dataclass(frozen=True)
class Comparison:
    """`changes` has, for each criterion, one entry for each of `pairs`; None where --common left the case out."""

    candidate: Run
    baseline: Run
    policy: str | None
    outcome: Outcome
    metrics: list[Metric] = field(default_factory=list)
    evidence: Literal["current", "stale", "incomplete"] = "current"
    notes: list[str] = field(default_factory=list)
    inputs: list[PairedEvidence] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    changes: dict[str, list[Change | None]] = field(default_factory=dict)


def compare(
    project: Project,
    candidate: Run,
    baseline: Run,
    policy: PolicyFile,
    *,
    common: bool = False,
    allow_stale: bool = False,
) -> tuple[StepSummary, Comparison]:
    """Compare and record. Only the candidate's files must be current: it is what would ship."""
    changes = changes_since(project, candidate.run_id) if candidate.status == "completed" else None
    result = compare_stored(project.store, candidate, baseline, policy, changes, common=common, allow_stale=allow_stale)
    whole = gate_columns(result.policy, result.outcome, result.evidence) | {"baseline_run_id": baseline.run_id}
    rows = [
        metric_row(metric, policy.policy.confidence_level)
        | {"better": entry.pairs.better, "worse": entry.pairs.worse}
        | {"rules": [rule_row(decision) for decision in result.outcome.decisions if decision.metric == metric]}
        | whole
        for entry, metric in zip(result.inputs, result.metrics, strict=True)
    ]
    return save_if_new(project.store, COMPARISONS, candidate.run_id, rows, baseline.run_id), result


def compare_stored(
    store: Store,
    candidate: Run,
    baseline: Run,
    policy: PolicyFile,
    changes: Changes | None = None,
    *,
    common: bool = False,
    allow_stale: bool = False,
) -> Comparison:
    """Reads only the store, and writes nothing."""
    if unfinished := [run for run in (candidate, baseline) if run.status != "completed"]:
        notes = [f"{run.run_id} is {run.status}, so it cannot be compared." for run in unfinished]
        return Comparison(candidate, baseline, policy.name, STOPPED, evidence="incomplete", notes=notes)
    new, old = RunVerdicts(store, candidate, None if allow_stale else changes), RunVerdicts(store, baseline)
    policy.check(new.versions | old.versions, comparing=True, hint=BACKFILL_HINT)
    pairs, layout = _pair(store, candidate, baseline)
    stale = stale_notes(changes, allow_stale=allow_stale)
    unpaired: dict[str, list[str]] = {}
    for pair in pairs:
        if pair.unlike:
            unpaired.setdefault(pair.unlike, []).append(pair.case_id)
    inputs, by_criterion, notes = [], {}, list(stale)
    for criterion in new.versions | old.versions:
        if new.versions.get(criterion) != old.versions.get(criterion):
            notes.append(
                f"{criterion}: the two runs have no evaluator version in common, so every pair is missing. "
                "`oloproof backfill --criterion NAME` applies today's to both."
            )
        by_criterion[criterion] = moved = _changes(store, new, old, criterion, pairs, unpaired, common=common)
        judge = new if criterion in new.versions else old
        # Another model behind either run makes the difference partly the judge's.
        models = new.served_models(criterion) | old.served_models(criterion)
        standing = judge.ledger.judge_status(criterion, judge.versions[criterion], models)
        for scope, positions in layout.scopes(candidate.slices, policy.policy.comparison_rules, criterion):
            groups = layout.groups(positions)
            by_group = tuple(_counted(moved[n] for n in group) for group in groups) if groups else None
            inputs.append(PairedEvidence(criterion, _counted(moved[n] for n in positions), scope, by_group, standing))
    notes += [_unpaired_note(why, case_ids, common=common) for why, case_ids in unpaired.items()]
    outcome = settled(decide_comparison(inputs, policy.policy), candidate, changes, allow_stale=allow_stale)
    metrics = [measure_pairs(entry, policy.policy) for entry in inputs]
    result = Comparison(candidate, baseline, policy.name, outcome, metrics, notes=notes, inputs=inputs)
    return replace(result, evidence="stale" if stale else "current", pairs=pairs, changes=by_criterion)


def _counted(changes: Iterable[Change | None]) -> Pairs:
    return Pairs(**Counter(str(change) for change in changes if change))


def _unpaired_note(why: str, case_ids: list[str], *, common: bool) -> str:
    named = ", ".join(case_ids[:10]) + (", …" if case_ids[10:] else "")
    effect = "left out" if common else "counted as missing (--common leaves them out)"
    return f"{quantity(len(case_ids), 'case')} {effect}, {why}: {named}"


def _pair(store: Store, candidate: Run, baseline: Run) -> tuple[list[Pair], Layout]:
    names = ("case_id", "input", "expected", "metadata", "group_id")
    new, old = (store.columns(CASES, run.run_id, names) for run in (candidate, baseline))
    new_files, old_files = _input_files(store, candidate), _input_files(store, baseline)
    unmatched = {case_id: position for position, case_id in enumerate(old[0])}
    pairs = []
    for here, case_id in enumerate(new[0]):
        there = unmatched.pop(case_id, None)
        if there is None:
            unlike: str | None = "in the candidate only"
        elif _differ(new[1][here], old[1][there]):
            unlike = "with another input"
        elif _differ(new[2][here], old[2][there]):
            unlike = "with another expected value"
        else:
            unlike = "with another input file" if _replaced(new_files[here], old_files[there]) else None
        pairs.append(Pair(case_id, here, there, unlike))
    pairs += [Pair(case_id, None, there, "in the baseline only") for case_id, there in unmatched.items()]
    metadata, group_ids = ([*new[column], *(old[column][n] for n in unmatched.values())] for column in (3, 4))
    return pairs, Layout(metadata, group_ids)


def _differ(one: str | None, other: str | None) -> bool:
    return one != other and digest_of(json.loads(one or "null")) != digest_of(json.loads(other or "null"))


def _replaced(new: dict[str, str | None], old: dict[str, str | None]) -> bool:
    """Whether one path holds two contents, or the two sides have no content in common."""
    apart = bool(new and old) and set(new.values()).isdisjoint(old.values())
    return apart or any(old.get(uri, digest) != digest for uri, digest in new.items())


def _input_files(store: Store, run: Run) -> list[dict[str, str | None]]:
    files = [json.loads(named) for named in store.columns(OUTPUTS, run.run_id, ("named_files",))[0]]
    for position, role, uri, digest in zip(
        *store.columns(MEDIA, run.run_id, ("position", "role", "uri", "digest")), strict=True
    ):
        if role == "input":
            files[position][uri] = digest
    return files


def _changes(
    store: Store,
    new: RunVerdicts,
    old: RunVerdicts,
    criterion: str,
    pairs: list[Pair],
    unpaired: dict[str, list[str]],
    *,
    common: bool,
) -> list[Change | None]:
    """Adds the cases whose reference differs to `unpaired`."""
    unlike: Change | None = None if common else "missing"
    if new.versions.get(criterion) != old.versions.get(criterion):
        return [unlike if pair.unlike else "missing" for pair in pairs]
    now, before = new.statuses(criterion), old.statuses(criterion)
    references = [store.columns(VERDICTS, side.run.run_id, ("reference_digest",), criterion)[0] for side in (new, old)]
    changes: list[Change | None] = []
    for pair in pairs:
        if pair.unlike or pair.candidate is None or pair.baseline is None:
            changes.append(unlike)
        elif len({references[0][pair.candidate], references[1][pair.baseline]} - {None}) > 1:
            unpaired.setdefault(f"with another reference for {criterion}", []).append(pair.case_id)
            changes.append(unlike)
        else:
            changes.append(_CHANGES.get((now[pair.candidate], before[pair.baseline]), "missing"))
    return changes
