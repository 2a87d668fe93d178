"""The last steps of a run: its metrics and its gate."""

from dataclasses import replace

from oloproof_pipeline.gate.results import Metric
from oloproof_pipeline.project.project import Project, StepSummary
from oloproof_pipeline.release import gating
from oloproof_pipeline.release.gating import GateReport
from oloproof_pipeline.release.staleness import changes_since
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.tables import OUTPUTS
from oloproof_pipeline.values import digest_of


def assess_judges(project: Project, run_id: str) -> StepSummary:
    with project.stage(run_id) as run:
        return gating.save_standings(
            project.store, gating.measure(project.store, run, project.policy, None), project.policy
        )


def compute_metrics(project: Project, run_id: str) -> tuple[StepSummary, list[Metric]]:
    with project.stage(run_id) as run:
        measured = gating.measure(project.store, _with_content_digest(project, run), project.policy, None)
        return gating.save_metrics(project.store, measured, project.policy), measured.metrics


def decide_gate(project: Project, run_id: str) -> tuple[StepSummary, GateReport]:
    """The last stage. The run completes before its decision is stored, so that no stopped run has an ALLOW."""
    with project.stage(run_id) as run:
        whole = replace(_with_content_digest(project, run), status="completed")
        report = gating.decide(project.store, whole, project.policy, changes_since(project, run_id))
        if run.status != "completed":
            report = replace(report, run=project.runs.complete(run, str(whole.content_digest)))
    project.report = report
    return gating.save_decisions(project.store, report, project.policy), report


def _with_content_digest(project: Project, run: Run) -> Run:
    if run.content_digest:
        return run
    ids, replicates, keys = project.store.columns(OUTPUTS, run.run_id, ("case_id", "replicate", "content_key"))
    ids = [f"{case_id}\0{n}" if n else case_id for case_id, n in zip(ids, replicates, strict=True)]
    return replace(run, content_digest=digest_of(dict(zip(ids, keys, strict=True))))
