"""What every dataset file is read into: rows of named cells."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Warn = Callable[[str], None]
IsHeader = Callable[[Sequence[str]], bool]


class Row(NamedTuple):
    """`place` names the file and the line or row. `default_id` is the id of a case that is given none."""

    place: str
    cells: dict[str, Any]
    default_id: str | None = None


@dataclass(frozen=True)
class SourceTable:
    """`columns` is None for JSON, where each row has its own keys.

    `rows` takes the columns that are needed, or None for all. `file_columns` hold a picture, sound or video each.
    """

    name: str
    columns: Sequence[str] | None
    rows: Callable[[Collection[str] | None], Iterator[Row]]
    is_sheet: bool = False
    file_columns: Sequence[str] = ()


def loose_name(name: str) -> str:
    """What `Group Id`, `groupId` and `group_id` have in common."""
    return re.sub(r"[\s_\u200b\ufeff-]", "", unicodedata.normalize("NFKC", name)).casefold()
