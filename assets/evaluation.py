"""The assets of one project, from its dataset to its release gate. The work is in `stages`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import dagster as dg

from oloproof_pipeline.stages import cases, gating, labelling, media_records, outputs, verdicts
from oloproof_pipeline.stages.pipeline import Pipeline, Tally
from oloproof_pipeline.values import slug

from .names import Names

if TYPE_CHECKING:
    from resources.pipelines import Pipelines
else:
    from ..resources.pipelines import Pipelines

KINDS = {"parquet"}

Context = dg.AssetExecutionContext
Resource = dg.ResourceParam[Pipelines]
Result = dg.MaterializeResult[None]


def materialised(tally: Tally, **more: Any) -> Result:
    counts = {"dagster/row_count": tally.rows, "rows reused": tally.reused, "rows computed": tally.computed.total()}
    return dg.MaterializeResult(metadata=counts, data_version=dg.DataVersion(tally.digest), **more)


def evaluation_assets(names: Names, loaded: Pipeline) -> list[dg.AssetsDefinition]:
    config, evaluators = names.config, loaded.project.evaluators
    verdict_keys = [names.verdicts(criterion) for criterion in evaluators]
    rules = loaded.policy.policy.run_rules

    @dg.asset(key=names.key("cases"), partitions_def=names.runs, kinds=KINDS)
    def frozen_cases(context: Context, oloproof: Resource) -> Result:
        """The run's own copy of the dataset."""
        pipeline = oloproof.of(config, context)
        # Held to the run's end, so that a waiting run cannot overwrite files between two steps of this one.
        oloproof.stack.enter_context(pipeline.turn())
        return materialised(cases.freeze_cases(pipeline, context.partition_key))

    @dg.asset(key=names.key("outputs"), deps=[frozen_cases], partitions_def=names.runs, kinds=KINDS)
    def executed(context: Context, oloproof: Resource) -> Result:
        """What the system answered. A case runs again only if its input, its files or the system changed."""
        return materialised(outputs.execute_cases(oloproof.of(config, context), context.partition_key))

    @dg.asset(key=names.key("media_records"), deps=[executed], partitions_def=names.runs, kinds=KINDS)
    def recorded(context: Context, oloproof: Resource) -> Result:
        """Every file the run's cases received or produced, by reference."""
        return materialised(media_records.index_media(oloproof.of(config, context), context.partition_key))

    specs = [
        dg.AssetSpec(
            names.verdicts(criterion),
            deps=[recorded],
            code_version=evaluator.version,
            skippable=True,
            partitions_def=names.runs,
            kinds=KINDS,
        )
        for criterion, evaluator in evaluators.items()
    ]

    @dg.multi_asset(name=names.of("verdicts"), specs=specs, can_subset=True)
    def judged(context: Context, oloproof: Resource) -> Iterator[Result]:
        """One pass over each case's files, for every selected evaluator."""
        chosen = [criterion for criterion in evaluators if names.verdicts(criterion) in context.selected_asset_keys]
        for criterion, tally in verdicts.judge_cases(
            oloproof.of(config, context), context.partition_key, chosen
        ).items():
            yield materialised(tally, asset_key=names.verdicts(criterion))

    @dg.asset(key=names.key("label_sets"), kinds=KINDS)
    def labels(context: Context, oloproof: Resource) -> Result:
        """People's labels. They hold to a case's content, whichever run made it."""
        return materialised(labelling.label_sets(oloproof.of(config, context)))

    @dg.asset(key=names.key("judge_validations"), deps=[labels, *verdict_keys], partitions_def=names.runs, kinds=KINDS)
    def standings(context: Context, oloproof: Resource) -> Result:
        """Where each of the run's judges stands against the labels."""
        return materialised(gating.assess_judges(oloproof.of(config, context), context.partition_key))

    @dg.asset(key=names.key("metrics"), deps=[labels, *verdict_keys], partitions_def=names.runs, kinds=KINDS)
    def metrics(context: Context, oloproof: Resource) -> Result:
        """Each criterion's pass rate, with its confidence interval."""
        tally, _ = gating.compute_metrics(oloproof.of(config, context), context.partition_key)
        return materialised(tally)

    gate_key = names.key("gate_decisions")
    checks = [dg.AssetCheckSpec(slug(rule.id), asset=gate_key) for rule in rules]

    @dg.asset(key=gate_key, deps=[metrics, standings], check_specs=checks, partitions_def=names.runs, kinds=KINDS)
    def gate(context: Context, oloproof: Resource) -> Iterator[Result]:
        """The release decision. A blocked rule is a failed check; only a stopped run is a failed step."""
        pipeline = oloproof.of(config, context)
        tally, report = gating.decide_gate(pipeline, context.partition_key)
        allowed = {decision.rule_id for decision in report.outcome.decisions if decision.action == "ALLOW"}
        results = [dg.AssetCheckResult(check_name=slug(rule.id), passed=rule.id in allowed) for rule in rules]
        yield materialised(tally, check_results=results)

    return [frozen_cases, executed, recorded, judged, labels, standings, metrics, gate]
