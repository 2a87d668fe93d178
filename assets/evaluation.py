"""The assets of one project, from its dataset to its release gate. The work is in `engine`.

Assets that always go together share a step, since each step costs a command several writes to the event log.
Any of them can still be selected alone.
"""

import warnings
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

import dagster as dg

from oloproof_pipeline.annotation import samples
from oloproof_pipeline.config.policy import Rule
from oloproof_pipeline.engine.run import Evaluation
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.project.project import Project, StepSummary
from oloproof_pipeline.store.store import RUN_ID

from . import metadata
from .metadata import materialised
from .names import Names, check_names

if TYPE_CHECKING:
    from resources.pipelines import Pipelines
else:
    from ..resources.pipelines import Pipelines

Context = dg.AssetExecutionContext
Resource = dg.ResourceParam[Pipelines]
Results = Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]


def evaluation_assets(names: Names, loaded: Project) -> list[dg.AssetsDefinition]:
    if loaded.config.suite.cluster and not all(map(find_spec, ("dagster_celery", "redis"))):
        problem = 'it needs the cluster extra: in the checkout, run `pip install ".[cluster]"`.'
        raise loaded.config.document.error(("cluster",), problem)
    return [_execution(names, loaded), _judging(names, loaded), _labels(names), _release(names, loaded)]


def per_run(names: Names, key: dg.AssetKey, deps: Sequence[dg.AssetKey], **more: Any) -> dg.AssetSpec:
    return dg.AssetSpec(key, deps=deps, partitions_def=names.runs, skippable=True, **more)


def rule_checks(names: Names, key: dg.AssetKey, rules: Sequence[Rule]) -> list[dg.AssetCheckSpec]:
    checks = check_names(rule.id for rule in rules)
    # Without partitions, which are a preview, a check shows only its latest result.
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            dg.AssetCheckSpec(checks[rule.id], asset=key, partitions_def=names.runs, description=_demand(rule))
            for rule in rules
        ]


def _demand(rule: Rule) -> str:
    limits = rule.model_dump(include={"min", "max", "max_failures", "margin"}, exclude_none=True)
    return ", ".join([f"A rule of the kind `{rule.kind}`", *(f"`{name}: {limit}`" for name, limit in limits.items())])


def _execution(names: Names, loaded: Project) -> dg.AssetsDefinition:
    frozen, executed, recorded = map(names.key, ("cases", "outputs", "media_records"))
    specs = [per_run(names, frozen, []), per_run(names, executed, [frozen]), per_run(names, recorded, [executed])]
    verdicts = set(map(names.verdicts, loaded.config.evaluators))

    @dg.multi_asset(name=names.of("execute"), specs=specs, can_subset=True)
    def execute(context: Context, oloproof: Resource) -> Results:
        """Freeze the dataset, run the system on what it has not answered, and record the files."""
        run_id, selected = context.partition_key, context.selected_asset_keys
        if not RUN_ID.fullmatch(run_id):
            context.instance.delete_dynamic_partition(names.of("runs"), run_id)
            raise ConfigError(f"{run_id!r} is no run id. Launch the job {names.of('new_run')}, which makes one.")
        evaluation = oloproof.evaluation(names.config, context)
        project = evaluation.project
        if frozen in selected:
            try:
                tally = _freeze(evaluation)
            finally:
                if project.runs.stored(run_id) is None:
                    context.instance.delete_dynamic_partition(names.of("runs"), run_id)
            yield materialised(frozen, tally)
        if executed in selected:
            _spread(context, names, evaluation, "execute", [])
            # Cases go on to the judges at once, unless the launch left their verdicts out.
            tally = evaluation.execute(judging=verdicts <= (context.run.asset_selection or verdicts))
            yield materialised(executed, tally, metadata.executions(tally))
        if recorded in selected:
            tally = evaluation.record_media()
            yield materialised(recorded, tally, metadata.link(project.store, f"runs/{run_id}"))

    return execute


