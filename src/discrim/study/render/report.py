"""The study as one self-contained page."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jinja2

from ...clustering.tree import Tree
from ...runtime.errors import DiscrimError
from ..analysis import Analysis
from ..plots.drawing import as_image
from ..plots.plots import plots_of
from ..tables.clusters import merges
from ..tables.contents import SECTIONS
from ..tables.result import Result, table
from .formats import cells

_MOST_CELLS, _MOST_ROWS, _MOST_COLUMNS = 15_000, 300, 64


def report(a: Analysis, summary: Sequence[str], tables: Mapping[str, Result], title: str) -> str:
    sections = [
        {
            "title": section,
            "id": section.lower().replace(" ", "-"),
            "tables": [_table(key, x) for key, x in tables.items() if x.section == section],
            "plots": [
                _plot(partial(x.draw, a), key, x.title)
                for key, x in plots_of(a).items()
                if x.section == section
            ],
        }
        for section in SECTIONS
    ]
    return _page(title, summary, sections)


def variables_report(tree: Tree, count: int) -> str:
    """For clusters of variables, which have no discriminant analysis."""
    names, chosen = list(tree.columns or range(len(tree))), tree.representatives(count)
    figures = {
        "cluster": (tree.cut(count), "count"),
        "representative": ([j in chosen for j in range(len(tree))], "flag"),
    }
    tables = {"Clusters": table({"variable": names}, figures), "The last merges": merges(tree)}
    plots = {"dendrogram": "Dendrogram", "heights": "Merge distance by step"}
    section = {
        "title": "Clusters",
        "id": "clusters",
        "tables": [_table(str(i), replace(x, title=t)) for i, (t, x) in enumerate(tables.items())],
        "plots": [
            _plot(partial(tree.draw, key, n_clusters=count), key, t) for key, t in plots.items()
        ],
    }
    summary = f"The {len(tree)} variables fall into {count} clusters, by {tree.linkage} linkage."
    return _page("Clusters of variables", [summary], [section])


def _page(title: str, summary: Sequence[str], sections: list[dict[str, Any]]) -> str:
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


def _plot(draw: Callable[[Any], str], name: str, title: str) -> dict[str, Any]:
    try:
        image, caption = as_image(draw, name)
    except DiscrimError as error:
        image, caption = "", str(error)
    return {"id": f"plot-{name}", "title": title, "image": image, "caption": caption}
