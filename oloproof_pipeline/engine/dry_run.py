"""What a run would execute and judge, found without paying for any of it."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from oloproof_pipeline.engine.cases import preflight
from oloproof_pipeline.engine.executions import Executions, code_files
from oloproof_pipeline.engine.verdicts import calls_needed, judge_calls
from oloproof_pipeline.media.record import MediaItem
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.store.records import Record


@dataclass(frozen=True)
class RunEstimate:
    """Verdicts are at most so many: a case executed again may give content that has been judged before."""

    cases: int
    executions: Counter[str]
    verdicts: dict[str, int]
    judge_calls: int


def estimate_run(project: Project) -> RunEstimate:
    preflight(project)
    with project.config.at("system"):
        project.runner.declared()
    executions = Executions(project, code_files(project))
    outcomes: Counter[str | None] = Counter()

    def reused() -> Iterator[Record]:
        for position, case in enumerate(project.config.dataset.cases(project.progress.note)):
            lookup = executions.look_up(case, executions.named_uris(case))
            answer = lookup.answer if project.runner.paid else executions.execute(case, lookup, "")
            outcomes[None if answer else lookup.why] += 1
            if answer:
                media = tuple(map(MediaItem.model_validate, answer["media"]))
                output = json.loads(answer["output"] or "null")
                yield Record(position, case, output, media, answer["named"], "", answer["code"], answer["error"])

    needed = calls_needed(project, list(project.config.evaluators.values()), reused())
    to_execute = Counter({why: count for why, count in outcomes.items() if why})
    verdicts = {criterion: count + to_execute.total() for criterion, count in needed.items()}
    return RunEstimate(outcomes.total(), to_execute, verdicts, judge_calls(project, verdicts))
