"""Trying a judge against the labels, validating it, and retiring it."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from oloproof_pipeline.config.yaml_file import read_yaml
from oloproof_pipeline.engine.judging import Judging
from oloproof_pipeline.engine.verdicts import register
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.evaluators.base import Evaluator
from oloproof_pipeline.evaluators.registry import read_evaluator
from oloproof_pipeline.gate.agreement import assess
from oloproof_pipeline.gate.evidence import Confusion
from oloproof_pipeline.gate.results import Agreement
from oloproof_pipeline.gate.wording import agreement_text
from oloproof_pipeline.labels.consensus import Consensus, confusion_cells
from oloproof_pipeline.labels.index import LabelIndex, agreement_columns
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.store.records import Record, records_at
from oloproof_pipeline.store.store import Row
from oloproof_pipeline.store.tables import EVALUATORS, VALIDATIONS
from oloproof_pipeline.values import nearest, to_json


@dataclass(frozen=True)
class Version:
    """An evaluator version that the store or oloproof.yaml knows. `evaluator` is set if it is the configured one."""

    criterion: str
    version: str
    type: str
    needs_validation: bool
    evaluator: Evaluator | None = None


@dataclass(frozen=True)
class Trial:
    """`judged` is the verdict on each labelled content, by its key.

    Where several models answered, `served_models` cleared the bars on their own verdicts and `unproven_models` did not.
    """

    labelled: dict[str, Consensus]
    judged: dict[str, str]
    served_models: list[str]
    confusion: Confusion
    agreement: Agreement
    unproven_models: list[str]

    @property
    def clears(self) -> bool:
        return self.agreement.clears and bool(self.served_models or not self.unproven_models)

    @property
    def shortfall(self) -> str:
        unproven = (
            f"{model} also answered, and does not clear the bars on its own verdicts. "
            "Label a sample of a run that it judged."
            for model in self.unproven_models
        )
        return " ".join(filter(None, (self.agreement.shortfall, *unproven)))


def known_versions(project: Project) -> list[Version]:
    """The configured versions, then the earlier ones, newest first."""
    configured = project.config.evaluators.values() if project.config_path.is_file() else ()
    known = {e.version: Version(e.criterion, e.version, e.type, e.needs_validation, e) for e in configured}
    for row in reversed(project.store.rows(EVALUATORS)):
        stored = Version(row["criterion"], row["evaluator_version"], row["type"], row["needs_validation"])
        known.setdefault(stored.version, stored)
    return list(known.values())


def find_version(project: Project, name: str) -> Version:
    """By criterion, version, or a version's prefix."""
    known = known_versions(project)
    prefix = "sha256:" + name.lower().removeprefix("sha256:")
    matches = [v for v in known if v.criterion == name][:1] or [
        v for v in known if name and v.version.startswith(prefix)
    ]
    if len(matches) > 1:
        raise ConfigError(f"{name} fits {len(matches)} evaluator versions. Give more of it.")
    if not matches:
        raise ConfigError(f"There is no evaluator {name}. {nearest(name, {v.criterion for v in known})}")
    return matches[0]


def try_file(project: Project, path: Path) -> tuple[Version, Trial]:
    """Hold a draft evaluator against the labels. Its verdicts are cached, and nothing is adopted."""
    document = read_yaml(path)
    listed = document.data.get("evaluators")
    if isinstance(listed, list) and len(listed) != 1:
        raise document.error(("evaluators",), f"give one evaluator to try, not {len(listed)}.")
    draft = read_evaluator(document, ("evaluators", 0) if isinstance(listed, list) else (), path.resolve().parent)
    with closing(draft):
        version = Version(draft.criterion, draft.version, draft.type, draft.needs_validation, draft)
        return version, hold_against_labels(project, version)


