"""Dagster's Celery executor, over Redis, with one thing added: a step whose worker dies is tried again."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dagster as dg
import redis
from celery.exceptions import TaskRevokedError, WorkerLostError  # type: ignore[import-untyped]
from dagster._core.execution.plan.objects import StepRetryData
from dagster._core.execution.retries import RetryMode
from dagster_celery.core_execution_loop import core_celery_execution_loop
from dagster_celery.executor import CeleryExecutor, _submit_task
from dagster_celery.make_app import make_app
from dagster_shared.error import SerializableErrorInfo

from oloproof_pipeline.errors import ConfigError, RunStopped
from oloproof_pipeline.project.config import ProjectConfig

TRIES = 3
TIMEOUT_S = 10
_SETTINGS = {
    "task_track_started": True,
    # A busy worker holds no second task, which would wait for it or die with it.
    "worker_disable_prefetch": True,
    "broker_transport_options": {"visibility_timeout": 60, "max_retries": 3},
}


class Broker:
    """A project's Redis. Its address may hold a password, so it stays out of run configs and errors."""

    def __init__(self, config: ProjectConfig) -> None:
        if (cluster := config.suite.cluster) is None:
            raise ConfigError(f"{config.document.name} has no `cluster`.")
        with config.at("cluster", "broker"):
            self._address = cluster.broker_address()
        self._lost_after_s = cluster.lost_after_s
        self._redis = redis.Redis.from_url(self._address, socket_timeout=TIMEOUT_S, socket_connect_timeout=TIMEOUT_S)

    def executor(self) -> "RetryingExecutor":
        executor = RetryingExecutor(RetryMode.ENABLED, self._address, self._address, config_source=_SETTINGS)
        executor.heartbeats = self
        return executor

    def celery(self) -> Any:
        return make_app(self.executor().app_args())

    def check(self) -> None:
        """Refuse a run that would wait for ever."""
        try:
            self._redis.ping()
        except redis.RedisError as error:
            raise RunStopped(f"The cluster's broker cannot be reached: {error}") from None
        with self.celery() as app:
            if not app.control.ping(timeout=TIMEOUT_S, limit=1):
                raise RunStopped("No worker answers. Start one with `celery -A oloproof_pipeline.worker worker`.")

    @contextmanager
    def heartbeat(self, name: str) -> Iterator[None]:
        """`beats(name)` is true while this block runs, until its process dies or anyone calls `silence`."""
        ended = threading.Event()

        def renew() -> None:
            while not ended.wait(self._lost_after_s / 6):
                with suppress(redis.RedisError):
                    self._redis.expire(f"oloproof:{name}", self._lost_after_s)

        self._redis.set(f"oloproof:{name}", 1, ex=self._lost_after_s)
        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            self.silence(name)

    def beats(self, name: str) -> bool:
        return bool(self._redis.exists(f"oloproof:{name}"))

    def silence(self, name: str) -> None:
        with suppress(redis.RedisError):
            self._redis.delete(f"oloproof:{name}")


class RetryingExecutor(CeleryExecutor):  # type: ignore[misc]
    """Celery alone hands a dead worker's task on only after a fixed time, which must outlast the longest task."""

    heartbeats: Broker

    def execute(self, plan_context: Any, execution_plan: Any) -> Any:
        def submit(app: Any, context: Any, step: Any, queue: str, priority: int, known: Any) -> _Task:
            tries = known.get_retry_state().get_attempt_count(step.key) + 1
            with warnings.catch_warnings():
                # dagster-celery registers its one task again for each step.
                warnings.filterwarnings("ignore", "Task name 'execute_plan' is already registered")
                result = _submit_task(app, context, step, queue, priority, known)
            return _Task(result, self.heartbeats, context.for_step(step), tries)

        return core_celery_execution_loop(plan_context, execution_plan, step_execution_fn=submit)


class _Task:
    """Celery's result as the executor's loop uses it, which also ends when the task's heartbeat does."""

    def __init__(self, result: Any, broker: Broker, step: Any, tries: int) -> None:
        self._result, self._broker, self._step, self._tries = result, broker, step, tries
        self._revoked = False

    def ready(self) -> bool:
        # In this order: a heartbeat begins before its task is STARTED, and ends after it is ready.
        over = self._revoked or (self._result.state == "STARTED" and not self._broker.beats(self._result.id))
        return bool(over or self._result.ready())

    def get(self) -> list[str]:
        """The step's events."""
        if self._result.ready():
            with suppress(WorkerLostError):
                return list(self._result.get())
        if self._revoked:
            raise TaskRevokedError
        if self._tries == TRIES:
            raise RunStopped(f"A shard lost its worker {TRIES} times.")
        lost = StepRetryData(SerializableErrorInfo("Its worker was lost.", [], "WorkerLostError"))  # type: ignore[no-untyped-call]
        return [dg.serialize_value(dg.DagsterEvent.step_retry_event(self._step, lost))]

    def revoke(self) -> None:
        self._revoked = True
        self._result.revoke()


@dg.executor(name="celery", config_schema={"project": str}, requirements=dg.multiple_process_executor_requirements())
def cluster_executor(context: dg.InitExecutorContext) -> dg.Executor:
    """Celery, with the broker that a project's YAML file names."""
    return Broker(ProjectConfig(Path(str(context.executor_config["project"])))).executor()
