"""Starting a Dagster run in this process, on the project's own persistent instance."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from oloproof_pipeline import definitions
from oloproof_pipeline.deploy.command import team_dagster_home
from oloproof_pipeline.engine.run import Evaluation
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.store import disk

INSTANCE_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
sensors:
  use_threads: true
  num_workers: 4
run_queue:
  max_concurrent_runs: 3
  dequeue_interval_seconds: 1
retention:
  sensor:
    purge_after_days:
      skipped: 1
"""
# Capturing a step's output would take the terminal from the progress bars, and start two processes a step.
_COMMAND_SETTINGS = {
    "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
}


def dagster_home(project: Project) -> Path:
    """A team's DAGSTER_HOME, or else a home inside the store, made on first use."""
    if theirs := team_dagster_home():
        return theirs
    home = project.store.home / "dagster"
    if not (home / "ready").exists():
        project.store.create()
        # Processes that create one home at once corrupt it, and so does one that is killed halfway.
        with project.runs.exclusive("dagster"):
            if not (home / "ready").exists():
                shutil.rmtree(home, ignore_errors=True)
                disk.write_text(home / "dagster.yaml", INSTANCE_SETTINGS)
                with dg.DagsterInstance.from_config(str(home)) as instance:
                    instance.get_runs(limit=1)
                disk.write_text(home / "ready", "")
    return home


@contextmanager
def open_instance(project: Project) -> Iterator[dg.DagsterInstance]:
    from dagster._core.instance.ref import InstanceRef

    with dg.DagsterInstance.from_ref(
        InstanceRef.from_dir(str(dagster_home(project)), overrides=_COMMAND_SETTINGS)
    ) as instance:
        yield instance


def backfill(evaluation: Evaluation, criteria: Sequence[str]) -> None:
    """Materialise some verdicts of a past run, and what depends on them."""
    with evaluation.project.lock():
        materialise(evaluation, definitions.names_of(evaluation.project).judging(criteria))


def materialise(evaluation: Evaluation, selection: list[dg.AssetKey] | None = None) -> None:
    """By default every asset. Hold the project's lock. Raises the error that stopped the run, if one did."""
    project, run_id = evaluation.project, evaluation.run_id
    job, partitions, tags = definitions.command_job(evaluation)
    with open_instance(project) as instance:
        fail_abandoned(instance, project)
        instance.add_dynamic_partitions(partitions, [run_id])
        try:
            job.execute_in_process(
                run_config=definitions.QUIET,
                instance=instance,
                partition_key=run_id,
                asset_selection=selection,
                run_id=project.attempt,
                tags=tags | {definitions.STORE_TAG: str(project.store.home)},
            )
        finally:
            if project.runs.stored(run_id) is None:
                instance.delete_dynamic_partition(partitions, run_id)


def fail_abandoned(instance: dg.DagsterInstance, project: Project) -> None:
    """Call it in the turn. A tagged run holds that throughout, so one that Dagster still shows at work was killed."""
    statuses = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED]
    for run in instance.get_runs(dg.RunsFilter(statuses=statuses)):
        if run.tags.get(definitions.STORE_TAG) == str(project.store.home):
            instance.report_run_failed(run, "Its process ended before the run did.")
