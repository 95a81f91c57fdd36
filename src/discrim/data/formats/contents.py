"""What the reader of every format returns."""

import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ..conventions import Conventions
from ..frames import stored_index
from ..labels import as_text

_HEAD_ROWS = 10_000

Columns = list[pa.Array]


class Contents(NamedTuple):
    """An open table.

    `read(places, drop_blank)` streams those columns, a batch of rows at a time. With `drop_blank`,
    it drops the rows in which every cell of every column is empty.
    """

    names: list[str]  # "" where a column has none
    head: Columns  # the first rows
    n: int  # the number of rows, which may be an estimate
    read: Callable[[Sequence[int], bool], Iterator[Columns]]
    typed: bool  # False if numbers may be stored as text, and blank rows may be only layout
    decimal: str | None = "."  # the mark to assume where the cells do not show it
    header_is_doubtful: bool = False  # the names may be a first row of data
    # What some formats say about their columns:
    declared: Conventions = Conventions()  # the value labels and missing codes
    nominal: Collection[str] = ()  # their numbers are the codes of categories
    maybe_nominal: Collection[str] = ()  # they have labels, but no level of measurement
    row_labels: Collection[str] = ()  # they were the index of a pandas frame
    orders: Mapping[str, list[str]] = {}  # the categories of those whose type orders them
    weight: str | None = None
    unreadable: Mapping[str, str] = {}  # with the reason for each


def batch_rows(width: int) -> int:
    """Enough rows to make the overhead of a batch small, and few enough to keep several batches."""
    return max(2**21 // max(width, 16), 1024)


def in_memory(names: list[str], columns: Columns, typed: bool) -> Contents:
    """The contents of a file that was read all at once."""

    def read(places: Sequence[int], drop_blank: bool) -> Iterator[Columns]:
        kept = without_blank_rows(columns) if drop_blank else columns
        step = batch_rows(len(places))
        for start in range(0, len(kept[0]) if places else 0, step):
            yield [kept[j].slice(start, step) for j in places]

    head = [column[:_HEAD_ROWS] for column in columns]
    return Contents(names, head, len(columns[0]), read, typed)


def simplified(name: str) -> str:
    """Programs change the case of names, and put _ or a point where they allow no space."""
    return re.sub(r"[\s_.]+", " ", name.casefold())


def arrow_names(names: Sequence[str], schema: pa.Schema) -> tuple[list[str], list[str]]:
    """The `names` and the `row_labels` of a table that may have been written from pandas."""
    row_numbers = r"^__(index_level_\d+|null_dask_index)__$"  # as pandas and Dask name them
    index = list(map(as_text, stored_index(schema)))
    return [re.sub(row_numbers, "", as_text(name)) for name in names], index


def distinct_cells(column: pa.Array) -> list[str]:
    return list(map(as_text, column.drop_null().unique().to_pylist()))


def without_blank_rows(columns: Columns) -> Columns:
    if not columns or not all(column.null_count for column in columns):
        return columns
    filled = functools.reduce(pc.or_, (column.is_valid() for column in columns))
    return [column.filter(filled) for column in columns]


def cast_or_none(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def whole_where_possible(column: pa.Array) -> pa.Array:
    """Spreadsheets and statistical packages keep whole numbers, such as ids, as floats."""
    whole = cast_or_none(column, pa.int64()) if pa.types.is_floating(column.type) else None
    return column if whole is None else whole
