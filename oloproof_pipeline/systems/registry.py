"""The runner for each kind of `system` block. Each is imported only when a project uses it."""

from collections.abc import Callable
from pathlib import Path

from oloproof_pipeline.config.system import System
from oloproof_pipeline.systems.base import Runner


def runner_for(
    root: Path,
    block: System,
    measure: Callable[[str], tuple[str, int]],
    *,
    concurrency: int = 8,
    jobs_folder: Path | None = None,
    fresh: bool = False,
) -> Runner:
    """`measure` gives a file's digest and size. `jobs_folder` is where submitted jobs are noted, to be resumed."""
    if block.http:
        from oloproof_pipeline.systems.service import ServiceRunner

        return ServiceRunner(root, block, block.http)
    if block.files:
        from oloproof_pipeline.systems.files import FilesRunner

        return FilesRunner(root, block, measure)
    from oloproof_pipeline.systems.function import FunctionRunner
    from oloproof_pipeline.usercode.host import ChildHost

    host = ChildHost(root, str(block.callable), one_at_a_time=concurrency == 1, measure=measure)
    return FunctionRunner(root, block, host)
