"""Which columns of a file are the variables."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...runtime.arrays import Floats
from ...runtime.errors import DiscrimError, listing, warn
from ..labels import as_text
from ..texts import FIRST_CELLS, MOST_CELLS, Holds, what_text_holds
from ..unused import (
    AUTO,
    FIRST_ROWS,
    IDENTIFIER,
    NOT_NUMERIC,
    WEIGHT,
    identifies_rows,
    no_variables,
)
from . import numbers
from .columns import FileColumns

MOST_VARIABLES = 20_000
_UNREADABLE, _EMPTY = "cannot be read", "empty"
_NOT_TEXT = None, Holds.NUMBERS
_MOST_CELLS_SEARCHED = 2**20  # for repeated values, which show that a column is not an id


class Choice(NamedTuple):
    """The columns to use as variables, and why each of the others is not used."""

    variables: list[str]
    categorical: list[str]
    unused: dict[str, str]


def choose(columns: FileColumns, roles: Sequence[Any], with_text: bool = False) -> Choice:
    """The variables asked for. By default, the numeric columns that have no other role.

    The first role is the group. Without a group, categories cannot be coded. `with_text` adds the
    columns of text that hold categories, and needs no group.
    """
    file, contents = columns.file, columns.contents
    taken = {columns.exact_name(role) for role in roles if role is not None}
    group = as_text(roles[0]) if roles and roles[0] is not None else None
    if group and contents.weight and contents.weight not in taken:
        warn(
            f"SPSS weights the cases of {columns.title} by {contents.weight!r}, but they are not "
            "weighted here. To weight them, name that column as the weights (--weights)."
        )
    named = [as_text(name) for name in file.categorical]
    if AUTO in named and not columns.has(AUTO):
        named, with_text = [name for name in named if name != AUTO], True
    for name in named:
        columns.place(name)  # raises if it is not there
    if file.variables is None:
        return _by_default(columns, taken, named, with_text or group is not None, with_text)
    if with_text:
        named += [name for name in file.variables if _holds(columns, name) not in _NOT_TEXT]
    return _as_asked(columns, file.variables, [n for n in named if n not in taken], group)


def by_position(columns: FileColumns, count: int, ids: Sequence[Any]) -> list[str]:
    """The columns for a model that has `count` of them, and no names.

    If the file has exactly that many numeric columns, the model was fitted to all of them, even to
    one that looks like an id.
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
        head, na = columns.head(name), columns.missing_cells(name)
        if name in named or (group and columns.is_nominal(name)):
            return True
        return numbers.is_text(head) and numbers.numeric_share(head, na) == 0

    return Choice(names, list(filter(holds_categories, names)), {})


def _by_default(
    columns: FileColumns, taken: set[str], named: list[str], can_code: bool, with_text: bool
) -> Choice:
    named = list(map(columns.own_name, named))
    names, nominal = _others(columns, taken), columns.contents.nominal
    _refuse_too_many(columns, len(names))
    _require_a_header(columns)
    coded = [name for name in names if name in named or (can_code and name in nominal)]
    reasons = {name: None if name in coded else _why_unused(columns, name) for name in names}
    for name in names if with_text else ():
        if name not in coded and (kind := _holds(columns, name, reasons[name])) not in _NOT_TEXT:
            reasons[name] = None if kind is Holds.CATEGORIES else kind.value
            coded += [name] if kind is Holds.CATEGORIES else []
    numeric = [name for name in names if not reasons[name] and name not in coded]
    reasons |= dict.fromkeys(_identifiers(columns, numeric), IDENTIFIER)
    variables = [name for name, reason in reasons.items() if not reason]
    unused = {name: reason for name, reason in reasons.items() if reason}
    if not columns.contents.n and not variables:
        raise DiscrimError(f"{columns.title} has no rows.")
    if not variables:
        raise no_variables(columns.title, unused, offer_auto=can_code and not with_text)
    _warn_of_labelled(columns, [name for name in variables if name not in coded])
    return Choice(variables, coded, unused)


def _holds(columns: FileColumns, name: str, reason: str | None = None) -> Any:
    """What a column of text holds, given the `reason` why it is no numeric variable; else None."""
    head, na = columns.head(name), columns.missing_cells(name)
    if reason in (WEIGHT, IDENTIFIER, _UNREADABLE, _EMPTY) or not numbers.is_text(head):
        return None

    def kind_of(cells: pa.Array) -> Holds:
        distinct, typed = set(cells.unique().to_pylist()), columns.contents.typed
        return what_text_holds(distinct, len(cells), typed, numbers.looks_like_a_number)

    kind = None
    if len(cells := numbers.cleaned(head, na).drop_null()[:FIRST_CELLS]):
        kind = kind_of(cells)
    if kind in (None, Holds.NAMES):  # the first rows are empty, or may be a run of a sorted file
        kind = kind_of(cells) if len(cells := _filled_cells(columns, name)) else None
    return kind


