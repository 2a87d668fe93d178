"""Measuring a run, deciding its gate, and recording both."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from oloproof_pipeline.config.suite import CONFIG_FILE
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.gate.decide import combine_exit_codes, decide_run
from oloproof_pipeline.gate.evidence import RunEvidence
from oloproof_pipeline.gate.measure import measure_run
from oloproof_pipeline.gate.results import Metric, Outcome
from oloproof_pipeline.gate.wording import quantity
from oloproof_pipeline.labels.index import agreement_columns
from oloproof_pipeline.project.config import PolicyFile
from oloproof_pipeline.project.project import Project, StepSummary
from oloproof_pipeline.release.evidence import RunVerdicts
from oloproof_pipeline.release.rows import metric_row, rule_row
from oloproof_pipeline.release.staleness import Changes, Recorded, changes_since, drift
from oloproof_pipeline.store.records import versions
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.store import Row, Store
from oloproof_pipeline.store.tables import DECISIONS, METRICS, STANDINGS, Table
from oloproof_pipeline.values import digest_of, without_secrets

STOPPED = Outcome("BLOCK", 5)
BACKFILL_HINT = " `oloproof backfill --criterion NAME` adds a new one to past runs."


@dataclass(frozen=True)
class GateReport:
    """With no `policy`, nothing was gated. `notes` are sentences on stale files and on what has changed since."""

    run: Run
    policy: str | None
    outcome: Outcome
    metrics: list[Metric] = field(default_factory=list)
    evidence: Literal["current", "stale", "incomplete"] = "current"
    notes: list[str] = field(default_factory=list)
    inputs: list[RunEvidence] = field(default_factory=list)


@dataclass(frozen=True)
class RunMetrics:
    """A run's metrics, with the evidence and the state of the files that they were measured on."""

    run: Run
    versions: dict[str, str]
    inputs: list[RunEvidence]
    metrics: list[Metric]
    changes: Changes | None
    allow_stale: bool


def gate(project: Project, run: Run, *, allow_stale: bool = False) -> GateReport:
    """Decide again from the store, against today's files, labels and policy, and record it if it differs."""
    if run.status != "completed":
        return decide(project.store, run, project.policy, None)
    changes = changes_since(project, run.run_id)
    report = decide(project.store, run, project.policy, changes, allow_stale=allow_stale)
    record_gate(project.store, report, project.policy)
    whose = [] if run.config == project.config_path.name else [f"This run came from {run.config}."]
    return replace(report, notes=whose + report.notes + _drift_notes(project, run))


def find_run(project: Project, name: str) -> Run:
    """The run to gate. Who names a YAML file and `latest` must not get the answer for another file's system."""
    run = project.runs.find(name)
    if name == "latest" and project.config_path.name not in (CONFIG_FILE, run.config):
        raise ConfigError(
            f"The latest run came from {run.config}, not {project.config_path.name}. "
            "Name the run by its id: `oloproof runs` lists them."
        )
    return run


def measure(
    store: Store, run: Run, policy: PolicyFile, changes: Changes | None, *, allow_stale: bool = False
) -> RunMetrics:
    """Aggregate a run's stored verdicts. `changes` is None where the files are out of reach."""
    verdicts = RunVerdicts(store, run, None if allow_stale else changes)
    inputs = verdicts.evidence(policy.policy.run_rules)
    metrics = [measure_run(entry, policy.policy) for entry in inputs]
    return RunMetrics(run, verdicts.versions, inputs, metrics, changes, allow_stale)


def decide_on(measured: RunMetrics, policy: PolicyFile) -> GateReport:
    """Apply a policy's rules to a run's metrics."""
    run, changes, allow_stale = measured.run, measured.changes, measured.allow_stale
    policy.check(measured.versions, comparing=False, hint=BACKFILL_HINT)
    outcome = settled(decide_run(measured.inputs, policy.policy), run, changes, allow_stale=allow_stale)
    notes = stale_notes(changes, allow_stale=allow_stale)
    evidence: Literal["current", "stale"] = "stale" if notes else "current"
    return GateReport(run, policy.name, outcome, measured.metrics, evidence, notes, measured.inputs)


def decide(
    store: Store, run: Run, policy: PolicyFile, changes: Changes | None, *, allow_stale: bool = False
) -> GateReport:
    """Reads only the store, and writes nothing."""
    if run.status != "completed":
        note = f"The run is {run.status}, so it cannot be allowed. {run.stop_reason or ''}".strip()
        return GateReport(run, policy.name, STOPPED, evidence="incomplete", notes=[note])
    return decide_on(measure(store, run, policy, changes, allow_stale=allow_stale), policy)


