"""The portable definitions of the compiled searches and sums. They run on the queries' device.

Differences define the results. On a device they are slow, as each column takes a pass over all
pairs. So a matrix product is tried first, and they are used for the queries that it cannot settle.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from ..runtime.arrays import Array, Floats, Indices, namespace, to_device, to_host
from ..runtime.dtypes import to_indices
from ..runtime.parallel import DEVICE_BLOCK_CELLS, blocks
from ..runtime.special_functions import least_in_rows
from ..runtime.tracing import compiled_whole
from .products import (
    Points,
    log_sums_by_product,
    nearest_candidates,
    normal_log_sums,
    run_length,
    without_skipped,
)

Search = Callable[[Array, int], tuple[Floats, Indices]]

_SPARE_CANDIDATES = 8  # so that a few ties need no second search


def _squared_distances(queries: Array, points: Array) -> Array:
    """Queries x points, from differences: |q|² + |t|² - 2 q·t would break ties and lose digits."""
    if namespace(queries) is np:
        return cdist(queries, points, "sqeuclidean")
    squares = (queries[:, :1] - points[:, 0]) ** 2
    for j in range(1, queries.shape[1]):
        squares = squares + (queries[:, j : j + 1] - points[:, j]) ** 2
    return squares


def _by_blocks(work: Callable[[slice], Sequence[Array]], queries: Array, width: int) -> list[Array]:
    """Host arrays of the results for all queries. `work` holds `width` cells for each."""
    cells = 2**17 if namespace(queries) is np else DEVICE_BLOCK_CELLS // 4
    pieces = blocks(slice(0, queries.shape[0]), cells // width)
    parts = [list(map(to_host, work(rows))) for rows in pieces]
    return list(map(np.concatenate, zip(*parts, strict=True)))


def some_queries(queries: Array, rows: Indices) -> Array:
    return namespace(queries).take(queries, to_indices(rows, queries), axis=0)


def searcher(like: Array, points: Floats) -> Search:
    """A function that gives each query's m least squared distances, and their points' numbers."""
    if namespace(like) is np:
        return partial(_nearest_by_differences, points)
    on_device = Points.of(points, like, run_length(len(points)))
    return lambda queries, m: _nearest_by_product(on_device, queries, m, m + _SPARE_CANDIDATES)


def _nearest_by_differences(points: Array, queries: Array, m: int) -> tuple[Floats, Indices]:
    measure = compiled_whole(_squared_distances, queries, ())
    squares, found = _by_blocks(
        lambda rows: least_in_rows(measure(queries[rows, :], points), m), queries, points.shape[0]
    )
    return squares.astype(float), found.astype(np.intp)


def _nearest_by_product(
    points: Points, queries: Array, m: int, count: int
) -> tuple[Floats, Indices]:
    """A query that `count` candidates do not settle gets more of them, and at last all points."""
    n, p = points.coordinates.shape
    if 2 * count > n:
        return _nearest_by_differences(points.coordinates, queries, m)
    search = compiled_whole(nearest_candidates, queries, (2, 3))
    squares, found, sure = _by_blocks(
        lambda rows: search(points, queries[rows, :], m, count), queries, max(n, count * p)
    )
    if len(unsure := np.flatnonzero(~sure)):
        again = some_queries(queries, unsure)
        squares[unsure], found[unsure] = _nearest_by_product(points, again, m, 8 * count)
    return squares.astype(float), found.astype(np.intp)


def smoother(like: Array, points: Floats, weights: Floats) -> Callable[..., Floats]:
    """A function that gives ln Σ w K for each query. It leaves out the query's `skipped` point."""
    xp, weights = namespace(like), to_device(weights, like)
    if xp is np or like.dtype == xp.float32:  # in float32, a product would never be sure
        by_differences = partial(_sums, _log_sums, to_device(points, like), weights)
        return lambda *arguments: by_differences(*arguments)[0].astype(float)
    on_device = Points.of(points, like)

    def smooth(Z: Array, skipped: Indices, *window: float) -> Array:
        logs, sure = _sums(log_sums_by_product, on_device, weights, Z, skipped, *window)
        if len(unsure := np.flatnonzero(~sure)):
            again = some_queries(Z, unsure), skipped[unsure]
            (logs[unsure],) = _sums(_log_sums, on_device.coordinates, weights, *again, *window)
        return logs

    return smooth


def _sums(
    function: Callable[..., tuple[Array, ...]],
    points: Array,
    weights: Array,
    Z: Array,
    skipped: Indices,
    *window: float,
) -> list[Array]:
    """`function` by blocks of queries. `window` is the scale, the power and the edge."""
    add_up, (scale, power, edge) = compiled_whole(function, Z, (5, 6)), window

    def work(rows: slice) -> tuple[Array, ...]:
        own = to_indices(skipped[rows], Z) if (skipped[rows] >= 0).any() else None
        return add_up(points, weights, Z[rows, :], own, float(scale), power, edge)

    return _by_blocks(work, Z, weights.shape[0])


def _log_sums(
    points: Array, weights: Array, Z: Array, skipped: Array, scale: float, power: int, edge: float
) -> tuple[Array]:
    """A point within `edge` of the window's boundary counts as on the boundary."""
    xp = namespace(Z)
    squares = without_skipped(_squared_distances(Z, points) * scale, skipped, xp.inf)
    if power < 0:
        return normal_log_sums(squares, weights)[:1]
    inside = 1 - squares > (edge if power else -edge)
    return (xp.log(xp.where(inside, (1 - squares) ** power, 0.0) @ weights),)
