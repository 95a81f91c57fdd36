"""The cells of a column of categories as text, and what a column of text holds."""

import enum
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..runtime.errors import warn
from ..runtime.parallel import blocks, in_order
from .factors import BLOCK_ROWS, MISSING, factors_of, is_missing
from .labels import Encoded, as_text

MISSING_CELLS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", ".")
FIRST_CELLS = 1000  # the filled cells that decide what a column holds
MOST_CELLS = 2**16  # so many are read before a column is taken for names, as it may be sorted
_FEW = 20
_DATE = re.compile(r"(\d{4}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{4})([T ]\d\d?:\d\d.*)?")
_WITH_UNIT = re.compile(r"-?[$£¥€₹] ?-?\d[\d.,' ]*|-?\d[\d.,' ]*([$£¥€₹%]| [^\W\d]{1,3})")


class Holds(enum.Enum):
    """The value of a kind that cannot be a variable is the reason that the user is given."""

    NUMBERS = enum.auto()
    CATEGORIES = enum.auto()
    NAMES = "identifies the rows"
    DATES = "dates"
    UNITS = "numbers with a unit, which must be removed"


def reads_as_number(cell: Any) -> bool:
    try:
        return float(cell) == float(cell)
    except (TypeError, ValueError):
        return False


def what_text_holds(
    distinct: set[str], count: int, typed: bool, is_number: Callable[[str], bool]
) -> Holds:
    """From the distinct ones of `count` cells. With `typed`, numbers could have been numbers."""
    distinct = distinct.difference(MISSING_CELLS) or distinct
    if not typed and {cell.casefold() for cell in distinct} <= {"true", "false"}:
        return Holds.NUMBERS
    if all(map(_DATE.fullmatch, distinct)):
        return Holds.DATES
    if _are_amounts(distinct, typed, is_number):
        return Holds.NUMBERS
    if len(distinct) > _FEW and all(map(_WITH_UNIT.fullmatch, distinct)):
        return Holds.UNITS
    return Holds.NAMES if len(distinct) > max(0.9 * count, _FEW) else Holds.CATEGORIES


def _are_amounts(distinct: set[str], typed: bool, is_number: Callable[[str], bool]) -> bool:
    """A few words among many numbers are mistakes, which reading the numbers will name."""
    numbers = set(filter(is_number, distinct))
    if any(re.fullmatch(r"0\d+", number) for number in numbers):
        return False
    many, are_digits = len(numbers) > _FEW, all(map(str.isdecimal, numbers))
    if numbers != distinct:
        return many and (len(distinct - numbers) < 5 or not are_digits)
    shortest, longest = min(map(len, numbers)), max(map(len, numbers))
    return not (typed and are_digits) or (many and not shortest == longest >= 4)


def plain_spelling(text: str) -> str:
    """The same for texts that differ only in case, spacing or a final point."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"""[\s_"']|(?<=[^\W\d])-(?=[^\W\d])|\.$""", "", plain)


def warn_of_spellings(column: str, *pair: str) -> None:
    warn(
        f"{column} has both {min(pair)!r} and {max(pair)!r}, which count as different. "
        "If they mean the same, spell them the same."
    )


def texts_of(column: Any) -> Encoded:
    """The classes are the cells as text, in no order. An empty text is missing."""
    if isinstance(column, Encoded):
        return column if column.are_texts else join_texts([column])
    return join_texts(in_order(factors_of(column), blocks(slice(0, len(column)), BLOCK_ROWS)))


def join_texts(parts: Iterable[Sequence[Any]]) -> Encoded:
    """The same for consecutive parts, each of distinct cells and then the rows' places in those."""
    places, pieces = _Places(), []
    for distinct, own, *_ in parts:
        lookup = np.full(len(distinct) + 1, MISSING)
        filled = np.flatnonzero(~is_missing(distinct))
        lookup[filled] = list(map(places.of, _cells(distinct[filled])))
        pieces.append(lookup.astype(np.min_scalar_type(-len(places.texts) - 1)).take(own))
    codes = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
    texts = np.fromiter(places.texts, object, len(places.texts))
    return Encoded(texts, codes, int(np.count_nonzero(codes < 0)), are_texts=True)


def _cells(values: Any) -> Any:
    """A float32 code of 0.1 is the text "0.1", which it would not be as a Python float."""
    return map(float, values.astype(str)) if values.dtype.kind == "f" else values.tolist()


class _Places:
    def __init__(self) -> None:
        self.texts: dict[str, int] = {}

    def of(self, cell: Any) -> int:
        if type(cell) is str and (place := self.texts.get(cell)) is not None:
            return place
        text = as_text(cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell)
        return self.texts.setdefault(text, len(self.texts)) if text else MISSING
