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
from .failures import first_error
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
            yield metadata.materialised(key, found.tally, shown)
        if result:
            yield from metadata.checks(context, key, result, page, paired=True)
        if project.options.trigger == "schedule":
            _tell_if_blocked(project, run_id, found)

    return compare


def _tell_if_blocked(project: Project, run_id: str, found: regression.Regression) -> None:
    """A webhook that does not take it fails the step, and the sensor of stopped runs then tries once more."""
    schedule = regression.schedule_of(project)
    if schedule.webhook and (text := alerts.blocked_text(project.store, project.runs.get(run_id), found.comparison)):
        with project.config.at("schedule", "webhook"):
            address = schedule.webhook_address()
        alerts.post(address, f"{text}\n{metadata.workbench_url(project.store)}/runs/{run_id}")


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


def stop_sensor(names: Names, loaded: Project) -> dg.SensorDefinition:
    """A sensor, since a run that could not load the project, or was cancelled, executes no step that could tell."""
    settings = regression.schedule_of(loaded)
    with loaded.config.at("schedule", "webhook"):
        address = settings.webhook_address()

    @dg.run_failure_sensor(
        name=names.of("stops"),
        description="Tells the webhook when a scheduled run stops.",
        minimum_interval_seconds=min(loaded.config.suite.watch.interval_s, 30),
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def stops(context: dg.RunFailureSensorContext) -> None:
        if context.dagster_run.job_name == names.of("regression"):
            _, reason = first_error([*context.get_step_failure_events(), context.failure_event])
            alerts.post(address, alerts.stopped_text(names.project, str(context.partition_key), reason))

    return stops
