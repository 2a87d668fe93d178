"""The `outputs` asset: the system's answer to each case, reused wherever it still holds."""

import json
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from oloproof_pipeline.engine.executions import Executions, Lookup, code_files
from oloproof_pipeline.errors import RunStopped
from oloproof_pipeline.media import uris
from oloproof_pipeline.media.record import MediaItem
from oloproof_pipeline.project.project import Project, StepSummary
from oloproof_pipeline.records import Case
from oloproof_pipeline.store.records import frozen_cases
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.store import Row
from oloproof_pipeline.store.tables import OUTPUTS
from oloproof_pipeline.threads import Job, in_order
from oloproof_pipeline.values import digest_of, to_json


class Answered(NamedTuple):
    """`why` is None where the execution was reused."""

    case: Case
    answer: dict[str, Any]
    why: str | None


def execute_cases(project: Project, run_id: str) -> StepSummary:
    """Outputs are frozen: a run that has them never calls the system again."""
    with project.stage(run_id) as run:
        if frozen := project.written(OUTPUTS, run_id):
            return frozen
        if run.status == "completed":
            raise RunStopped(f"The outputs of {run_id} are gone from the store. Start a new run.")
        tally = StepSummary()
        project.progress.begin("Executing", run.cases)
        with (
            project.lock(),
            project.store.writer(OUTPUTS, run_id) as writer,
            closing(answers(project, run, frozen_cases(project.store, run_id))) as answered,
        ):
            for position, result in enumerate(answered):
                admit(project, result.answer["media"])
                writer.add({"run_id": run_id, "position": position, **_row(result, tally)})
                project.progress.advance()
        # The system is done with, and may hold a model in memory.
        project.runner.close()
        tally.rows, tally.digest = writer.rows, writer.digest
        project.tallies[OUTPUTS.name] = tally
        return tally


def answers(project: Project, run: Run, cases: Iterable[Case]) -> Generator[Answered, None, None]:
    code = code_files(project)
    if (project.runner.digest, code) != (run.system_digest, json.loads(run.code_files)):
        raise RunStopped("The system changed after the run began. Run again.")
    executions = Executions(project, code)

    def answer(case: Case, locations: list[str], lookup: Lookup | None = None) -> Answered:
        lookup = lookup or executions.look_up(case, locations)
        return Answered(case, lookup.answer or executions.execute(case, lookup, run.run_id), lookup.why)

    def jobs() -> Iterator[Job[Answered]]:
        for case in cases:
            locations = executions.named_uris(case)
            # BackgroundScan at a local file is quicker than handing the case to a thread; asking a server is not.
            lookup = None if any(map(uris.is_remote, locations)) else executions.look_up(case, locations)
            work = partial(answer, case, locations, lookup)
            yield Job.known(work()) if lookup and lookup.answer else Job(work)

    with executions.cache:
        yield from in_order(jobs(), project.config.suite.concurrency.system)


def admit(project: Project, media: list[dict[str, Any]]) -> None:
    """Stop at the first file that a judge could never be shown, rather than after paying for every case."""
    for evaluator in project.config.evaluators.values():
        if evaluator.called_model:
            for item in filter(evaluator.sees, map(MediaItem.model_validate, media)):
                evaluator.admit(item)


def _row(result: Answered, tally: StepSummary) -> Row:
    case, answer, why = result
    usage = answer["usage"]
    if why:
        tally.computed[why] += 1
        tally.spend(usage.get("input_tokens"), usage.get("output_tokens"), usage.get("cost_usd"))
    else:
        tally.reused += 1
    media = [(item["role"], item["digest"]) for item in answer["media"]]
    output = answer["output"] and [json.loads(answer["output"])]
    return {
        "case_id": case.id,
        "replicate": case.replicate,
        "status": "ok" if answer["error"] is None else "error",
        "output": answer["output"],
        "error_code": answer["code"],
        "error": answer["error"],
        "media": to_json(answer["media"]),
        "named_files": to_json(answer["named"]),
        "late_modules": to_json(answer["rests_on"]),
        "content_key": digest_of([case.input, case.expected, output, media, list(answer["named"].values())]),
        "from_cache": not why,
        "cache_key": answer.get("cache_key"),
        "latency_s": answer["latency_s"],
        **usage,
        "cost_usd": usage.get("cost_usd") if why else 0.0,
    }
