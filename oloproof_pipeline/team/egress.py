"""What `oloproof push` sends of a run, and what a collector serves in place of what was withheld."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from oloproof_pipeline.config.egress import Category
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.project.project import Project
from oloproof_pipeline.redaction.digests import Digester
from oloproof_pipeline.redaction.paths import PathRedactor
from oloproof_pipeline.release.staleness import recorded_files
from oloproof_pipeline.store.records import versions
from oloproof_pipeline.store.runs import Run
from oloproof_pipeline.store.store import FORMAT, Row, Store
from oloproof_pipeline.store.tables import EVALUATORS, LABELS, RUN_TABLES, SAMPLES, VALIDATIONS, Table
from oloproof_pipeline.store.transfer import as_json
from oloproof_pipeline.team.label_exchange import latest_labels
from oloproof_pipeline.values import ABSENT, lookup, to_json, without_inline_media, without_secrets
from oloproof_pipeline.views.cases import CaseView
from oloproof_pipeline.views.runs import stored_gate

# Text columns that hold neither content nor a place. A column that is named nowhere here counts as both.
_NAMES = frozenset((
    "run_id", "baseline_run_id", "dagster_run_id", "status", "project", "config", "trigger", "system_name",
    "system_version", "system_digest", "dataset_digest", "criterion", "evaluator_version", "type", "model",
    "served_model", "source", "code", "error_code", "role", "kind", "mime_type", "digest", "reference_digest",
    "metric", "method", "basis", "rule_id", "state", "action", "release_action", "evidence", "sample_id", "purpose",
    "label_id", "labelled_by", "decided_by",
))  # fmt: skip
_NOT_CONTENT = frozenset(("case_id", "group_id", "name", "rubric", "next_step", "policy", "dataset"))
_JSON_VALUES, _TEXTS = ("input", "expected", "output"), ("error", "reason")
_OTHER_JSON = ("options", "code_files", "late_modules")
_ADDRESS = re.compile(r"(?:https?|s3)://[^\s\"']+")


def withheld_by(project: Project, run: Run) -> list[Category]:
    """What the named configuration withholds, and what the one that the run came from does."""
    withheld = set(project.config.suite.egress.withhold)
    if run.config != project.config_path.name and (project.root / run.config).is_file():
        with project.beside(run.config) as own:
            withheld.update(own.config.suite.egress.withhold)
    return sorted(withheld)


def bundle_of(project: Project, run: Run) -> dict[str, Any]:
    """A run's current rows, and the project's rows that its judges rest on, as JSON."""
    if run.status != "completed":
        raise ConfigError(f"{run.run_id} is {run.status}; only a completed run can be pushed.")
    store, withheld = project.store, withheld_by(project, run)
    shared = _project_rows(store, run)
    named = {run.run_id} | {row["run_id"] for table in (SAMPLES, LABELS) for row in shared[table]}
    uris = {run.dataset} | {file.uri for run_id in named for file in recorded_files(project, run_id)}
    veil = _Veil(project, run, withheld, uris)
    tables = {table: store.scan(table, run.run_id) for table in RUN_TABLES} | {t: iter(r) for t, r in shared.items()}
    gated_by = stored_gate(store, run).result.policy
    policy = (
        project.read_policy(gated_by) if gated_by and (project.root / gated_by).is_file() else project.policy
    ).policy
    return {
        "format": FORMAT,
        "project": run.project,
        "run_id": run.run_id,
        "withheld": withheld,
        "policy": policy.model_dump(mode="json", exclude={"rules", "families"}, exclude_defaults=True),
        "tables": {table.name: [as_json(veil.row(row)) for row in rows] for table, rows in tables.items()},
    }


def envelopes(sealer: Digester, view: CaseView, *, blind: bool) -> list[str]:
    """Each value of a case that `content` withholds. A blind reviewer gets nothing that an evaluator said."""
    record = view.record
    values = [record.case.input, record.case.expected, record.output, record.error]
    for criterion, verdict in () if blind else view.verdicts.items():
        details = view.details(criterion)
        values += [verdict["reason"], details.get("raw_reply")]
        values += [entry.get("transcript") for entry in details.get("media", ())]
    return list(dict.fromkeys(sealer.envelope(record.case.id, value) for value in values))


def _project_rows(store: Store, run: Run) -> dict[Table, list[Row]]:
    used = versions(store, run.run_id)
    return {
        EVALUATORS: [row for version in used.values() for row in store.rows(EVALUATORS, part=version)],
        VALIDATIONS: [row for version in used.values() for row in store.rows(VALIDATIONS, part=version)],
        SAMPLES: [row for row in store.rows(SAMPLES) if row["content_digest"] == run.content_digest],
        LABELS: [row for row in latest_labels(store) if row["criterion"] in used],
    }


class _Veil:
    def __init__(self, project: Project, run: Run, withheld: Collection[Category], uris: set[str]) -> None:
        self._sealer, self._slices = Digester(project.store), run.slices
        self._content = "content" in withheld
        self._hider = PathRedactor(project.root, uris, self._sealer) if "artifacts" in withheld else None
        self._signed = {bare for uri in uris if (bare := without_secrets(uri)) != uri}

    def row(self, row: Row) -> Row:
        case_id = row.get("case_id", "")
        veiled = {
            name: self._column(name, value, case_id) if isinstance(value, str) and name not in _NAMES else value
            for name, value in row.items()
            if name != "revision"
        }
        if "rules" in row:
            veiled["rules"] = [self.row(rule) for rule in row["rules"]]
        return veiled

    def _column(self, name: str, text: str, case_id: str) -> str | None:
        match name:
            case "content_key" | "content_digest":
                return self._sealer.digest(text)
            case "judged":
                return to_json({self._sealer.digest(key): status for key, status in json.loads(text).items()})
            case "uri" | "reference_uri":
                return self._place(text)
            case "named_files":
                return to_json({self._place(uri): digest for uri, digest in json.loads(text).items()})
            case "media":
                items = json.loads(text)
                return to_json([self.row(item) for item in items])
            case "scope":
                key, _, value = text.partition("=")
                return f"{key}={self._text(value)}"
            case "metadata":
                return to_json(self._value(self._sliced(json.loads(text)) if self._content else json.loads(text)))
            case "details" if self._content:
                return to_json(self._details(json.loads(text), lambda value: self._sealer.seal(case_id, value)))
        if self._content and name in _JSON_VALUES:
            return to_json(self._sealer.seal(case_id, json.loads(text)))
        if self._content and name in _TEXTS:
            return text and self._sealer.seal(case_id, text)
        if self._content and name not in _NOT_CONTENT:
            return None
        is_json = name in (*_JSON_VALUES, *_OTHER_JSON, "details")
        return to_json(self._value(json.loads(text))) if is_json else self._text(text)

    def _place(self, uri: str) -> str:
        return self._hider.stand_in(uri) if self._hider else without_secrets(uri)

    def _text(self, text: str) -> str:
        text = without_inline_media(text)
        if self._hider:
            return self._hider.hide(text)
        # A signed address would hand over the file itself.
        return _ADDRESS.sub(lambda url: bare if (bare := without_secrets(url[0])) in self._signed else url[0], text)

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._text(key): self._value(part) for key, part in value.items()}
        if isinstance(value, list):
            return [self._value(part) for part in value]
        return self._text(value) if isinstance(value, str) else value

    def _sliced(self, metadata: Any) -> dict[str, Any]:
        """Metadata often repeats the content, so only what the run is sliced by goes."""
        kept: dict[str, Any] = {}
        for key in _outermost(self._slices):
            if (value := lookup({"metadata": metadata}, key)) is not ABSENT:
                *path, last = key.split(".")[1:]
                into = kept
                for step in path:
                    into = into.setdefault(step, {})
                into[last] = value
        return kept

    def _details(self, details: dict[str, Any], seal: Callable[[Any], str]) -> dict[str, Any]:
        entries = [
            self._value(
                {name: entry[name] for name in ("role", "name", "frame_times_s", "conversion") if name in entry}
            )
            | ({"transcript": seal(entry["transcript"])} if "transcript" in entry else {})
            for entry in details.get("media", ())
        ]
        return {"media": entries} | ({"raw_reply": seal(details["raw_reply"])} if details.get("raw_reply") else {})


def _outermost(keys: list[str]) -> Iterator[str]:
    return (key for key in keys if not any(key.startswith(f"{other}.") for other in keys))
