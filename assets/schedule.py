"""The scheduled regression eval: its comparison asset, its schedule, and the sensor that tells of a stopped run."""

from contextlib import suppress
from typing import TYPE_CHECKING

import dagster as dg

from oloproof_pipeline.automation import alerts, regression
from oloproof_pipeline.errors import OloproofError
from oloproof_pipeline.project.project import Options, Project
from oloproof_pipeline.store.runs import new_run_id

from . import metadata
from .evaluation import Context, Resource, Results, per_run, rule_checks
from .failures import failure_of
from .names import Names
from .sensors import is_launching

if TYPE_CHECKING:
    from resources.pipelines import TAG, tags_of
else:
    from ..resources.pipelines import TAG, tags_of


def comparison_asset(names: Names, loaded: Project) -> dg.AssetsDefinition:
    key = names.key("comparisons")
    specs = [per_run(names, key, [names.key("gate_decisions")])]
    checks = rule_checks(names, key, regression.comparison_policy(loaded).policy.comparison_rules)

    @dg.multi_asset(name=names.of("compare"), specs=specs, check_specs=checks, can_subset=True)
    def compare(context: Context, oloproof: Resource) -> Results:
        """Hold a run against the schedule's baseline, and tell the webhook if a scheduled run is blocked."""
        project, run_id = oloproof.of(names.config, context), context.partition_key
        found = regression.compare_with_baseline(project, run_id)
        shown: metadata.Metadata = {"baseline": "none: no earlier run was allowed"}
        if result := found.comparison:
            page = metadata.link(project.store, f"compare/{run_id}/{result.baseline.run_id}")
            shown = {"baseline": result.baseline.run_id} | page | metadata.figures(result.metrics, paired=True)
            shown |= metadata.gate(result)
        if found.warning:
            context.log.warning(found.warning)
            shown["warning"] = found.warning
        if key in context.selected_asset_keys:
            yield metadata.materialised(key, found.summary, shown)
        if result:
            yield from metadata.checks(context, key, result, page, paired=True)
        if project.options.trigger == "schedule":
            _tell_if_blocked(project, run_id)

    return compare


def _tell_if_blocked(project: Project, run_id: str) -> None:
    """A webhook that does not take it fails the step, and the sensor of failed runs then tries once more."""
    schedule = regression.schedule_of(project)
    text = alerts.blocked_text(project.store, project.runs.get(run_id))
    if schedule.webhook and text:
        with project.config.at("schedule", "webhook"):
            address = schedule.webhook_address()
        alerts.post(address, text)


def regression_schedule(names: Names, loaded: Project) -> dg.ScheduleDefinition:
    settings = regression.schedule_of(loaded)

    def tick(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        options, tags = Options(fresh=settings.fresh, trigger="schedule"), {}
        # A project that cannot be read still gets its run, which then stops and says so to the webhook.
        with suppress(OloproofError), Project(names.config) as project:
            scheduled = (run for run in project.runs.newest_first() if run.trigger == "schedule")
            last = next((run for run in scheduled if run.config == names.config.name), None)
            if is_launching(context.instance, names, "regression") or (last and last.status == "running"):
                return dg.SkipReason("The last scheduled run is still at work.")
            options = regression.scheduled_options(project)
            if warning := regression.overwrite_warning(project):
                context.log.warning(warning)
                tags[f"{TAG}warning"] = warning
        run_id = new_run_id()
        # Unlike a sensor, a schedule cannot ask the daemon to add it.
        context.instance.add_dynamic_partitions(names.of("runs"), [run_id])
        return dg.RunRequest(partition_key=run_id, tags=tags_of(options) | tags)

    try:
        return dg.ScheduleDefinition(
            name=names.of("schedule"),
            description="Evaluates the system, and compares it with the baseline.",
            job_name=names.of("regression"),
            cron_schedule=settings.cron,
            execution_timezone=settings.timezone,
            execution_fn=tick,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        problem = f'{settings.cron!r} is no cron expression. "0 3 * * *" is 03:00 each day.'
        raise loaded.config.document.error(("schedule", "cron"), problem) from None


def webhook_sensors(names: Names, loaded: Project) -> list[dg.SensorDefinition]:
    """Sensors, since a run that could not load the project, or was cancelled, executes no step that could tell."""
    with loaded.config.at("schedule", "webhook"):
        address = regression.schedule_of(loaded).webhook_address()

    def sensor(name: str, status: dg.DagsterRunStatus, ending: alerts.Ending) -> dg.SensorDefinition:
        @dg.run_status_sensor(
            run_status=status,
            name=names.of(name),
            description=f"Tells the webhook of a scheduled run that {ending}.",
            minimum_interval_seconds=min(loaded.config.suite.watch.interval_s, 30),
            default_status=dg.DefaultSensorStatus.RUNNING,
        )
        def tell(context: dg.RunStatusSensorContext) -> None:
            run = context.dagster_run
            if run.job_name != names.of("regression"):
                return
            reason = str(failure_of(context.instance, run.run_id)) if status == dg.DagsterRunStatus.FAILURE else ""
            alerts.post(
                address, alerts.ended_text(names.config, names.project, str(context.partition_key), ending, reason)
            )

        return tell

    return [
        sensor("stops", dg.DagsterRunStatus.FAILURE, "stopped"),
        sensor("cancellations", dg.DagsterRunStatus.CANCELED, "was cancelled"),
    ]
