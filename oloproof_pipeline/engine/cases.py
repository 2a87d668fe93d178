"""The `cases` asset: a run begins by checking its project and freezing its dataset."""

from collections import Counter
from datetime import UTC, datetime

from oloproof_pipeline.datasets.reader import read_cases
from oloproof_pipeline.engine.executions import code_files
from oloproof_pipeline.errors import RunStopped
from oloproof_pipeline.project.project import Pipeline, Tally
from oloproof_pipeline.store import catalog
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.tables import CASES
from oloproof_pipeline.values import as_text, to_json


def preflight(pipeline: Pipeline) -> None:
    """Refuse what is wrong in the files, and begin the system's import."""
    project = pipeline.project
    pipeline.policy.check(project.evaluators, comparing=False)
    for criterion in pipeline.options.rejudge:
        project.evaluator(criterion)
    with project.at("system", "code_paths"):
        pipeline.runner.code_paths()
    project.preflight(project.evaluators)
    pipeline.runner.start()


def freeze_cases(pipeline: Pipeline, run_id: str) -> Tally:
    """Begin a run. For one that has begun, its own cases stay, whatever the dataset holds today."""
    if pipeline.runs.stored(run_id):
        with pipeline.stage(run_id):
            if tally := pipeline.written(CASES, run_id):
                return tally
            raise RunStopped(f"The cases of {run_id} are gone from the store.")
    preflight(pipeline)
    project, runner = pipeline.project, pipeline.runner
    with project.at("system", "http" if runner.block.http else "callable"):
        declared = runner.declared()
    started_at, dataset = datetime.now(UTC), project.dataset
    dataset_digest, _ = pipeline.index.measure(project.dataset_uri)
    with pipeline.turn():
        with pipeline.store.writer(CASES, run_id) as writer:
            for position, case in enumerate(read_cases(dataset)):
                expected = None if case.expected is None else to_json(case.expected)
                fields = {"input": to_json(case.input), "expected": expected, "metadata": to_json(case.metadata)}
                writer.add(
                    {"run_id": run_id, "case_id": case.id, "position": position, "group_id": case.group_id, **fields}
                )
            if pipeline.index.digest(project.dataset_uri) != dataset_digest:
                raise RunStopped(f"{dataset.name} changed while it was read. Run again.")
        run = Run(
            run_id=run_id,
            status="running",
            project=project.suite.project,
            config=pipeline.config.name,
            trigger=pipeline.options.trigger,
            dagster_run_id=pipeline.attempt,
            system_name=as_text(declared["name"] or project.suite.project),
            system_version=None if declared["version"] is None else as_text(declared["version"]),
            system_digest=runner.digest,
            code_files=to_json(code_files(pipeline)),
            dataset=project.dataset_uri,
            dataset_digest=dataset_digest,
            cases=writer.rows,
            criteria=list(project.evaluators),
            slices=list(project.suite.slices),
            started_at=started_at,
        )
        pipeline.runs.begin(run)
        catalog.publish(pipeline.store)
    return Tally(writer.rows, writer.digest, computed=Counter(read=writer.rows))
