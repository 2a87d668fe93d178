"""Naming runs."""

import re

from oloproof_pipeline.errors import ConfigError
from oloproof_pipeline.store.store import Store
from oloproof_pipeline.store.tables import TAGS
from oloproof_pipeline.values import shortened

MAX_TAG_CHARACTERS = 200
_NAMES_A_RUN = re.compile(r"latest(~\d+)?|run_[0-9A-Z]{26}")


def check_tag(tag: str) -> None:
    if _NAMES_A_RUN.fullmatch(tag):
        raise ConfigError(f"{tag} already names a run, so it cannot be a tag.")
    if not (0 < len(tag) <= MAX_TAG_CHARACTERS and tag.isprintable() and tag == tag.strip()) or tag[0] == "-":
        raise ConfigError(
            f"{shortened(tag)!r} cannot be a tag. Use one line of at most {MAX_TAG_CHARACTERS} characters, "
            "which does not begin with a dash or begin or end with a space."
        )


def add_tag(store: Store, run_id: str, tag: str) -> None:
    check_tag(tag)
    if not any((row["tag"], row["run_id"]) == (tag, run_id) for row in store.rows(TAGS)):
        store.write(TAGS, [{"tag": tag, "run_id": run_id}])
