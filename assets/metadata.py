"""What a materialisation shows in the UI. Users' text goes in plain values and tables, never in Markdown."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import dagster as dg

from oloproof_pipeline.automation.links import workbench_url
from oloproof_pipeline.gate import wording
from oloproof_pipeline.gate.results import Decision, Metric
from oloproof_pipeline.network.urls import without_secrets
from oloproof_pipeline.project.project import StepSummary
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.store.tables import STANDINGS, VERDICTS
from oloproof_pipeline.values import shortened

from .names import check_names

if TYPE_CHECKING:
    from oloproof_pipeline.release.comparing import Comparison
    from oloproof_pipeline.release.gating import GateReport

MAX_CASES = 10

Metadata = dict[str, Any]


def link(store: Store, path: str) -> Metadata:
    return {"workbench": dg.MetadataValue.url(f"{workbench_url(store)}/{path}")}


def materialised(key: dg.AssetKey, tally: StepSummary, more: Metadata | None = None) -> dg.MaterializeResult[None]:
    metadata = {"dagster/row_count": tally.rows} | (more or {})
    return dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=dg.DataVersion(tally.digest))


def work(tally: StepSummary) -> Metadata:
    metadata: Metadata = {"rows reused": tally.reused, "rows computed": tally.computed.total()}
    if tally.input_tokens or tally.output_tokens:
        metadata |= {"input tokens": tally.input_tokens, "output tokens": tally.output_tokens}
    return metadata if tally.cost_usd is None else metadata | {"cost (USD)": float(tally.cost_usd)}


def executions(tally: StepSummary) -> Metadata:
    reasons = "; ".join(f"{count:,} because {why}" for why, count in tally.computed.items())
    return work(tally) | ({"executed": reasons} if reasons else {})


def verdicts(store: Store, run_id: str, criterion: str) -> Metadata:
    """The evaluator's own rate, and the first cases that failed or are missing."""
    statuses = store.columns(VERDICTS, run_id, ("status",), criterion)[0]
    passed, failed, missing = map(statuses.count, ("pass", "fail", "missing"))
    metadata: Metadata = {"passed": passed, "failed": failed, "missing": missing}
    if passed + failed:
        metadata["pass rate"] = passed / (passed + failed)
    if failed or missing:
        troubled = (n for status in ("fail", "missing") for n, got in enumerate(statuses) if got == status)
        rows = store.at(VERDICTS, run_id, itertools.islice(troubled, MAX_CASES), criterion)
        cells = [(n + 1, row["case_id"], row["status"], row["reason"] or "") for n, row in rows.items()]
        pages = f"{workbench_url(store)}/runs/{run_id}/cases"
        metadata["failing cases"] = _table(("number", "case", "status", "reason"), cells)
        metadata["their media"] = dg.MetadataValue.md(" · ".join(f"[case {n + 1}]({pages}/{n})" for n in rows))
    return metadata | link(store, f"runs/{run_id}")


def standings(store: Store, run_id: str) -> Metadata:
    rows = store.rows(STANDINGS, run_id)
    rates = {f"{row['criterion']} agreement": row["agreement"] for row in rows if row["agreement"] is not None}
    cells = [(row["criterion"], row["status"], wording.percent(row["agreement"])) for row in rows]
    return rates | {"judges": _table(("criterion", "status", "agreement"), cells)} if rows else {}


def figures(metrics: Sequence[Metric], *, paired: bool = False) -> Metadata:
    """Numbers, which the UI plots over runs, and the same with their intervals as a table."""
    whole = [metric for metric in metrics if metric.scope is None]
    kind, counts = ("difference", wording.pairs_text) if paired else ("pass rate", wording.counts_text)
    numbers = {f"{m.metric} {kind}": float(m.interval.estimate) for m in whole if m.interval.estimate is not None}
    cells = [(metric.metric, _figure(metric, paired=paired), counts(metric)) for metric in whole]
    return numbers | {"intervals": _table(("metric", kind, "cases"), cells)}


def gate(result: "GateReport | Comparison") -> Metadata:
    outcome, policy, evidence, notes = result.outcome, result.policy, result.evidence, result.notes
    action = outcome.action if policy or outcome.exit_code else "nothing was gated"
    metadata: Metadata = {"release action": action, "exit code": outcome.exit_code, "evidence": evidence}
    if cells := [(d.rule_id, d.state, d.action, ", ".join(d.reasons)) for d in outcome.decisions]:
        metadata |= {"policy": policy, "rules": _table(("rule", "state", "action", "reasons"), cells)}
    return metadata | ({"notes": without_secrets(" ".join(notes))} if notes else {})


def checks(
    context: dg.AssetExecutionContext,
    key: dg.AssetKey,
    result: "GateReport | Comparison",
    page: Metadata,
    *,
    paired: bool = False,
) -> Iterator[dg.AssetCheckResult]:
    """One for each decided rule that the code location knows. On stale evidence that blocks, none passes."""
    names = check_names(decision.rule_id for decision in result.outcome.decisions)
    outcome = result.outcome
    stale = outcome.action == "BLOCK" and result.evidence == "stale"
    for decision in outcome.decisions:
        if dg.AssetCheckKey(key, names[decision.rule_id]) in context.selected_asset_check_keys:
            blocks = stale or decision.action == "BLOCK"
            yield dg.AssetCheckResult(
                asset_key=key,
                check_name=names[decision.rule_id],
                passed=decision.state == "PASS" and not stale,
                severity=dg.AssetCheckSeverity.ERROR if blocks else dg.AssetCheckSeverity.WARN,
                metadata=_decision(decision, paired=paired) | ({"evidence": "stale"} if stale else {}) | page,
            )


def _decision(decision: Decision, *, paired: bool) -> Metadata:
    metric = decision.metric
    metadata: Metadata = {"metric": f"{metric.metric} [{metric.scope}]" if metric.scope else metric.metric}
    metadata |= {"state": decision.state, "reasons": ", ".join(decision.reasons), "failures": metric.failures}
    metadata["interval"] = _figure(metric, paired=paired)
    return metadata | ({"next step": decision.next_step} if decision.next_step else {})


def _figure(metric: Metric, *, paired: bool) -> str:
    return (wording.difference_text if paired else wording.rate_text)(metric.interval)


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> dg.TableMetadataValue:
    texts = ([shortened(without_secrets(str(cell)), 300) for cell in row] for row in rows)
    return dg.MetadataValue.table(
        [dg.TableRecord(dict(zip(header, row, strict=True))) for row in texts],
        dg.TableSchema([dg.TableColumn(name) for name in header]),
    )
