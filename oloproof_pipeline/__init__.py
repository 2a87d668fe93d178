"""Release gates for systems that read or make images, audio or video.

Importing this loads neither Dagster, DuckDB nor SciPy.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from oloproof_pipeline.errors import ConfigError, TransientError
from oloproof_pipeline.media.record import Media, MediaItem
from oloproof_pipeline.usercode.decorators import EvaluatedCase, evaluator, system
from oloproof_pipeline.usercode.recorder import current_case, media_file, read_media

if TYPE_CHECKING:
    import dagster
    import duckdb

__all__ = [
    "ConfigError",
    "EvaluatedCase",
    "Media",
    "MediaItem",
    "TransientError",
    "build_definitions",
    "connect",
    "current_case",
    "evaluator",
    "media_file",
    "read_media",
    "system",
]


def connect(project: str | os.PathLike[str] = ".") -> "duckdb.DuckDBPyConnection":
    """A DuckDB connection with the project's tables as views. It holds up no run, and sees new rows."""
    from oloproof_pipeline.project.project import Project

    return Project(Path(project)).connect()


def build_definitions(project_dir: str | os.PathLike[str]) -> "dagster.Definitions":
    """A project's assets, jobs, sensors and schedule, for a Dagster code location."""
    from oloproof_pipeline import definitions

    return definitions.build_definitions(project_dir)
