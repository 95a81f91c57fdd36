"""Distances between objects. After a change of coordinates, each metric is a simple one."""

import numpy as np
from scipy.spatial.distance import cdist

from ..inference.within_between import unshrunk_model
from ..rows.scatter import scatter
from ..runtime.arrays import Floats
from ..runtime.errors import DiscrimError, Names, first
from ..runtime.parallel import blocks, in_order

METRICS = "euclidean", "cityblock", "hamming", "mahalanobis", "correlation", "abs_correlation"
EUCLIDEAN = "euclidean", "mahalanobis"


def coordinates(objects: Floats, metric: str, weights: Floats | None, names: Names) -> Floats:
    """The coordinates for `condensed`. `names.classes` are the names of the objects."""
    if weights is not None and metric not in ("euclidean", "cityblock", "hamming"):
        raise DiscrimError(f"The {metric} distance takes no weights.")
    if metric == "mahalanobis":
        return _whitened(objects, names)
    if metric.endswith("correlation"):
        if (constant := np.ptp(objects, axis=1) == 0).any():
            name = first(constant) if names.classes is None else names.classes[first(constant)]
            raise DiscrimError(f"{name!r} is constant, so it has no correlations.")
        centred = (objects - objects.mean(axis=1, keepdims=True)) / np.ptp(objects, axis=1)[:, None]
        return np.asarray(centred / np.linalg.norm(centred, axis=1, keepdims=True))
    if weights is None or metric == "hamming":
        return objects
    return np.asarray(objects * (np.sqrt(weights) if metric == "euclidean" else weights))


def _whitened(objects: Floats, names: Names) -> Floats:
    """Whitened by the total covariance, with the same rank policy as the rules."""
    n, p = objects.shape
    if n <= p + 1:
        raise DiscrimError(f"Mahalanobis distances are all equal: {n} objects in {p} dimensions.")
    s = scatter(objects, np.zeros(n, np.intp), 1, pooled=True)
    model = unshrunk_model(s, names._replace(classes=None), one_class_is_enough=True)
    return np.asarray((objects - model.origin) @ model.whiteners[0][:, model.kept])


def _between(these: Floats, those: Floats, metric: str, weights: Floats | None) -> Floats:
    if metric.endswith("correlation"):
        r = these @ those.T
        return np.asarray(np.maximum(1 - (np.abs(r) if metric.startswith("abs") else r), 0))
    if metric == "hamming":  # SciPy gives the share of mismatches, not their count
        total = these.shape[1] if weights is None else weights.sum()
        return np.asarray(cdist(these, those, "hamming", w=weights) * total)
    return np.asarray(cdist(these, those, "cityblock" if metric == "cityblock" else "euclidean"))


def condensed(points: Floats, metric: str, weights: Floats | None) -> Floats:
    """The upper triangle, row after row, as SciPy stores it."""
    n = len(points)
    distances = np.empty(n * (n - 1) // 2)

    def fill(rows: slice) -> None:
        block = _between(points[rows], points[rows.start :], metric, weights)
        for i, row in enumerate(block, rows.start):
            start = i * (2 * n - i - 1) // 2
            distances[start : start + n - i - 1] = row[i - rows.start + 1 :]

    pieces = blocks(slice(0, n), max(2**18 // n, 32))
    list((map if metric.endswith("correlation") else in_order)(fill, pieces))  # BLAS has threads
    return distances
