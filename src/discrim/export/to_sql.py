"""A model as one SQL query."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..data.loading import as_names
from ..runtime.errors import DiscrimError, listing
from .formula import Formula
from .sql_columns import column_steps
from .sql_dialects import Dialect, dialect_named
from .sql_steps import calculation
from .sql_text import confusable, kept, select

_WIDEST = 1600  # PostgreSQL's limit on the columns of a row; SQLite's is 2,000
_MOST_TERMS = 500_000
_LONG_QUERY = 5_000  # characters. PostgreSQL compiles a shorter query in about a second


def to_sql(
    model: Any,
    table: str | Sequence[str] = "customers",
    ids: str | Sequence[str] = (),
    *,
    columns: Sequence[str] | Mapping[Any, str] | None = None,
    results: Mapping[str, str] | None = None,
    materialized: bool = True,
    dialect: str | None = None,
) -> str:
    """A SELECT that gives the `ids`, `predicted` and `p_<class>` for each row of a table.

    The model is LDA or QDA, alone or after `Prepare`, `Coder`, `BoxCox` and `Stepwise`. The query
    reads the columns that the model takes. A row gets NULL results if it has a gap that no step
    fills, an infinity, or a value so large that a score could overflow. Names that a database would
    treat as the same, such as `d` and `D`, are refused: rename them with `columns` and `results`.

    Parameters
    ----------
    table
        Its name, or `(schema, name)`. All names are quoted, so in PostgreSQL their case matters.
    columns
        The table's names for the model's columns: all of them in order, or a mapping of those that
        differ, such as `{"D": "D_1"}`. By default the model's own, otherwise x0, x1, ...
    results
        Other names for some results, such as `{"predicted": "segment", "p_A": "p_upper_a"}`.
    materialized
        Keeps the database from expanding each step into the next, which can take very long. Turn
        it off for one that does not know `AS MATERIALIZED`.
    dialect
        By default, one query runs in DuckDB, PostgreSQL and SQLite, and trims only spaces from
        text. With "duckdb", "postgresql" or "sqlite" it trims tabs and line ends too. "mysql",
        "bigquery" and "spark" need the "sql" extra.
    """
    sql = dialect_named(dialect)
    formula, ids = Formula.of(model), [str(name) for name in as_names(ids)]
    path = [table] if isinstance(table, str) else list(table)
    variables = _variables(formula, _table_names(formula, columns), ids, sql)
    headings = _headings(formula, ids, results or {}, sql)
    costs = formula.scores.costs
    if max(formula.scores.matrices.size, 0 if costs is None else costs.size) > _MOST_TERMS:
        raise _too_large()

    carried = [f"id{i}" for i in range(len(ids))]
    inputs = {alias: f"t.{sql.identifier(name)}" for alias, name in zip(carried, ids, strict=True)}
    steps = column_steps(formula, [f"t.{sql.identifier(name)}" for name in variables], sql)
    later, label, posteriors = calculation(formula, sql)
    steps = {
        name: (kept(carried) if i else inputs) | step
        for i, (name, step) in enumerate((steps | later).items())
    }
    final = dict(zip(map(sql.identifier, headings), [*carried, label, *posteriors], strict=True))
    if max(map(len, [*steps.values(), final])) > _WIDEST:
        raise _too_large()

    source = f"{'.'.join(map(sql.identifier, path))} AS t"
    if sum(len(x) for step in [*steps.values(), final] for x in step.values()) > _LONG_QUERY:
        source += sql.in_long_query
    # No step may have the name of the user's table, which it would hide.
    prefix = "step_" if str(path[-1]).lower().startswith("discrim_") else "discrim_"
    clauses = []
    for name, step in steps.items():
        clauses.append(sql.step(prefix + name, select(step, source), materialized))
        source = prefix + name
    return "WITH " + ",\n".join(clauses) + "\n" + select(final, source)


def _table_names(formula: Formula, columns: Sequence[str] | Mapping[Any, str] | None) -> list[str]:
    """The table's name for each of the model's columns, selected or not."""
    width, own = formula.inputs.columns.width, formula.own_names
    if columns is None or isinstance(columns, Mapping):
        return _renamed(own, columns or {}, "columns")
    if len(columns) != width:
        raise DiscrimError(f"columns needs {width} names; got {len(columns)}.")
    return list(map(str, columns))


def _variables(formula: Formula, names: list[str], ids: list[str], sql: Dialect) -> list[str]:
    """The names that the rule reads. A database must not confuse one with another known column."""
    variables = [names[j] for j in formula.inputs.used]
    read = [*variables, *(name for name in ids if name not in variables)]
    if clash := confusable(
        read, sql.ignores_all_case, (name for name in names if name not in read)
    ):
        raise DiscrimError(
            f"{clash} Rename one of these columns in the table or in a view. Then give the new "
            'name as columns={"OLD": "NEW"}, or with the command as --columns OLD=NEW.'
        )
    return variables


def _headings(
    formula: Formula, ids: list[str], results: Mapping[str, str], sql: Dialect
) -> list[str]:
    """The names of the query's own columns."""
    if clash := confusable(ids, sql.ignores_all_case):
        raise DiscrimError(f"{clash} Rename one of these ids in the table or in a view.")
    own = ["predicted", *(f"p_{label}" for label in formula.labels)]
    headings = [*ids, *_renamed(own, results, "results")]
    if clash := confusable(headings, sql.ignores_all_case):
        raise DiscrimError(
            f"{clash} Give a result another name, as "
            'results={"OLD": "NEW"}, or with the command as --results OLD=NEW.'
        )
    return headings


def _renamed(names: Sequence[Any], changes: Mapping[Any, str], parameter: str) -> list[str]:
    names, changes = list(map(str, names)), {str(old): str(new) for old, new in changes.items()}
    if unknown := [old for old in changes if old not in names]:
        known = listing(map(repr, names))
        raise DiscrimError(f"{parameter} renames {unknown[0]!r}, which is not one of {known}.")
    return [changes.get(name, name) for name in names]


def _too_large() -> DiscrimError:
    return DiscrimError(
        f"The query would be too large: the limits are {_WIDEST:,} columns at a step, and "
        f"{_MOST_TERMS:,} coefficients. Export to ONNX instead."
    )
