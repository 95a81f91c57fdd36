"""The plots of a study. Each draws on given axes and returns its caption."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.ndimage import find_objects
from scipy.special import chdtri

from ...normal.estimates import class_covariances
from ...normal.fit_rule import fit_rule
from ...normal.rule_spec import RuleSpec
from ...runtime.errors import DiscrimError
from ..analysis import Analysis
from .palette import GREY, MOST_IN_LEGEND, colour, label, legend, marker

_HALO = [withStroke(linewidth=3, foreground="white")]
_MOST_NAMED = 6  # more names than this would cover each other, so the legend gives them
_QUANTILES = 0.05, 0.25, 0.5, 0.75, 0.95
_MOST_VARIABLES, _MOST_BOXES, _MOST_FUNCTIONS = 20, 48, 4


def _chosen_variables(a: Analysis, most: int) -> tuple[Any, str]:
    """Those that differ most between the groups, in the table's order."""
    strength = np.nan_to_num(a.anova.eta_squared, nan=-1)
    chosen = np.sort([j for j in np.argsort(-strength)[:most] if strength[j] >= 0]).astype(int)
    if not len(chosen):
        raise DiscrimError("Every variable is constant.")
    cut = len(strength) > most
    return chosen, f" The {len(chosen)} of {len(strength)} variables with the largest F." * cut


def _name_centroids(ax: Axes, a: Analysis, points: Any) -> None:
    for code, (name, point) in enumerate(zip(a.groups, points, strict=True)):
        ax.plot(*point, marker(code), ms=9, color=colour(code), mec="black", zorder=4)
        if len(a.groups) <= _MOST_NAMED:
            ax.annotate(
                label(name), point, (0, -9), textcoords="offset points", ha="center", va="top",
                weight="bold", path_effects=_HALO, zorder=5,
            )  # fmt: skip


def _axis_name(a: Analysis, i: int) -> str:
    return f"function {i + 1} ({a.functions.shares[i]:.0%})"


def _plane_of(scores: Any) -> Any:
    """The first two scores; with one function, a second of 0."""
    return np.column_stack([scores, np.zeros(len(scores))])[:, :2]


def plane(a: Analysis, ax: Axes) -> str:
    if len(a.function_names) < 2:
        raise DiscrimError("There is only one function, so no plane: see the score histograms.")
    sample = a.plotted
    scores, dense = a.casewise.scores[sample.rows, :2], len(sample.rows) > 500
    style: dict[str, Any] = {"ms": 3 if dense else 5, "alpha": 0.45 if dense else 0.75, "mew": 0}
    turn = np.linspace(0, 2 * np.pi, 100)
    circle = np.array([np.cos(turn), np.sin(turn)]) * chdtri(2, 0.05) ** 0.5
    for code, covariance in enumerate(class_covariances(a.scores).matrices[:, :2, :2]):
        points = scores[sample.codes == code].T
        ax.plot(*points, marker(code), color=colour(code), rasterized=dense, **style)
        roots, axes = np.linalg.eigh(covariance)
        ellipse = (axes * np.sqrt(np.abs(roots))) @ circle + a.functions.centroids[code, :2, None]
        ax.plot(*ellipse, color=colour(code), lw=1.2)
    ungrouped = ax.plot(
        *scores[sample.codes < 0].T, "x", color="black", ms=6, zorder=6, rasterized=dense
    )
    _name_centroids(ax, a, a.functions.centroids[:, :2])
    legend(ax, a.groups, [(ungrouped[0], "no group")] * bool((sample.codes < 0).any()))
    ax.set(xlabel=_axis_name(a, 0), ylabel=_axis_name(a, 1))
    ax.set_aspect("equal", "datalim")
    return (
        "Cases, centroids, and ellipses that would hold 95% of each normal group." + sample.remark
    )


