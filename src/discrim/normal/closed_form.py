"""Leave-one-out for the plain linear and quadratic rules, from the full-sample distances.

Taking weight f of row x out of class c, with u = x - m_c and r = n_c / (n_c - f), moves the
residual to r u and takes f r u u' from the cross-products. Sherman-Morrison gives the inverse.
"""

from typing import NamedTuple

import numpy as np

from ..rows.score_function import Output, ScoreFunction
from ..rows.scoring import score_rows
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Array, identity, indices, namespace, numerical, to_device
from ..runtime.dtypes import to_indices, widest_float
from ..runtime.kernels import cpu_kernel
from .cuda_downdate import Terms, downdate_by_kernel
from .estimates import per_cross_product
from .rule_spec import Divisor
from .rules import Rule, distances_apart

_MOST_CLASSES_KEPT = 1024  # the distances between this many means take 8 MB


class Removal(NamedTuple):
    """What taking each row out does, apart from where the row lies. NaN if its class empties."""

    loss: Array  # f r: the cross-products lose this times u u'
    stretch: Array  # r
    pooled_before: Array  # covariance over cross-products: pooled and own class, with and without
    pooled_after: Array
    own_before: Array
    own_after: Array

    def constants(self, pooled: bool) -> Array:
        """As 3 x rows: the multiple of u u' that S loses, r², and the factor on distances."""
        before = self.pooled_before if pooled else self.own_before
        after = self.pooled_after if pooled else self.own_after
        return namespace(after).stack([self.loss * before, self.stretch**2, before / after])


@numerical
def removal(
    s: Scatter, codes: Array, weights: Array | None, one_copy: bool, divisor: Divisor
) -> Removal:
    """Remove all of each row's weight, or with `one_copy` only one unit of it."""
    xp = namespace(s.weights)
    if weights is None:  # rows of one class are alike
        each = removal_by_class(s, divisor)
        by_row = xp.take(xp.stack(each), codes, axis=1)
        return Removal(*(by_row[i, :] for i in range(len(each))))
    f = xp.where(weights > 1, 1.0, weights) if one_copy else weights
    gone = xp.astype((f == weights) & (f > 0), f.dtype)
    own, own_rows = xp.take(s.weights, codes), xp.take(s.rows, codes)
    weight, rows = xp.sum(s.weights), xp.sum(s.rows)
    classes = xp.sum(xp.astype(s.present, weight.dtype))
    # The weight that remains must not be lost in rounding either.
    stretch = xp.where((own_rows > gone) & (own - f > 1e-6 * own), own / (own - f), xp.nan)
    stretch = xp.where(f > 0, stretch, 1.0)
    return Removal(
        f * stretch,
        stretch,
        xp.zeros_like(f) + per_cross_product(weight, rows, classes, divisor),
        per_cross_product(weight - f, rows - gone, classes, divisor),
        per_cross_product(own, own_rows, 1, divisor),
        per_cross_product(own - f, own_rows - gone, 1, divisor),
    )


def removal_by_class(s: Scatter, divisor: Divisor) -> Removal:
    """For a row of weight 1 in each class."""
    ones = namespace(s.weights).ones_like(s.weights)
    return removal(s, indices(s.n_classes, s.weights), ones, False, divisor)


def least_share(resolution: float) -> float:
    """How little of the determinant may remain before too many digits cancel, and we refit."""
    return 1e-3 if resolution < 1e-10 else 0.05


@numerical
def downdate(
    distances: Array, codes: Array, constants: Array, apart: Array | None, p: Array, least: float
) -> Array:
    """Each row's squared distances without it; NaN where that would be singular, or nearly.

    `apart` is D² from the mean of each row's class to every mean, or None if each class has its
    own covariance. Then only the own class changes, and the change in its log determinant is added.
    """
    xp = namespace(distances)
    pull, stretch, scale = (constants[i, :, None] for i in range(3))
    is_own = codes[:, None] == indices(distances.shape[1], codes)
    own = xp.sum(xp.where(is_own, distances, 0.0), axis=1, keepdims=True)
    regular = 1 - pull * own > least
    left = xp.where(regular, 1 - pull * own, 1.0)
    to_own, to_others = scale * stretch * own / left, distances
    if apart is None:
        to_own = to_own + xp.log(left) - p * xp.log(scale)
    else:
        finite = xp.where(xp.isinf(distances), 0.0, distances)
        inner = (finite + own - apart) / 2
        to_others = scale * (finite + pull / left * inner**2) + (distances - finite)
    return xp.where(regular, xp.where(is_own, to_own, to_others), xp.nan)


class ClosedForm:
    """Leave-one-out for an unshrunk rule."""

    def __init__(self, s: Scatter, rule: Rule, least: float) -> None:
        self.rule, self.pooled, self.least = rule, rule.model.pooling is None, least
        self.p = to_device(rule.dimensions, s.weights)
        kept = self.pooled and s.n_classes <= _MOST_CLASSES_KEPT
        self._all_apart = distances_apart(rule.centroids) if kept else None

    def __call__(
        self, table: Table, codes: Array, removed: Removal, by_class: bool = False
    ) -> Array:
        """d² + ln|S| for each row and class, without that row. `removed` may be `by_class`."""
        distances, constants = self.rule.mahalanobis(table), removed.constants(self.pooled)
        terms = Terms(codes, constants, self._all_apart, by_class, self.p, self.least)
        too_many_classes = self.pooled and self._all_apart is None
        if too_many_classes or not downdate_by_kernel(distances, terms, downdate):
            codes = to_indices(codes, distances)
            constants = to_device(constants, distances, widest_float(distances))
            constants = table.xp.take(constants, codes, axis=1) if by_class else constants
            distances = self._downdated(distances, codes, constants, table.p)
        if not self.pooled:
            distances += to_device(self.rule.model.log_determinants, distances)
        return distances

    def _downdated(self, distances: Array, codes: Array, constants: Array, columns: int) -> Array:
        kernel = cpu_kernel("leave_out", codes.shape[0], columns, like=distances)
        if kernel and distances.dtype == constants.dtype:
            apart, places = (
                self._apart(codes, constants) if self.pooled else (np.empty((0, 0)), codes)
            )
            arrays = distances, codes, constants, apart, places
            kernel.downdate(distances.dtype)(*arrays, int(self.p), self.least)
            return distances
        apart = (
            namespace(codes).take(*self._apart(codes, constants), axis=0) if self.pooled else None
        )
        return downdate(
            distances, codes, constants, apart, to_device(self.p, constants), self.least
        )

    def _apart(self, codes: Array, like: Array) -> tuple[Array, Array]:
        """D² from some means to all of them, and the index of each row's own mean in the first."""
        if self._all_apart is not None:
            return to_device(self._all_apart, like), codes
        centroids, xp = to_device(self.rule.centroids, like), namespace(codes)
        origin, unit = xp.zeros_like(centroids[0, :]), identity(centroids.shape[1], centroids)
        bias = xp.zeros_like(centroids[:, 0])
        function = ScoreFunction(origin, True, unit[None, ...], bias, centroids)
        own_means = xp.take(centroids, codes, axis=0)
        return score_rows(function, own_means, Output.SCORES), indices(codes.shape[0], codes)
