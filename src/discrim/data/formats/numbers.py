"""Converting cells to numbers, as people write them: 1234.5, 1,234.5, 1 234,5 or 1.234,5."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...runtime.arrays import Flags, Floats
from ...runtime.errors import DiscrimError
from .contents import Columns, Contents, cast_or_none

Where = Callable[[int], str]  # names a cell, given its place in the batch
MARK_ROWS, _MARK_COLUMNS = 200, 1000  # the decimal mark is first looked for in so many

_THOUSANDS = {".": "[, '\u00a0\u202f\u2019]", ",": "[. '\u00a0\u202f\u2019]"}
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def _pattern(decimal: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}({_THOUSANDS[decimal]}\d{{3}})+)"
    return rf"(?i)^[-+]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf(inity)?)$"


_NUMBER = {mark: _pattern(mark) for mark in ".,"}
_ANY_NUMBER = re.compile("(?i)" + "|".join(p.removeprefix("(?i)") for p in _NUMBER.values()))
_FRACTION = re.compile(r"[.,](?!\d{3}\b)\d*[1-9]\d*\s*$")  # three digits may be thousands


def looks_like_a_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return _ANY_NUMBER.match(cell.strip().replace("−", "-")) is not None


def starts_with_fractions(column: pa.Array) -> bool:
    """A quick test on the first cells. If it returns False, there may still be fractions."""
    cells = column.slice(0, 8).to_pylist()
    if is_text(column):
        return any(cell and _FRACTION.search(cell) for cell in cells)
    return any(isinstance(cell, float) and cell % 1 > 0 for cell in cells)


def is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def cleaned(column: pa.Array, na: Iterable[str]) -> pa.Array:
    cells = pc.replace_substring(pc.utf8_trim_whitespace(column.cast(pa.string())), "−", "-")
    return pc.if_else(pc.is_in(cells, pa.array(["", *na])), None, cells)


def _matches_by_mark(cells: pa.Array) -> list[Flags]:
    """Which cells are numbers with a decimal point, and which with a decimal comma."""
    matches = (pc.match_substring_regex(cells, pattern) for pattern in _NUMBER.values())
    return [match.fill_null(False).to_numpy(zero_copy_only=False) for match in matches]


def numeric_share(column: pa.Array, na: Iterable[str]) -> float:
    """The share of the filled cells that hold numbers; NaN if none is filled."""
    if not is_text(column):
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
        numeric = any(kind(column.type) for kind in kinds)
        return np.nan if column.null_count == len(column) else float(numeric)
    cells = cleaned(column, na).drop_null()
    if not len(cells):
        return np.nan
    if _quick_cast(cells, ".") is not None:
        return 1.0
    share = float(np.mean(np.logical_or(*_matches_by_mark(cells))))
    return 1.0 if share == 0 and cast_or_none(cells, pa.bool_()) is not None else share


def has_leading_zeros(column: pa.Array) -> bool:
    return is_text(column) and _first(column.cast(pa.string()), r"^0\d+$", True) >= 0


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """The mark with which more cells are numbers. None if the mark makes no difference to any."""
    texts = [column.cast(pa.string()) for column in columns if is_text(column)]
    point, comma = _matches_by_mark(cleaned(pa.chunked_array(texts, pa.string()), ()))
    if (point == comma).all():
        return None
    return "." if point.sum() >= comma.sum() else ","


def has_mark(column: pa.Array, marks: str = ".,") -> bool:
    """A quick test on the bytes of a text column. A slice has the bytes of the whole."""
    if not is_text(column):
        return False
    text = (column.cast(pa.string()).buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    return any(mark.encode() in text for mark in marks)


def numbers_or_nan(column: pa.Array, decimal: str | None) -> Floats:
    """NaN for any cell that is not a number."""
    if is_text(column):
        decimal = decimal or "."
        cells = column.cast(pa.string())
        if (column := _quick_cast(cells, decimal)) is None:
            cells = cleaned(cells, ())
            is_number = pc.match_substring_regex(cells, _NUMBER[decimal])
            column = _without_marks(pc.if_else(is_number, cells, None), decimal)
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def as_numbers(column: pa.Array, decimal: str | None, na: Iterable[str], where: Where) -> Floats:
    """The values, with NaN for the cells in `na`. Every other cell must be a number."""
    if is_text(column):
        column = _parse(column.cast(pa.string()), decimal, na, where)
    elif numeric_share(column, ()) == 0:
        raise DiscrimError(f"{where(0)} holds {column.type}, not a number.")
    elif not pa.types.is_floating(column.type):
        column = column.cast(pa.float64(), safe=False)
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _parse(cells: pa.Array, decimal: str | None, na: Iterable[str], where: Where) -> pa.Array:
    if (plain := _quick_cast(cells, decimal)) is not None:
        return plain
    cells = cleaned(cells, na)
    if (plain := _quick_cast(cells, decimal)) is not None:
        return plain
    # A file with types would hold "true" and "false" as booleans, which count as 1 and 0.
    if (booleans := cast_or_none(cells, pa.bool_())) is not None:
        return booleans.cast(pa.float64())
    if decimal is None and (row := _first(cells, _AMBIGUOUS, True)) >= 0:
        raise DiscrimError(
            f"{where(row)} is {cells[row].as_py()!r}, in which the mark may separate decimals or "
            "thousands. Set the decimal option (--decimal) to . or ,"
        )
    decimal = decimal or "."
    if (row := _first(cells, _NUMBER[decimal], False)) >= 0:
        raise DiscrimError(
            f"{where(row)} is {cells[row].as_py()!r}, which is not a number with the decimal mark "
            f"{decimal!r}. Fix it, or name it as missing (--na). If the column holds codes, name "
            "it as categorical, or leave it out by listing the variables to use (--variables)."
        )
    return _without_marks(cells, decimal)


def _without_marks(cells: pa.Array, decimal: str) -> pa.Array:
    cells = pc.replace_substring_regex(cells, _THOUSANDS[decimal], "")
    return pc.replace_substring(cells, ",", ".").cast(pa.float64())


def _quick_cast(cells: pa.Array, decimal: str | None) -> pa.Array | None:
    """The numbers, if Arrow can read them without cleaning. Patterns take ten times as long."""
    if decimal != "." and has_mark(cells, "."):
        return None
    with_points = pc.replace_substring(cells, ",", ".") if decimal == "," else cells
    return cast_or_none(with_points, pa.float64())


def _first(cells: pa.Array, pattern: str, matches: bool) -> int:
    return int(pc.index(pc.match_substring_regex(cells, pattern), matches).as_py())


class DecimalMark:
    """The one decimal mark of a file, found from the columns in use.

    The rows below the first ones are searched only if that is necessary.
    """

    def __init__(self, given: str | None, contents: Contents, places: Sequence[int]) -> None:
        self._contents, self._places = contents, places
        heads = [contents.head[j][:MARK_ROWS] for j in places[:_MARK_COLUMNS]]
        self._mark = given or self._shown_by(heads)
        self._searched = False

    def needed_for(self, columns: Columns) -> str | None:
        """The mark for the next batch. None if no batch needed one yet, or if no cell shows it."""
        if self._mark is None and not self._searched and any(map(has_mark, columns)):
            marks = map(self._shown_by, self._contents.read(self._places, False))
            self._mark = next(filter(None, marks), None)
            self._searched = True
        return self._mark

    def _shown_by(self, columns: Columns) -> str | None:
        """The format's usual mark may decide "4.125", but it never makes "4,125" thousands."""
        texts = [column.cast(pa.string()) for column in columns if has_mark(column)]
        if not texts:
            return None
        if mark := decimal_mark(texts):
            return mark
        has_points = any(has_mark(cells, ".") for cells in texts)
        has_commas = any(_first(cells, r"^\s*[-+]?\d+,\d+\s*$", True) >= 0 for cells in texts)
        return self._contents.decimal if has_points and not has_commas else None