def _borders(grid: Any, codes: Any) -> Any:
    """The outlines of all the territories, as one line with a NaN between its pieces.

    Each is traced in the box that holds it, as the whole grid for each would take gigabytes.
    """
    pieces = [np.empty((0, 2))]
    for code, box in enumerate(find_objects(codes + 1)):
        if box is None:
            continue
        box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
        x, y = np.moveaxis(grid[box], -1, 0)
        for outline in contour_generator(x, y, codes[box] == code).lines(0.5):
            pieces += [np.asarray(outline), np.full((1, 2), np.nan)]
    return np.concatenate(pieces)


def territories(a: Analysis, ax: Axes) -> str:
    width = min(len(a.function_names), 2)
    spec = RuleSpec(
        not a.quadratic, a.rule.priors, a.rule.costs, a.settings.shrinkage if a.quadratic else None
    )
    rule = fit_rule(a.scores.with_columns(range(width)), spec, a.names._replace(columns=None))
    centroids = _plane_of(a.functions.centroids)
    margin = 3 + np.ptp(centroids, axis=0) / 10
    low, high = centroids.min(axis=0) - margin, centroids.max(axis=0) + margin
    grid = np.stack(np.meshgrid(*np.linspace(low, high, 600).T), axis=-1)
    codes = rule.classify(grid.reshape(-1, 2)[:, :width]).reshape(grid.shape[:2])
    colours = ListedColormap([colour(code) for code in range(len(a.groups))])
    ax.imshow(
        codes, colours, vmin=-0.5, vmax=len(a.groups) - 0.5, alpha=0.3, origin="lower",
        extent=(low[0], high[0], low[1], high[1]), aspect="auto", interpolation="nearest",
    )  # fmt: skip
    ax.plot(*_borders(grid, codes).T, color="white", lw=1.2, scalex=False, scaley=False)
    _name_centroids(ax, a, centroids)
    legend(ax, a.groups)
    ax.set_xlabel(_axis_name(a, 0))
    ax.set_ylabel(_axis_name(a, 1) if width == 2 else "")
    ax.yaxis.set_visible(width == 2)
    exact = width == len(a.function_names) and not a.quadratic
    if a.nonparametric or a.settings.robust:
        return f"Where the classical rule would choose each group; the {a.rule_name} rule differs."
    return "Where each group is chosen, with the priors and costs." + (
        "" if exact else " The map goes by these scores alone; the rule itself uses more."
    )


def score_histograms(a: Analysis, ax: Axes) -> str:
    name, fitted = _axis_name(a, 0), a.cases.fitted
    scores = a.casewise.scores[:, 0]
    used = scores[a.cases.used]
    edges = np.histogram_bin_edges(
        used, int(np.clip(2 * (len(used) / len(a.groups)) ** 0.5, 12, 80))
    )
    for code in range(len(a.groups)):
        mine = fitted.codes == code
        weights = None if fitted.weights is None else fitted.weights[mine]
        heights = np.histogram(used[mine], len(edges) - 1, (edges[0], edges[-1]), True, weights)[0]
        ax.stairs(
            heights / heights.max() * 0.9 + code,
            edges,
            baseline=code,
            fill=True,
            color=colour(code),
        )
    names = list(map(label, a.groups))
    if len(ungrouped := scores[a.plotted.rows[a.plotted.codes < 0]]):
        ax.plot(ungrouped, np.full(len(ungrouped), len(names) + 0.3), "|", color="black", ms=12)
        names.append("no group")
    ax.set_yticks(np.arange(len(names)) + 0.3, names)
    ax.set_xlabel(name)
    return "Scores on the first function, each group scaled to the same height."


