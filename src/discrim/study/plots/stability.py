"""How far each column of new rows has moved from the training data."""

import numpy as np
from matplotlib.axes import Axes

from ...monitoring.comparison import Comparison
from ...monitoring.stability import MOVED
from .palette import GREY, colour, label

_MOST_BARS = 20


def indices(found: Comparison, ax: Axes) -> str:
    every = found.indices
    bars = [
        (label(found.columns.names[j]), every[j], found.changes[j])
        for j in found.ranking[:_MOST_BARS]
    ]
    places = np.arange(len(bars), dtype=float)
    if not np.isnan(found.score_psi):
        bars.insert(0, ("the score", found.score_psi, found.score_change))
        places = np.append(-1.5, places)
    names, values, changes = zip(*bars, strict=True)
    drawn = ax.barh(places, values, color=[colour(4 if change else 0) for change in changes])
    ax.bar_label(drawn, [f"{x:.2f} {change}" for _, x, change in bars], padding=3, fontsize="small")
    ax.axvline(MOVED.psi, ls="--", color=GREY, lw=1, zorder=0)
    ax.set_yticks(places, names)
    # Above the limit the scale is logarithmic, so that one large index does not hide the others.
    ax.set_xscale("symlog", linthresh=MOVED.psi, linscale=0.7)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="population stability index", xlim=(0, 6 * max(*values, 0.2)))
    ax.invert_yaxis()
    cut = f" The first {_MOST_BARS} of {len(every):,} columns." if len(every) > _MOST_BARS else ""
    return f"New rows against the training data. What has moved is orange, and described.{cut}"
