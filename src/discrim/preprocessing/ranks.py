"""Ranks, with weights as frequencies."""

import numpy as np

from ..runtime.arrays import Array, Floats, is_foreign, namespace, to_device
from ..runtime.special_functions import at_least, at_most


def mid_ranks(counts: Array) -> Floats:
    """The mean rank of each distinct value, from the counts of the values in increasing order."""
    return np.asarray(np.cumsum(counts) - (counts - 1) / 2)


def rank_table(values: Floats, weights: Floats) -> Floats:
    """Two rows: the distinct values, and their mid-ranks."""
    counts: Array
    if (weights == 1).all():
        distinct, counts = np.unique(values, return_counts=True)
    else:
        distinct, places = np.unique(values, return_inverse=True)
        counts = np.bincount(places, weights)
    return np.array([distinct, mid_ranks(counts)], np.float64)


def ranks_of(values: Array, known: Floats) -> Array:
    """Between two known values the rank is interpolated. Outside them it is the nearest one's."""
    if is_foreign(values):
        return _interpolate(values, *(to_device(row, values) for row in known))
    order = np.argsort(values) if known.shape[1] > 4096 else slice(None)  # for fewer cache misses
    ranks = np.empty(len(values))
    ranks[order] = np.interp(values[order], *known)
    return np.where(np.isnan(values), np.nan, ranks)


def _interpolate(x: Array, knots: Array, heights: Array) -> Array:
    """NumPy's `interp`, which the Array API lacks. NaN stays NaN."""
    xp, last = namespace(x), knots.shape[0] - 1
    x = at_most(at_least(x, knots[0]), knots[last])
    below = at_least(xp.searchsorted(knots, x, side="right") - 1, 0)
    above = at_most(below + 1, last)
    x0, x1, y0, y1 = (xp.take(each, i) for each in (knots, heights) for i in (below, above))
    return y0 + (y1 - y0) * ((x - x0) / xp.where(x1 > x0, x1 - x0, 1.0))