def _boxes(ax: Axes, a: Analysis, values: Any, names: list[str]) -> None:
    """A cluster of boxes for each column of `values`, whose rows are the plotted sample's."""
    sample, k = a.plotted, len(a.groups)
    for code in range(k):
        mine = sample.codes == code
        weights = None if a.cases.weights is None else a.cases.weights[sample.rows[mine]]
        method = "linear" if weights is None else "inverted_cdf"
        ends = np.quantile(values[mine], _QUANTILES, 0, method=method, weights=weights)  # type: ignore[call-overload]
        places, width = np.arange(len(names)) + (code + 0.5 - k / 2) * 0.8 / k, min(0.65 / k, 0.2)
        ax.vlines(places, ends[0], ends[4], color=colour(code), lw=1)
        ax.bar(places, ends[3] - ends[1], width, ends[1], color=colour(code), zorder=2)
        ax.hlines(ends[2], places - width / 2, places + width / 2, color="white", lw=1.5, zorder=3)
    _name_ticks(ax, names)
    ax.use_sticky_edges = False
    legend(ax, a.groups)


def _name_ticks(ax: Axes, names: list[str]) -> None:
    slanted = (max(map(len, names)) + 1) * len(names) > 50
    style: dict[str, Any] = (
        {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    )
    ax.set_xticks(range(len(names)), names, **style)
    ax.set_xlim(-0.5, len(names) - 0.5)


_BOXES = "Medians, quartiles, and whiskers from the 5th to the 95th percentile."


def score_boxes(a: Analysis, ax: Axes) -> str:
    names = a.function_names[:_MOST_FUNCTIONS]
    _boxes(ax, a, a.casewise.scores[a.plotted.rows, : len(names)], names)
    ax.set_ylabel("score")
    return _BOXES + a.plotted.remark


def variable_boxes(a: Analysis, ax: Axes) -> str:
    chosen, remark = _chosen_variables(a, max(_MOST_BOXES // len(a.groups), 1))
    values = (a.plotted.X - a.description.total_mean)[:, chosen] / a.description.total_sd[chosen]
    _boxes(ax, a, values, [label(a.variables[j]) for j in chosen])
    ax.set_ylabel("standard deviations from the mean")
    return _BOXES + remark + a.plotted.remark


def profiles(a: Analysis, ax: Axes) -> str:
    chosen, remark = _chosen_variables(a, _MOST_VARIABLES if len(a.groups) <= _MOST_NAMED else 10)
    values = a.everything.deviations()[:, chosen] / a.description.total_sd[chosen]
    ax.axhline(0, color=GREY, lw=0.6)
    for code, profile in enumerate(values):
        ax.plot(profile, marker=marker(code), color=colour(code), lw=1.2, ms=5)
    _name_ticks(ax, [label(a.variables[j]) for j in chosen])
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
    cut = len(values) > len(chosen)
    return (
        "How the variables go with the functions." + f" The largest {len(chosen)} are shown." * cut
    )


def confusion(a: Analysis, ax: Axes) -> str:
    result, names = a.validation, list(map(label, a.groups))
    shares = result.confusion / result.counts[:, None]
    ax.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if len(names) <= MOST_IN_LEGEND:
        for i, j in itertools.product(range(len(names)), repeat=2):
            text = f"{shares[i, j]:.0%}" if shares[i, j] >= 0.005 else "·" * bool(shares[i, j])
            ax.text(
                j,
                i,
                text,
                ha="center",
                va="center",
                color="white" if shares[i, j] > 0.55 else "black",
            )
        _name_ticks(ax, names)
        ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="assigned", ylabel="true group")
    return f"Where each group's cases go, by {a.validation_name}."


def gains(a: Analysis, ax: Axes) -> str:
    found, share = a.gains, a.rule.priors[a.groups.index(a.target)]
    ax.plot([0, share, 1], [0, 1, 1], ":", color=GREY, label="perfect")
    ax.plot([0, *found.fraction], [0, *found.gain], color=colour(0), lw=2, label="this rule")
    ax.plot([0, 1], [0, 1], "--", color=GREY, lw=1, label="chance")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower right", frameon=False)
    return _by_rank(a, ax, f"share of {label(a.target)} found")


def lift(a: Analysis, ax: Axes) -> str:
    ax.plot(a.gains.fraction, a.gains.lift, color=colour(0), lw=2)
    ax.axhline(1, ls="--", color=GREY, lw=1)
    ax.set_ylim(bottom=0)
    return _by_rank(a, ax, f"lift for {label(a.target)}")


def _by_rank(a: Analysis, ax: Axes, ylabel: str) -> str:
    ax.set(xlabel="top share of cases", ylabel=ylabel, xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return f"Cases ranked by their posterior from {a.validation_name}."


def steps(a: Analysis, ax: Axes) -> str:
    if a.search is None or not (path := a.search.steps):
        raise DiscrimError("The search made no step.")
    criterion = a.search.settings["criterion"]
    ax.plot([step.criterion for step in path], "o-", color=colour(0))
    if len(path) <= 30:
        _name_ticks(
            ax, [("− " if s.action == "remove" else "+ ") + label(s.variable) for s in path]
        )
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlabel("steps after the first")
    ax.set_ylabel("Wilks' lambda" if criterion == "wilks" else criterion)
    return "The criterion after each step, as variables enter (+) and leave (−)."


def chi_square(a: Analysis, ax: Axes) -> str:
    sample, df = a.plotted, a.rule.dimensions
    for code in range(len(a.groups)):
        rows = sample.rows[sample.codes == code]
        rows = rows[np.argsort(a.casewise.distances[rows, code])]
        weights = np.ones(len(rows)) if a.cases.weights is None else a.cases.weights[rows]
        expected = chdtri(df, 1 - (np.cumsum(weights) - weights / 2) / weights.sum())
        style: dict[str, Any] = {"ms": 4, "mew": 0, "alpha": 0.7, "rasterized": len(rows) > 200}
        ax.plot(
            expected, a.casewise.distances[rows, code], marker(code), color=colour(code), **style
        )
    ax.axline((0, 0), slope=1, color=GREY, lw=1)
    legend(ax, a.groups)
    ax.set(xlabel=f"chi-square quantile, {df} df", ylabel="D² to the case's own group")
    return "Normal groups follow the line. Points far above it are outliers." + sample.remark


def _of_tree(name: str) -> Callable[[Analysis, Axes], str]:
    def draw(a: Analysis, ax: Axes) -> str:
        assert a.tree is not None
        ids = a.cases.ids if len(a.tree) == len(a.cases.ids) else a.cases.ids[a.cases.codes >= 0]
        return a.tree.draw(name, ax, len(a.groups), ids)

    return draw


class Plot(NamedTuple):
    section: str
    title: str
    draw: Callable[[Analysis, Axes], str]


PLOTS = {
    "dendrogram": Plot("Clusters", "Dendrogram", _of_tree("dendrogram")),
    "heights": Plot("Clusters", "Merge distance by step", _of_tree("heights")),
    "profiles": Plot("Description", "Group profiles", profiles),
    "variable_boxes": Plot("Description", "The variables by group", variable_boxes),
    "steps": Plot("Selection", "The stepwise path", steps),
    "chi_square": Plot("Normality", "Chi-square plot of the distances", chi_square),
    "plane": Plot("Canonical functions", "The first discriminant plane", plane),
    "score_histograms": Plot("Canonical functions", "Score histograms", score_histograms),
    "score_boxes": Plot("Canonical functions", "The scores by group", score_boxes),
    "loadings": Plot("Canonical functions", "Structure loadings", loadings),
    "territories": Plot("Classification", "Territorial map", territories),
    "confusion": Plot("Classification", "Confusion matrix", confusion),
    "gains": Plot("Classification", "Gains", gains),
    "lift": Plot("Classification", "Lift", lift),
}


def plots_of(a: Analysis) -> dict[str, Plot]:
    """Those that apply to this study."""
    absent = ["steps"] * (a.cases.search is None) + ["gains", "lift"] * (len(a.groups) != 2)
    absent += ["dendrogram", "heights"] * (a.tree is None)
    return {name: plot for name, plot in PLOTS.items() if name not in absent}
