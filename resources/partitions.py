"""A partition stands for a run that is at work or has completed, so that a backfill can take them all."""

import dagster as dg

from oloproof_pipeline.project.project import Project
from oloproof_pipeline.store.store import RUN_ID


def drop_unless_completed(instance: dg.DagsterInstance, partitions: str, project: Project, run_id: str) -> None:
    run = project.runs.stored(run_id) if RUN_ID.fullmatch(run_id) else None
    if run is None or run.status != "completed":
        instance.delete_dynamic_partition(partitions, run_id)
