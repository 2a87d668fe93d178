"""The job that starts a run from the UI. A partitioned job would ask for a key that does not exist yet."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import dagster as dg

from oloproof_pipeline.engine.run import Evaluation
from oloproof_pipeline.project.project import Options, Project
from oloproof_pipeline.store.runs import new_run_id

from .names import Names

if TYPE_CHECKING:
    from resources.pipelines import BRIEF, STORE_TAG, Log, Pipelines, tags_of
else:
    from ..resources.pipelines import BRIEF, STORE_TAG, Log, Pipelines, tags_of

SETTINGS = {
    "fresh": dg.Field(bool, default_value=False, description="Execute every case again."),
    "verify": dg.Field(bool, default_value=False, description="Hash every file, whatever its size and times say."),
}


def new_run_job(names: Names, evaluate: Callable[[], dg.JobDefinition]) -> dg.JobDefinition:
    @dg.op(name=names.of("start"), config_schema=SETTINGS, out=dg.Out(dg.Nothing))
    def start(context: dg.OpExecutionContext) -> None:
        """Add a partition, and materialise every asset for it."""
        options = Options(trigger="ui", **context.op_config)
        with Project(names.config, options, Log(context)) as project, project.lock():
            run_id = new_run_id()
            context.instance.add_dynamic_partitions(names.of("runs"), [run_id])
            result = evaluate().execute_in_process(
                instance=context.instance,
                partition_key=run_id,
                resources={"oloproof": Pipelines(Evaluation(project, run_id))},
                tags=tags_of(options) | {STORE_TAG: str(project.store.home)},
            )
        context.add_output_metadata({"partition": run_id, "evaluation": dg.MetadataValue.dagster_run(result.run_id)})

    @dg.job(name=names.of("new_run"), config=BRIEF, executor_def=dg.in_process_executor)
    def new_run() -> None:
        """Start a run, as `oloproof run` does."""
        start()

    return new_run
