"""A run's stored verdicts, counted for the gate: over all cases, by slice, and by group."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from oloproof_pipeline.config.policy import Rule
from oloproof_pipeline.errors import RunStopped
from oloproof_pipeline.gate.evidence import Counts, JudgeStatus, LabelSample, RunEvidence
from oloproof_pipeline.labels.index import LabelIndex
from oloproof_pipeline.release.staleness import Changes
from oloproof_pipeline.store.records import versions
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.store.tables import CASES, OUTPUTS, VERDICTS
from oloproof_pipeline.values import ABSENT, as_text, lookup

MAX_SLICE_VALUES = 200


def counted(statuses: Iterable[str]) -> Counts:
    tally = Counter(statuses)
    return Counts(tally["pass"], tally["fail"], tally["missing"], tally["excluded"])


class Layout:
    """How cases divide into slices and groups. `metadata` is each case's, as JSON."""

    def __init__(self, metadata: Sequence[str], group_ids: Sequence[str | None]) -> None:
        self._metadata, self._group_ids = metadata, group_ids
        self._slices: dict[str, dict[str, list[int]]] = {}
        self._grouped = any(group_ids)

    def slices(self, key: str) -> dict[str, list[int]]:
        """The positions in each slice of a key such as `metadata.shape`, by scope. A list puts a case in several."""
        if key not in self._slices:
            scopes = {text: _scopes(key, text) for text in set(self._metadata)}
            found: dict[str, list[int]] = {}
            for position, text in enumerate(self._metadata):
                for scope in scopes[text]:
                    found.setdefault(scope, []).append(position)
            self._slices[key] = dict(sorted(found.items()))
        return self._slices[key]

    def scopes(
        self, keys: Sequence[str], rules: Sequence[Rule], metric: str
    ) -> Iterator[tuple[str | None, Sequence[int]]]:
        """All cases, then the largest slices of each key, then any other slice that a rule names."""
        yield None, range(len(self._metadata))
        wanted: list[str] = []
        for key in keys:
            slices = self.slices(key)
            wanted += sorted(sorted(slices, key=lambda scope: -len(slices[scope]))[:MAX_SLICE_VALUES])
        for scope in dict.fromkeys([*wanted, *(rule.scope for rule in rules if rule.metric == metric and rule.scope)]):
            yield scope, self.slices(scope.partition("=")[0]).get(scope, [])

    def groups(self, positions: Sequence[int]) -> list[list[int]] | None:
        """None unless some of these cases share a group."""
        groups: dict[str | int, list[int]] = {}
        for position in positions if self._grouped else ():
            groups.setdefault(self._group_ids[position] or position, []).append(position)
        return list(groups.values()) if 0 < len(groups) < len(positions) else None


def _scopes(key: str, metadata: str) -> set[str]:
    value = lookup({"metadata": json.loads(metadata)}, key)
    values = () if value is ABSENT or value is None else value if isinstance(value, list) else (value,)
    return {f"{key}={as_text(one).strip()}" for one in values}


class RunVerdicts:
    """One run's current verdicts. With `changes`, the cases whose files are gone count as missing."""

    def __init__(
        self, store: Store, run: Run, changes: Changes | None = None, ledger: LabelIndex | None = None
    ) -> None:
        self._store, self.run, self._changes = store, run, changes
        self.ledger = ledger or LabelIndex(store)
        stored = versions(store, run.run_id)
        if absent := [criterion for criterion in run.criteria if criterion not in stored]:
            raise RunStopped(f"{run.run_id} has no verdicts for {absent[0]}.")
        self.versions = {criterion: stored[criterion] for criterion in (*run.criteria, *stored)}

    @cached_property
    def layout(self) -> Layout:
        return Layout(*self._store.columns(CASES, self.run.run_id, ("metadata", "group_id")))

    @cached_property
    def case_ids(self) -> list[str]:
        return self._store.columns(CASES, self.run.run_id, ("case_id",))[0]

    def statuses(self, criterion: str) -> list[str]:
        statuses = self._store.columns(VERDICTS, self.run.run_id, ("status",), criterion)[0]
        if len(statuses) != self.run.cases:
            raise RunStopped(
                f"{self.run.run_id} has {len(statuses)} verdicts for {criterion}, and {self.run.cases} cases."
            )
        for position in self._changes.lost_positions(criterion) if self._changes else ():
            if statuses[position] != "excluded":
                statuses[position] = "missing"
        return statuses

    def served_models(self, criterion: str) -> set[str]:
        models, statuses = self._store.columns(VERDICTS, self.run.run_id, ("served_model", "status"), criterion)
        return {model for model, status in zip(models, statuses, strict=True) if model and status != "missing"}

    def judge_status(self, criterion: str) -> JudgeStatus | None:
        return self.ledger.judge_status(criterion, self.versions[criterion], self.served_models(criterion))

    def evidence(self, rules: Sequence[Rule] = ()) -> list[RunEvidence]:
        found = []
        for criterion in self.versions:
            statuses, standing = self.statuses(criterion), self.judge_status(criterion)
            labels = self._own_labels(criterion, statuses) if standing else {}
            labelled_failing = self._labelled_failing(criterion) - labels.keys() if standing else set()
            for scope, positions in self.layout.scopes(self.run.slices, rules, criterion):
                groups = self.layout.groups(positions)
                by_group = tuple(counted(statuses[n] for n in group) for group in groups) if groups else None
                counts = counted(statuses[n] for n in positions)
                sample = _sample([(statuses[n], labels[n]) for n in positions if n in labels]) if labels else None
                faults = (
                    counted(statuses[n] for n in positions if n in labelled_failing) if labelled_failing else Counts()
                )
                found.append(RunEvidence(criterion, counts, scope, by_group, standing, sample, len(statuses), faults))
        return found

    def _labelled_failing(self, criterion: str) -> set[int]:
        labelled_failing = self.ledger.labelled_failing(criterion)
        keys = self._store.columns(OUTPUTS, self.run.run_id, ("content_key",))[0] if labelled_failing else ()
        return {position for position, key in enumerate(keys) if key in labelled_failing}

    def _own_labels(self, criterion: str, statuses: list[str]) -> dict[int, str]:
        """The label at each sampled position, as a status: missing where it is blank or disputed."""
        sampled, labelled = self.ledger.sampled(self.run, criterion), self.ledger.labelled(criterion)
        lost = self._changes.lost_positions(criterion) if self._changes else ()
        labels = {}
        for position, case_id in enumerate(self.case_ids if sampled else ()):
            if row := sampled.get(case_id):
                # A label speaks for a content, and a file that is gone or out of reach may hold another.
                holds = row["content_key"] in labelled and position not in lost
                passed = labelled[row["content_key"]].passed if holds else None
                # Where the system gave no output, on_execution_error has already said what that counts as.
                unlabelled = "missing" if row["labellable"] else statuses[position]
                labels[position] = unlabelled if passed is None else "pass" if passed else "fail"
        return labels


def _sample(pairs: list[tuple[str, str]]) -> LabelSample:
    """From each sampled case's verdict and label."""
    return LabelSample(
        *(counted(label for got, label in pairs if got == status) for status in ("pass", "fail", "missing"))
    )
