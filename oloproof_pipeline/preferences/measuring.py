"""What a judge and people have said of two runs. It reads only the store."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, replace

from oloproof_pipeline.gate.evidence import JudgeStatus
from oloproof_pipeline.preferences.choices import Choice, choices_between, current_choices, peoples_preference
from oloproof_pipeline.preferences.pairs import NetPreference, OutputPair, net_preference_of, pair_outputs
from oloproof_pipeline.preferences.validation import PairwiseVersion, judge_status, stored_version
from oloproof_pipeline.preferences.verdicts import JudgedPair, PositionBias, position_bias_of, stored_verdicts
from oloproof_pipeline.store.preference_tables import PAIRWISE_VERDICTS
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.store import Store, scan_file


@dataclass(frozen=True)
class PreferenceEvidence:
    """Without a `version`, there are only people's choices."""

    candidate: Run
    baseline: Run
    criterion: str
    pairs: list[OutputPair]
    choices: list[Choice]
    version: PairwiseVersion | None
    judged: list[JudgedPair]
    judge: JudgeStatus | None

    def judges_preference(self, alpha: float) -> NetPreference:
        return net_preference_of(((pair, verdict.status) for pair, verdict in self.judged), alpha)

    def peoples_preference(self, alpha: float) -> NetPreference:
        return peoples_preference(self.pairs, self.choices, alpha)

    def net_preference(self, alpha: float) -> NetPreference:
        return self.judges_preference(alpha) if self.version else self.peoples_preference(alpha)

    def position_bias(self, alpha: float) -> PositionBias:
        return position_bias_of(self.judged, alpha)

    @property
    def people(self) -> Counter[str]:
        """How many choices each person made."""
        return Counter(choice.by for choice in self.choices if choice.score is not None)

    def within(self, positions: Container[int | None]) -> "PreferenceEvidence":
        """For the pairs at some of the candidate's positions."""
        pairs = [pair for pair in self.pairs if pair.position in positions]
        return replace(self, pairs=pairs, judged=[entry for entry in self.judged if entry[0].position in positions])

    def paired_only(self) -> "PreferenceEvidence":
        return self.within({pair.position for pair in self.pairs if not pair.unlike})


def read_evidence(
    store: Store, candidate: Run, baseline: Run, criterion: str, version: PairwiseVersion | None
) -> PreferenceEvidence:
    pairs = pair_outputs(store, candidate, baseline)
    between = choices_between(current_choices(store), candidate, baseline)
    choices = [choice for choice in between if choice.criterion == criterion]
    if version is None:
        return PreferenceEvidence(candidate, baseline, criterion, pairs, choices, None, [], None)
    judged = stored_verdicts(store, candidate, baseline, version.evaluator_version, pairs)
    models = {model for _, verdict in judged for model in verdict.served_models or ()}
    status = judge_status(store, version, models)
    return PreferenceEvidence(candidate, baseline, criterion, pairs, choices, version, judged, status)


def judges_between(store: Store, candidate: Run, baseline: Run) -> dict[str, PairwiseVersion]:
    """For each criterion, the version that judged these two runs last."""
    found = {}
    for file in store.history(PAIRWISE_VERDICTS, candidate.run_id):
        row = next(scan_file(file, ("baseline_run_id", "evaluator_version")))
        version = stored_version(store, row["evaluator_version"])
        if version and row["baseline_run_id"] == baseline.run_id:
            found[version.criterion] = version
    return found


def criteria_between(store: Store, candidate: Run, baseline: Run) -> list[str]:
    """Those on which a judge or a person has compared these two runs."""
    chosen = (choice.criterion for choice in choices_between(current_choices(store), candidate, baseline))
    return list(dict.fromkeys([*judges_between(store, candidate, baseline), *chosen]))
