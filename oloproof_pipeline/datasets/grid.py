"""A sheet as rows of cells, and finding its header among the titles and blank rows at the top."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from oloproof_pipeline.datasets.table import IsHeader

HEADER_WITHIN_ROWS = 50

Cell = str | int | float | bool | None


class Header(NamedTuple):
    """`recognised` is false for a guess. `number` counts from 1."""

    recognised: bool
    number: int
    names: list[str]

    @property
    def rank(self) -> tuple[bool, int]:
        """Of several readings of a file, the best has the wanted columns, and then the most."""
        return self.recognised, sum(map(bool, self.names))


class Grid(NamedTuple):
    """`rows` begins below the header."""

    header: Header
    rows: Iterator[Sequence[Cell]]


def is_blank(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def find_header(rows: Iterable[Sequence[Cell]], is_header: IsHeader) -> Header:
    """The first row that satisfies `is_header`; else the first with several cells, or the first with any."""
    guesses = [Header(False, 0, [])]
    for number, cells in enumerate(islice(rows, HEADER_WITHIN_ROWS), 1):
        names = ["" if cell is None else str(cell).strip() for cell in cells]
        if is_header(names):
            return Header(True, number, names)
        guesses.append(Header(False, number, names))
    return max(guesses, key=lambda guess: min(guess.rank[1], 2))
