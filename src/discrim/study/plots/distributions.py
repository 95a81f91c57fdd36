"""Plots that compare the groups on variables, scores or distances. Each returns its caption."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import chdtri

from ...runtime.arrays import Floats, Indices
from ...runtime.errors import DiscrimError
from ..analysis import Analysis
from .maps import axis_name
from .palette import GREY, MOST_NAMED, colour, label, legend, marker, name_ticks

_QUANTILES = 0.05, 0.25, 0.5, 0.75, 0.95
_BOXES = "Medians, quartiles, and whiskers from the 5th to the 95th percentile."
_MOST_VARIABLES, _MOST_BOXES, _MOST_FUNCTIONS = 20, 48, 4


def _chosen_variables(a: Analysis, most: int, without: Sequence[int] = ()) -> tuple[Indices, str]:
    """The columns that differ most between the groups, in their own order, and a remark."""
    strength = np.nan_to_num(a.anova.eta_squared, nan=-1)
    strength[list(without)], count = -1, len(strength) - len(without)
    chosen = np.sort([j for j in np.argsort(-strength)[:most] if strength[j] >= 0]).astype(int)
    if not len(chosen):
        raise DiscrimError("Every variable is constant.")
    remark = f" The {len(chosen)} of {count} variables with the largest F."
    return chosen, remark if count > most else ""


def score_histograms(a: Analysis, ax: Axes) -> str:
    name = axis_name(a, 0)  # raises if there is no function
    fitted = a.cases.fitted
    scores = a.casewise.scores[:, 0]
    used = scores[a.cases.used]
    bins = int(np.clip(2 * (len(used) / len(a.groups)) ** 0.5, 12, 80))
    edges = np.histogram_bin_edges(used, bins)
    for code in range(len(a.groups)):
        mine = fitted.codes == code
        weights = None if fitted.weights is None else fitted.weights[mine]
        heights = np.histogram(used[mine], bins, (edges[0], edges[-1]), weights=weights)[0]
        tops = heights / heights.max() * 0.9 + code
        ax.stairs(tops, edges, baseline=code, fill=True, color=colour(code))
    names = list(map(label, a.groups))
    if len(ungrouped := scores[a.plotted.rows[a.plotted.codes < 0]]):
        ax.plot(ungrouped, np.full(len(ungrouped), len(names) + 0.3), "|", color="black", ms=12)
        names.append("no group")
    ax.set_yticks(np.arange(len(names)) + 0.3, names)
    ax.set_xlabel(name)
    return "Scores on the first function, each group scaled to the same height."


def _boxes(ax: Axes, a: Analysis, values: Floats, names: list[str]) -> None:
    """A cluster of boxes for each column of `values`, whose rows are the plotted sample's."""
    sample, k = a.plotted, len(a.groups)
    for code in range(k):
        mine = sample.codes == code
        weights = None if a.cases.weights is None else a.cases.weights[sample.rows[mine]]
        method: Any = "linear" if weights is None else "inverted_cdf"
        ends = np.quantile(values[mine], _QUANTILES, 0, method=method, weights=weights)
        places, width = np.arange(len(names)) + (code + 0.5 - k / 2) * 0.8 / k, min(0.65 / k, 0.2)
        ax.vlines(places, ends[0], ends[4], color=colour(code), lw=1)
        ax.bar(places, ends[3] - ends[1], width, ends[1], color=colour(code), zorder=2)
        ax.hlines(ends[2], places - width / 2, places + width / 2, color="white", lw=1.5, zorder=3)
    name_ticks(ax, names)
    ax.use_sticky_edges = False
    legend(ax, a.groups)


def score_boxes(a: Analysis, ax: Axes) -> str:
    names = a.function_names[:_MOST_FUNCTIONS]
    _boxes(ax, a, a.casewise.scores[a.plotted.rows, : len(names)], names)
    ax.set_ylabel("score")
    return _BOXES + a.plotted.remark


def variable_boxes(a: Analysis, ax: Axes) -> str:
    indicators = a.prepared.indicators if a.measured else []
    chosen, remark = _chosen_variables(a, max(_MOST_BOXES // len(a.groups), 1), indicators)
    if indicators:
        remark += " Indicators have no useful quartiles: see the group profiles."
    values = (a.plotted.X - a.description.total_mean)[:, chosen] / a.description.total_sd[chosen]
    _boxes(ax, a, values, [label(a.variables[j]) for j in chosen])
    ax.set_ylabel("standard deviations from the mean")
    return _BOXES + remark + a.plotted.remark


def profiles(a: Analysis, ax: Axes) -> str:
    chosen, remark = _chosen_variables(a, _MOST_VARIABLES if len(a.groups) <= MOST_NAMED else 10)
    values = a.everything.deviations()[:, chosen] / a.description.total_sd[chosen]
    ax.axhline(0, color=GREY, lw=0.6)
    for code, profile in enumerate(values):
        ax.plot(profile, marker=marker(code), color=colour(code), lw=1.2, ms=5)
    name_ticks(ax, [label(a.variables[j]) for j in chosen])
    ax.set_ylabel("standard deviations from the mean")
    legend(ax, a.groups)
    return "Each group's mean on each variable." + remark


def loadings(a: Analysis, ax: Axes) -> str:
    values = np.nan_to_num(a.structure.within[:, :2])
    chosen = np.argsort(-np.abs(values).max(axis=1))[:_MOST_VARIABLES]
    chosen, width = chosen[np.argsort(values[chosen, 0])], values.shape[1]
    for i, shade in enumerate(["#333333", "#AAAAAA"][:width]):
        places = np.arange(len(chosen)) + (width / 2 - 0.5 - i) * 0.35
        ax.barh(places, values[chosen, i], 0.35, color=shade, label=a.function_names[i])
    ax.axvline(0, color=GREY, lw=0.6)
    ax.set_yticks(range(len(chosen)), [label(a.variables[j]) for j in chosen])
    ax.set(xlim=(-1, 1), ylim=(-0.7, len(chosen) - 0.3), xlabel="correlation within groups")
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
    remark = f" The largest {len(chosen)} are shown." if len(values) > len(chosen) else ""
    return "How the variables correlate with the functions." + remark


def chi_square(a: Analysis, ax: Axes) -> str:
    sample, df = a.plotted, a.rule.dimensions
    distances = a.casewise.distances
    for code in range(len(a.groups)):
        rows = sample.rows[sample.codes == code]
        rows = rows[np.argsort(distances[rows, code])]
        weights = np.ones(len(rows)) if a.cases.weights is None else a.cases.weights[rows]
        expected = chdtri(df, 1 - (np.cumsum(weights) - weights / 2) / weights.sum())
        style: dict[str, Any] = {"ms": 4, "mew": 0, "alpha": 0.7, "rasterized": len(rows) > 200}
        ax.plot(expected, distances[rows, code], marker(code), color=colour(code), **style)
    ax.axline((0, 0), slope=1, color=GREY, lw=1)
    legend(ax, a.groups)
    ax.set(xlabel=f"chi-square quantile, {df} df", ylabel="D² to the case's own group")
    return "Normal groups follow the line. Points far above it are outliers." + sample.remark
