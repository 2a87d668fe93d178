"""The templates, and the words and figures that they may use. Everything that they print is escaped."""

import re
from datetime import UTC, datetime

import jinja2
from markupsafe import Markup

from oloproof_pipeline.gate import wording
from oloproof_pipeline.network.urls import without_secrets
from oloproof_pipeline.redaction.digests import seal_digest
from oloproof_pipeline.redaction.paths import is_stand_in
from oloproof_pipeline.reports import words
from oloproof_pipeline.values import shortened
from oloproof_pipeline.views.cases import CaseFile, CaseView, fields_of
from oloproof_pipeline.workbench import charts

_STATES = {"INSUFFICIENT_EVIDENCE": "Not enough evidence", "UNVALIDATED": "Not validated"}
_TONES = {
    "good": ("pass", "allow", "validated", "better"),
    "bad": ("fail", "block", "worse", "stopped"),
    "unsure": ("missing", "warn", "insufficient_evidence", "manual_review", "unvalidated", "disputed"),
}


def tone(state: str) -> str:
    return next((name for name, states in _TONES.items() if state.lower() in states), "plain")


def state_text(state: str) -> str:
    return _STATES.get(state, state.replace("_", " ").capitalize())


def moment(when: datetime) -> Markup:
    when = when.astimezone(UTC)
    return Markup('<time datetime="{}">{} {}</time>').format(when.isoformat(), when.day, f"{when:%b %Y, %H:%M} UTC")


def size_text(size_bytes: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size_bytes >= scale:
            return f"{size_bytes / scale:.1f} {unit}"
    return wording.quantity(size_bytes, "byte")


def with_commands(text: str) -> Markup:
    """Messages quote a command between backticks."""
    parts = re.split(r"`([^`]+)`", text)
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts))


def file_label(file: CaseFile) -> str:
    return file.kind or "file" if is_stand_in(file.label) else file.label


def place_text(uri: str) -> str:
    return "withheld" if is_stand_in(uri) else without_secrets(uri)


def case_path(view: CaseView) -> str:
    return f"/runs/{view.run_id}/cases/{view.record.position}"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(wording=wording, words=words, charts=charts, quantity=wording.quantity)
TEMPLATES.filters.update(
    case_path=case_path,
    commands=with_commands,
    count="{:,}".format,
    fields=fields_of,
    label=file_label,
    measured=lambda number: f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}",
    moment=moment,
    place=place_text,
    sealed=seal_digest,
    short_run=lambda run_id: run_id[-6:],
    short_digest=lambda digest: digest[7:19],
    shortened=shortened,
    size=size_text,
    state=state_text,
    tone=tone,
)
