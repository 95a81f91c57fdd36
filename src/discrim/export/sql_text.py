"""Numbers, long expressions and names, written so that databases agree."""

from collections.abc import Iterable, Mapping, Sequence

Step = dict[str, str]  # it maps aliases to expressions of the step before it

_NAME_BYTES = 63  # PostgreSQL cuts a longer name


def kept(aliases: Iterable[str]) -> Step:
    return {alias: alias for alias in aliases}


def case(key: str, results: Mapping[str, str], otherwise: str) -> str:
    """The result for the first value that equals `key`; with no key, for the first that is true."""
    branches = [f"WHEN {value} THEN {result}" for value, result in results.items()]
    if not branches:
        return otherwise
    return " ".join(filter(None, ["CASE", key, *branches, "ELSE", otherwise, "END"]))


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


def select(outputs: Step, source: str) -> str:
    items = (value if value == alias else f"{value} AS {alias}" for alias, value in outputs.items())
    return "SELECT\n  " + ",\n  ".join(items) + f"\nFROM {source}"


def confusable(names: Sequence[str], all_case: bool, others: Iterable[str] = ()) -> str | None:
    """A sentence on two names that a database treats as the same, or None if there are none.

    At least one of the two is among `names`. `all_case` ignores case beyond A to Z too.
    """
    seen = {key: name for name in others for key in _comparisons(name, all_case)}
    for name in names:
        for key in _comparisons(name, all_case):
            if (earlier := seen.get(key)) == name:
                return f"The name {name!r} is used twice."
            if earlier is not None:
                return f"The names {earlier!r} and {name!r} {key[0]}."
        seen |= dict.fromkeys(_comparisons(name, all_case), name)
    return None


def _comparisons(name: str, all_case: bool) -> list[tuple[str, bytes]]:
    """For each way to compare names: its description, and the part of this name it compares."""
    whole = name.encode(errors="replace")
    cut = whole[:_NAME_BYTES].decode(errors="ignore").encode()  # it ends with a whole character
    if all_case:
        return [
            (
                "differ only in case, which the database ignores",
                name.lower().encode(errors="replace"),
            )
        ]
    return [
        # Both ignore the case of A to Z only, as `bytes.lower` does.
        ("differ only in case, which DuckDB and SQLite ignore", whole.lower()),
        (f"agree in their first {_NAME_BYTES} bytes, and PostgreSQL ignores the rest", cut),
    ]
