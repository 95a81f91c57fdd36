"""Searches and kernel sums from one matrix product, each with a test of whether it can be trusted.

With q and t measured from a centre, d² = |q|² + |t|² - 2 q·t. As computed, this differs from the
sum of squared differences by at most γ (|q| + |t|)², where γ = 2 (p + 4) ε. That covers the
centring, the two norms, a product of p + 2 terms in any order, and the differences' own error.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array, Floats, indices, namespace, to_device
from ..runtime.special_functions import at_most, least_in_rows

_TOLERANCE = 1e-10  # for the bound on a log sum's error; the error itself is far smaller


class Points(NamedTuple):
    """Training points on a device."""

    coordinates: Array  # n x p
    centre: Array
    terms: Array  # a column (-2 t, 1, |t|²) for each point

    @classmethod
    def of(cls, points: Floats, like: Array, multiple: int = 1) -> "Points":
        """Infinitely far points are added to `terms`, to make their number a `multiple`."""
        xp, (n, p) = namespace(like), points.shape
        centre = to_device(np.median(points[:: n // 1000 + 1], axis=0), like)
        coordinates = to_device(points, like)
        t = coordinates - centre
        norms = xp.sum(t * t, axis=1, keepdims=True)
        far = to_device(np.tile([0] * (p + 1) + [np.inf], (-n % multiple, 1)), like)
        rows = xp.concat([-2 * t, xp.ones_like(norms), norms], axis=1)
        return cls(coordinates, centre, xp.concat([rows, far]).T)

    def centred(self, queries: Array) -> tuple[Array, Array]:
        """q, and |q|² as a column."""
        q = queries - self.centre
        return q, namespace(q).sum(q * q, axis=1, keepdims=True)

    def product(self, q: Array, constants: Array, factor: float) -> Array:
        """Queries x points values of constant + factor |t|² - 2 q·t."""
        xp = namespace(q)
        return xp.concat([q, constants, xp.ones_like(constants) * factor], axis=1) @ self.terms


def _gamma(queries: Array) -> float:
    return 2 * (int(queries.shape[1]) + 4) * float(namespace(queries).finfo(queries.dtype).eps)


def run_length(n_points: int) -> int:
    """It balances the two selections of `_least_by_runs`."""
    return math.isqrt(n_points) // 4 + 1


def _least_by_runs(x: Array, count: int, length: int) -> tuple[Array, Array]:
    """As `least_in_rows`, which may sort. The least values lie in the runs with least minima."""
    xp, (n, width) = namespace(x), x.shape
    if 2 * count * length > width:
        return least_in_rows(x, count)
    _, runs = least_in_rows(xp.min(xp.reshape(x, (n, -1, length)), axis=2), count)
    places = xp.reshape(runs[:, :, None] * length + indices(length, x), (n, -1))
    values, chosen = least_in_rows(xp.take_along_axis(x, places, axis=1), count)
    return values, xp.take_along_axis(places, chosen, axis=1)


def nearest_candidates(points: Points, queries: Array, m: int, count: int) -> tuple[Array, ...]:
    """The m nearest of `count` candidates, as squared distances and numbers, and which are sure.

    The candidates have the least lower bounds, and their distances come from differences. A result
    is sure if its last distance is within the lower bound of every other point.
    """
    xp, (n, p) = namespace(queries), points.coordinates.shape
    q, norms = points.centred(queries)
    share = 1 - 2 * _gamma(queries)  # as (|q| + |t|)² <= 2 |q|² + 2 |t|²
    bounds, found = _least_by_runs(points.product(q, share * norms, share), count, run_length(n))
    found = at_most(found, n - 1)  # after an overflow, an added point may be among them
    candidates = xp.take(points.coordinates, xp.reshape(found, (-1,)), axis=0)
    gaps = queries[:, None, :] - xp.reshape(candidates, (-1, count, p))
    squares, order = least_in_rows(xp.sum(gaps * gaps, axis=2), m)
    sure = xp.isfinite(bounds[:, -1]) & (squares[:, -1] <= bounds[:, -1])
    return squares, xp.take_along_axis(found, order, axis=1), sure


def without_skipped(values: Array, skipped: Array | None, fill: float) -> Array:
    """Queries x points values, with `fill` at each query's `skipped` point."""
    if skipped is None:
        return values
    own = skipped[:, None] == indices(values.shape[1], values)
    return namespace(values).where(own, fill, values)


def normal_log_sums(squares: Array, weights: Array) -> tuple[Array, Array]:
    """ln Σ w exp(-square), and the least square."""
    xp = namespace(squares)
    least = xp.min(squares, axis=1)
    least = xp.where(xp.isinf(least), 0.0, least)
    return xp.log(xp.exp(least[:, None] - squares) @ weights) - least, least


def log_sums_by_product(
    points: Points,
    weights: Array,
    queries: Array,
    skipped: Array | None,
    scale: float,
    power: int,
    edge: float,
) -> tuple[Array, Array]:
    """ln Σ w K for each query, and which of them are sure.

    As |t| <= |q| + d, the error of s = scale d² is at most γ (8 scale |q|² + 2 s). The second
    part is relative, as is the error of differences. Inside a window, s is about 1 at most.
    """
    xp = namespace(queries)
    q, norms = points.centred(queries)
    error = _gamma(queries) * (8 * scale * norms[:, 0] + 4)
    if power < 0:
        squares = without_skipped(points.product(scale * q, scale * norms, scale), skipped, xp.inf)
        logs, least = normal_log_sums(squares, weights)
        return logs, error <= _TOLERANCE * (1 + least)
    limit = edge if power else -edge  # a point is inside if 1 - s is above this
    margins = points.product(-scale * q, (1 - limit) - scale * norms, -scale)
    margins = without_skipped(margins, skipped, -1.0)
    sure = xp.min(xp.abs(margins), axis=1) > error  # no point could be on the other side
    slopes = xp.astype(margins > 0, margins.dtype)
    if not power:
        return xp.log(slopes @ weights), sure
    heights = margins + limit
    for _ in range(power - 1):
        slopes = slopes * heights
    sums = (slopes * heights) @ weights  # Σ w hˢ has the derivative s Σ w hˢ⁻¹
    return xp.log(sums), sure & (power * error * (slopes @ weights) <= _TOLERANCE * sums)
