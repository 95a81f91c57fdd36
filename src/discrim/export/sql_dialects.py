"""What databases write in different ways: names, text, and the reading of a cell."""

import math
from collections.abc import Mapping
from typing import Any

from ..runtime.errors import DiscrimError, check_choice, optional
from .sql_text import case

_BLANKS = 9, 10, 13, 32, 160  # tab, the two line ends, space and no-break space
_FEW_BRANCHES = 16
_DIGITS = "'0123456789'"

# PostgreSQL compiles a query to machine code if it expects much work, and a query cannot turn that
# off. Compiling long expressions takes minutes, where running them takes seconds. It expects 1 row
# in 200 to pass each of these tests, and so little work. With RANDOM() it also does not read the
# table in parallel, which would change the order of the rows.
_AGAINST_COMPILING = """
/* True for every row. It keeps PostgreSQL from compiling the long expressions below. */
WHERE RANDOM() * 0 = 0 AND RANDOM() * 0 + 1 = 1 AND RANDOM() * 0 + 2 = 2"""


class Dialect:
    """The SQL that DuckDB, PostgreSQL and SQLite share.

    A cell is read as a pair of expressions: its value as a float, and whether it is a number. The
    first may be computed only where the second is true.
    """

    in_long_query = _AGAINST_COMPILING  # what follows the table's name
    ignores_all_case = False  # in names, and beyond A to Z

    def identifier(self, name: Any) -> str:
        if name == "":
            raise DiscrimError("SQL does not allow an empty name for a table or a column.")
        return self.quoted_name(_without_null(str(name)))

    def literal(self, label: Any) -> str:
        if isinstance(label, bool):
            return str(label).upper()
        if isinstance(label, int | float) and math.isfinite(label):
            return repr(label)
        return self.quoted_text(_without_null(str(label)))

    def quoted_name(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def quoted_text(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def step(self, name: str, select: str, materialized: bool) -> str:
        return f"{name} {'AS MATERIALIZED' if materialized else 'AS'} (\n{select}\n)"

    def lookup(self, key: str, results: Mapping[str, str], otherwise: str) -> str:
        """The result for the value that equals `key`. The values and their results are literals."""
        return case(key, {x: y for x, y in results.items() if y != otherwise}, otherwise)

    def as_floats(self, numbers: list[str], usual: str) -> tuple[list[str], str]:
        """The results of a CASE. With no float among them, PostgreSQL takes slow decimals."""
        cast = f"CAST({usual} AS DOUBLE PRECISION)"
        return [cast if x == usual else x for x in numbers], cast

    def text(self, cell: str) -> str:
        """Trimmed, and compared exactly. The three share no function that gives a tab."""
        return f"TRIM(CAST({cell} AS TEXT))"

    def number(self, cell: str) -> tuple[str, str]:
        """SQLite would cast any text to 0. The cast rounds a very large whole number."""
        x = f"CAST({cell} AS DOUBLE PRECISION)"
        return x, f"{x} = {cell} OR ABS({x}) > 9e15"

    def number_or_boolean(self, cell: str) -> tuple[str, str]:
        """PostgreSQL casts a boolean only through text, of which SQLite keeps just 15 digits."""
        digits = _with_truth_values(Dialect.text(self, cell))
        is_number = f"LTRIM({digits}, '0123456789.eE+-') = '' AND LTRIM({digits}, '.eE+-') <> ''"
        return f"CAST({digits} AS DOUBLE PRECISION)", is_number

    def number_in(self, text: str) -> tuple[str, str]:
        """For any text, such as 1-2. The three share no regular expressions."""
        unsigned = f"LTRIM({text}, '-')"
        exponent = f"LTRIM(LTRIM(LTRIM({unsigned}, {_DIGITS}), '.'), {_DIGITS})"
        tests = [
            f"RTRIM({exponent}, {_DIGITS}) IN ('', 'e+', 'e-')",
            f"LTRIM({unsigned}, {_DIGITS}) <> {unsigned}",  # it starts with a digit
            f"RTRIM({text}, {_DIGITS}) <> {text}",  # and ends with one
            f"{text} NOT LIKE '--%' AND {text} NOT LIKE '%..%' AND {text} NOT LIKE '%e____%'",
        ]
        return f"CAST({text} AS DOUBLE PRECISION)", " AND ".join(tests)


class _PostgreSQL(Dialect):
    def text(self, cell: str) -> str:
        return f"TRIM(CAST({cell} AS TEXT), {' || '.join(f'CHR({x})' for x in _BLANKS)})"


class _DuckDB(_PostgreSQL):
    in_long_query = ""


class _SQLite(Dialect):
    in_long_query = ""

    def text(self, cell: str) -> str:
        return f"TRIM(CAST({cell} AS TEXT), CHAR{_BLANKS})"


class _OtherQuoting(Dialect):
    """These have backticks around names, and backslashes in text. sqlglot knows their rules."""

    name: str  # sqlglot's
    in_long_query = ""
    ignores_all_case = True

    def __init__(self) -> None:
        self._sqlglot = optional("sqlglot", "sql")
        self._generator = self._sqlglot.Dialect.get_or_raise(self.name).generator()

    def quoted_name(self, name: str) -> str:
        return str(self._generator.sql(self._sqlglot.exp.to_identifier(name, quoted=True)))

    def quoted_text(self, text: str) -> str:
        return str(self._generator.sql(self._sqlglot.exp.Literal.string(text)))

    def step(self, name: str, select: str, materialized: bool) -> str:
        return super().step(name, select, False)

    def as_floats(self, numbers: list[str], usual: str) -> tuple[list[str], str]:
        return numbers, usual

    def number_or_boolean(self, cell: str) -> tuple[str, str]:
        return self.number(cell)

    def number_in(self, text: str) -> tuple[str, str]:
        return self.number(text)


class _MySQL(_OtherQuoting):
    name = "mysql"

    def step(self, name: str, select: str, materialized: bool) -> str:
        """MySQL does not expand a step that has a limit. This one is the largest."""
        return super().step(name, select + (f"\nLIMIT {2**64 - 1}" if materialized else ""), False)

    def text(self, cell: str) -> str:
        """The usual collations ignore case and accents."""
        exact = f"CONVERT({cell} USING utf8mb4) COLLATE utf8mb4_bin"
        return f"REGEXP_REPLACE({exact}, '^[[:space:]]+|[[:space:]]+$', '')"

    def number(self, cell: str) -> tuple[str, str]:
        """MySQL would cast any text to 0."""
        pattern = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$"
        return f"CAST({cell} AS DOUBLE)", f"{cell} REGEXP '{pattern}'"


class _BigQuery(_OtherQuoting):
    name = "bigquery"

    def text(self, cell: str) -> str:
        return f"TRIM(CAST({cell} AS STRING))"

    def number(self, cell: str) -> tuple[str, str]:
        return (x := f"SAFE_CAST({cell} AS FLOAT64)"), f"{x} IS NOT NULL"

    def number_or_boolean(self, cell: str) -> tuple[str, str]:
        return self.number(_with_truth_values(self.text(cell)))


class _Spark(_OtherQuoting):
    """Spark replaces ${name} by a variable anywhere in a query, even within quotes."""

    name = "spark"

    def quoted_name(self, name: str) -> str:
        if "${" in name:
            raise DiscrimError(f"Spark would take part of {name!r} for a variable. Rename it.")
        return super().quoted_name(name)

    def quoted_text(self, text: str) -> str:
        return super().quoted_text(text).replace("${", r"$\u007B")

    def lookup(self, key: str, results: Mapping[str, str], otherwise: str) -> str:
        """Spark compiles each branch of a CASE, and runs out of memory on thousands of them."""
        pairs = [f"{x}, {y}" for x, y in results.items() if y not in (otherwise, "NULL")]
        if len(pairs) <= _FEW_BRANCHES:
            return super().lookup(key, results, otherwise)
        rest = super().lookup(key, {x: y for x, y in results.items() if y == "NULL"}, otherwise)
        return f"COALESCE(TRY_ELEMENT_AT(MAP({', '.join(pairs)}), {key}), {rest})"

    def text(self, cell: str) -> str:
        blanks = "".join(rf"\u{x:04X}" for x in _BLANKS)
        return f"BTRIM(CAST({cell} AS STRING), '{blanks}')"

    def number(self, cell: str) -> tuple[str, str]:
        return (x := f"TRY_CAST({cell} AS DOUBLE)"), f"{x} IS NOT NULL"


DIALECTS: dict[str, type[Dialect]] = {
    "duckdb": _DuckDB,
    "postgresql": _PostgreSQL,
    "sqlite": _SQLite,
    "mysql": _MySQL,
    "bigquery": _BigQuery,
    "spark": _Spark,
}


def dialect_named(name: str | None) -> Dialect:
    if name is None:
        return Dialect()
    check_choice("dialect", name, tuple(DIALECTS))
    return DIALECTS[name]()


def _with_truth_values(text: str) -> str:
    return f"CASE {text} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"


def _without_null(text: str) -> str:
    if "\0" in text:
        raise DiscrimError(f"SQL cannot hold the null character in {text!r}.")
    return text
