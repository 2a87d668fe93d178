"""Taking a pushed run: all of it, or none.

It is written to a store of its own and read back. One rename then commits it, and `finish` moves it into place,
now or after a crash.
"""

import json
import shutil
from contextlib import AbstractContextManager
from itertools import groupby
from typing import Any

from pydantic import Field, ValidationError

from oloproof_pipeline.config.block import Block
from oloproof_pipeline.config.egress import Category
from oloproof_pipeline.config.policy import Policy
from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.store import disk
from oloproof_pipeline.store.records import records
from oloproof_pipeline.store.runs import Runs
from oloproof_pipeline.store.store import FORMAT, RUN_ID, Row, Store
from oloproof_pipeline.store.tables import (
    CASES,
    COMPARISONS,
    EVALUATORS,
    LABELS,
    OUTPUTS,
    RUN_TABLES,
    SAMPLES,
    TABLES,
    VALIDATIONS,
    VERDICTS,
)
from oloproof_pipeline.store.transfer import adopt, as_json, from_json, move_run
from oloproof_pipeline.team.folder import Folder
from oloproof_pipeline.team.label_exchange import merge_labels
from oloproof_pipeline.values import digest_of_bytes, without_inline_media
from oloproof_pipeline.views.runs import stored_gate

PUSHED = "pushed"

_PARTS = {VERDICTS: "criterion", COMPARISONS: "baseline_run_id"}
_REQUIRED = {
    EVALUATORS: ("criterion", "evaluator_version"),
    VALIDATIONS: ("criterion", "evaluator_version", "status"),
    SAMPLES: ("sample_id", "run_id", "position", "criterion", "content_key"),
    LABELS: ("label_id", "run_id", "position", *LABELS.current_by),
    VERDICTS: ("criterion", "evaluator_version", "status"),
    COMPARISONS: ("baseline_run_id",),
}


class Bundle(Block):
    format: int = Field(ge=FORMAT, le=FORMAT)
    project: str = Field(min_length=1, max_length=200)
    run_id: str = Field(pattern=f"^{RUN_ID.pattern}$")
    withheld: tuple[Category, ...]
    policy: Policy
    tables: dict[str, list[dict[str, Any]]]


def receive(folder: Folder, body: bytes, steady: AbstractContextManager[Any]) -> str:
    """Returns `stored`, `replaced` or `unchanged`. No page is made while `steady` is held."""
    bundle, digest = _parsed(body), digest_of_bytes(body)
    with folder.exclusive("push"):
        with steady:
            finish(folder)
        pushed = folder.read(PUSHED)
        # Labels hold to a criterion's name, which another project may use for something else.
        if pushed.get("project", bundle.project) != bundle.project:
            raise ConfigError(f"This workspace is for the project {pushed['project']}. Give each project its own.")
        if (earlier := pushed.get("runs", {}).get(bundle.run_id)) == digest:
            return "unchanged"
        staged = Store(folder.path / "staged")
        try:
            _stage(staged, bundle)
            state = {"project": bundle.project, "policy": bundle.policy.model_dump(mode="json", exclude_defaults=True)}
            state["runs"] = pushed.get("runs", {}) | {bundle.run_id: digest}
            disk.write_text(staged.home / "push.json", json.dumps([bundle.run_id, state]))
            with disk.writing(staged.home):
                staged.home.rename(folder.path / "committed")
        finally:
            shutil.rmtree(staged.home, ignore_errors=True)
        with steady:
            finish(folder)
    return "replaced" if earlier else "stored"


def finish(folder: Folder) -> None:
    """Move a committed push into place, if there is one, and drop one that was never committed."""
    source, store = Store(folder.path / "committed"), folder.store
    if (note := source.home / "push.json").exists():
        run_id, state = json.loads(note.read_text(encoding="utf-8"))
        for table in (EVALUATORS, VALIDATIONS):
            for row in source.rows(table):
                version = row["evaluator_version"]
                held, files = store.rows(table, part=version), store.files(table, part=version)
                # An evaluator's row is the same from any store; an older validation must not undo a newer one.
                older = table is VALIDATIONS and held and held[0]["created_at"] > row["created_at"]
                if not older and [as_json(row)] != list(map(as_json, held)):
                    adopt(store, table, [row], part=version)
                    for file in files:
                        file.unlink()
        merge_labels(store, source.scan(SAMPLES), list(source.scan(LABELS)))
        move_run(source, store, run_id)
        folder.write(PUSHED, state)
        note.unlink()
    for leftover in (source.home, folder.path / "staged"):
        shutil.rmtree(leftover, ignore_errors=True)


def _parsed(body: bytes) -> Bundle:
    try:
        bundle = Bundle.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))[:100] or "its body"
        raise ConfigError(f"That is not a run as `oloproof push` sends one ({place}: {first['msg']}).") from error
    if b";base64," in body and without_inline_media(text := body.decode()) != text:
        raise ConfigError("A workspace takes no media, and this holds a data: URI.")
    if unknown := bundle.tables.keys() - TABLES.keys():
        raise ConfigError(f"There is no table {min(unknown)[:100]} here. Use the same release on both sides.")
    return bundle


def _stage(staged: Store, bundle: Bundle) -> None:
    for table in TABLES.values():
        rows, run_id = from_json(table, bundle.tables.get(table.name, [])), None
        if table in RUN_TABLES:
            run_id = bundle.run_id
            with disk.writing(place := staged.folder(table, run_id)):
                place.mkdir(parents=True)
        if not all(_fits(row, _REQUIRED.get(table, ()), run_id) for row in rows):
            raise ConfigError(f"A row of {table.name} is incomplete, or is another run's. Nothing was stored.")
        column = _PARTS.get(table)
        for part, its in groupby(rows, key=lambda row: str(row[column]) if column else "rows"):
            adopt(staged, table, list(its), run_id, part)
    try:
        whole = _is_whole(staged, bundle.run_id)
    except (AttributeError, KeyError, TypeError, ValueError):
        whole = False
    if not whole:
        raise ConfigError("These rows are not a whole, completed run. Nothing was stored.")


def _fits(row: Row, required: tuple[str, ...], run_id: str | None) -> bool:
    named = row.get("run_id")
    ours = named == run_id if run_id else named is None or RUN_ID.fullmatch(str(named))
    return bool(ours) and all(row[name] is not None for name in required)


def _is_whole(store: Store, run_id: str) -> bool:
    """Reads it as the pages will."""
    run = Runs(store).stored(run_id)
    if run is None or run.status != "completed" or run.cases != sum(1 for _ in records(store, run_id)):
        return False
    stored_gate(store, run)
    criteria = {*run.criteria, *store.columns(VERDICTS, run_id, ("criterion",))[0]}
    parts = [(CASES, None), (OUTPUTS, None), *((VERDICTS, criterion) for criterion in criteria)]
    return all(store.columns(table, run_id, ("position",), part)[0] == list(range(run.cases)) for table, part in parts)
