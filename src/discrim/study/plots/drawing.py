"""Plots onto axes, and into the report."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from ...runtime.errors import DiscrimError, quietly
from ..analysis import Analysis
from .palette import fonts
from .plots import plots_of

SIZE = 7.6, 4.4  # inches


def draw(a: Analysis, name: str, ax: Axes) -> str:
    """Draw one plot, and give its caption."""
    plots = plots_of(a)
    if name not in plots:
        raise DiscrimError(f"This study has no plot {name!r}. It has: {', '.join(plots)}.")
    return styled(partial(plots[name].draw, a), ax)


def styled(plot: Callable[[Axes], str], ax: Axes) -> str:
    with quietly():
        caption = plot(ax)
    ax.spines[["top", "right"]].set_visible(False)
    for text in ax.findobj(Text):
        text.set_fontfamily(fonts())
    return caption


def as_image(plot: Callable[[Axes], str], name: str) -> tuple[str, str]:
    """A data address for an SVG, and the caption. Its text stays text, in the reader's fonts."""
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": name, "font.size": 9.5}):
        figure, output = Figure(SIZE, layout="constrained"), io.BytesIO()
        caption = styled(plot, figure.add_subplot())
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the glyphs
            figure.savefig(output, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(output.getvalue()).decode()}", caption
