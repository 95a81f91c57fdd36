"""A rule as one SQL query, in the part of the language that databases share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.form import Form
from ..core.status import DiscrimError
from ..data.loading import as_names
from .formula import Formula

_WIDEST = 1600  # PostgreSQL's limit on the columns of a row; SQLite's is 2,000
_MOST_TERMS = 500_000


def to_sql(
    model: Any,
    table: str | Sequence[str] = "customers",
    ids: str | Sequence[str] = (),
    *,
    columns: Sequence[str] | None = None,
    materialized: bool = True,
) -> str:
    """A SELECT that gives the `ids`, `predicted` and `p_<class>` for each row of a table.

    It runs in DuckDB, PostgreSQL and SQLite. A row with a NULL gets NULL results.

    Parameters
    ----------
    table
        Its name, or `(schema, name)`. All names are quoted, so their case matters.
    columns
        The table's names for the model's columns. By default the model's own, or else x0, x1, ...
    materialized
        Keeps the database from expanding each step into the next, which can take very long. Turn
        it off for one that does not know `AS MATERIALIZED`.
    """
    formula, ids = Formula.of(model), as_names(ids)
    parts, k = formula.parts, len(formula.labels)
    names = parts.names or [f"x{j}" for j in parts.places]
    if columns is not None:
        if len(columns) != parts.width:
            raise DiscrimError(f"columns needs {parts.width} names; got {len(columns)}.")
        names = [columns[j] for j in parts.places]
    if (
        max(len(names), 2 * k + 2) + len(ids) > _WIDEST
        or max(formula.scores.matrices.size, k * k) > _MOST_TERMS
    ):
        raise DiscrimError(
            f"The query would be too large: the limits are {_WIDEST:,} columns at a step, and "
            f"{_MOST_TERMS:,} coefficients. Export to ONNX instead."
        )
    source = ".".join(map(_name, [table] if isinstance(table, str) else table))
    carried = [f"id{i}" for i in range(len(ids))]
    inputs = {alias: f"t.{_name(name)}" for alias, name in zip(carried, ids, strict=True)}
    steps = {"centred": inputs | _centred(names, formula.scores.origin)}
    for step, outputs in _steps(formula).items():
        steps[step] = {alias: alias for alias in carried} | outputs
    results = dict(zip(map(_name, ids), carried, strict=True)) | _results(formula)
    if len(results) < len(ids) + 1 + k:
        raise DiscrimError("An id has the name of one of the results.")
    # The steps' names are long so that they do not hide the user's table.
    sources = [f"{source} AS t", *(f"discrim_{step}" for step in steps)]
    keyword = "AS MATERIALIZED" if materialized else "AS"
    clauses = [
        f"discrim_{step} {keyword if i else 'AS'} (\n{_select(outputs, sources[i])}\n)"
        for i, (step, outputs) in enumerate(steps.items())
    ]
    return "WITH " + ",\n".join(clauses) + "\n" + _select(results, sources[-1])


def _select(outputs: dict[str, str], source: str) -> str:
    items = (value if value == alias else f"{value} AS {alias}" for alias, value in outputs.items())
    return "SELECT\n  " + ",\n  ".join(items) + f"\nFROM {source}"


def _centred(names: Sequence[Any], origin: Any) -> dict[str, str]:
    """SQLite would read a misspelt bare name as text, and any text as 0. Neither gets through."""
    cells = [f"t.{_name(name)}" for name in names]
    casts = [f"CAST({cell} AS DOUBLE PRECISION)" for cell in cells]
    return {
        f"x{j}": f"CASE WHEN {x} = {cell} OR ABS({x}) > 9e15 THEN {x} - {_number(centre)} END"
        for j, (cell, x, centre) in enumerate(zip(cells, casts, origin, strict=True))
    }


def _steps(formula: Formula) -> dict[str, dict[str, str]]:
    scores, p = _scores(formula.scores, "s"), len(formula.scores.origin)
    nearness = {} if formula.nearness is None else _scores(formula.nearness, "m")
    kept = {alias: alias for alias in nearness}
    # 0 times a NULL, a NaN or an infinity is not 0, so this marks every incomplete row.
    whole = f"{_sum([f'x{j}' for j in range(p)])} * 0e0"
    best = f"CASE WHEN whole = 0e0 THEN {_best(list(scores), list(scores))} END"
    odds = {
        f"e{alias[1:]}": f"CASE WHEN {alias} - best < -7e2 THEN 0e0 ELSE EXP({alias} - best) END"
        for alias in scores
    }
    steps = {
        "scores": scores | nearness | {"whole": whole},
        "best": {alias: alias for alias in scores} | kept | {"best": best},
        "odds": odds | kept,
    }
    if (costs := formula.scores.costs) is not None:
        risks = {
            f"m{c}": _sum([f"{_number(-column[int(e[1:])])} * {e}" for e in odds])
            for c, column in enumerate(costs.T)
        }
        steps["risks"] = {alias: alias for alias in odds} | risks
    return steps


def _results(formula: Formula) -> dict[str, str]:
    live = np.flatnonzero(np.isfinite(formula.scores.bias))
    total, prefix, choices = _sum([f"e{c}" for c in live]), "e", live
    if formula.nearness is not None:
        prefix, choices = "m", np.flatnonzero(np.isfinite(formula.nearness.bias))
    elif formula.scores.costs is not None:
        prefix, choices = "m", np.arange(len(formula.labels))
    label = _best([f"{prefix}{c}" for c in choices], [_literal(formula.labels[c]) for c in choices])
    results = {_name("predicted"): f"CASE WHEN {total} > 0e0 THEN {label} END"}
    for c, name in enumerate(formula.labels):
        results[_name(f"p_{name}")] = f"{f'e{c}' if c in live else '0e0'} / {total}"
    return results


def _scores(form: Form, prefix: str) -> dict[str, str]:
    """One expression for each class whose score is not minus infinity."""

    def combination(coefficients: Any, constant: float) -> str:
        terms = [f"{_number(a)} * x{j}" for j, a in enumerate(coefficients) if a]
        return _sum([*terms, _number(constant)])

    def score(c: int) -> str:
        if form.points is None:
            return combination(form.matrices[0, :, c], form.bias[c])
        axes = zip(form.matrices[c % len(form.matrices)].T, form.points[c], strict=True)
        squares = _sum([f"POWER({combination(axis, -centre)}, 2)" for axis, centre in axes])
        return f"{_number(form.scale)} * {squares} + {_number(form.bias[c])}"

    return {f"{prefix}{c}": score(int(c)) for c in np.flatnonzero(np.isfinite(form.bias))}


def _best(merits: list[str], outcomes: list[str]) -> str:
    """The outcome of the first greatest merit."""
    cases = ""
    for i, merit in enumerate(merits[:-1]):
        beats = _joined([f"{merit} >= {other}" for other in merits[i + 1 :]], "AND")
        cases += f" WHEN {beats} THEN {outcomes[i]}"
    return f"CASE{cases} ELSE {outcomes[-1]} END" if cases else outcomes[0]


def _sum(terms: list[str]) -> str:
    return _joined(terms, "+")


def _joined(terms: list[str], operator: str) -> str:
    """In nested groups, as databases limit how deep an expression may be."""
    if len(terms) > 16:
        size = -(-len(terms) // 8)
        terms = [_joined(terms[i : i + size], operator) for i in range(0, len(terms), size)]
    return f"({f' {operator} '.join(terms)})"


def _number(value: float) -> str:
    """With an exponent, which makes it a float and not a decimal."""
    text = repr(float(value))
    text = text if "e" in text else text + "e0"
    return f"({text})" if text.startswith("-") else text


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise DiscrimError(f"SQL cannot hold the null character in {text!r}.")
    return mark + text.replace(mark, mark * 2) + mark


def _name(name: Any) -> str:
    return _quoted(str(name), '"')


def _literal(label: Any) -> str:
    if isinstance(label, bool):
        return str(label).upper()
    if isinstance(label, int | float) and math.isfinite(label):
        return repr(label)
    return _quoted(str(label), "'")
