"""How numbers and names are printed, in text, in HTML and in plots."""

import math
import unicodedata
from typing import Any

from ..tables.result import Result

UNDEFINED = "–"
_SMALLEST_P = 1e-300  # below this the tail probabilities underflow


def as_text(name: Any) -> str:
    """A user's name or label, with nothing in it that a terminal or a file would act on."""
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


_STYLES = {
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
        return UNDEFINED
    return f"{'-' * int(value < 0)}∞" if math.isinf(value) else str(_STYLES[style](value))


def cells(
    result: Result, most_rows: int, most_columns: int
) -> tuple[list[str], list[list[str]], str]:
    """The headings and the rows as text, labels first, and a sentence on what did not fit."""
    columns = [*result.index, *result.columns[:most_columns]]
    styles = ["text"] * len(result.index) + list(result.styles)
    texts = [
        [cell(value, style) for value in values[:most_rows]]
        for (_, values), style in zip(columns, styles, strict=False)
    ]
    cut = [
        f"the first {most:,} of {size:,} {kind}"
        for size, most, kind in (
            (len(result), most_rows, "rows"),
            (len(result.columns), most_columns, "columns"),
        )
        if size > most
    ]
    remark = f"Shown: {' and '.join(cut)}. The study's tables hold them all." if cut else ""
    headings = [as_text(heading) for heading, _ in columns]
    return headings, list(map(list, zip(*texts, strict=True))), remark
