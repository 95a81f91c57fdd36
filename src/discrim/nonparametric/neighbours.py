"""The weight of each class among a row's k nearest neighbours, for many k from one search."""

import itertools
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ..runtime.arrays import Array, Floats, Indices, namespace, to_device, to_host
from ..runtime.errors import DiscrimError, Status
from ..runtime.kernels import cpu_kernel
from .portable import Search, searcher, some_queries
from .training_rows import TrainingRows

TIE = 1e-9  # distances that differ by less than this share are equal
LogSums = Callable[[Array, Indices | None], Floats]


class Neighbourhoods:
    """A neighbour counts if the strictly nearer ones weigh less than k. So all tied ones count."""

    def __init__(self, sample: TrainingRows) -> None:
        self.sample = sample

    def __reduce__(self) -> tuple[Any, ...]:
        return Neighbourhoods, (self.sample,)

    @cached_property
    def _index(self) -> "_Index":
        return _Index(self.sample)

    def check(self, k: Any) -> None:
        if not isinstance(k, Integral) or isinstance(k, bool) or int(k) < 1:
            raise DiscrimError(f"n_neighbors must be a whole number, 1 or more; got {k!r}.")
        if int(k) > (n := round(self.sample.weights.sum())):
            message = f"n_neighbors is {k}, but there are only {n} rows (n_samples = {n})."
            raise DiscrimError(message, Status.TOO_FEW_ROWS)

    def width(self, ks: Sequence[int]) -> int:
        """About how many numbers are in memory for each row."""
        return max(len(ks) * self.sample.n_classes, 2 * max(ks), 64)

    def log_sum_function(self, like: Array, n: int, ks: Sequence[int]) -> LogSums:
        """A function from rows to rows x ks x classes logs of the votes.

        For training rows, `own` gives their numbers, and each is left out of its own vote.
        """
        index = self._index
        search = index.search_for(like, n)
        distinct, order = np.unique(ks, return_inverse=True)
        chosen = slice(None) if np.array_equal(distinct, ks) else order

        def log_sums(X: Array, own: Indices | None = None) -> Floats:
            m = int(distinct[-1]) + (1 if own is None else 2)
            rounding = to_host(namespace(X).abs(X) @ to_device(index.rounding, X))[:, None]
            Z = self.sample.metric.coordinates(X)
            votes = index.votes(search, Z, rounding, own, distinct, m)
            return np.asarray(np.log(votes[:, chosen]))

        return log_sums


class _Index:
    """The distinct training rows, ready to search."""

    def __init__(self, sample: TrainingRows) -> None:
        self._removed_weights, self._classes = sample.removed_weights(), sample.n_classes
        firsts, self._places = _distinct(sample)
        self._codes, self._weights = sample.codes[firsts], np.bincount(self._places, sample.weights)
        rows, metric = sample.rows.take(firsts, axis=0).astype(float, copy=False), sample.metric
        self._points = metric.coordinates(rows)
        self._compiled: Search | None = None  # built when it is first needed
        # The rounding error of a distance, for each unit of a row's own values.
        varies = (rows != rows[0]).any(axis=0)
        self.rounding = 2.0**-50 * varies * np.linalg.norm(metric.axes[0], axis=1)

    def search_for(self, like: Array, n_queries: int) -> Search:
        points, (n, p) = self._points, self._points.shape
        if not (kernel := cpu_kernel("nearest", n_queries, n, like=like)):
            return searcher(like, points)
        # A tree's time grows with the dimension, and that of brute force with the points.
        # SciPy builds the tree, and our kernel searches it several times faster than SciPy does.
        if self._compiled is None and n > 50 * 2.6 ** min(p, 40):
            self._compiled = kernel.TreeSearcher(points, KDTree(points, kernel.STRIP).indices)
        self._compiled = self._compiled or kernel.Searcher(points)
        return self._compiled

    def votes(
        self, search: Search, Z: Array, rounding: Floats, own: Array | None, ks: Array, m: int
    ) -> Floats:
        m, classes = min(m, len(self._weights)), self._classes
        squares, found = search(Z, m)
        weights = self._weights[found]
        if own is not None:
            weights -= self._removed_weights[own, None] * (found == self._places[own, None])
        distances, nearer = np.sqrt(squares), np.cumsum(weights, axis=1) - weights
        tied = np.diff(distances, axis=1) <= TIE * distances[:, 1:] + rounding
        if tied.any():
            nearer[:, 1:][tied] = 0
            nearer = np.maximum.accumulate(nearer, axis=1)
        joins = ks.searchsorted(nearer + 1e-9, side="right")  # the first k for which each counts
        n = len(found)
        cells = (joins * classes + self._codes[found]) * n + np.arange(n)[:, None]
        votes = np.bincount(cells.ravel(), weights.ravel(), (len(ks) + 1) * classes * n)
        votes = votes.reshape(-1, classes, n)[:-1]
        for before, these in itertools.pairwise(votes):
            these += before
        votes = np.maximum(votes.transpose(2, 0, 1), 0, order="C")
        unsure = np.flatnonzero(joins[:, -1] < len(ks))
        if len(unsure) and m < len(self._weights):  # points beyond the last one found may count too
            for rows in np.array_split(unsure, min(4, len(unsure))):
                again = some_queries(Z, rows)
                their_own = None if own is None else own[rows]
                votes[rows] = self.votes(search, again, rounding[rows], their_own, ks, 4 * m)
        return np.asarray(votes)


def _distinct(sample: TrainingRows) -> tuple[Indices, Indices]:
    """One row for each point, and each row's point.

    Copies of a row are merged if there are many, so that there are few ties. The points are
    shuffled, because a search through sorted points would replace its best ones at every step.
    """
    rows, rng = sample.rows, np.random.default_rng(0)
    firsts = places = np.arange(len(rows))
    keys = np.sort(np.einsum("ij,j->i", rows, rng.uniform(1, 2, rows.shape[1])))
    if (keys[8:] == keys[:-8]).any():
        cells = np.ascontiguousarray(np.column_stack([rows, sample.codes]))
        records = cells.view(f"V{cells[0].nbytes}")[:, 0]
        _, firsts, places = np.unique(records, return_index=True, return_inverse=True)
    order, back = rng.permutation(len(firsts)), np.empty(len(firsts), np.intp)
    back[order] = np.arange(len(order))
    return firsts[order], back[places]
