"""The dendrogram, and the heights of the merges. Each gives its caption."""

from typing import Any

import numpy as np

from ..runtime.arrays import Floats

_SHOWN = 50
_LINE, _CUT = "#0072b2", "#d55e00"


def dendrogram(merges: Floats, count: int, names: Any, ax: Any) -> str:
    from scipy.cluster import hierarchy

    n = len(merges) + 1

    def leaf(node: int) -> str:
        if node >= n:
            return f"({merges[node - n, 3]:,.0f})"
        return str(node if names is None else names[node])[:24]

    shape = hierarchy.dendrogram(merges, _SHOWN, "lastp", no_plot=True, leaf_label_func=leaf)
    for across, up in zip(shape["icoord"], shape["dcoord"], strict=True):
        ax.plot(across, up, color=_LINE, linewidth=1.2)
    places = 5 + 10 * np.arange(len(shape["ivl"]))
    ax.set_xticks(places, shape["ivl"], rotation=90, fontsize="small", parse_math=False)
    ax.set(ylabel="distance", ylim=(0, None))
    if 1 < count < n:
        ax.axhline(merges[n - count - 1 : n - count + 1, 2].mean(), color=_CUT, linestyle="--")
    remark = f" Only the last {_SHOWN} clusters are shown, with their sizes." * (n > _SHOWN)
    return f"The dashed line cuts the tree into {count} clusters.{remark}"


def heights(values: Floats, count: int, ax: Any) -> str:
    steps = np.arange(1, len(values) + 1)[-_SHOWN:]
    ax.plot(steps, values[-_SHOWN:], color=_LINE, marker="o", markersize=3)
    ax.axvline(len(values) - count + 1.5, color=_CUT, linestyle="--")
    ax.set(xlabel="step", ylabel="distance of the merge")
    ax.locator_params("x", integer=True)
    return f"A jump marks a merge of clusters that lie apart. The dashed line leaves {count}."
