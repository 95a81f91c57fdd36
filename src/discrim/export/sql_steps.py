"""The arithmetic of a query, from the rule's centred columns to the label and the posteriors.

`x{j}` is a centred column, and `k{i}` the level of a block. For class c, `s{c}` is its score,
`e{c}` its odds against the likeliest class, and `m{c}` the value to maximize if costs or distances
decide.
"""

import collections
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..rows.score_function import ScoreFunction
from ..runtime.arrays import Floats
from .formula import Block, Formula
from .sql_dialects import Dialect
from .sql_text import Step, joined, kept, number

_GROUP = 16  # how many values one expression compares: its length grows with their square
# Two limits on coefficient times cell. Sums of the squares of such terms stay within range.
LARGEST_TERM = 1e150
NEGLIGIBLE = 1e-50


def largest_coefficients(formula: Formula) -> Floats:
    """The size of each column's largest coefficient; 0 if the rule does not use the column."""
    functions = filter(None, [formula.scores, formula.nearness])
    return np.asarray(np.max([np.abs(f.matrices).max(axis=(0, 2)) for f in functions], axis=0))


def distinct_levels(block: Block) -> list[int | None]:
    """For each level, the first one that has the same values, or None if it gets no result."""
    first = dict[bytes, int]()
    return [
        first.setdefault(row.tobytes(), level) if np.isfinite(row).all() else None
        for level, row in enumerate(block.values)
    ]


class Calculation(NamedTuple):
    steps: dict[str, Step]
    label: str  # this and the posteriors are expressions of the last step
    posteriors: list[str]


def calculation(formula: Formula, dialect: Dialect) -> Calculation:
    labels = list(map(dialect.literal, formula.labels))
    scores = _scores(formula, formula.scores, "s", dialect)
    utilities = {} if formula.nearness is None else _scores(formula, formula.nearness, "m", dialect)
    # A score need not use every column, but this sum is NULL if any cell is.
    complete = joined([f"x{j}" for j in formula.columns] + [f"k{x.source}" for x in formula.blocks])
    steps = {"scores": scores | utilities | {"complete": complete}}
    steps |= _to_greatest("best", scores, [*scores, *utilities], "complete")
    odds = {f"e{alias[1:]}": _odds(alias) for alias in scores}
    if utilities:
        steps["odds"] = odds | kept([*utilities, "best"])
    elif formula.scores.costs is not None:
        steps["odds"] = odds | kept(["best"])
        utilities = _savings(formula.scores.costs, odds)
        steps["savings"] = kept([*odds, "best"]) | utilities
    else:
        steps["odds"] = odds | {"label": _label(labels, scores, "best")}

    label, total = "label", joined(list(odds))
    if utilities:
        steps |= _to_greatest("top", utilities, [*odds, *utilities], "best")
        label = _label(labels, utilities, "top")
    if len(odds) > _GROUP:  # otherwise each posterior would repeat a long sum
        steps["total"] = kept(odds) | {"label": label, "total": total}
        label, total = "label", "total"
    numerators = [f"e{c}" if f"e{c}" in odds else "0e0" for c in range(len(labels))]
    return Calculation(steps, label, [f"{numerator} / {total}" for numerator in numerators])


def _scores(formula: Formula, function: ScoreFunction, prefix: str, dialect: Dialect) -> Step:
    """One expression for each class whose score is not minus infinity.

    Negligible numbers are left out: they change no result, and could underflow.
    """
    least = largest_coefficients(formula) * NEGLIGIBLE
    levels = [sorted({k for k in distinct_levels(x) if k is not None}) for x in formula.blocks]

    def constant(value: float) -> str:
        return number(value if abs(value) > NEGLIGIBLE else 0)

    def block_sum(block: Block, own: list[int], coefficients: Floats) -> str:
        sums = list(map(constant, block.sums(function.origin, coefficients)[own].tolist()))
        [(usual, _)] = collections.Counter(sums).most_common(1)
        sums, usual = dialect.as_floats(sums, usual)
        return dialect.lookup(
            f"k{block.source}", dict(zip(map(str, own), sums, strict=True)), usual
        )

    def combination(coefficients: Floats, bias: float) -> str:
        used = np.flatnonzero(np.abs(coefficients) > least).tolist()
        terms = [f"{number(coefficients[j])} * x{j}" for j in used if j in formula.columns]
        terms += [
            block_sum(*pair, coefficients) for pair in zip(formula.blocks, levels, strict=True)
        ]
        return joined([*terms, constant(bias)])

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


def _to_greatest(result: str, values: Step, carried: list[str], needed: str) -> dict[str, Step]:
    """Steps that give the greatest value, or NULL if `needed` is NULL.

    They find the maximum of each group of values, and repeat that on the maxima. The databases
    share no function for it: SQLite has MAX, and the others have GREATEST.
    """
    remaining, steps = list(values), dict[str, Step]()
    while len(remaining) > _GROUP:
        level = f"{result}{len(steps) + 1}"
        starts = range(0, len(remaining), _GROUP)
        maxima = {f"{level}_{i}": _greatest(remaining[i : i + _GROUP]) for i in starts}
        steps[level] = kept([*carried, needed]) | maxima
        remaining = list(maxima)
    greatest = f"CASE WHEN {needed} IS NOT NULL THEN {_greatest(remaining)} END"
    return steps | {result: kept(carried) | {result: greatest}}


def _greatest(values: list[str]) -> str:
    cases = ""
    for i, value in enumerate(values[:-1]):
        wins = joined([f"{value} >= {other}" for other in values[i + 1 :]], "AND")
        cases += f" WHEN {wins} THEN {value}"
    return f"CASE{cases} ELSE {values[-1]} END" if cases else values[0]


def _label(labels: list[str], values: Iterable[str], greatest: str) -> str:
    """The label of the first class whose value is `greatest`, or NULL if `greatest` is NULL."""
    cases = (f"WHEN {alias} THEN {labels[int(alias[1:])]}" for alias in values)
    return f"CASE {greatest} {' '.join(cases)} END"
