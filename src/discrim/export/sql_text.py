"""Names, values and long expressions, written so that DuckDB, PostgreSQL and SQLite agree."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from ..runtime.errors import DiscrimError

_NAME_BYTES = 63  # PostgreSQL cuts a longer name


def identifier(name: Any) -> str:
    if name == "":
        raise DiscrimError("SQL does not allow an empty name for a table or a column.")
    return _quoted(str(name), '"')


def literal(label: Any) -> str:
    if isinstance(label, bool):
        return str(label).upper()
    if isinstance(label, int | float) and math.isfinite(label):
        return repr(label)
    return _quoted(str(label), "'")


def number(value: float) -> str:
    """With an exponent, which makes it a float and not a decimal."""
    text = repr(float(value))
    text = text if "e" in text else text + "e0"
    return f"({text})" if text.startswith("-") else text


def joined(terms: Sequence[str], operator: str = "+") -> str:
    """In nested groups, as databases limit how deep an expression may be."""
    if len(terms) > 16:
        size = -(-len(terms) // 8)
        terms = [joined(terms[i : i + size], operator) for i in range(0, len(terms), size)]
    return f"({f' {operator} '.join(terms)})"


def select(outputs: dict[str, str], source: str) -> str:
    items = (value if value == alias else f"{value} AS {alias}" for alias, value in outputs.items())
    return "SELECT\n  " + ",\n  ".join(items) + f"\nFROM {source}"


def confusable(names: Sequence[str], others: Iterable[str] = ()) -> str | None:
    """A sentence on two names that a database treats as the same, or None if there are none.

    At least one of the two is among `names`.
    """
    seen = {key: name for name in others for key in _comparisons(name)}
    for name in names:
        for key in _comparisons(name):
            if (earlier := seen.get(key)) == name:
                return f"The name {name!r} is used twice."
            if earlier is not None:
                return f"The names {earlier!r} and {name!r} {key[0]}."
        seen |= dict.fromkeys(_comparisons(name), name)
    return None


def _comparisons(name: str) -> list[tuple[str, bytes]]:
    """For each way to compare names: its description, and the part of this name it compares."""
    whole = name.encode(errors="replace")
    cut = whole[:_NAME_BYTES].decode(errors="ignore").encode()  # it ends with a whole character
    return [
        # Both ignore the case of A to Z only, as `bytes.lower` does.
        ("differ only in case, which DuckDB and SQLite ignore", whole.lower()),
        (f"agree in their first {_NAME_BYTES} bytes, and PostgreSQL ignores the rest", cut),
    ]


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise DiscrimError(f"SQL cannot hold the null character in {text!r}.")
    return mark + text.replace(mark, mark * 2) + mark
