"""The Celery app of the project in the current folder, or of the one that OLOPROOF_PROJECT names.

celery -A oloproof_pipeline.worker worker --concurrency 1
"""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from celery.signals import task_postrun, task_prerun  # type: ignore[import-untyped]
from dagster_celery.tasks import create_task

from oloproof_pipeline.errors import OloproofError
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.resources.cluster import Broker

try:
    _broker = Broker(Project(Path(os.environ.get("OLOPROOF_PROJECT") or ".")).config)
except OloproofError as error:
    raise SystemExit(f"Error: {error}") from None

app = _broker.celery()
execute_plan = create_task(app)
_heartbeats: dict[str, ExitStack] = {}


def _begin(task_id: str, **_: Any) -> None:
    _heartbeats.setdefault(task_id, ExitStack()).enter_context(_broker.heartbeat(task_id))


def _end(task_id: str, **_: Any) -> None:
    _heartbeats.pop(task_id).close()


task_prerun.connect(_begin)
task_postrun.connect(_end)
