"""A run as one page that needs no network and runs no script."""

from importlib import resources
from typing import Any

import jinja2

from oloproof_pipeline.config.policy import Policy
from oloproof_pipeline.gate import wording
from oloproof_pipeline.gate.agreement import assess
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.release.gating import GateReport
from oloproof_pipeline.reports import gallery, words
from oloproof_pipeline.values import storable


def render(project: Project, report: GateReport, *, include_content: bool = False) -> str:
    return _page(
        title=f"{words.headline(report)} · {report.run.project}",
        report=report,
        judges=_judges(report, project.policy.policy),
        confidence_level=project.policy.policy.confidence_level,
        gallery=gallery.of(project, report, include_content=include_content) if report.metrics else None,
        include_content=include_content,
    )


def render_failure(message: str) -> str:
    return _page(title="No decision", report=None, message=message)


def _judges(report: GateReport, policy: Policy) -> list[dict[str, Any]]:
    judges = []
    for entry in report.inputs:
        if entry.judge and entry.scope is None:
            agreement = assess(entry.judge.confusion, policy)
            labelled = agreement.labelled or agreement.unjudged
            lines = [wording.agreement_text(agreement), wording.bias_text(agreement)] if labelled else ["No labels."]
            if entry.judge.model_changed:
                lines.append("Another model answered than the one that was validated.")
            judges.append({"criterion": entry.metric, "status": entry.judge.status, "lines": lines})
    return judges


def _page(**values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(
            lambda name: (resources.files(__package__) / "templates" / name).read_text("utf-8")
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["along"] = lambda share: f"{min(max(share, 0), 1):.2%}"
    return storable(environment.get_template("report.html").render(values, words=words, wording=wording))