def _freeze(evaluation: Evaluation) -> StepSummary:
    project, run_id = evaluation.project, evaluation.run_id
    if project.options.trigger == "schedule" and project.runs.stored(run_id) is None:
        from oloproof_pipeline.automation.regression import check_schedule

        check_schedule(project)
    return evaluation.freeze()


def _spread(
    context: Context, names: Names, evaluation: Evaluation, stage: Literal["execute", "judge"], criteria: Sequence[str]
) -> None:
    """With `cluster`, workers do a stage's paid work first, and the stage then finds it in the cache."""
    if evaluation.project.config.suite.cluster:
        from .shards import spread

        spread(context, names, evaluation, stage, criteria)


def _judging(names: Names, loaded: Project) -> dg.AssetsDefinition:
    specs = [
        per_run(names, names.verdicts(criterion), [names.key("media_records")], code_version=evaluator.version)
        for criterion, evaluator in loaded.config.evaluators.items()
    ]
    known = list(loaded.config.evaluators)

    @dg.multi_asset(name=names.of("judge"), specs=specs, can_subset=True)
    def judge(context: Context, oloproof: Resource) -> Results:
        """One pass over each case's files, for every selected evaluator."""
        evaluation = oloproof.evaluation(names.config, context)
        project, run_id = evaluation.project, evaluation.run_id
        selected = [criterion for criterion in known if names.verdicts(criterion) in context.selected_asset_keys]
        # A new run needs every criterion that it began with, also one that this code location has not loaded yet.
        run = project.runs.stored(run_id)
        criteria = run.criteria if run and run.status != "completed" else selected
        _spread(context, names, evaluation, "judge", criteria)
        for criterion, tally in evaluation.judge(criteria).items():
            if criterion in selected:
                shown = metadata.verdicts(project.store, run_id, criterion) | metadata.work(tally)
                yield materialised(names.verdicts(criterion), tally, shown)

    return judge


def _labels(names: Names) -> dg.AssetsDefinition:
    @dg.asset(key=names.key("label_sets"))
    def label_sets(context: Context, oloproof: Resource) -> dg.MaterializeResult[None]:
        tally = samples.label_sets(oloproof.of(names.config, context))
        counts = {f"{criterion} labels": count for criterion, count in tally.computed.items()}
        return materialised(names.key("label_sets"), tally, counts)

    return label_sets


def _release(names: Names, loaded: Project) -> dg.AssetsDefinition:
    standings, metrics, gate = map(names.key, ("judge_validations", "metrics", "gate_decisions"))
    evidence = [names.key("label_sets"), *map(names.verdicts, loaded.config.evaluators)]
    specs = [per_run(names, standings, evidence), per_run(names, metrics, evidence)]
    specs.append(per_run(names, gate, [metrics, standings]))
    checks = rule_checks(names, gate, loaded.policy.policy.run_rules)

    @dg.multi_asset(name=names.of("decide"), specs=specs, check_specs=checks, can_subset=True)
    def decide(context: Context, oloproof: Resource) -> Results:
        """A blocked rule is a failed check; only a stopped run is a failed step."""
        evaluation = oloproof.evaluation(names.config, context)
        project, run_id = evaluation.project, evaluation.run_id
        store, selected = project.store, context.selected_asset_keys
        measured = evaluation.measure()
        if standings in selected:
            tally = evaluation.save_standings(measured)
            yield materialised(standings, tally, metadata.standings(store, run_id))
        if metrics in selected:
            tally = evaluation.save_metrics(measured)
            yield materialised(metrics, tally, metadata.figures(measured.metrics))
        if gate in selected or context.selected_asset_check_keys:
            tally, report = evaluation.decide(measured)
            page = metadata.link(store, f"runs/{run_id}")
            if gate in selected:
                yield materialised(gate, tally, metadata.gate(report) | page)
            yield from metadata.checks(context, gate, report, page)

    return decide
