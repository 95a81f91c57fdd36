"""Bars of the contributions of one row, and of their mean size over many rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from ..runtime.arrays import Floats
from ..study.plots.drawing import on_axes
from ..study.plots.palette import GREY, colour, label
from .ranking import Ranking

MOST_BARS = 15
_FOR, _AGAINST = colour(0), colour(1)


def one_row(ranking: Ranking, base: float, target: Any, against: Any, ax: Axes | None) -> Axes:
    def draw(ax: Axes) -> str:
        amounts, pairs = ranking.amounts, zip(ranking.names, ranking.cells, strict=True)
        names = [f"{label(name)} = {label(own)}" if own else label(name) for name, own in pairs]
        _bars(ax, names, amounts, np.where(amounts > 0, _FOR, _AGAINST), "{:+z.2f}")
        ax.axvline(0, color=GREY, lw=1)
        keys = [Patch(color=_FOR), Patch(color=_AGAINST)]
        ax.legend(keys, [f"for {label(x)}" for x in (target, against)], frameon=False)
        ax.set_xlabel("contribution to the log odds")
        return (
            f"The log odds of {label(target)} against {label(against)} are "
            f"{base + amounts.sum():z.2f}: {base:z.2f} at the training mean, plus these bars."
        )

    return on_axes(draw, ax)


def importance(ranking: Ranking, ax: Axes | None) -> Axes:
    def draw(ax: Axes) -> str:
        _bars(ax, list(map(label, ranking.names)), ranking.amounts, _FOR, "{:.2f}")
        ax.set_xlabel("mean absolute contribution")
        return ranking.title.replace("$", r"\$") + "."

    return on_axes(draw, ax)


def _bars(ax: Axes, names: Sequence[str], amounts: Floats, colours: Any, style: str) -> None:
    bars = ax.barh(range(len(names)), amounts, 0.7, color=colours)
    ax.bar_label(bars, fmt=style, padding=3, fontsize="small", color=GREY)
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.use_sticky_edges = bool((amounts >= 0).all())
    ax.margins(x=0.12)
