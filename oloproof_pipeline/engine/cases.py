"""The `cases` asset: a run begins by checking its project and freezing its dataset."""

from collections import Counter
from datetime import UTC, datetime

from oloproof_pipeline.engine.executions import code_files
from oloproof_pipeline.errors import RunStopped
from oloproof_pipeline.project.project import Project, StepSummary
from oloproof_pipeline.store import catalog
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.tables import CASES
from oloproof_pipeline.values import as_text, to_json


def preflight(project: Project) -> None:
    """Refuse what is wrong in the files, and begin the system's import."""
    config = project.config
    project.policy.check(config.evaluators, comparing=False)
    for criterion in project.options.rejudge:
        config.evaluator(criterion)
    with config.at("system", "code_paths"):
        project.runner.code_paths()
    with config.at("dataset"):
        config.dataset.check()
    config.preflight(config.evaluators)
    project.runner.start()


def freeze_cases(project: Project, run_id: str) -> StepSummary:
    """Begin a run. For one that has begun, its own cases stay, whatever the dataset holds today."""
    if project.runs.stored(run_id):
        with project.stage(run_id):
            if tally := project.written(CASES, run_id):
                return tally
            raise RunStopped(f"The cases of {run_id} are gone from the store.")
    preflight(project)
    config, runner = project.config, project.runner
    with config.at("system", "http" if runner.block.http else "callable"):
        declared = runner.declared()
    started_at, dataset = datetime.now(UTC), config.dataset
    dataset_digest = dataset.digest(project.index.digest)
    with project.lock():
        with project.store.writer(CASES, run_id) as writer:
            for case in dataset.cases(project.progress.note):
                expected = None if case.expected is None else to_json(case.expected)
                fields = {"input": to_json(case.input), "expected": expected, "metadata": to_json(case.metadata)}
                for replicate in range(config.suite.replicates):
                    place = {"position": writer.rows, "replicate": replicate}
                    writer.add({"run_id": run_id, "case_id": case.id, "group_id": case.group_id, **place, **fields})
            if dataset_digest is None or dataset.digest(project.index.digest) != dataset_digest:
                raise RunStopped(f"{dataset.uri} changed while it was read. Run again.")
        run = Run(
            run_id=run_id,
            status="running",
            project=config.suite.project,
            config=project.config_path.name,
            trigger=project.options.trigger,
            dagster_run_id=project.attempt,
            system_name=as_text(declared["name"] or config.suite.project),
            system_version=None if declared["version"] is None else as_text(declared["version"]),
            system_digest=runner.digest,
            code_files=to_json(code_files(project)),
            dataset=dataset.uri,
            dataset_digest=dataset_digest,
            cases=writer.rows // config.suite.replicates,
            replicates=config.suite.replicates,
            criteria=list(config.evaluators),
            slices=list(config.suite.slices),
            started_at=started_at,
        )
        project.runs.begin(run)
        catalog.publish(project.store)
    return StepSummary(writer.rows, writer.digest, computed=Counter(read=writer.rows))