def hold_against_labels(project: Project, version: Version) -> Trial:
    """Judges the labelled cases that this version has not seen, from the runs that were labelled."""
    ledger = LabelIndex(project.store)
    labelled = ledger.labelled(version.criterion)
    if not labelled:
        raise ConfigError(
            f"{version.criterion} has no labels from a random sample. Draw one with "
            "`oloproof labels export RUN --criterion NAME --sample 20 --out labels.csv`, fill it in, and import it."
        )
    judged = dict.fromkeys(labelled, "missing") | ledger.judged(version.criterion, version.version)
    earlier = ledger.validation(version.version)
    seen = reversed(list(ledger.in_labelled_runs(version.criterion, version.version)))
    models = {key: model for key, status, model in seen if status != "missing"}
    if version.evaluator:
        version.evaluator.preflight()
        # Seen cases come from the cache, so this pays only for the unseen, and learns of any --rejudge.
        cases = list(_intact_cases(project, ledger.positions(version.criterion), version.evaluator))
        project.progress.begin("Judging labelled cases", len(cases))
        served_as = version.evaluator.served_as
        known = {key for key, status in judged.items() if status != "missing" and models.get(key) == served_as}
        unseen = [case for case in cases if version.evaluator.cacheable or case.content_key not in known]
        with project.lock(), closing(Judging(project, [version.evaluator]).verdicts(unseen)) as answered:
            for record, (score,) in answered:
                if score.status != "missing":
                    judged[record.content_key] = score.status
                    models[record.content_key] = score.served_model
                project.progress.advance()
    served = sorted(set(filter(None, models.values()))) or (earlier and earlier["served_models"]) or []
    confusion, policy = Confusion(**confusion_cells(labelled, judged)), project.policy.policy

    def clears_alone(model: str) -> bool:
        its = {key: judged[key] for key in models if models[key] == model}
        return assess(Confusion(**confusion_cells(labelled, its)), policy).clears

    unproven = [model for model in served if not clears_alone(model)] if models and len(served) > 1 else []
    proven = [model for model in served if model not in unproven]
    return Trial(labelled, judged, proven, confusion, assess(confusion, policy), unproven)


def validate(project: Project, version: Version, by: str, note: str = "") -> Trial:
    """Record the version as validated, or raise ConfigError if it misses the policy's bars."""
    if not version.needs_validation:
        raise ConfigError(f"{version.criterion} is a check: it decides without validation.")
    earlier = LabelIndex(project.store).validation(version.version)
    if earlier and earlier["status"] == "RETIRED":
        raise ConfigError(
            f"{version.criterion}: {earlier['decided_by']} retired this version. Change it to make a new one."
        )
    trial = hold_against_labels(project, version)
    if not trial.clears:
        raise ConfigError(
            f"{version.criterion}: {version.version} is not validated.\n"
            f"{agreement_text(trial.agreement)}\n{trial.shortfall}"
        )
    label_ids = [label["label_id"] for said in trial.labelled.values() for label in said.labels]
    evidence = {"served_models": trial.served_models, "label_ids": label_ids, "judged": to_json(trial.judged)}
    _decide(
        project, version, "VALIDATED", by, note, agreement_columns(trial.confusion, project.policy.policy) | evidence
    )
    return trial


def retire(project: Project, version: Version, by: str, note: str = "") -> None:
    earlier = LabelIndex(project.store).validation(version.version)
    _decide(project, version, "RETIRED", by, note, earlier or {})


def _decide(project: Project, version: Version, status: str, by: str, note: str, evidence: Row) -> None:
    if not by.strip():
        raise ConfigError("--by needs the name of whoever answers for this.")
    if version.evaluator:
        register(project, version.evaluator)
    names = {"criterion": version.criterion, "evaluator_version": version.version}
    row = evidence | names | {"status": status, "decided_by": by.strip(), "note": note}
    with project.runs.exclusive("labels"):
        project.store.write(VALIDATIONS, [row], part=version.version)


def _intact_cases(project: Project, positions: dict[str, dict[int, str]], evaluator: Evaluator) -> Iterator[Record]:
    """Each labelled content once, from a run whose files still hold it."""
    found = set()
    for run_id, keys in positions.items():
        for record in records_at(project.store, run_id, keys).values():
            if record.content_key not in found and all(project.index.digest(i.uri) == i.digest for i in record.media):
                found.add(record.content_key)
                for item in filter(evaluator.sees, record.media):
                    evaluator.admit(item)
                yield record
