"""What every reader gives, and how a table is found among rows of cells."""

import functools
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...core.status import DiscrimError
from ..file import Conventions
from ..labels import as_text

HEAD_ROWS = 10_000
_MOST_TITLE_ROWS = 100

Columns = list[pa.Array]


class Contents(NamedTuple):
    """An open table.

    `read(places, spaced)` streams those columns, a batch of rows at a time. If `spaced`, it drops
    the rows in which every cell of every column is empty.
    """

    names: list[str]  # "" where a column has none
    head: Columns  # the first rows
    n: int  # how many rows there are, or about
    read: Callable[[Sequence[int], bool], Iterator[Columns]]
    typed: bool  # False where all cells are text, and some rows may be only spacing
    decimal: str | None = "."  # the mark to assume where the cells do not show it
    declared: Conventions = Conventions()  # the labels and missing codes that the file holds


def batch_rows(width: int) -> int:
    """Enough to outweigh the cost of a batch, and few enough to hold several."""
    return max(2**21 // max(width, 16), 1024)


def held_in_memory(names: Sequence[Any], columns: Columns, typed: bool) -> Contents:
    n = len(columns[0]) if columns else 0

    def read(places: Sequence[int], spaced: bool) -> Iterator[Columns]:
        rows, step = without_blank_rows(columns) if spaced else columns, batch_rows(len(places))
        return ([rows[j].slice(start, step) for j in places] for start in range(0, n, step))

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
    length = statistics.mode(len(row) for row, count in zip(rows, filled, strict=False) if count)
    # Above a narrow table, only its length tells a title such as "Sales, Europe" from a header.
    fits = (i for i, count in enumerate(filled) if count >= least)
    return next(i for i in fits if width > 3 or len(rows[i]) >= min(length, width))


def text_columns(rows: Sequence[Sequence[str]], width: int) -> Columns:
    """Rows of cells as columns, with null for an empty cell."""
    padded = ([*row, *[""] * (width - len(row))] for row in rows)
    columns = list(zip(*padded, strict=False)) or [()] * width
    return [pa.array([cell or None for cell in column], pa.string()) for column in columns[:width]]


def without_blank_rows(columns: Columns) -> Columns:
    if not columns or not all(column.null_count for column in columns):
        return columns
    filled = functools.reduce(pc.or_, (column.is_valid() for column in columns))
    return [column.filter(filled) for column in columns]


def whole_where_possible(column: pa.Array) -> pa.Array:
    """Spreadsheets and statistical packages keep whole numbers, such as ids, as floats."""
    if not pa.types.is_floating(column.type):
        return column
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return column
