"""The first step of a query: each cell as a centred number, or NULL if it cannot be scored.

PostgreSQL stops a whole query when one product overflows or underflows. So the sizes of cells are
limited here, once, to a range in which no later step can do either.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..runtime.arrays import Floats
from .formula import Formula
from .sql_text import identifier, number

# Two limits on coefficient times cell. Sums of the squares of such terms stay within range.
_LARGEST_TERM = 1e150
NEGLIGIBLE = 1e-50
_LARGEST_CELL = 1e300


def largest_coefficients(formula: Formula) -> Floats:
    """The size of each column's largest coefficient; 0 if the rule does not use the column."""
    functions = filter(None, [formula.scores, formula.nearness])
    return np.asarray(np.max([np.abs(f.matrices).max(axis=(0, 2)) for f in functions], axis=0))


def centred(formula: Formula, names: Sequence[str]) -> dict[str, str]:
    """Expressions for x0, x1, ... from the columns of the table `t`."""
    gaps = formula.gaps
    coefficients = largest_coefficients(formula).tolist()
    outputs = {}
    for j, name in enumerate(names):
        read = _read_through_text if formula.maybe_boolean[j] else _read_directly
        x, is_number = read(f"t.{identifier(name)}")
        limit, value = _LARGEST_CELL, "0e0"
        if coefficients[j]:
            limit = min(_LARGEST_TERM / len(names) / coefficients[j], limit)
            value = _minus_origin(x, formula.scores.origin[j], NEGLIGIBLE / coefficients[j])
        # NaN is not below the limit: these databases put it above every number.
        bounded = f"ABS({x}) < 1e{math.floor(math.log10(limit))}"
        for gap in gaps.get(j, ()):
            low, high = (number(end) for end in np.clip(gap, -_LARGEST_CELL, _LARGEST_CELL))
            bounded += f" AND {x} NOT BETWEEN {low} AND {high}"
        outputs[f"x{j}"] = f"CASE WHEN {is_number} THEN CASE WHEN {bounded} THEN {value} END END"
    return outputs


def _minus_origin(x: str, origin: float, least: float) -> str:
    """The difference, or 0 if its size is below `least`."""
    difference = f"{x} - {number(origin)}" if origin else x
    if np.spacing(abs(origin)) / 2 >= least:  # no other number lies so near to the origin
        return difference
    return f"CASE WHEN ABS({difference}) < {least:.0e} THEN 0e0 ELSE {difference} END"


def _read_directly(cell: str) -> tuple[str, str]:
    """The cell as a float, and whether it is a number: SQLite would cast any text to 0."""
    x = f"CAST({cell} AS DOUBLE PRECISION)"
    return x, f"{x} = {cell} OR ABS({x}) > 9e15"  # a larger whole number is rounded by the cast


def _read_through_text(cell: str) -> tuple[str, str]:
    """The same for a cell that may be boolean, which PostgreSQL does not cast to a float.

    This is slower, and SQLite's text keeps only 15 digits, so other columns are read directly.
    """
    text = f"TRIM(CAST({cell} AS TEXT))"
    digits = f"CASE {text} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"
    is_number = f"LTRIM({digits}, '0123456789.eE+-') = '' AND LTRIM({digits}, '.eE+-') <> ''"
    return f"CAST({digits} AS DOUBLE PRECISION)", is_number
