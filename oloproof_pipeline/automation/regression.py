"""The scheduled regression eval: its policies, its baseline, and what a fresh execution could overwrite."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from oloproof_pipeline.config.deployment import Schedule
from oloproof_pipeline.config.suite import POLICY_FILE
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.gate.wording import quantity
from oloproof_pipeline.media import uris
from oloproof_pipeline.project.config import PolicyFile
from oloproof_pipeline.project.project import Options, Project, StepSummary
from oloproof_pipeline.release import comparing
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.store import Store, scan_file
from oloproof_pipeline.store.tables import COMPARISONS, DECISIONS, MEDIA
from oloproof_pipeline.usercode.recorder import OUTPUT_FOLDER
from oloproof_pipeline.values import digest_of, without_secrets

_REMEDY = "Write under current_case().output_dir, which is new for each execution."


@dataclass(frozen=True)
class Regression:
    """`comparison` is None where there is no baseline yet."""

    tally: StepSummary
    comparison: comparing.Comparison | None
    warning: str | None = None


def schedule_of(project: Project) -> Schedule:
    if (schedule := project.config.suite.schedule) is None:
        raise ConfigError(f"{project.config_path.name} has no `schedule` any more.")
    return schedule


def scheduled_options(project: Project) -> Options:
    """The schedule's policy also gates the run, if it has rules for one; else release.yaml does."""
    schedule = schedule_of(project)
    gates = schedule.policy and _policy(project).policy.run_rules
    return Options(policy=schedule.policy if gates else None, fresh=schedule.fresh, trigger="schedule")


def comparison_policy(project: Project) -> PolicyFile:
    policy = _policy(project)
    return policy if policy.policy.comparison_rules else PolicyFile(None, policy.policy)


def check_schedule(project: Project) -> None:
    """Refuse now what would otherwise fail only after the whole run was paid for."""
    comparison_policy(project).check(project.config.evaluators, comparing=True)
    _named_baseline(project, None)


def compare_with_baseline(project: Project, run_id: str) -> Regression:
    candidate = project.runs.get(run_id)
    baseline = _named_baseline(project, candidate) or last_allowed(project, candidate)
    if baseline is None:
        return Regression(StepSummary(0, digest_of([])), None)
    tally, comparison = comparing.compare(project, candidate, baseline, comparison_policy(project))
    new, old = (_outputs(project.store, run) for run in (candidate, baseline))
    lost = [uri for uri, digest in old.items() if new.get(uri, digest) != digest] if project.runner.paid else []
    warning = lost and (
        f"This run overwrote {quantity(len(lost), 'file')} of {baseline.run_id}, "
        f"such as {without_secrets(lost[0])}. {_REMEDY}"
    )
    return Regression(tally, comparison, warning or None)


def last_allowed(project: Project, candidate: Run) -> Run | None:
    """The newest earlier run of the same file that neither its gate nor a comparison blocked.

    A run that the sensor started after a blocked comparison does not count: it reuses the regressed executions,
    and nobody has accepted them.
    """
    found = None
    for run in _earlier(project, candidate):
        if "BLOCK" in project.store.columns(COMPARISONS, run.run_id, ("release_action",))[0]:
            found = None
            continue
        found = found or (run if _was_allowed(project.store, run) else None)
        if found and run.trigger != "sensor":
            break
    return found


def overwrite_warning(project: Project) -> str | None:
    """Judged by where the latest run's outputs are."""
    if not (schedule_of(project).fresh and project.config.suite.system.callable):
        return None
    for run in _earlier(project, None):
        local = (uri for uri in _outputs(project.store, run) if not uris.is_remote(uri))
        uri = next((uri for uri in local if OUTPUT_FOLDER not in uri.split("/")), None)
        return uri and (
            f"The schedule executes afresh, and the system wrote to {uri}. "
            f"Writing there again overwrites the evidence of {run.run_id}. {_REMEDY}"
        )
    return None


def _policy(project: Project) -> PolicyFile:
    name = schedule_of(project).policy
    if name is None:
        return project.read_policy(POLICY_FILE if os.path.lexists(project.root / POLICY_FILE) else None)
    with project.config.at("schedule", "policy"):
        return project.read_policy(name)


def _named_baseline(project: Project, candidate: Run | None) -> Run | None:
    """`latest` counts from the run before the candidate, as it did when the schedule fired."""
    name = schedule_of(project).baseline
    if name is None:
        return None
    with project.config.at("schedule", "baseline"):
        word, _, back = name.partition("~")
        if candidate and word == "latest" and (back or "0").isdecimal():
            name = f"latest~{int(back or 0) + project.runs.ids().index(candidate.run_id) + 1}"
        run = project.runs.find(name)
        if run.status != "completed":
            raise ConfigError(f"{run.run_id} is {run.status}, so it cannot be a baseline.")
    return run


def _earlier(project: Project, candidate: Run | None) -> Iterator[Run]:
    runs = (project.runs.get(run_id) for run_id in project.runs.ids() if not candidate or run_id < candidate.run_id)
    return (run for run in runs if run.status == "completed" and run.config == project.config_path.name)


def _was_allowed(store: Store, run: Run) -> bool:
    """By its last decision on current evidence: a baseline's files may be overwritten, and its verdicts still hold."""
    decisions = [next(scan_file(file, ("evidence", "release_action"))) for file in store.history(DECISIONS, run.run_id)]
    current = [row for row in decisions if row["evidence"] == "current"] or decisions
    return not current or current[-1]["release_action"] != "BLOCK"


def _outputs(store: Store, run: Run) -> dict[str, str]:
    columns = store.columns(MEDIA, run.run_id, ("role", "uri", "digest"))
    return {uri: digest for role, uri, digest in zip(*columns, strict=True) if role == "output"}
