"""The arithmetic of a query, from the table's cells to the label and the posteriors.

A step maps aliases to expressions of the step before it. `x{j}` is a centred cell. For class c,
`s{c}` is its score, `e{c}` its odds against the likeliest class, and `m{c}` the value to maximize
if costs or distances decide.

PostgreSQL stops a whole query when one product overflows or underflows. So the first step limits
the sizes of cells to a range in which no later step can do either.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..rows.score_function import ScoreFunction
from ..runtime.arrays import Floats
from .formula import Formula
from .sql_text import identifier, joined, literal, number

Step = dict[str, str]

_GROUP = 16  # how many values one expression compares: its length grows with their square
# Two limits on coefficient times cell. Sums of the squares of such terms stay within range.
_LARGEST_TERM = 1e150
_NEGLIGIBLE = 1e-50
_LARGEST_CELL = 1e300


def _largest_coefficients(formula: Formula) -> Floats:
    """The size of each column's largest coefficient; 0 if the rule does not use the column."""
    functions = filter(None, [formula.scores, formula.nearness])
    return np.asarray(np.max([np.abs(f.matrices).max(axis=(0, 2)) for f in functions], axis=0))


def centred(formula: Formula, names: Sequence[str]) -> dict[str, str]:
    """Expressions for x0, x1, ... from the columns of the table `t`."""
    coefficients, missing = _largest_coefficients(formula).tolist(), formula.missing_ranges
    outputs = {}
    for j, name in enumerate(names):
        read = _read_through_text if formula.maybe_boolean[j] else _read_directly
        x, is_number = read(f"t.{identifier(name)}")
        limit, value = _LARGEST_CELL, "0e0"
        if coefficients[j]:
            limit = min(_LARGEST_TERM / len(names) / coefficients[j], limit)
            value = _minus_origin(x, formula.scores.origin[j], _NEGLIGIBLE / coefficients[j])
        # NaN is not below the limit: these databases put it above every number.
        bounded = f"ABS({x}) < 1e{math.floor(math.log10(limit))}"
        for ends in missing.get(j, ()):
            low, high = (number(end) for end in np.clip(ends, -_LARGEST_CELL, _LARGEST_CELL))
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


class Calculation(NamedTuple):
    steps: dict[str, Step]
    label: str  # this and the posteriors are expressions of the last step
    posteriors: list[str]


def calculation(formula: Formula) -> Calculation:
    least = _largest_coefficients(formula) * _NEGLIGIBLE
    scores = _scores(formula.scores, "s", least)
    utilities = {} if formula.nearness is None else _scores(formula.nearness, "m", least)
    # A score need not use every column, but this sum is NULL if any cell is.
    complete = joined([f"x{j}" for j in range(len(least))])
    steps = {"scores": scores | utilities | {"complete": complete}}
    steps |= _to_greatest("best", scores, [*scores, *utilities], "complete")
    odds = {f"e{alias[1:]}": _odds(alias) for alias in scores}
    if utilities:
        steps["odds"] = odds | _kept([*utilities, "best"])
    elif formula.scores.costs is not None:
        steps["odds"] = odds | _kept(["best"])
        utilities = _savings(formula.scores.costs, odds)
        steps["savings"] = _kept([*odds, "best"]) | utilities
    else:
        steps["odds"] = odds | {"label": _label(formula, scores, "best")}

    label, total = "label", joined(list(odds))
    if utilities:
        steps |= _to_greatest("top", utilities, [*odds, *utilities], "best")
        label = _label(formula, utilities, "top")
    if len(odds) > _GROUP:  # otherwise each posterior would repeat a long sum
        steps["total"] = _kept(odds) | {"label": label, "total": total}
        label, total = "label", "total"
    numerators = [f"e{c}" if f"e{c}" in odds else "0e0" for c in range(len(formula.labels))]
    return Calculation(steps, label, [f"{numerator} / {total}" for numerator in numerators])


def _kept(aliases: Iterable[str]) -> Step:
    return {alias: alias for alias in aliases}


def _scores(function: ScoreFunction, prefix: str, least: Floats) -> Step:
    """One expression for each class whose score is not minus infinity.

    Coefficients up to `least` are left out: they change no result, and could underflow.
    """

    def combination(coefficients: Floats, constant: float) -> str:
        used = np.flatnonzero(np.abs(coefficients) > least)
        terms = [f"{number(coefficients[j])} * x{j}" for j in used]
        return joined([*terms, number(constant if abs(constant) > _NEGLIGIBLE else 0)])

    def score(c: int) -> str:
        if function.points is None:
            return combination(function.matrices[0, :, c], function.bias[c])
        axes = zip(function.matrices[c % len(function.matrices)].T, function.points[c], strict=True)
        squares = joined([f"POWER({combination(axis, -centre)}, 2)" for axis, centre in axes])
        return f"{number(function.scale)} * {squares} + {number(function.bias[c])}"

    return {f"{prefix}{c}": score(int(c)) for c in np.flatnonzero(np.isfinite(function.bias))}


def _odds(score: str) -> str:
    """PostgreSQL raises an error where EXP underflows."""
    return f"CASE WHEN {score} - best < -7e2 THEN 0e0 ELSE EXP({score} - best) END"


def _savings(costs: Floats, odds: Step) -> Step:
    """Minus the expected cost of each decision, up to a factor."""
    sizes = np.abs(costs[costs != 0])
    # The least odds are 1e-304. Their products with these costs neither underflow nor overflow.
    if len(sizes) and (sizes.min() < 1e-15 or sizes.max() > 1e300):
        costs = np.ldexp(costs, 990 - np.frexp(sizes.max())[1])
        costs = np.where(np.abs(costs) < 1e-15, 0, costs)
    return {
        f"m{c}": joined([f"{number(-column[int(alias[1:])])} * {alias}" for alias in odds])
        for c, column in enumerate(costs.T)
    }


def _to_greatest(result: str, values: Step, kept: list[str], needed: str) -> dict[str, Step]:
    """Steps that give the greatest value, or NULL if `needed` is NULL.

    They find the maximum of each group of values, and repeat that on the maxima. The databases
    share no function for it: SQLite has MAX, and the others have GREATEST.
    """
    remaining, steps = list(values), dict[str, Step]()
    while len(remaining) > _GROUP:
        level = f"{result}{len(steps) + 1}"
        starts = range(0, len(remaining), _GROUP)
        maxima = {f"{level}_{i}": _greatest(remaining[i : i + _GROUP]) for i in starts}
        steps[level] = _kept([*kept, needed]) | maxima
        remaining = list(maxima)
    greatest = f"CASE WHEN {needed} IS NOT NULL THEN {_greatest(remaining)} END"
    return steps | {result: _kept(kept) | {result: greatest}}


def _greatest(values: list[str]) -> str:
    cases = ""
    for i, value in enumerate(values[:-1]):
        wins = joined([f"{value} >= {other}" for other in values[i + 1 :]], "AND")
        cases += f" WHEN {wins} THEN {value}"
    return f"CASE{cases} ELSE {values[-1]} END" if cases else values[0]


def _label(formula: Formula, values: Iterable[str], greatest: str) -> str:
    """The label of the first class whose value is `greatest`, or NULL if `greatest` is NULL."""
    cases = (f"WHEN {alias} THEN {literal(formula.labels[int(alias[1:])])}" for alias in values)
    return f"CASE {greatest} {' '.join(cases)} END"
