"""Where an evaluator version stands against the labels. It needs only the store."""

import json
from collections.abc import Collection, Iterator
from dataclasses import asdict
from functools import cached_property
from typing import Any

from oloproof_pipeline.config.policy import Policy
from oloproof_pipeline.gate.agreement import assess
from oloproof_pipeline.gate.evidence import Confusion, JudgeStatus
from oloproof_pipeline.labels.consensus import MEASUREMENT, Consensus, confusion_cells, consensus
from oloproof_pipeline.store.records import version_in
from oloproof_pipeline.store.store import Row, Store, current_rows, file_columns
from oloproof_pipeline.store.tables import EVALUATORS, LABELS, SAMPLES, VALIDATIONS, VERDICTS


class LabelIndex:
    """Labels, samples and validations, each read once. Make a new one to see later writes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._labelled: dict[str, dict[str, Consensus]] = {}
        self._begun: dict[str, list[Row]] = {}

    @cached_property
    def labels(self) -> list[Row]:
        return current_rows(LABELS, self._history)

    def labelled(self, criterion: str) -> dict[str, Consensus]:
        if criterion not in self._labelled:
            self._labelled[criterion] = consensus(self.labels, criterion)
        return self._labelled[criterion]

    def evaluator(self, version: str) -> Row | None:
        return next(iter(self._store.rows(EVALUATORS, part=version)), None)

    def validation(self, version: str) -> Row | None:
        return next(iter(self._store.rows(VALIDATIONS, part=version)), None)

    def judged(self, criterion: str, version: str) -> dict[str, str]:
        """This version's verdict on each labelled content that it has been asked about."""
        validation = self.validation(version)
        judged: dict[str, str] = json.loads(validation["judged"] or "{}") if validation else {}
        for key, status, _ in self.in_labelled_runs(criterion, version):
            if judged.get(key, "missing") == "missing":
                judged[key] = status
        return judged

    def in_labelled_runs(self, criterion: str, version: str) -> Iterator[tuple[str, str, str | None]]:
        """Content key, verdict and served model, newest first. Verdicts that a backfill has replaced count too."""
        for run_id, keys in sorted(self.positions(criterion).items(), reverse=True):
            for file in reversed(self._store.history(VERDICTS, run_id)):
                if version_in(file) == (criterion, version):
                    statuses, models = file_columns(file, ("status", "served_model"))
                    yield from ((key, statuses[position], models[position]) for position, key in keys.items())

    def positions(self, criterion: str) -> dict[str, dict[int, str]]:
        """For each labelled run, the content key at each labelled position."""
        runs: dict[str, dict[int, str]] = {}
        for key, said in self.labelled(criterion).items():
            for label in said.labels:
                runs.setdefault(label["run_id"], {})[label["position"]] = key
        return runs

    def labelled_failing(self, criterion: str) -> set[str]:
        """The contents that anyone has labelled as failing, in a random sample or not."""
        return {
            label["content_key"] for label in self.labels if label["criterion"] == criterion and not label["passed"]
        }

    def judge_status(self, criterion: str, version: str, served_models: Collection[str] = ()) -> JudgeStatus | None:
        """None for a check that is in use. Labels given after a validation count too."""
        validation, evaluator = self.validation(version), self.evaluator(version)
        status: Any = validation["status"] if validation else "UNVALIDATED"
        # A version that the store cannot describe is not taken for a check.
        if evaluator and not evaluator["needs_validation"]:
            return JudgeStatus("RETIRED") if status == "RETIRED" else None
        confusion = Confusion(**confusion_cells(self.labelled(criterion), self.judged(criterion, version)))
        validated_models = set(validation["served_models"] or ()) if validation else set()
        return JudgeStatus(status, confusion, bool(validated_models and set(served_models) - validated_models))

    def begun_samples(self, criterion: str) -> list[Row]:
        """The rows of the random samples that someone has begun to label, each sample in the order drawn."""
        if criterion not in self._begun:
            begun = {label["sample_id"] for label in self._every_label if label["criterion"] == criterion}
            rows = [row for sample_id in sorted(begun) for row in self._store.rows(SAMPLES, part=sample_id)]
            self._begun[criterion] = rows
        return self._begun[criterion]

    @cached_property
    def _every_label(self) -> list[Row]:
        """Replaced labels too: a sample stays begun when another one draws its cases again. Those taken back go."""
        current = {tuple(label[name] for name in LABELS.current_by) for label in self.labels}
        history = (label for label in self._history if label["purpose"] == MEASUREMENT)
        return [label for label in history if tuple(label[name] for name in LABELS.current_by) in current]

    @cached_property
    def _history(self) -> list[Row]:
        return list(self._store.scan(LABELS))


def agreement_columns(confusion: Confusion, policy: Policy) -> Row:
    agreement = assess(confusion, policy)
    return asdict(confusion) | {
        "agreement": agreement.agreement.estimate,
        "agreement_lower": agreement.agreement.lower,
        "agreement_upper": agreement.agreement.upper,
        "kappa": agreement.kappa,
        "bias": agreement.bias.estimate,
    }
