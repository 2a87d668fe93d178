"""Joins `assets` and `resources` for one project folder."""

import os
from pathlib import Path
from typing import Any

import dagster as dg

from oloproof_pipeline.assets.evaluation import evaluation_assets
from oloproof_pipeline.assets.names import Names
from oloproof_pipeline.engine.run import Evaluation
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.resources.pipelines import BRIEF, Pipelines, oloproof, tags_of
from oloproof_pipeline.resources.pipelines import QUIET as QUIET
from oloproof_pipeline.resources.pipelines import STORE_TAG as STORE_TAG


def build_definitions(project_dir: str | os.PathLike[str]) -> dg.Definitions:
    """Everything that a deployment needs for one project. `project_dir` may also be its YAML file."""
    # Imported here, since a command needs none of them.
    from oloproof_pipeline.assets import lineage, new_run, schedule, sensors

    with Project(Path(project_dir)) as loaded:
        names, suite = names_of(loaded), loaded.config.suite
        assets = evaluation_assets(names, loaded)
        jobs = [
            _job(names, "evaluate", _keys(assets), "Every asset of one run, from its cases to its gate."),
            _job(names, "decide_again", names.judging([]), "A past run's gate, on today's labels and policy."),
            new_run.new_run_job(names, lambda: definitions.resolve_job_def(names.of("evaluate"))),
        ]
        watchers = [sensors.build_label_sensor(names, suite.watch)]
        watchers += [sensors.build_media_sensor(names, suite.watch)] if suite.watch.enabled else []
        schedules = []
        if suite.schedule:
            assets.append(schedule.comparison_asset(names, loaded))
            jobs.append(_job(names, "regression", _keys(assets), "A run, and its comparison with the baseline."))
            schedules.append(schedule.regression_schedule(names, loaded))
            watchers += schedule.webhook_sensors(names, loaded) if suite.schedule.webhook else []
        definitions: dg.Definitions = dg.Definitions(
            assets=lineage.described(names, loaded, assets),
            jobs=jobs,
            sensors=watchers,
            schedules=schedules,
            resources={"oloproof": oloproof},
        )
    return definitions


def command_job(evaluation: Evaluation) -> tuple[dg.JobDefinition, str, dict[str, str]]:
    """The job that a command executes in its own process, the name of its partitions, and its tags."""
    project = evaluation.project
    names = names_of(project)
    assets = evaluation_assets(names, project)
    jobs = [_job(names, "evaluate", _keys(assets), config=None)]
    definitions = dg.Definitions(assets=assets, jobs=jobs, resources={"oloproof": Pipelines(evaluation)})
    return definitions.resolve_job_def(names.of("evaluate")), names.runs.name, tags_of(project.options)


def names_of(project: Project) -> Any:
    return Names(project.config.suite.project, project.config_path)


def _keys(assets: list[dg.AssetsDefinition]) -> list[dg.AssetKey]:
    return [key for asset in assets for key in asset.keys]


def _job(names: Any, name: str, keys: list[dg.AssetKey], description: str | None = None, config: Any = BRIEF) -> Any:
    """In one process, which then holds the project's turn from a run's first step to its last."""
    return dg.define_asset_job(names.of(name), keys, config, description, executor_def=dg.in_process_executor)
