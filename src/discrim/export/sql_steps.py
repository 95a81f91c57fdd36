"""The arithmetic of a query, from the centred cells x0, x1, ... to the label and posteriors.

A step maps aliases to expressions of the step before it. For class c, `s{c}` is its score, `e{c}`
its odds against the likeliest class, and `m{c}` the value to maximize if costs or distances decide.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..rows.score_function import ScoreFunction
from ..runtime.arrays import Floats
from .formula import Formula
from .sql_inputs import NEGLIGIBLE, largest_coefficients
from .sql_text import joined, literal, number

Step = dict[str, str]

_GROUP = 16  # how many values one expression compares: its length grows with their square


class Calculation(NamedTuple):
    steps: dict[str, Step]
    label: str  # this and the posteriors are expressions of the last step
    posteriors: list[str]


def calculation(formula: Formula) -> Calculation:
    least = largest_coefficients(formula) * NEGLIGIBLE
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
        steps["merits"] = _kept([*odds, "best"]) | utilities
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
        return joined([*terms, number(constant if abs(constant) > NEGLIGIBLE else 0)])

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


def _to_greatest(
    result: str, values: Iterable[str], kept: list[str], needed: str
) -> dict[str, Step]:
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
