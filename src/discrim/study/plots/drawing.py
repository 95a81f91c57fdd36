"""Which plots a study has, and how one is drawn on axes or as an image."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import NDArray

from ...clustering.tree import Tree
from ...runtime.errors import quietly
from ..analysis import Analysis
from . import distributions, maps, performance
from .palette import fonts

SIZE = 7.6, 4.4  # inches


class Plot(NamedTuple):
    section: str
    title: str
    draw: Callable[[Axes], str]  # returns the caption


_PLOTS = {
    "profiles": ("Description", "Group profiles", distributions.profiles),
    "variable_boxes": ("Description", "The variables by group", distributions.variable_boxes),
    "steps": ("Selection", "The stepwise path", performance.steps),
    "chi_square": ("Normality", "Chi-square plot of the distances", distributions.chi_square),
    "plane": ("Canonical functions", "The first discriminant plane", maps.plane),
    "score_histograms": ("Canonical functions", "Score histograms", distributions.score_histograms),
    "score_boxes": ("Canonical functions", "The scores by group", distributions.score_boxes),
    "loadings": ("Canonical functions", "Structure loadings", distributions.loadings),
    "territories": ("Classification", "Territorial map", maps.territories),
    "confusion": ("Classification", "Confusion matrix", performance.confusion),
    "gains": ("Classification", "Gains", performance.gains),
    "lift": ("Classification", "Lift", performance.lift),
}


def plots_of(a: Analysis) -> dict[str, Plot]:
    """The plots that apply to this study."""
    plots = {name: Plot(where, title, partial(f, a)) for name, (where, title, f) in _PLOTS.items()}
    if a.cases.search is None:
        del plots["steps"]
    if len(a.groups) != 2:
        del plots["gains"], plots["lift"]
    if a.tree is None:
        return plots
    ids = a.cases.ids if len(a.tree) == len(a.cases.ids) else a.cases.ids[a.cases.codes >= 0]
    return tree_plots(a.tree, len(a.groups), ids) | plots


def tree_plots(tree: Tree, count: int, ids: NDArray[Any] | None = None) -> dict[str, Plot]:
    def draw(name: str, ax: Axes) -> str:
        return tree.draw(name, ax, count, ids)

    titles = {"dendrogram": "Dendrogram", "heights": "Merge distance by step"}
    return {name: Plot("Clusters", title, partial(draw, name)) for name, title in titles.items()}


def styled(draw: Callable[[Axes], str], ax: Axes) -> str:
    """Draw the plot, and return its caption."""
    with quietly():
        caption = draw(ax)
    ax.spines[["top", "right"]].set_visible(False)
    for text in ax.findobj(Text):
        text.set_fontfamily(fonts())
    return caption


def on_axes(draw: Callable[[Axes], str], ax: Axes | None) -> Axes:
    """Draw on these axes or on new ones, with the caption as their title."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    ax.set_title(textwrap.fill(styled(draw, ax), 90), fontsize="small", loc="left")
    return ax


def image_file(draw: Callable[[Axes], object], suffix: str) -> bytes:
    """In the format that has this extension."""
    figure, output = Figure(SIZE, layout="constrained"), io.BytesIO()
    draw(figure.add_subplot())
    figure.savefig(output, format=suffix.lstrip("."), dpi=130)
    return output.getvalue()


def as_image(plot: Plot, name: str) -> tuple[str, str]:
    """A data URL of an SVG, and the caption. Its text stays text, in the reader's fonts."""
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": name, "font.size": 9.5}):
        figure, output = Figure(SIZE, layout="constrained"), io.BytesIO()
        caption = styled(plot.draw, figure.add_subplot())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the glyphs
            figure.savefig(output, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(output.getvalue()).decode()}", caption
