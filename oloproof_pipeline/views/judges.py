"""How a judge stands against the labels, from what the store already holds."""

from dataclasses import dataclass

from oloproof_pipeline.config.policy import Policy
from oloproof_pipeline.gate.agreement import assess
from oloproof_pipeline.gate.evidence import Confusion
from oloproof_pipeline.gate.results import Agreement
from oloproof_pipeline.labels.consensus import Consensus
from oloproof_pipeline.labels.index import LabelIndex
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.store import Row, Store
from oloproof_pipeline.views.cases import criteria_of


@dataclass(frozen=True)
class JudgeRecord:
    """`evaluator` and `validation` are rows. `differing` has the judge's verdict and the labels, by content."""

    evaluator: Row
    validation: Row | None
    status: str
    confusion: Confusion
    agreement: Agreement
    differing: list[tuple[str, Consensus]]


def judge_record(labels: LabelIndex, evaluator: Row, policy: Policy) -> JudgeRecord:
    """From the verdicts on record: it asks the judge nothing."""
    criterion, version = evaluator["criterion"], evaluator["evaluator_version"]
    standing, judged = labels.judge_status(criterion, version), labels.judged(criterion, version)
    confusion = standing.confusion if standing else Confusion()
    differing = [
        (judged[key], said)
        for key, said in labels.labelled(criterion).items()
        if judged.get(key, "excluded") not in ("excluded", {True: "pass", False: "fail", None: ""}[said.passed])
    ]
    status = standing.status if standing else "CHECK"
    return JudgeRecord(evaluator, labels.validation(version), status, confusion, assess(confusion, policy), differing)


def judges_of(labels: LabelIndex, store: Store, run: Run) -> list[str]:
    """The run's criteria that decide only once they are validated."""
    evaluators = {criterion: labels.evaluator(version) for criterion, version in criteria_of(store, run).items()}
    return [criterion for criterion, row in evaluators.items() if row and row["needs_validation"]]
