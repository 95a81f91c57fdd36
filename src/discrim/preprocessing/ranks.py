"""Ranks and quantiles, with weights as frequencies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import Floats


def mid_ranks(counts: NDArray[Any]) -> Floats:
    """The mean rank of each of some values in rising order, which occur so many times."""
    return np.asarray(np.cumsum(counts) - (counts - 1) / 2)


def rank_table(values: Floats, weights: Floats) -> Floats:
    """The distinct values, above their mid-ranks."""
    if (weights == 1).all():
        distinct, counts = np.unique(values, return_counts=True)
    else:
        distinct, places = np.unique(values, return_inverse=True)
        counts = np.bincount(places, weights)
    return np.array([distinct, mid_ranks(counts)], np.float64)


def ranks_of(values: Floats, table: Floats) -> Floats:
    """Between two known values the rank is interpolated; beyond them it is the nearer end's."""
    order = np.argsort(values) if table.shape[1] > 4096 else slice(None)  # for the cache's sake
    ranks = np.empty(len(values))
    ranks[order] = np.interp(values[order], *table)
    return np.where(np.isnan(values), np.nan, ranks)


def quantiles(values: Floats, weights: Floats, shares: Sequence[float]) -> NDArray[Any]:
    """Those that NumPy would give if the values were repeated by their weights."""
    order = np.argsort(values)
    ends = np.cumsum(weights[order])
    places = np.asarray(shares) * (ends[-1] - 1)
    whole = np.floor(places)
    below, above = (
        values[order[np.minimum(ends.searchsorted(whole + step, "right"), len(ends) - 1)]]
        for step in (0, 1)
    )
    return np.asarray(below + (places - whole) * (above - below))