def record_gate(store: Store, report: GateReport, policy: PolicyFile) -> None:
    """Store a completed run's gate, with the standings and metrics that it rested on."""
    measured = RunMetrics(report.run, versions(store, report.run.run_id), report.inputs, report.metrics, None, False)
    save_standings(store, measured, policy)
    save_metrics(store, measured, policy)
    save_decisions(store, report, policy)


def labels_digest(inputs: Sequence[RunEvidence]) -> str:
    """Changes exactly when labels or validations give a run's gate something new."""
    judged = (entry for entry in inputs if entry.judge and entry.scope is None)
    return digest_of(
        [(e.metric, [part and asdict(part) for part in (e.judge, e.sample, e.labelled_failing)]) for e in judged]
    )


def settled(outcome: Outcome, run: Run, changes: Changes | None, *, allow_stale: bool) -> Outcome:
    """The outcome with the run's id in its advice, blocked if a file has changed."""
    decisions = tuple(replace(d, next_step=d.next_step.replace("{run}", run.run_id)) for d in outcome.decisions)
    if changes and changes.changed and not allow_stale:
        return Outcome("BLOCK", combine_exit_codes([outcome.exit_code, STOPPED.exit_code]), decisions)
    return replace(outcome, decisions=decisions)


def stale_notes(changes: Changes | None, *, allow_stale: bool) -> list[str]:
    def named(files: list[Recorded]) -> str:
        uris = list(dict.fromkeys(file.uri for file in files))
        return without_secrets(uris[0]) + (f" (and {quantity(len(uris) - 1, 'other file')})" if uris[1:] else "")

    notes = []
    if changes and changes.changed:
        effect = "This was allowed by --allow-stale." if allow_stale else "That blocks the release: run again."
        notes.append(f"{named(changes.changed)} is not the recorded content any more. {effect}")
    if changes and changes.gone:
        effect = "This was allowed by --allow-stale." if allow_stale else "The cases concerned count as missing."
        notes.append(f"{named(changes.gone)} is gone. {effect}")
    return notes


def _drift_notes(project: Project, run: Run) -> list[str]:
    """Held against the file that the run came from, which may not be the one that the command names."""
    own = project if project.config_path.name == run.config else project.beside(run.config)
    try:
        differing = drift(own, run)
    except ConfigError as error:
        return [f"Today's configuration could not be compared with the run's: {error}"]
    finally:
        if own is not project:
            own.close()
    verbs = {"evaluators": "differ"}
    return [
        f"The {what} now {verbs.get(what, 'differs')} from the run's ({', '.join(names[:5])}). "
        "This decision is for the run as it was."
        for what, names in differing.items()
    ]


def save_standings(store: Store, measured: RunMetrics, policy: PolicyFile) -> StepSummary:
    rows = [
        {"criterion": entry.metric, "evaluator_version": measured.versions[entry.metric]}
        | {"status": entry.judge.status, "model_changed": entry.judge.model_changed}
        | agreement_columns(entry.judge.confusion, policy.policy)
        for entry in measured.inputs
        if entry.judge and entry.scope is None
    ]
    return save_if_new(store, STANDINGS, measured.run.run_id, rows)


def save_metrics(store: Store, measured: RunMetrics, policy: PolicyFile) -> StepSummary:
    level = policy.policy.confidence_level
    rows = [
        metric_row(metric, level) | {"evaluator_version": measured.versions[metric.metric]}
        for metric in measured.metrics
    ]
    return save_if_new(store, METRICS, measured.run.run_id, rows)


def save_decisions(store: Store, report: GateReport, policy: PolicyFile) -> StepSummary:
    whole = gate_columns(report.policy, report.outcome, report.evidence) | {
        "labels_digest": labels_digest(report.inputs)
    }
    level = policy.policy.confidence_level
    rows = [rule_row(decision) | metric_row(decision.metric, level) | whole for decision in report.outcome.decisions]
    return save_if_new(store, DECISIONS, report.run.run_id, rows)


def gate_columns(policy: str | None, outcome: Outcome, evidence: str) -> Row:
    action = outcome.action if policy else None
    return {"policy": policy, "release_action": action, "exit_code": outcome.exit_code, "evidence": evidence}


def save_if_new(store: Store, table: Table, run_id: str, rows: list[Row], part: str = "rows") -> StepSummary:
    """Write a small table unless its current rows say the same. History then holds changes, not repeats."""
    current = store.rows(table, run_id, part)
    same = len(current) == len(rows) and all(new.items() <= old.items() for old, new in zip(current, rows, strict=True))
    if rows and not same:
        store.write(table, [row | {"run_id": run_id} for row in rows], run_id, part)
    return StepSummary(*(store.summary(table, run_id, part) if rows else None) or (0, digest_of([])))
