"""The first steps of a query, from the table's cells to the rule's centred columns.

For source i, `v{i}` is its number, `t{i}` its text, and `k{i}` its level if it makes a block. The
rule's column j is `x{j}`. Until then a gap is NULL, and a cell that is neither a gap nor a usable
number is `_UNUSABLE`, which no step fills.

PostgreSQL stops a whole query when one product overflows or underflows. So these steps limit the
sizes of cells to a range in which no later step can do either.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..data.conventions import Conventions
from ..fitted.monotone import Power
from ..preprocessing.spellings import TRUTH_WORDS
from .derived import Change, Computed, Fill, LookedUp
from .formula import Formula
from .matching import Matching, usual_cases
from .sql_dialects import Dialect
from .sql_steps import LARGEST_TERM, NEGLIGIBLE, distinct_levels, largest_coefficients
from .sql_text import Step, case, kept, number

_LARGEST_CELL = 1e300
_UNUSABLE = "1e300"
_NANS = "nan", "NaN", "-nan"  # a float that is NaN, cast to text


def column_steps(formula: Formula, cells: Sequence[str], dialect: Dialect) -> dict[str, Step]:
    """`cells` has an expression for each source."""
    if not formula.changes_columns:
        return {"centred": _centred_cells(formula, cells, dialect)}
    steps = {"cells": _read(formula, cells, dialect)}
    texts = kept(f"t{i}" for i in formula.matchings)
    computed = {j: x for j, x in formula.columns.items() if isinstance(x, Computed)}
    missing = formula.missing_ranges
    values = {j: _without(f"v{x.source}", missing.get(x.source, ())) for j, x in computed.items()}
    for depth in range(max((len(x.changes) for x in computed.values()), default=0)):
        changes = {j: x.changes[depth] for j, x in computed.items() if depth < len(x.changes)}
        values |= {j: _changed(values[j], change) for j, change in changes.items()}
        if any(isinstance(change, Power) for change in changes.values()):  # too slow to repeat
            steps[f"powers{depth}"] = texts | {f"w{depth}_{j}": x for j, x in values.items()}
            values = {j: f"w{depth}_{j}" for j in values}
    centring = _Centring(formula)
    centred = {f"x{j}": centring.of(j, x) for j, x in values.items()}
    return steps | {"centred": centred | _looked_up(formula, dialect)}


class _Centring:
    def __init__(self, formula: Formula) -> None:
        self.origin = formula.scores.origin.tolist()
        self.coefficients = largest_coefficients(formula).tolist()

    def of(self, j: int, x: str, missing: Sequence[tuple[float, float]] = ()) -> str:
        """Column j from its value. It is NULL for one that is too large or is `missing`."""
        limit, value = _LARGEST_CELL, "0e0"
        if coefficient := self.coefficients[j]:
            limit = min(LARGEST_TERM / len(self.origin) / coefficient, limit)
            value = _minus_origin(x, self.origin[j], NEGLIGIBLE / coefficient)
        # NaN is not below the limit: a database puts it above every number, or compares it false.
        tests = [f"ABS({x}) < 1e{math.floor(math.log10(limit))}"]
        tests += [f"{x} NOT {_between(*ends)}" for ends in missing]
        return f"CASE WHEN {' AND '.join(tests)} THEN {value} END"


def _minus_origin(x: str, origin: float, least: float) -> str:
    """The difference, or 0 if its size is below `least`."""
    difference = f"{x} - {number(origin)}" if origin else x
    if np.spacing(abs(origin)) / 2 >= least:  # no other number lies so near to the origin
        return difference
    return f"CASE WHEN ABS({difference}) < {least:.0e} THEN 0e0 ELSE {difference} END"


def _between(low: float, high: float) -> str:
    return "BETWEEN {} AND {}".format(
        *map(number, np.clip([low, high], -_LARGEST_CELL, _LARGEST_CELL))
    )


def _as_number(formula: Formula, i: int, cell: str, dialect: Dialect) -> tuple[str, str]:
    return (dialect.number_or_boolean if i in formula.maybe_boolean else dialect.number)(cell)


def _centred_cells(formula: Formula, cells: Sequence[str], dialect: Dialect) -> Step:
    """For a rule that takes the sources as they are."""
    centring, missing, step = _Centring(formula), formula.missing_ranges, {}
    for j, cell in enumerate(cells):
        x, is_number = _as_number(formula, j, cell, dialect)
        step[f"x{j}"] = f"CASE WHEN {is_number} THEN {centring.of(j, x, missing.get(j, ()))} END"
    return step


def _read(formula: Formula, cells: Sequence[str], dialect: Dialect) -> Step:
    conventions, step = formula.inputs.columns.conventions or Conventions(), {}
    names = formula.own_names
    for i, (j, cell) in enumerate(zip(formula.inputs.used, cells, strict=True)):
        if i in formula.matchings:
            step[f"t{i}"] = dialect.text(cell)
            continue
        x, is_number = _as_number(formula, i, cell, dialect)
        gaps = ", ".join(map(dialect.literal, ["", *_NANS, *conventions.missing_cells(names[j])]))
        usable = f"CASE WHEN {is_number} THEN CASE WHEN ABS({x}) < {_UNUSABLE} THEN {x} END END"
        unusable = f"CASE WHEN {dialect.text(cell)} NOT IN ({gaps}) THEN {_UNUSABLE} END"
        step[f"v{i}"] = f"COALESCE({usable}, {unusable})"
    return step


def _without(x: str, missing: Sequence[tuple[float, float]]) -> str:
    tests = " AND ".join(f"{x} NOT {_between(*ends)}" for ends in missing)
    return f"CASE WHEN {tests} THEN {x} END" if tests else x


def _changed(x: str, change: Change) -> str:
    if isinstance(change, Fill):
        return f"COALESCE({x}, {number(change.mean)})"
    if isinstance(change, Power):
        return _box_cox(x, change)
    return f"CASE WHEN {x} IS NULL THEN 1e0 WHEN {x} < {_UNUSABLE} THEN 0e0 ELSE {x} END"


def _box_cox(x: str, found: Power) -> str:
    """These databases have no EXPM1, so a power near 0 takes the first terms of its series."""
    shifted = f"{x} + {number(found.shift)}" if found.shift else x
    log = f"(LN({shifted}) - {number(found.log_scale)})" if found.log_scale else f"LN({shifted})"
    power = number(found.power)
    t = f"{power} * {log}"
    if abs(found.power) < 1e-20:
        value = log
    elif abs(found.power) < 1e-4:
        value = f"{log} * (1e0 + {t} / 2e0 * (1e0 + {t} / 3e0 * (1e0 + {t} / 4e0)))"
    else:
        limits = f"WHEN {t} > 6e2 THEN {_UNUSABLE} WHEN {t} < -6e2 THEN {number(-1 / found.power)}"
        value = f"CASE {limits} ELSE (EXP({t}) - 1e0) / {power} END"
    return f"CASE WHEN {x} >= {_UNUSABLE} THEN {x} WHEN {shifted} > 0 THEN {value} END"


def _looked_up(formula: Formula, dialect: Dialect) -> Step:
    """The columns that come from categories, and the level for each block."""
    step = {}
    for j, column in formula.columns.items():
        if isinstance(column, LookedUp):
            centred = (column.values - formula.scores.origin[j]).tolist()
            results = [number(x) if math.isfinite(x) else "NULL" for x in centred]
            matching = formula.matchings[column.source]
            results, _ = dialect.as_floats(results, results[matching.new])
            step[f"x{j}"] = _matched(f"t{column.source}", matching, results, dialect)
    for block in formula.blocks:
        results = ["NULL" if k is None else str(k) for k in distinct_levels(block)]
        matching = formula.matchings[block.source]
        step[f"k{block.source}"] = _matched(f"t{block.source}", matching, results, dialect)
    return step


def _matched(text: str, matching: Matching, results: Sequence[str], dialect: Dialect) -> str:
    """The result for the level of a text."""

    def search(key: str, levels: Mapping[str, int], otherwise: str) -> str:
        return dialect.lookup(
            key, {dialect.literal(x): results[i] for x, i in levels.items()}, otherwise
        )

    texts, found = matching.texts, results[matching.new]
    if matching.spans:
        x, is_number = dialect.number_in(text)
        points = {number(a): results[i] for a, b, i in reversed(matching.spans) if a == b}
        ranges = {f"{x} {_between(a, b)}": results[i] for a, b, i in matching.spans if a < b}
        by_value = dialect.lookup(x, points, case("", ranges, found))
        found = case("", {is_number: by_value}, found)
    if matching.takes_numbers:
        texts = dict.fromkeys(_NANS, matching.gap) | texts
    if all(x.lower() in TRUTH_WORDS for x in matching.seen):  # DuckDB imports these as booleans
        texts = {
            str(TRUTH_WORDS[x.lower()]).lower(): texts[x]
            for x in sorted(matching.seen)
            if x in texts
        } | texts
    # In SQLite, and in PostgreSQL's plainest locale, LOWER knows only A to Z.
    others = ((x, i) for x, i in matching.any_case.items() if not x.isascii())
    texts = {spelling: i for x, i in others for spelling in usual_cases(x)} | texts
    found = search(text, texts, search(f"LOWER({text})", matching.any_case, found))
    return case("", {f"{text} IS NULL": results[matching.gap]}, found)
