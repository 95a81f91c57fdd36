"""Plots in the plane of the first two canonical functions. Each returns its caption."""

from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patheffects import withStroke
from scipy.ndimage import find_objects
from scipy.special import chdtri

from ...normal.estimates import class_covariances
from ...normal.fit_rule import fit_rule
from ...normal.rule_spec import RuleSpec
from ...runtime.arrays import Floats, Indices
from ...runtime.errors import DiscrimError
from ..analysis import Analysis
from .palette import MOST_NAMED, colour, label, legend, marker

_HALO = [withStroke(linewidth=3, foreground="white")]


def _name_centroids(ax: Axes, a: Analysis, points: Floats) -> None:
    for code, (name, point) in enumerate(zip(a.groups, points, strict=True)):
        ax.plot(*point, marker(code), ms=9, color=colour(code), mec="black", zorder=4)
        if len(a.groups) <= MOST_NAMED:
            ax.annotate(
                label(name), point, (0, -9), textcoords="offset points", ha="center", va="top",
                weight="bold", path_effects=_HALO, zorder=5,
            )  # fmt: skip


def axis_name(a: Analysis, i: int) -> str:
    return f"function {i + 1} ({a.functions.shares[i]:.0%})"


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
    ungrouped = scores[sample.codes < 0]
    (crosses,) = ax.plot(*ungrouped.T, "x", color="black", ms=6, zorder=6, rasterized=dense)
    _name_centroids(ax, a, a.functions.centroids[:, :2])
    legend(ax, a.groups, crosses if len(ungrouped) else None)
    ax.set(xlabel=axis_name(a, 0), ylabel=axis_name(a, 1))
    ax.set_aspect("equal", "datalim")
    return f"Cases, centroids, and ellipses that would hold 95% of a normal group.{sample.remark}"


def _borders(grid: Floats, codes: Indices) -> Floats:
    """The outlines of all the territories, as one line with a NaN between its pieces.

    Each is traced in the box that holds it, because the whole grid for each would take gigabytes.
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
    shrinkage = a.settings.shrinkage if a.quadratic else None
    spec = RuleSpec(not a.quadratic, a.rule.priors, a.rule.costs, shrinkage)
    rule = fit_rule(a.scores.with_columns(range(width)), spec, a.names._replace(columns=None))
    centroids = np.pad(a.functions.centroids[:, :2], [(0, 0), (0, 2 - width)])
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
    ax.set_xlabel(axis_name(a, 0))
    ax.set_ylabel(axis_name(a, 1) if width == 2 else "")
    ax.yaxis.set_visible(width == 2)
    if a.settings.robust or not a.settings.is_normal:
        return f"Where the classical rule would choose each group; the {a.rule_name} rule differs."
    caption = "Where each group is chosen, with the priors and costs."
    if a.quadratic or width < len(a.function_names):
        caption += " The map uses only these scores; the rule itself uses more."
    return caption
