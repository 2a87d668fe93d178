"""`oloproof dev`: Dagster's webserver and daemon, and the workbench, for one project."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import dagster as dg
import httpx
import yaml
from filelock import FileLock, Timeout

from oloproof_pipeline import definitions
from oloproof_pipeline.automation import regression
from oloproof_pipeline.automation.media_sensor import try_project_lock
from oloproof_pipeline.deploy import launch
from oloproof_pipeline.deploy.processes import HOST, Service, stopping
from oloproof_pipeline.errors import ConfigError, OloproofError
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.store import disk

LOCATION = "oloproof"
POLL_S = 1
RELOAD_TIMEOUT_S = 180

Say = Callable[[str], None]


def serve(project: Project, port: int, workbench_port: int, say: Say) -> NoReturn:
    """Until it is interrupted, or one of the servers ends."""
    shape = _shape(project.config_path)
    _load(project.config_path, say)
    home, folder = launch.dagster_home(project), project.store.home / "dev"
    dagster, workbench = f"http://{HOST}:{port}", f"http://{HOST}:{workbench_port}"
    with _alone(project, folder), stopping() as services:
        _write_workspace(folder)
        disk.write_text(project.store.home / definitions.WORKBENCH_FILE, workbench)
        # Not in the project's folder, whose modules could shadow Dagster's own.
        place = folder, _environment(project, home)
        arguments: tuple[object, ...] = ("dagster", "dev", "--host", HOST, "--port", port, "--log-level", "warning")
        services.append(Service("Dagster", arguments, *place))
        arguments = ("oloproof_pipeline", "workbench", "--config", project.config_path, "--port", workbench_port)
        services.append(Service("The workbench", arguments, *place, quiet=True))
        while not _ask(dagster, "{ version }"):
            _wait(services)
        say(f"Dagster:   {dagster}\nWorkbench: {workbench}\nCtrl-C stops both.")
        while True:
            _wait(services)
            if (now := _shape(project.config_path)) != shape:
                shape = now
                _reload(project.config_path, dagster, say)


@contextmanager
def _alone(project: Project, folder: Path) -> Iterator[None]:
    """Two daemons on one instance would each start every run."""
    project.store.create()
    try:
        held = FileLock(folder / "dev.lock").acquire(timeout=0)
    except Timeout:
        raise ConfigError(f"`oloproof dev` is already running for {project.root}.") from None
    with held, launch.open_instance(project) as instance:
        completed = [run for run in project.runs.newest_first() if run.status == "completed"]
        own = [run.run_id for run in reversed(completed) if run.project == project.config.suite.project]
        # A store that was copied here, or used with another instance, has runs that this one does not know.
        instance.add_dynamic_partitions(definitions.names_of(project).runs.name, own)
        _fail_abandoned(instance, project, folder)
        try:
            yield
        finally:
            _fail_abandoned(instance, project, folder)


def _fail_abandoned(instance: dg.DagsterInstance, project: Project, folder: Path) -> None:
    """A run that was killed with its deployment would keep its place in the queue for ever."""
    with suppress(BlockingIOError), try_project_lock(project):
        launch.fail_abandoned(instance, project)
    status = dg.DagsterRunStatus
    for run in instance.get_runs(dg.RunsFilter(statuses=[status.STARTING, status.STARTED, status.CANCELING])):
        loaded_by = run.job_code_origin and run.job_code_origin.repository_origin.code_pointer
        if getattr(loaded_by, "working_directory", None) == str(folder):
            instance.report_run_failed(run, "`oloproof dev` ended before the run did.")


def _write_workspace(folder: Path) -> None:
    module = {"module_name": "oloproof_pipeline.location", "location_name": LOCATION, "working_directory": str(folder)}
    disk.write_text(folder / "workspace.yaml", yaml.safe_dump({"load_from": [{"python_module": module}]}))


def _environment(project: Project, home: Path) -> dict[str, str]:
    ours = {"OLOPROOF_PROJECT": str(project.config_path), "OLOPROOF_HOME": str(project.store.home)}
    # `dagster dev` would advise a command that this project does not use.
    quiet = ",".join(filter(None, [os.environ.get("PYTHONWARNINGS"), "ignore:Function `dev_command` is superseded"]))
    return {**os.environ, **ours, "DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1", "PYTHONWARNINGS": quiet}


def _wait(services: list[Service]) -> None:
    time.sleep(POLL_S)
    for service in services:
        service.check()


def _shape(config_path: Path) -> object:
    """All that the definitions are made from, or else what is wrong with it."""
    try:
        with Project(config_path) as project:
            config = project.config
            compared = config.suite.schedule and regression.comparison_policy(project).policy
            return config.suite, project.policy.policy, compared, [e.version for e in config.evaluators.values()]
    except OloproofError as error:
        return str(error)


def _load(config: Path, say: Say) -> None:
    """Raises here, in a sentence, what the code location would raise as a traceback."""
    definitions.build_definitions(config)
    with Project(config) as project:
        if project.config.suite.schedule:
            regression.check_schedule(project)
            if warning := regression.overwrite_warning(project):
                say(f"Warning: {warning}")


def _reload(config: Path, dagster: str, say: Say) -> None:
    try:
        _load(config, say)
    except OloproofError as error:
        say(f"Not reloaded: {error}")
        return
    query = f'mutation {{ reloadRepositoryLocation(repositoryLocationName: "{LOCATION}") {{ __typename }} }}'
    done = _ask(dagster, query).get("reloadRepositoryLocation") == {"__typename": "WorkspaceLocationEntry"}
    say(f"Reloaded {config.name}." if done else "Not reloaded: Dagster did not answer. Reload under Deployment.")


def _ask(dagster: str, query: str) -> dict[str, Any]:
    with suppress(httpx.HTTPError, ValueError):
        reply = httpx.post(f"{dagster}/graphql", json={"query": query}, timeout=RELOAD_TIMEOUT_S, trust_env=False)
        return dict(reply.json().get("data") or {})
    return {}
