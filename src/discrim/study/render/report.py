"""The study as one self-contained page."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jinja2

from ...clustering.tree import Tree
from ...runtime.errors import DiscrimError
from ..plots.drawing import Plot, as_image, tree_plots
from ..tables.clusters import merges
from ..tables.contents import SECTIONS
from ..tables.result import Result, cells, table

_MOST_CELLS, _MOST_ROWS, _MOST_COLUMNS = 15_000, 300, 64


def report(
    title: str, summary: Sequence[str], tables: Mapping[str, Result], plots: Mapping[str, Plot]
) -> str:
    sections = [
        {
            "title": section,
            "id": section.lower().replace(" ", "-"),
            "tables": [_table(key, x) for key, x in tables.items() if x.section == section],
            "plots": [_plot(key, x) for key, x in plots.items() if x.section == section],
        }
        for section in SECTIONS
        if any(x.section == section for x in tables.values())
    ]
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return pages.get_template("report.html").render(title=title, summary=summary, sections=sections)


def variables_report(tree: Tree, count: int) -> str:
    """The report on clusters of variables, which have no discriminant analysis."""
    names, chosen = list(tree.columns or range(len(tree))), tree.representatives(count)
    figures = {
        "cluster": (tree.cut(count), "count"),
        "representative": ([j in chosen for j in range(len(tree))], "flag"),
    }
    tables = {
        "0": replace(table({"variable": names}, figures), title="Clusters", section="Clusters"),
        "1": replace(merges(tree), title="The last merges", section="Clusters"),
    }
    summary = f"The {len(tree)} variables fall into {count} clusters, by {tree.linkage} linkage."
    return report("Clusters of variables", [summary], tables, tree_plots(tree, count))


def _table(key: str, result: Result) -> dict[str, Any]:
    width = max(min(len(result.columns), _MOST_COLUMNS), 1)
    shown = cells(result, min(_MOST_ROWS, _MOST_CELLS // width), _MOST_COLUMNS)._asdict()
    shown["texts"] = [style in ("text", "flag") for style in shown["styles"]]
    return {"id": f"table-{key}", "result": result, "labels": len(result.index), **shown}


def _plot(name: str, plot: Plot) -> dict[str, str]:
    try:
        image, caption = as_image(plot, name)
    except DiscrimError as error:
        image, caption = "", str(error)
    return {"id": f"plot-{name}", "title": plot.title, "image": image, "caption": caption}
