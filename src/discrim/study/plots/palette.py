"""How groups and names look in plots."""

import functools
from collections.abc import Sequence
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ..text import as_text

# Okabe and Ito's colours, then four of Paul Tol's: both sets are made for colour-blind readers.
# Shapes and labels also distinguish the groups.
_COLOURS = "#0072B2 #E69F00 #009E73 #CC79A7 #D55E00 #56B4E9 #332288 #999933 #882255 #000000 #44AA99"
_MARKERS = "os^DvP<X>p*h"
_WIDER_FONTS = "Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "SimHei"
_LONGEST_NAME = 24
MOST_IN_LEGEND = 20
MOST_NAMED = 6  # more names in a plot would overlap, so only the legend gives them
GREY = "#555555"


def colour(code: int) -> str:
    return _COLOURS.split()[code % len(_COLOURS.split())]


def marker(code: int) -> str:
    return _MARKERS[code % len(_MARKERS)]


def label(name: Any) -> str:
    """A user's name, short enough for a plot, and never read as mathematics."""
    text = as_text(name)
    text = text if len(text) <= _LONGEST_NAME else f"{text[:13]}…{text[-10:]}"
    return text.replace("$", r"\$")


@functools.cache
def fonts() -> list[str]:
    """matplotlib's own font has no Chinese, so also use any installed font that has it."""
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _WIDER_FONTS if name in installed), "sans-serif"]


def legend(ax: Axes, groups: Sequence[Any], ungrouped: Line2D | None = None) -> None:
    if len(groups) > MOST_IN_LEGEND:
        return
    keys = [Line2D([], [], color=colour(c), marker=marker(c), ls="") for c in range(len(groups))]
    names = list(map(label, groups))
    if ungrouped is not None:
        keys.append(ungrouped)
        names.append("no group")
    ax.legend(keys, names, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)


def name_ticks(ax: Axes, names: list[str]) -> None:
    ax.set_xticks(range(len(names)), names)
    if (max(map(len, names)) + 1) * len(names) > 50:
        for text in ax.get_xticklabels():
            text.set(rotation=40, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.5, len(names) - 0.5)
