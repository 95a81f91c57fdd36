"""Plots of how well the rule classifies, and of the search. Each returns its caption."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...runtime.errors import DiscrimError
from ..analysis import Analysis
from .palette import GREY, MOST_IN_LEGEND, colour, label, name_ticks


def confusion(a: Analysis, ax: Axes) -> str:
    result, names = a.validation, list(map(label, a.groups))
    shares = result.confusion / result.counts[:, None]
    ax.imshow(shares, "Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if len(names) <= MOST_IN_LEGEND:
        for (i, j), share in np.ndenumerate(shares):
            if share:
                text = f"{share:.0%}" if share >= 0.005 else "·"
                shade = "white" if share > 0.55 else "black"
                ax.text(j, i, text, ha="center", va="center", color=shade)
        name_ticks(ax, names)
        ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="assigned", ylabel="true group")
    return f"How each group's cases are assigned, by {a.validation_name}."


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
        names = [("− " if s.action == "remove" else "+ ") + label(s.variable) for s in path]
        name_ticks(ax, names)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlabel("steps after the first")
    ax.set_ylabel("Wilks' lambda" if criterion == "wilks" else criterion)
    return "The criterion after each step, as variables enter (+) and leave (−)."
