"""From a table to a tree."""

from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from ..data.inputs import unlabelled_table
from ..rows.scatter import scatter
from ..rows.table import Table
from ..runtime.arrays import Floats, numerical, to_host
from ..runtime.errors import DiscrimError, Names, Status, check_choice
from ..runtime.placement import host_argument
from .distances import EUCLIDEAN, METRICS, condensed, coordinates
from .divisive import divide
from .tree import Tree

LINKAGES = "single", "complete", "average", "centroid", "ward", "divisive"
# All distances are in memory at once, in 6.4 GB at most, unless the linkage needs no matrix.
MOST_OBJECTS, MOST_DIVIDED, MOST_WITHOUT_MATRIX = 40_000, 20_000, 100_000
MOST_ROWS_READ = 2 * MOST_WITHOUT_MATRIX  # a file's row count is an estimate, which may be wrong


@numerical
def cluster(
    X: Any,
    linkage: str = "average",
    metric: str = "euclidean",
    *,
    of: str = "cases",
    weights: Any = None,
    standardize: bool = False,
) -> Tree:
    """Hierarchical clustering of a table's rows, or of its columns.

    Parameters
    ----------
    X
        An array, a frame or a file, with no missing value.
    linkage
        "single" (nearest neighbour), "complete" (farthest neighbour), "average", "centroid" or
        "ward"; or "divisive". Centroid and Ward need a Euclidean or Mahalanobis distance.
    metric
        "euclidean", "cityblock", "hamming" (the count of mismatches), "mahalanobis" (by the total
        covariance), "correlation" (1 - r) or "abs_correlation" (1 - |r|).
    of
        "cases" or "variables".
    weights
        One for each coordinate, as in √Σ w (x - y)². The keys of a mapping are column names.
    standardize
        Whether to give each column mean 0 and variance 1 first. Otherwise units matter.
    """
    check_choice("linkage", linkage, LINKAGES)
    check_choice("metric", metric, METRICS)
    check_choice("of", of, ("cases", "variables"))
    if linkage in ("centroid", "ward") and metric not in EUCLIDEAN:
        raise DiscrimError(
            f"{linkage.capitalize()} linkage averages coordinates, so it cannot take the {metric} "
            'distance. Use "euclidean" or "mahalanobis", or average linkage.'
        )
    table = unlabelled_table(X, MOST_ROWS_READ if of == "cases" else None)
    _check_size(table.n if of == "cases" else table.p, of, linkage, metric)
    table.refuse_bad_cell()
    rows = to_host(table.read_all()).astype(float)
    s = scatter(rows, np.zeros(len(rows), np.intp), 1) if of == "variables" else None
    first_column = rows[:, 0].copy()
    if standardize:
        _, exponents = np.frexp(np.abs(rows).max(axis=0))
        rows /= np.ldexp(0.5, exponents)  # a power of two divides exactly
        sds = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0, ddof=1), np.inf)
        rows = (rows - rows.mean(axis=0)) / sds
    objects = np.ascontiguousarray(rows if of == "cases" else rows.T)
    names = Names(table.names) if of == "cases" else Names(None, table.names)
    weights = None if weights is None else _weights(weights, table, objects.shape[1])
    merges = _merges(coordinates(objects, metric, weights, names), linkage, metric, weights)
    return Tree(merges, linkage, metric, of, table.names, first_column, s)


def _needs_no_matrix(linkage: str, metric: str) -> bool:
    return linkage in ("single", "centroid", "ward") and metric in EUCLIDEAN


def _check_size(n: int, of: str, linkage: str, metric: str) -> None:
    if n < 2:
        raise DiscrimError(f"Clustering needs 2 or more {of}; got {n}.")
    most = MOST_DIVIDED if linkage == "divisive" else MOST_OBJECTS
    most = MOST_WITHOUT_MATRIX if _needs_no_matrix(linkage, metric) else most
    if n > most:
        raise DiscrimError(
            f"{n:,} {of} have {n * (n - 1) // 2:,} distances, or {4 * n * n / 1e9:,.0f} GB of "
            f"memory; the limit for {linkage} linkage is {most:,} {of}. Cluster a sample, and "
            "classify the rest with the rule that analyze fits to the sample."
        )


def _weights(weights: Any, table: Table, count: int) -> Floats:
    if hasattr(weights, "items"):
        by_name, names = dict(weights.items()), table.names or range(table.p)
        if unknown := [name for name in by_name if name not in names]:
            raise DiscrimError(f"weights has the key {unknown[0]!r}, which is not a column.")
        weights = [by_name.get(name, 1) for name in names]
    values = np.asarray(host_argument(weights), float)
    if values.shape != (count,) or not (values.min() >= 0 and 0 < values.max() < np.inf):
        raise DiscrimError(f"weights must be {count} finite numbers, not negative and not all 0.")
    return values


def _merges(points: Floats, linkage: str, metric: str, weights: Floats | None) -> Floats:
    import fastcluster

    n, p = points.shape
    span = np.ptp(points, axis=0).max()
    if metric != "hamming" and not (span == 0 or 1e-140 < span < 1e140):
        raise DiscrimError("The distances overflow or underflow: rescale.", Status.OUT_OF_RANGE)
    if _needs_no_matrix(linkage, metric) and (n > MOST_OBJECTS or p <= 8):
        centred = points if linkage == "single" else points - points[0]
        return np.asarray(fastcluster.linkage_vector(centred, linkage))
    distances = condensed(points, metric, weights)
    if linkage == "divisive":
        return divide(squareform(distances))
    return np.asarray(fastcluster.linkage(distances, linkage, preserve_input=False))
