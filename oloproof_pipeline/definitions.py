"""Joins `assets` and `resources` for one project folder."""

import os
from pathlib import Path
from typing import Any

import dagster as dg

from oloproof_pipeline.assets.evaluation import evaluation_assets
from oloproof_pipeline.assets.names import Names
from oloproof_pipeline.resources.pipelines import Pipelines, oloproof, tags_of
from oloproof_pipeline.stages.pipeline import Pipeline


def build_definitions(project_dir: str | os.PathLike[str]) -> dg.Definitions:
    """Everything that a deployment needs for one project. `project_dir` may also be its YAML file."""
    with Pipeline(Path(project_dir)) as pipeline:
        return _definitions(pipeline, oloproof)


def command_job(pipeline: Pipeline) -> tuple[dg.JobDefinition, str, dict[str, str]]:
    """The job that a command executes in its own process, the name of its partitions, and its tags."""
    names = _names(pipeline)
    job = _definitions(pipeline, Pipelines(pipeline)).resolve_job_def(names.of("evaluate"))
    return job, names.runs.name, tags_of(pipeline.options)


def _names(pipeline: Pipeline) -> Any:
    return Names(pipeline.project.suite.project, pipeline.config)


def _definitions(pipeline: Pipeline, resource: object) -> dg.Definitions:
    names = _names(pipeline)
    assets = evaluation_assets(names, pipeline)
    job = dg.define_asset_job(names.of("evaluate"), assets, executor_def=dg.in_process_executor)
    return dg.Definitions(assets=assets, jobs=[job], resources={"oloproof": resource})
