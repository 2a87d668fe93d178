"""What only the machine that has the project can do: read its files, decide again, and validate a judge."""

import math
from collections.abc import Callable

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, PlainTextResponse, Response

from oloproof_pipeline.annotation import validation
from oloproof_pipeline.annotation.review_queue import reviewer_name
from oloproof_pipeline.errors import ConfigError, OloproofError
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.release import gating
from oloproof_pipeline.release.rows import metric_row, rule_row
from oloproof_pipeline.release.staleness import changes_since
from oloproof_pipeline.reports import words
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.views.cases import case_file
from oloproof_pipeline.views.runs import stored_gate
from oloproof_pipeline.workbench import files
from oloproof_pipeline.workbench.judges import named_judge
from oloproof_pipeline.workbench.site import ProjectSite
from oloproof_pipeline.workbench.visit import Visit, redirect, whole_number

STILL_SIDE = 640


def file_content(visit: Visit[ProjectSite]) -> Response:
    return _from_file(visit, lambda file: files.playable(file, visit.request.headers.get("range")))


def file_still(visit: Visit[ProjectSite]) -> Response:
    """A small picture, a waveform, or a video's frame: the middle one, or the one `at` a second."""
    try:
        at_s = float(visit.values["at"]) if "at" in visit.values else None
    except ValueError:
        at_s = math.nan
    if at_s is not None and not math.isfinite(at_s):
        raise ConfigError("at should be a number of seconds.")
    return _from_file(visit, lambda file: files.still(file, STILL_SIDE, at_s))


def _from_file(visit: Visit[ProjectSite], respond: Callable[[files.Verified], Response]) -> Response:
    position, key = whole_number(visit.request.path_params["position"]), visit.request.path_params["file"]
    if position is None or not (file := case_file(visit.store, visit.run(), position, key)):
        raise HTTPException(404, "The case recorded no such file.")
    try:
        return respond(files.verified(visit.site.root, file))
    except files.NotShown as why:
        return PlainTextResponse(str(why), why.status)


def check_gate(visit: Visit[ProjectSite]) -> Response:
    """Whether the stored gate would be decided the same way now. It records nothing."""
    run = visit.run()
    stored = stored_gate(visit.store, run).result
    try:
        with _pipeline_of(visit, run) as project:
            now = gating.decide(visit.store, run, project.policy, changes_since(project, run.run_id))
    except OloproofError as error:
        return JSONResponse({"holds": False, "text": f"It cannot be checked now: {error}"})
    if holds := _gist(now) == _gist(stored):
        text = "Checked just now: today's files, labels and policy give the same."
    elif words.headline(now) == words.headline(stored):
        text = "Out of date: the action is the same today, but its rules or evidence are not."
    else:
        text = f"Out of date. Decided now, it would read “{words.headline(now)}”."
    return JSONResponse({"holds": holds, "text": " ".join([text, *now.notes])})


def decide_again(visit: Visit[ProjectSite]) -> Response:
    run = visit.run()
    with _pipeline_of(visit, run) as project:
        if project.policy.name is None:
            raise ConfigError(
                "There is no release.yaml to gate on. Write one, or run `oloproof gate RUN --policy FILE`."
            )
        gating.gate(project, run)
    return redirect(f"/runs/{run.run_id}", notice="decided")


def validate(visit: Visit[ProjectSite]) -> Response:
    """From the end of a review, it then decides the reviewed run again."""
    version, by = named_judge(visit)["evaluator_version"], reviewer_name(visit.values.get("by", ""))
    run = visit.run() if visit.values.get("run") else None
    with _pipeline_of(visit, run) if run else visit.site.project() as project:
        validation.validate(project, validation.find_version(project, version), by)
        if run is None or project.policy.name is None:
            return redirect(f"/judges/{version[7:19]}", notice="validated")
        gating.gate(project, run)
    return redirect(f"/runs/{run.run_id}", notice="validated-and-decided")


def _pipeline_of(visit: Visit[ProjectSite], run: Run) -> Project:
    """With the policy file that last gated the run, which need not be release.yaml."""
    return visit.site.project(stored_gate(visit.store, run).result.policy)


def _gist(report: gating.GateReport) -> object:
    """What a gate says, without its advice."""
    rules = [rule_row(d) | metric_row(d.metric, 0) | {"next_step": None} for d in report.outcome.decisions]
    return words.headline(report), report.evidence, rules
