"""The nearest of some points: by a tree, by a kernel, or on the device of the queries."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..runtime.arrays import (
    Array,
    Floats,
    compiled_whole,
    is_foreign,
    least_in_rows,
    namespace,
    to_device,
    to_host,
)
from ..runtime.kernels import cpu_kernel
from ..runtime.parallel import DEVICE_BLOCK_CELLS, blocks

Found = tuple[Floats, NDArray[np.intp]]
Search = Callable[[Array, int], Found]


def squared_distances(queries: Array, columns: Array) -> Array:
    """Queries x points, from differences: |q|² + |t|² - 2 q·t would blur ties and lose digits."""
    if namespace(queries) is np:
        return cdist(queries, columns.T, "sqeuclidean")
    squares = (queries[:, :1] - columns[0, :]) ** 2
    for j in range(1, queries.shape[1]):
        squares = squares + (queries[:, j : j + 1] - columns[j, :]) ** 2
    return squares


def query_blocks(queries: Array, n_points: int) -> list[slice]:
    cells = DEVICE_BLOCK_CELLS // 4 if is_foreign(queries) else 2**17
    return blocks(slice(0, queries.shape[0]), cells // n_points)


class Points:
    """Points to search. Their index is built when it is first needed."""

    def __init__(self, points: Floats) -> None:
        self.points = points
        self._index: Search | None = None

    def search_for(self, like: Array, n_queries: int) -> Search:
        """A function from queries and m to the m least squared distances and their points."""
        n, p = self.points.shape
        if not (kernel := cpu_kernel("nearest", n_queries, n, like=like)):
            columns = to_device(self.points.T, like)
            return lambda queries, m: _portably(columns, queries, m)
        # A tree's time grows with the dimension, and that of brute force with the points.
        # SciPy builds the tree, and our kernel searches it several times faster than SciPy does.
        if self._index is None and n > 50 * 2.6 ** min(p, 40):
            self._index = kernel.TreeSearcher(
                self.points, KDTree(self.points, kernel.STRIP).indices
            )
        self._index = self._index or kernel.Searcher(self.points)
        return self._index


def _portably(columns: Array, queries: Array, m: int) -> Found:
    measure, parts = compiled_whole(squared_distances, queries, ()), []
    for rows in query_blocks(queries, columns.shape[1]):
        parts.append(list(map(to_host, least_in_rows(measure(queries[rows, :], columns), m))))
    squares, found = map(np.concatenate, zip(*parts, strict=True))
    return squares.astype(float), found.astype(np.intp)
