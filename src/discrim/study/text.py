"""How numbers, names and tables are written as text."""

import math
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

WIDTH = 100  # of a printed page, in characters
_SMALLEST_P = 1e-300  # below this the tail probabilities underflow


def as_text(name: Any) -> str:
    """A user's name or label, with a space in place of each control or invalid character."""
    text = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text)


def p_value(p: float) -> str:
    if p < _SMALLEST_P:
        return f"<{_SMALLEST_P:.0e}"
    return f"{p:.4f}" if p >= 1e-4 else f"{p:.1e}"


def number(value: float) -> str:
    """Five significant digits, in any units."""
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.4e}"
    return f"{value:,.{max(4 - math.floor(math.log10(abs(value))), 0)}f}"


_STYLES: dict[str, Callable[[float], str]] = {
    "number": number,
    "fixed": lambda value: f"{value:z,.3f}",
    "share": lambda value: f"{value:z.1%}",
    "count": lambda value: f"{value:,.0f}" if value == round(value) else number(value),
    "p": p_value,
}


def cell(value: Any, style: str) -> str:
    if style == "text":
        return "" if value is None or value != value else as_text(value)
    if style == "flag":
        return "yes" if value else ""
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    return _STYLES[style](value)


def aligned(rows: Sequence[Sequence[str]], styles: Sequence[str], labels: int) -> str:
    """A table for a terminal. Row 0 has the headings, and `labels` columns label the rows."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def padded(text: str, j: int) -> str:
        spaces = " " * (widths[j] - _width(text))
        return text + spaces if styles[j] == "text" else spaces + text

    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n\n".join(
        "\n".join("  ".join(padded(row[j], j) for j in panel).rstrip() for row in rows)
        for panel in _panels(widths, labels)
    )


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(unicodedata.combining(c) > 0 for c in text)


def _panels(widths: Sequence[int], labels: int) -> Iterator[list[int]]:
    """The columns in groups that fit the page, each with the row labels."""
    panel = list(range(labels))
    for column in range(labels, len(widths)):
        if len(panel) > labels and sum(widths[j] + 2 for j in [*panel, column]) > WIDTH:
            yield panel
            panel = list(range(labels))
        panel.append(column)
    yield panel
