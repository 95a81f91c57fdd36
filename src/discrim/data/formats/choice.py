"""Which columns of a file are the variables."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...runtime.arrays import Floats
from ...runtime.errors import DiscrimError, listing, warn
from ..identifiers import FIRST_ROWS, identifies_rows
from ..labels import as_text
from ..unused import IDENTIFIER, NOT_NUMERIC, WEIGHT, no_variables
from .columns import FileColumns
from .numbers import (
    decimal_mark,
    has_leading_zeros,
    has_mark,
    is_text,
    numbers_or_nan,
    numeric_share,
    starts_with_fractions,
)

MOST_VARIABLES = 20_000
_MOST_CELLS_SEARCHED = 2**20  # for repeated values, which show that a column is not an id


class Choice(NamedTuple):
    """The columns to use as variables, and why each of the others was passed over."""

    variables: list[str]
    categorical: list[str]
    passed_over: dict[str, str]


def choose(columns: FileColumns, roles: Sequence[Any]) -> Choice:
    """The variables asked for, or else the numeric columns that have no other role.

    The first role is the group. Without a group, categories cannot be coded.
    """
    file, contents = columns.file, columns.contents
    taken = {columns.exact_name(role) for role in roles if role is not None}
    group = as_text(roles[0]) if roles and roles[0] is not None else None
    if group and contents.weight and contents.weight not in taken:
        warn(
            f"SPSS weights the cases of {columns.title} by {contents.weight!r}, but they are not "
            "weighted here. To weight them, name that column as the weights (--weights)."
        )
    for name in file.categorical:
        columns.place(name)  # raises if it is not there
    named = [as_text(name) for name in file.categorical]
    if file.variables is None:
        return _by_default(columns, taken, named, codes_categories=group is not None)
    return _as_asked(columns, file.variables, [n for n in named if n not in taken], group)


def by_position(columns: FileColumns, count: int, ids: Sequence[Any]) -> list[str]:
    """The columns for a model that has `count` of them, and no names.

    If the file has just so many numeric columns, the model was fitted to all of them, even to one
    that looks like an id.
    """
    if columns.file.variables is None:
        _require_a_header(columns)
        others = _others(columns, {columns.exact_name(name) for name in ids})
        numeric = [name for name in others if not _why_not_numbers(columns, name)]
        if len(numeric) == count:
            return numeric
    return choose(columns, [None, *ids]).variables


def _as_asked(
    columns: FileColumns, asked: Sequence[str], named: list[str], group: str | None
) -> Choice:
    if not asked:
        raise DiscrimError("The list of variables is empty.")
    _refuse_too_many(columns, len(asked))
    names = list(dict.fromkeys(map(as_text, [*asked, *named])))
    if group and columns.place(group) in map(columns.place, names):
        raise DiscrimError(f"Column {group!r} is the group, so it is not a variable.")

    def holds_categories(name: str) -> bool:
        head = columns.head(name)
        if name in named or (group and columns.is_nominal(name)):
            return True
        return is_text(head) and numeric_share(head, columns.gaps(name)) == 0

    return Choice(names, list(filter(holds_categories, names)), {})


def _by_default(
    columns: FileColumns, taken: set[str], named: list[str], codes_categories: bool
) -> Choice:
    named = list(map(columns.own_name, named))
    names, nominal = _others(columns, taken), columns.contents.nominal
    _refuse_too_many(columns, len(names))
    _require_a_header(columns)
    coded = [name for name in names if name in named or (codes_categories and name in nominal)]
    reasons = {name: None if name in coded else _objection(columns, name) for name in names}
    numeric = [name for name in names if not reasons[name] and name not in coded]
    reasons |= dict.fromkeys(_identifiers(columns, numeric), IDENTIFIER)
    variables = [name for name, reason in reasons.items() if not reason]
    passed_over = {name: reason for name, reason in reasons.items() if reason}
    if not columns.contents.n and not variables:
        raise DiscrimError(f"{columns.title} has no rows.")
    if not variables:
        raise no_variables(columns.title, passed_over)
    _mention_labelled(columns, [name for name in variables if name not in coded])
    return Choice(variables, coded, passed_over)


def _mention_labelled(columns: FileColumns, numeric: list[str]) -> None:
    """Stata and SAS do not say which variables are nominal. With two values it does not matter."""
    labelled = (name for name in numeric if name in columns.contents.maybe_nominal)
    if names := [name for name in labelled if len(columns.head(name).drop_null().unique()) > 2]:
        warn(
            f"Used as numbers, though their values have labels: {listing(map(repr, names), 20)}. "
            "If a column holds categories, name it as categorical (--categorical)."
        )


def _others(columns: FileColumns, taken: set[str]) -> list[str]:
    """A column that has no name is an index or a margin."""
    return list(dict.fromkeys(name for name in columns.names if name and name not in taken))


def _require_a_header(columns: FileColumns) -> None:
    if columns.contents.header_is_doubtful:
        raise DiscrimError(f"Cannot choose the variables.{columns.advice_on_header()}")


def _refuse_too_many(columns: FileColumns, count: int) -> None:
    if count > MOST_VARIABLES:
        raise DiscrimError(
            f"{columns.title} has {count:,} variables; the limit is {MOST_VARIABLES:,}, as their "
            "covariance matrix must fit in memory. Name the variables to use."
        )


def _objection(columns: FileColumns, name: str) -> str | None:
    contents = columns.contents
    if name == contents.weight:
        return WEIGHT
    if name in contents.nominal:
        return "codes of categories"
    return IDENTIFIER if name in contents.row_labels else _why_not_numbers(columns, name)


def _identifiers(columns: FileColumns, numeric: list[str]) -> list[str]:
    # This test is quicker than reading a column as numbers, and rules out most.
    names = [name for name in numeric if not starts_with_fractions(columns.head(name))]
    values, n = _FirstValues(columns, names), columns.contents.n
    return [name for name in names if identifies_rows(name, functools.partial(values.of, name), n)]


def _why_not_numbers(columns: FileColumns, name: str) -> str | None:
    if name in columns.contents.unreadable:
        return "cannot be read"
    head, gaps = columns.head(name), columns.gaps(name)
    share = numeric_share(head, gaps)
    if np.isnan(share):  # the first rows tell nothing, so look on
        batches = columns.contents.read([columns.place(name)], False)
        shares = (numeric_share(column, gaps) for (column,) in batches)
        share = next((each for each in shares if not np.isnan(each)), np.nan)
    if np.isnan(share):
        return "empty"
    if share < 0.5:
        return NOT_NUMERIC
    if has_leading_zeros(head):
        return "codes with leading zeros"
    return "codes, some with letters" if share <= 0.9 and _holds_codes(head, gaps) else None


def _holds_codes(head: pa.Array, gaps: Sequence[str]) -> bool:
    """Whether digits alternate with many different texts. A few words are mistakes, or gaps."""
    cells = {cell.strip() for cell in head.drop_null().unique().to_pylist()} - {"", *gaps}
    others = [cell for cell in cells if not cell.isdecimal()]
    has_fractions = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in others)
    return len(others) >= 5 and not has_fractions


class _FirstValues:
    """The top of each column that may hold whole numbers. The file is read for them only once."""

    def __init__(self, columns: FileColumns, names: Sequence[str]) -> None:
        self._columns, self._names = columns, names
        self._beyond_the_head: dict[str, list[pa.Array]] | None = None

    def of(self, name: str, count: int) -> Floats:
        head, n = self._columns.head(name), self._columns.contents.n
        pieces = [head]
        if count > FIRST_ROWS and len(head) < min(count, n):
            self._beyond_the_head = self._beyond_the_head or self._read(count)
            pieces = self._beyond_the_head.get(name) or pieces
        cells = pa.concat_arrays(pieces).slice(0, count)
        mark = self._columns.file.decimal
        if mark is None and has_mark(cells):
            mark = decimal_mark([cells.slice(0, 200)])
        return numbers_or_nan(cells, mark)

    def _read(self, count: int) -> dict[str, list[pa.Array]]:
        columns = self._columns
        names = [name for name in self._names if _has_no_repeats(columns.head(name))]
        pieces: dict[str, list[pa.Array]] = {name: [] for name in names}
        rows = 0
        for batch in columns.contents.read(columns.places(names), False) if names else ():
            for name, column in zip(names, batch, strict=True):
                pieces[name].append(column)
            rows += len(batch[0])
            if rows >= min(count, _MOST_CELLS_SEARCHED // len(names)):
                break
        return pieces


def _has_no_repeats(head: pa.Array) -> bool:
    cells = head.slice(0, FIRST_ROWS).drop_null()
    return len(cells.unique()) == len(cells)
