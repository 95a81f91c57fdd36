"""What the reader of every format gives."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ..conventions import Conventions

HEAD_ROWS = 10_000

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
    typed: bool  # False where cells may be text, and some rows may be only spacing
    decimal: str | None = "."  # the mark to assume where the cells do not show it
    header_is_doubtful: bool = False  # the names may be a first row of data
    # What some formats say about their columns:
    declared: Conventions = Conventions()  # the value labels and missing codes
    nominal: Collection[str] = ()  # their numbers are the codes of categories
    maybe_nominal: Collection[str] = ()  # they have labels, but no level of measurement
    row_labels: Collection[str] = ()  # they were the index of a pandas frame
    weight: str | None = None
    unreadable: Mapping[str, str] = {}  # with the reason for each


def batch_rows(width: int) -> int:
    """Enough to outweigh the cost of a batch, and few enough to hold several."""
    return max(2**21 // max(width, 16), 1024)


def in_batches(columns: Columns, step: int) -> Iterator[Columns]:
    for start in range(0, len(columns[0]) if columns else 0, step):
        yield [column.slice(start, step) for column in columns]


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