def _filled_cells(columns: FileColumns, name: str) -> pa.Array:
    """The first `MOST_CELLS` of a column of text."""
    pieces, na = [pa.array([], pa.string())], columns.missing_cells(name)
    for (column,) in columns.contents.read([columns.place(name)], False):
        pieces.append(numbers.cleaned(column, na).drop_null())
        if sum(map(len, pieces)) >= MOST_CELLS:
            break
    return pa.concat_arrays(pieces)[:MOST_CELLS]


def _warn_of_labelled(columns: FileColumns, numeric: list[str]) -> None:
    """Stata and SAS do not say which variables are nominal. With two values it does not matter."""
    labelled = (name for name in numeric if name in columns.contents.maybe_nominal)
    if names := [name for name in labelled if len(columns.head(name).drop_null().unique()) > 2]:
        warn(
            f"Used as numbers, though their values have labels: {listing(map(repr, names), 20)}. "
            "If a column holds categories, name it as categorical (--categorical)."
        )


def _others(columns: FileColumns, taken: set[str]) -> list[str]:
    """The columns without a role. One that has no name is an index or a blank margin."""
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


def _why_unused(columns: FileColumns, name: str) -> str | None:
    contents = columns.contents
    if name == contents.weight:
        return WEIGHT
    if name in contents.nominal:
        return "codes of categories"
    return IDENTIFIER if name in contents.row_labels else _why_not_numbers(columns, name)


def _identifiers(columns: FileColumns, numeric: list[str]) -> list[str]:
    # This test is quicker than reading a column as numbers, and rules out most.
    names = [name for name in numeric if not numbers.starts_with_fractions(columns.head(name))]
    n = columns.contents.n
    read_top = functools.cache(functools.partial(_read_top, columns, names))

    @functools.cache
    def mark_of_all() -> str | None:
        """An id such as 4.343 does not show it."""
        return numbers.decimal_mark(columns.head(name)[: numbers.MARK_ROWS] for name in numeric)

    def values(name: str, count: int) -> Floats:
        head = columns.head(name)
        needs_more = count > FIRST_ROWS and len(head) < min(count, n)
        pieces = read_top(count).get(name) if needs_more else None
        cells, mark = pa.concat_arrays(pieces or [head])[:count], columns.file.decimal
        if mark is None and numbers.has_mark(cells):
            mark = numbers.decimal_mark([cells[: numbers.MARK_ROWS]]) or mark_of_all()
        return numbers.numbers_or_nan(cells, mark)

    return [name for name in names if identifies_rows(name, functools.partial(values, name), n)]


def _why_not_numbers(columns: FileColumns, name: str) -> str | None:
    if name in columns.contents.unreadable:
        return _UNREADABLE
    head, na = columns.head(name), columns.missing_cells(name)
    share = numbers.numeric_share(head, na)
    if np.isnan(share):  # the first rows are empty, so read further
        batches = columns.contents.read([columns.place(name)], False)
        shares = (numbers.numeric_share(column, na) for (column,) in batches)
        share = next((each for each in shares if not np.isnan(each)), np.nan)
    if np.isnan(share):
        return _EMPTY
    if share < 0.5:
        return NOT_NUMERIC
    if numbers.has_leading_zeros(head):
        return "codes with leading zeros"
    return "codes, some with letters" if share <= 0.9 and _holds_codes(head, na) else None


def _holds_codes(head: pa.Array, na: Sequence[str]) -> bool:
    """Whether digits mix with many different texts. A few texts are mistakes or missing values."""
    cells = {cell.strip() for cell in head.drop_null().unique().to_pylist()} - {"", *na}
    others = [cell for cell in cells if not cell.isdecimal()]
    has_fractions = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in others)
    return len(others) >= 5 and not has_fractions


def _read_top(columns: FileColumns, names: list[str], count: int) -> dict[str, list[pa.Array]]:
    """About `count` rows of the columns that may be ids, in one pass over the file."""
    names = [name for name in names if _has_no_repeats(columns.head(name))]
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
