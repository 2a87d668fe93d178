"""The sensor that reports what was decided outside Dagster: by a command, the workbench or the Python API."""

import time
from datetime import UTC, datetime

import dagster as dg

from oloproof_pipeline.assets.comparisons import comparison_state, preference_state
from oloproof_pipeline.assets.names import Names
from oloproof_pipeline.assets.states import VERSION_TAG, AssetState, RunAssets, latest_record
from oloproof_pipeline.automation.written_runs import OVERLAP_S, Written, written_after
from oloproof_pipeline.config.deployment import Watch
from oloproof_pipeline.errors import OloproofError
from oloproof_pipeline.gate.wording import quantity
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.resources.options import PARTITION_TAG
from oloproof_pipeline.store.runs import Run

TICK_S = 15


def build_decision_sensor(names: Names, watch: Watch) -> dg.SensorDefinition:
    @dg.sensor(
        name=names.of("decisions"),
        minimum_interval_seconds=min(watch.interval_s, 10),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def decisions(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Keeps the partitions, materialisations and checks equal to the store. It starts no run."""
        after, began = Written.read(context.cursor), time.time()
        with Project(names.config) as project:
            reporter = _Reporter(names, project, context.instance)
            reporter.drop_partitions_without_runs()
            failed = _failed_since(context.instance, after.at)
            pending = written_after(project, after)
            cursor, reported = Written(began - OVERLAP_S), 0
            unwritten = failed.keys() & set(project.runs.ids()) - {run.run_id for run in pending}
            for written in [*(Written(after.at, run_id) for run_id in unwritten), *pending]:
                try:
                    reported += reporter.report(project.runs.get(written.run_id), failed.get(written.run_id, 0))
                except OloproofError as error:
                    # One damaged run must not keep the others from being reported.
                    context.log.warning(f"{written.run_id}: {error}")
                if time.time() - began > TICK_S:
                    cursor = max(written, after)
                    break
        message = f"Reported {quantity(reported, 'run')}." if reported else "Dagster shows what the store holds."
        return dg.SensorResult(skip_reason=message, cursor=cursor.cursor)

    return decisions


class _Reporter:
    def __init__(self, names: Names, project: Project, instance: dg.DagsterInstance) -> None:
        self._names, self._project, self._instance = names, project, instance
        self._suite = project.config.suite
        self._partitions = set(instance.get_dynamic_partitions(names.runs_name))

    def drop_partitions_without_runs(self) -> None:
        """One that has cases is another store's, where several checkouts share an instance."""
        for key in self._partitions.difference(self._project.runs.ids()):
            if latest_record(self._instance, self._names.key("cases"), key) is None:
                self._instance.delete_dynamic_partition(self._names.runs_name, key)

    def report(self, run: Run, failed_at: float) -> bool:
        """Whether Dagster lacked anything. A Dagster run that failed at `failed_at` left its checks failed."""
        if run.status == "stopped" and run.run_id in self._partitions:
            self._instance.delete_dynamic_partition(self._names.runs_name, run.run_id)
        if run.status != "completed" or (run.project != self._names.project and run.trigger != "api"):
            return False
        if run.run_id not in self._partitions:
            self._instance.add_dynamic_partitions(self._names.runs_name, [run.run_id])
        outdated = [state for state in self._states(run) if self._is_outdated(state, run.run_id, failed_at)]
        for state in outdated:
            # At once and not as the tick's result, since a check must name its materialisation's record.
            for event in state.events(self._instance, run.run_id):
                self._instance.report_runless_asset_event(event)
        return bool(outdated)

    def _states(self, run: Run) -> list[AssetState]:
        names, store, schedule = self._names, self._project.store, self._suite.schedule
        states = RunAssets(names, store, run.run_id).of_completed(run, self._project.config.evaluators)
        preference = schedule and schedule.prefer and preference_state(names, store, run.run_id)
        comparison = schedule and comparison_state(names, store, run.run_id)
        return states + [state for state in (preference, comparison) if state]

    def _is_outdated(self, state: AssetState, run_id: str, failed_at: float) -> bool:
        record = latest_record(self._instance, state.key, run_id)
        if record is None or record.asset_materialization is None:
            return True
        tags = record.asset_materialization.tags or {}
        return tags.get(VERSION_TAG) != state.version or (bool(state.checks) and record.timestamp < failed_at)


def _failed_since(instance: dg.DagsterInstance, since: float) -> dict[str, float]:
    """By partition, when a Dagster run last failed or was cancelled."""
    statuses = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
    ended = dg.RunsFilter(statuses=statuses, updated_after=datetime.fromtimestamp(max(since, 1), UTC))
    records = instance.get_run_records(ended, limit=1000)
    return {record.dagster_run.tags.get(PARTITION_TAG, ""): record.end_time or 0 for record in reversed(records)}
