"""The study as one self-contained page."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from ..core.status import DiscrimError
from .analysis import Analysis
from .contents import SECTIONS
from .drawing import as_image
from .formats import cells
from .plots import plots_of
from .result import Result

_MOST_CELLS, _MOST_ROWS, _MOST_COLUMNS = 15_000, 300, 64


def report(a: Analysis, summary: Sequence[str], tables: Mapping[str, Result], title: str) -> str:
    sections = [
        {
            "title": section,
            "id": section.lower().replace(" ", "-"),
            "tables": [_table(key, x) for key, x in tables.items() if x.section == section],
            "plots": [
                _plot(a, key, x.title) for key, x in plots_of(a).items() if x.section == section
            ],
        }
        for section in SECTIONS
    ]
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    filled = [section for section in sections if section["tables"]]
    return pages.get_template("report.html").render(title=title, summary=summary, sections=filled)


def _table(key: str, result: Result) -> dict[str, Any]:
    width = max(min(len(result.columns), _MOST_COLUMNS), 1)
    headings, rows, remark = cells(result, min(_MOST_ROWS, _MOST_CELLS // width), _MOST_COLUMNS)
    labels = len(result.index)
    texts = [True] * labels + [style in ("text", "flag") for style in result.styles]
    shown = {"headings": headings, "rows": rows, "remark": remark, "labels": labels, "texts": texts}
    return {"id": f"table-{key}", "result": result} | shown


def _plot(a: Analysis, name: str, title: str) -> dict[str, Any]:
    try:
        image, caption = as_image(a, name)
    except DiscrimError as error:
        image, caption = "", str(error)
    return {"id": f"plot-{name}", "title": title, "image": image, "caption": caption}
