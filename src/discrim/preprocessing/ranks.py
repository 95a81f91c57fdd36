"""Ranks, with weights as frequencies."""

import numpy as np

from ..runtime.arrays import Array, Floats


def mid_ranks(counts: Array) -> Floats:
    """The mean rank of each distinct value, from the counts of the values in increasing order."""
    return np.asarray(np.cumsum(counts) - (counts - 1) / 2)


def rank_table(values: Floats, weights: Floats) -> Floats:
    """Two rows: the distinct values, and their mid-ranks."""
    if (weights == 1).all():
        distinct, counts = np.unique(values, return_counts=True)
    else:
        distinct, places = np.unique(values, return_inverse=True)
        counts = np.bincount(places, weights)
    return np.array([distinct, mid_ranks(counts)], np.float64)


def ranks_of(values: Floats, known: Floats) -> Floats:
    """Between two known values the rank is interpolated. Outside them it is the nearest one's."""
    order = np.argsort(values) if known.shape[1] > 4096 else slice(None)  # for fewer cache misses
    ranks = np.empty(len(values))
    ranks[order] = np.interp(values[order], *known)
    return np.where(np.isnan(values), np.nan, ranks)
