"""What every reader gives, and how a table is found among rows of cells."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ...core.status import DiscrimError
from ..labels import as_text

HEAD_ROWS = 10_000
_MOST_TITLE_ROWS = 100

Columns = list[pa.Array]


class Contents(NamedTuple):
    """An open table. `read(places)` streams those columns, a batch of rows at a time."""

    names: list[str]  # "" where a column has none
    head: Columns  # the first rows
    n: int  # how many rows there are, or about
    read: Callable[[Sequence[int]], Iterator[Columns]]
    typed: bool  # False where all cells are text, and some rows may be only spacing
    decimal: str | None = "."  # the mark to assume where the cells do not show it
    value_labels: Mapping[str, Mapping[Any, str]] = {}


def batch_rows(width: int) -> int:
    """Enough to outweigh the cost of a batch, and few enough to hold several."""
    return max(2**21 // max(width, 16), 1024)


def held_in_memory(names: Sequence[Any], columns: Columns, typed: bool) -> Contents:
    n = len(columns[0]) if columns else 0

    def read(places: Sequence[int]) -> Iterator[Columns]:
        step = batch_rows(len(places))
        return ([columns[j].slice(start, step) for j in places] for start in range(0, n, step))

    head = [column.slice(0, HEAD_ROWS) for column in columns]
    return Contents(list(map(as_text, names)), head, n, read, typed)


def find_header(rows: Sequence[Sequence[str]], skip: int | None) -> int:
    """The row of column names: the first that is about as full as the rows of data."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows[: _MOST_TITLE_ROWS * 2]]
    if not any(filled):
        raise DiscrimError("The file is empty.")
    if skip is not None:
        if skip >= len(rows):
            raise DiscrimError(f"skip is {skip}, which leaves no header.")
        return skip
    width = max(filled)
    least = max(0.75 * width, 2) if width > 3 else min(width, 2)
    return next(i for i, count in enumerate(filled) if count >= least)


def text_columns(rows: Sequence[Sequence[str]], width: int) -> Columns:
    """Rows of cells as columns, with null for an empty cell."""
    padded = ([*row, *[""] * (width - len(row))] for row in rows)
    columns = list(zip(*padded, strict=False)) or [()] * width
    return [pa.array([cell or None for cell in column], pa.string()) for column in columns[:width]]
