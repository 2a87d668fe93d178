"""An asset's paid work as a Dagster run of its own, with one step for each shard, on Celery workers."""

import json
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg

from oloproof_pipeline.engine import shards
from oloproof_pipeline.engine.run import Evaluation
from oloproof_pipeline.errors import ConfigError, RunStopped
from oloproof_pipeline.gate.wording import quantity
from oloproof_pipeline.project.project import Project

from .failures import first_error
from .names import Names

if TYPE_CHECKING:
    from resources.cluster import Broker, cluster_executor
    from resources.pipelines import QUIET, STORE_TAG, TAG, options_of, tags_of
else:
    from ..resources.cluster import Broker, cluster_executor
    from ..resources.pipelines import QUIET, STORE_TAG, TAG, options_of, tags_of

ASK_EVERY_S = 0.5


def spread(
    context: dg.AssetExecutionContext,
    names: Names,
    evaluation: Evaluation,
    stage: shards.Stage,
    criteria: Sequence[str],
) -> None:
    """Have the workers do what the cache lacks, and wait for them. Call it in the project's turn."""
    project = evaluation.project
    with evaluation.step() as run:
        if not (count := shards.shards_needed(project, stage, run, criteria)):
            return
        broker = Broker(project.config)
        broker.check()
        # Each worker would otherwise hash the same files again.
        project.index.save()
        project.progress.note(f"The workers {stage} in {quantity(count, 'shard')}.")
        lease = f"{project.attempt}:{stage}"
        work = {"project": str(project.config_path), "run_id": run.run_id, "attempt": project.attempt, "lease": lease}
        settings = {"config": {"work": json.dumps(work | {"criteria": criteria, "tags": tags_of(project.options)})}}
        config = {"ops": {f"shard_{index}": settings for index in range(count)}}
        shape = {"name": names.of(f"{stage}_shards"), "stage": stage, "count": count}
        job = dg.build_reconstructable_job(__name__, shard_job.__name__, reconstructable_kwargs=shape)
        with broker.heartbeat(lease):
            result = dg.execute_job(
                job,
                context.instance,
                run_config=QUIET | config | {"execution": {"config": {"project": str(project.config_path)}}},
                tags={f"{TAG}shards_of": run.run_id, STORE_TAG: str(project.store.home)},
            )
        if not result.success:
            kind, message = first_error(result.all_events)
            raise (ConfigError if kind == ConfigError.__name__ else RunStopped)(message)


def shard_job(name: str, stage: shards.Stage, count: int) -> dg.JobDefinition:
    """Workers rebuild the job by calling this."""

    def step(index: int) -> dg.OpDefinition:
        @dg.op(name=f"shard_{index}", config_schema={"work": str}, out=dg.Out(dg.Nothing))
        def shard(context: dg.OpExecutionContext) -> None:
            _work(context, stage, shards.Shard(index, count))

        return shard

    @dg.job(name=name, executor_def=cluster_executor)
    def all_shards() -> None:
        for index in range(count):
            step(index)()

    return all_shards


def _work(context: dg.OpExecutionContext, stage: shards.Stage, shard: shards.Shard) -> None:
    """It stops soon after the run's own process does, or another shard fails: nothing then holds the turn for it."""
    work = json.loads(context.op_config["work"])
    with Project(Path(work["project"]), options_of(work["tags"])) as project:
        project.attempt, broker = work["attempt"], Broker(project.config)
        cases, asked = 0, time.monotonic()
        try:
            with closing(shards.work_on(project, stage, work["run_id"], work["criteria"], shard)) as done:
                for _ in done if broker.beats(work["lease"]) else ():
                    cases += 1
                    if time.monotonic() - asked > ASK_EVERY_S:
                        if not broker.beats(work["lease"]):
                            break
                        asked = time.monotonic()
        except Exception:
            broker.silence(work["lease"])
            raise
    context.add_output_metadata({"cases": cases})
