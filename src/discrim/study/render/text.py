"""Tables for a terminal."""

import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from ..tables.result import Result
from .formats import cells

_WIDTH, _ROWS, _COLUMNS = 100, 70, 24


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def _panels(widths: Sequence[int], labels: int) -> Iterator[list[int]]:
    """The columns in groups that fit the page, each with the row labels."""
    panel = list(range(labels))
    for column in range(labels, len(widths)):
        if len(panel) > labels and sum(widths[j] + 2 for j in [*panel, column]) > _WIDTH:
            yield panel
            panel = list(range(labels))
        panel.append(column)
    yield panel


def table_as_text(result: Result) -> str:
    if result.undefined:
        return f"{result.title}\n" + textwrap.fill(f"Undefined. {result.undefined}", _WIDTH)
    headings, rows, remark = cells(result, _ROWS, _COLUMNS)
    widths = [max(map(_width, column)) for column in zip(headings, *rows, strict=True)]
    on_left = [True] * len(result.index) + [style == "text" for style in result.styles]

    def line(row: Sequence[str], panel: Sequence[int]) -> str:
        pads = {j: " " * (widths[j] - _width(row[j])) for j in panel}
        return "  ".join(
            row[j] + pads[j] if on_left[j] else pads[j] + row[j] for j in panel
        ).rstrip()

    rule = ["-" * width for width in widths]
    panels = [
        "\n".join(line(row, panel) for row in [headings, rule, *rows])
        for panel in _panels(widths, len(result.index))
    ]
    notes = textwrap.wrap(f"{result.note} {remark}".strip(), _WIDTH)
    return "\n".join([result.title, "\n\n".join(panels), *notes])


def study_as_text(summary: Sequence[str], tables: Mapping[str, Result]) -> str:
    parts, section = ["SUMMARY", *(textwrap.fill(paragraph, _WIDTH) for paragraph in summary)], ""
    for result in tables.values():
        if not result.detail:
            parts += [result.section.upper()] * (result.section != section)
            parts.append(table_as_text(result))
            section = result.section
    further = ", ".join(key for key, result in tables.items() if result.detail)
    return "\n\n".join([*parts, textwrap.fill(f"Also in study.tables: {further}.", _WIDTH)])
