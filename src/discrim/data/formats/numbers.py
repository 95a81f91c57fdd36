"""Cells to numbers, as people write them: 1234.5, 1,234.5, 1 234,5 or 1.234,5."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...runtime.errors import DiscrimError

GAPS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", ".")
Where = Callable[[int], str]  # names a cell, given its place in the batch

_THOUSANDS = {".": "[, '\u00a0\u202f\u2019]", ",": "[. '\u00a0\u202f\u2019]"}
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def _pattern(decimal: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}({_THOUSANDS[decimal]}\d{{3}})+)"
    return rf"(?i)^[-+]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf(inity)?)$"


_NUMBER = {mark: _pattern(mark) for mark in ".,"}
_ANY_NUMBER = re.compile("(?i)" + "|".join(p.removeprefix("(?i)") for p in _NUMBER.values()))
_FRACTION = re.compile(r"[.,](?!\d{3}\b)\d*[1-9]\d*\s*$")  # three digits may be thousands


def looks_like_a_number(cell: str) -> bool:
    """With either decimal mark."""
    return _ANY_NUMBER.match(cell.strip().replace("−", "-")) is not None


def starts_with_fractions(column: pa.Array) -> bool:
    """A quick test, on the first cells. If it fails, there may still be fractions."""
    cells = column.slice(0, 8).to_pylist()
    if is_text(column):
        return any(cell and _FRACTION.search(cell) for cell in cells)
    return any(isinstance(cell, float) and cell % 1 > 0 for cell in cells)


def is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _cleaned(column: pa.Array, gaps: Iterable[str]) -> pa.Array:
    cells = pc.replace_substring(pc.utf8_trim_whitespace(column.cast(pa.string())), "−", "-")
    return pc.if_else(pc.is_in(cells, pa.array(["", *gaps])), None, cells)


def _readings(cells: pa.Array) -> list[NDArray[np.bool]]:
    """Which cells are numbers with a decimal point, and which with a decimal comma."""
    matches = (pc.match_substring_regex(cells, pattern) for pattern in _NUMBER.values())
    return [match.fill_null(False).to_numpy(zero_copy_only=False) for match in matches]


def numeric_share(column: pa.Array, gaps: Iterable[str]) -> float:
    """The share of the filled cells that hold numbers; NaN if none is filled."""
    if not is_text(column):
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
        numeric = any(kind(column.type) for kind in kinds)
        return np.nan if column.null_count == len(column) else float(numeric)
    cells = _cleaned(column, gaps).drop_null()
    if len(cells) and _plainly(cells, ".") is not None:
        return 1.0
    if not len(cells):
        return np.nan
    share = float(np.mean(np.logical_or(*_readings(cells))))
    return 1.0 if share == 0 and _truth_values(cells) is not None else share


def _truth_values(cells: pa.Array) -> pa.Array | None:
    """1 and 0, if every cell says true or false. A file with types would hold them as booleans."""
    try:
        return cells.cast(pa.bool_()).cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def has_leading_zeros(column: pa.Array) -> bool:
    if not is_text(column):
        return False
    return bool(pc.any(pc.match_substring_regex(column.cast(pa.string()), r"^0\d+$")).as_py())


def decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """The mark by which more cells are numbers. None if no cell is one by only one mark."""
    texts = [column.cast(pa.string()) for column in columns if is_text(column)]
    point, comma = _readings(_cleaned(pa.chunked_array(texts, pa.string()), ()))
    if (point == comma).all():
        return None
    return "." if point.sum() >= comma.sum() else ","


def has_mark(column: pa.Array, marks: str = ".,") -> bool:
    """A quick test on the bytes of a text column. A slice has the bytes of the whole."""
    if not is_text(column):
        return False
    text = (column.cast(pa.string()).buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    return any(mark.encode() in text for mark in marks)


def numbers_or_nan(column: pa.Array, decimal: str | None) -> NDArray[np.float64]:
    """NaN for any cell that is not a number."""
    if is_text(column):
        decimal = decimal or "."
        cells = column.cast(pa.string())
        if (column := _plainly(cells, decimal)) is None:
            cells = _cleaned(cells, ())
            is_number = pc.match_substring_regex(cells, _NUMBER[decimal])
            column = _without_marks(pc.if_else(is_number, cells, None), decimal)
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def as_numbers(
    column: pa.Array, decimal: str | None, gaps: Iterable[str], where: Where
) -> NDArray[Any]:
    """The column's values, with NaN for its gaps. Any other cell that is no number is an error."""
    if is_text(column):
        column = _parse(column.cast(pa.string()), decimal, gaps, where)
    elif numeric_share(column, ()) == 0:
        raise DiscrimError(f"{where(0)} holds {column.type}, not a number.")
    elif not pa.types.is_floating(column.type):
        column = column.cast(pa.float64(), safe=False)
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _parse(cells: pa.Array, decimal: str | None, gaps: Iterable[str], where: Where) -> pa.Array:
    if (plain := _plainly(cells, decimal)) is not None:
        return plain
    cells = _cleaned(cells, gaps)
    if (plain := _plainly(cells, decimal)) is not None:
        return plain
    if (plain := _truth_values(cells)) is not None:
        return plain
    if decimal is None and (row := _first(cells, _EITHER, True)) >= 0:
        raise DiscrimError(
            f"{where(row)} is {cells[row].as_py()!r}, in which the mark may set off decimals or "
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


def _plainly(cells: pa.Array, decimal: str | None) -> pa.Array | None:
    """The numbers, if Arrow reads them as they stand; patterns take ten times as long."""
    if decimal != "." and has_mark(cells, "."):
        return None
    try:
        return (pc.replace_substring(cells, ",", ".") if decimal == "," else cells).cast(
            pa.float64()
        )
    except pa.ArrowInvalid:
        return None


def _first(cells: pa.Array, pattern: str, matches: bool) -> int:
    return int(pc.index(pc.match_substring_regex(cells, pattern), matches).as_py())


def has_commas(columns: Iterable[pa.Array]) -> bool:
    texts = (column.cast(pa.string()) for column in columns if is_text(column))
    return any(_first(cells, r"^\s*[-+]?\d+,\d+\s*$", True) >= 0 for cells in texts)
