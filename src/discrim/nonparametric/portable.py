"""The portable definitions of the compiled searches and sums. They run on the queries' device."""

import functools
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from ..runtime.arrays import Array, Floats, Indices, indices, namespace, to_device, to_host
from ..runtime.dtypes import to_indices
from ..runtime.parallel import DEVICE_BLOCK_CELLS, blocks
from ..runtime.special_functions import least_in_rows
from ..runtime.tracing import compiled_whole


def _squared_distances(queries: Array, columns: Array) -> Array:
    """Queries x points, from differences: |q|² + |t|² - 2 q·t would break ties and lose digits."""
    if namespace(queries) is np:
        return cdist(queries, columns.T, "sqeuclidean")
    squares = (queries[:, :1] - columns[0, :]) ** 2
    for j in range(1, queries.shape[1]):
        squares = squares + (queries[:, j : j + 1] - columns[j, :]) ** 2
    return squares


def _query_blocks(queries: Array, n_points: int) -> list[slice]:
    cells = 2**17 if namespace(queries) is np else DEVICE_BLOCK_CELLS // 4
    return blocks(slice(0, queries.shape[0]), cells // n_points)


def nearest(columns: Array, queries: Array, m: int) -> tuple[Floats, Indices]:
    """For each query, the m smallest squared distances and the numbers of their points."""
    measure, parts = compiled_whole(_squared_distances, queries, ()), []
    for rows in _query_blocks(queries, columns.shape[1]):
        parts.append(list(map(to_host, least_in_rows(measure(queries[rows, :], columns), m))))
    squares, found = map(np.concatenate, zip(*parts, strict=True))
    return squares.astype(float), found.astype(np.intp)


def smoother(like: Array, points: Floats, weights: Floats) -> Callable[..., Floats]:
    """A function that gives ln Σ w K for each query. It leaves out the query's `skipped` point."""
    on_device = to_device(points.T, like), to_device(weights, like)
    add_up = functools.partial(compiled_whole(_log_sums, like, (5, 6)), *on_device)

    def smooth(Z: Array, skipped: Array, scale: float, power: int, edge: float) -> Floats:
        skipped = to_indices(skipped, Z)
        pieces = _query_blocks(Z, len(points))
        parts = [add_up(Z[rows, :], skipped[rows], float(scale), power, edge) for rows in pieces]
        return np.concatenate(list(map(to_host, parts))).astype(float)

    return smooth


def _log_sums(
    columns: Array, weights: Array, Z: Array, skipped: Array, scale: float, power: int, edge: float
) -> Array:
    """A point within `edge` of the window's boundary counts as on the boundary."""
    xp = namespace(Z)
    own = skipped[:, None] == indices(columns.shape[1], Z)
    squares = xp.where(own, xp.inf, _squared_distances(Z, columns) * scale)
    if power < 0:
        least = xp.min(squares, axis=1)
        least = xp.where(xp.isinf(least), 0.0, least)
        return xp.log(xp.exp(least[:, None] - squares) @ weights) - least
    inside = 1 - squares > (edge if power else -edge)
    return xp.log(xp.where(inside, (1 - squares) ** power, 0.0) @ weights)
