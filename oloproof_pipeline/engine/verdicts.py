"""The `verdicts/<criterion>` assets."""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict

from oloproof_pipeline.config.suite import Price
from oloproof_pipeline.engine.judging import Judging, Question, is_judge
from oloproof_pipeline.errors import RunStopped
from oloproof_pipeline.evaluators.base import Evaluator, Verdict
from oloproof_pipeline.project.project import Project, StepSummary
from oloproof_pipeline.store.records import Record, records
from oloproof_pipeline.store.store import Row
from oloproof_pipeline.store.tables import EVALUATORS, OUTPUTS, VERDICTS
from oloproof_pipeline.values import to_json


def judge_cases(project: Project, run_id: str, criteria: Collection[str]) -> dict[str, StepSummary]:
    """Apply today's evaluators to a run. Their verdicts become its current ones; earlier ones stay on record."""
    store, config = project.store, project.config
    with project.lock(), project.stage(run_id) as run, ExitStack() as stack:
        if not store.files(OUTPUTS, run_id):
            raise RunStopped(f"{run_id} has no outputs to judge.")
        evaluators = [config.evaluator(criterion) for criterion in criteria]
        config.preflight(criteria)
        if run.status == "completed" or project.options.max_judge_calls is not None:
            hold_to_cap(project, calls_needed(project, evaluators, records(store, run_id)))
        for evaluator in evaluators:
            register(project, evaluator)
        writers = [stack.enter_context(store.writer(VERDICTS, run_id, criterion)) for criterion in criteria]
        tallies = [StepSummary() for _ in evaluators]
        prices = [config.suite.pricing.get(evaluator.called_model or "") for evaluator in evaluators]
        project.progress.begin("Judging", run.cases)
        for record, questions in stack.enter_context(
            closing(Judging(project, evaluators).verdicts(records(store, run_id)))
        ):
            case = {"run_id": run_id, "case_id": record.case.id, "position": record.position}
            case["replicate"] = record.case.replicate
            for question, writer, tally, price in zip(questions, writers, tallies, prices, strict=True):
                writer.add(case | _row(question, tally, price))
            project.progress.advance()
    for criterion, writer, tally in zip(criteria, writers, tallies, strict=True):
        tally.rows, tally.digest = writer.rows, writer.digest
        project.tallies[f"{VERDICTS.name}/{criterion}"] = tally
    return dict(zip(criteria, tallies, strict=True))


def calls_needed(project: Project, evaluators: Sequence[Evaluator], cases: Iterable[Record]) -> dict[str, int]:
    """How many verdicts each evaluator would have to give. Raises what judging would, but pays for nothing."""
    judging = Judging(project, evaluators)
    keys: dict[str, set[str]] = {evaluator.criterion: set() for evaluator in evaluators}
    for record in cases:
        for question in judging.questions(record):
            if question.key and not question.verdict:
                keys[question.evaluator.criterion].add(question.key)
                for item in filter(question.evaluator.sees, record.media):
                    question.evaluator.admit(item)
    return {criterion: len(needed) for criterion, needed in keys.items()}


def judge_calls(project: Project, needed: dict[str, int]) -> int:
    return sum(count for criterion, count in needed.items() if is_judge(project.config.evaluators[criterion]))


def register(project: Project, evaluator: Evaluator) -> None:
    """Describe a version in the store, so that its verdicts can be gated after oloproof.yaml has moved on."""
    if project.store.files(EVALUATORS, part=evaluator.version):
        return
    options = to_json(evaluator.model_dump(mode="json", by_alias=True, exclude_defaults=True))
    row = {
        "criterion": evaluator.criterion,
        "evaluator_version": evaluator.version,
        "type": evaluator.type,
        "needs_validation": evaluator.needs_validation,
        "model": evaluator.called_model,
        "rubric": evaluator.rubric,
        "scale": to_json(asdict(evaluator.score_scale)) if evaluator.score_scale else None,
        # An address may carry a password, or a key in its query.
        "options": re.sub(r'("https?://)(?:[^/@"]*@)?([^?"]*)\??[^"\\]*', r"\1\2", options),
    }
    project.store.write(EVALUATORS, [row], part=evaluator.version)


def hold_to_cap(project: Project, needed: dict[str, int]) -> None:
    calls, cap = judge_calls(project, needed), project.options.max_judge_calls
    if cap is not None and calls > cap:
        raise RunStopped(
            f"The run needs {calls:,} judge calls, above the cap of {cap:,}, so it made none. "
            "Its executions are kept: raise the cap and run again."
        )


def _row(question: Question, tally: StepSummary, price: Price | None) -> Row:
    evaluator, verdict, cost = question.evaluator, question.verdict or {}, None
    if "score" in verdict:
        given = Verdict(verdict["status"], verdict["reason"], score=verdict["score"], weight=verdict.get("weight"))
        graded = asdict(evaluator.graded(given))
        verdict = verdict | {name: graded[name] for name in ("status", "reason", "code", "score", "weight")}
    tokens = verdict.get("input_tokens"), verdict.get("output_tokens")
    if question.from_cache:
        tally.reused += 1
        cost = 0.0
    elif question.key:
        tally.computed["evaluated"] += 1
        if price and tokens != (None, None):
            cost = ((tokens[0] or 0) * price.input_per_million + (tokens[1] or 0) * price.output_per_million) / 1e6
        tally.spend(*tokens, cost)
    # A judge that was never called, as for a damaged file, said nothing.
    spoke = evaluator.needs_validation and verdict["status"] in ("pass", "fail") and question.key
    return verdict | {
        "criterion": evaluator.criterion,
        "evaluator_version": evaluator.version,
        "source": "judge" if spoke and ("served_model" in verdict or not evaluator.called_model) else "measured",
        "from_cache": question.from_cache,
        "cache_key": question.key and f"{question.cache.name}/{question.key[-16:]}",
        "details": to_json(verdict["details"]) if "details" in verdict else None,
        "dependencies": to_json(verdict.get("dependencies", verdict.get("rests_on", {}))),
        "reference_uri": question.reference_uri,
        "reference_digest": question.reference and question.reference[0],
        "cost_usd": cost,
    }
