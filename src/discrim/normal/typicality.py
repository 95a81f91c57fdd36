"""Typicality: the tails of χ² and F at the squared distance of a new row from its class's mean.

The mean and the covariance were estimated without that row, so it lies farther out than χ² says.
"""

import math
from typing import NamedTuple

import numpy as np

from ..rows.class_means import divide
from ..runtime.arrays import Array, is_foreign, namespace, numerical, to_device, to_host
from ..runtime.dtypes import widest_float
from ..runtime.special_functions import at_least, at_most, lower_beta, upper_gamma
from ..runtime.tracing import detach
from .estimates import Estimate, class_covariances, effective_scatter, pooled_covariance
from .model import NormalModel

_SHORT_SERIES = 120  # degrees of freedom up to which the series is the faster method


@numerical
def chi2_tail(statistic: Array, df: Array) -> Array:
    """P(χ² > statistic)."""
    if not is_foreign(statistic):
        df = to_host(df)
        whole = int(df.max())
        if 0 < whole <= _SHORT_SERIES and np.all(df == whole):
            return _by_series(statistic, whole).astype(statistic.dtype, copy=False)
    return upper_gamma(to_device(df, statistic) / 2, statistic / 2)


@numerical
def f_tail(statistic: Array, df1: Array, df2: Array) -> Array:
    """P(F > statistic).

    For a large df2 the beta function is slow and loses digits. Box's expansion in χ² tails is then
    accurate to rounding, with an error near (df1³ / 48 df2²)².
    """
    xp, odds = namespace(statistic), statistic * (df1 / df2)
    large = df2 > (5 if statistic.dtype == xp.float32 else 100) * (df1**1.5 + 10)

    def by_expansion() -> Array:
        m = df2 + df1 / 2 - 1
        chi2, term = m * xp.log1p(odds), df1 / m * (df1 * df1 - 4) / m / 48
        return (1 - term) * chi2_tail(chi2, df1) + term * chi2_tail(chi2, df1 + 4)

    if xp is np and large.all():
        return by_expansion()
    by_beta = lower_beta(xp.where(large, 1.0, df2 / 2), df1 / 2, 1 / (1 + odds))
    return by_beta if xp is np and not large.any() else xp.where(large, by_expansion(), by_beta)


def _by_series(statistic: Array, df: int) -> Array:
    """With h half the statistic: e^-h Σ h^a / Γ(a + 1) over a = df/2 - 1, df/2 - 2, ... down to 0.

    For odd df the sum stops at a = 1/2, and erfc(√h) is added.
    """
    half = np.minimum(statistic, 4000, dtype=np.float64) / 2  # by then the tail has underflowed
    total = np.zeros_like(half)
    for power in np.arange(df / 2 - 1, -0.5, -1):
        total *= half
        total += 1 / math.gamma(power + 1)
    if df % 2 == 0:
        return np.exp(np.log(total) - half)
    from scipy.special import erfc

    root = np.sqrt(half)
    return erfc(root) + np.exp(np.log(total * root) - half)


class ScaledF(NamedTuple):
    """d² / scale follows F(df1, df2). Each field has a value for each class, or one for all."""

    scale: Array
    df1: Array
    df2: Array

    def limit(self, level: float) -> Array:
        """The d² whose tail is `level`, on the host."""
        from scipy.special import fdtri

        scale, df1, df2 = map(to_host, self)
        return scale * fdtri(df1, np.minimum(df2, 1e9), 1 - level)  # it fails for a larger df2

    def tail(self, distances: Array) -> Array:
        wide = widest_float(distances)
        scale, df1, df2 = (to_device(field, distances, wide) for field in self)
        tail = f_tail(to_device(distances, distances, wide) / scale, df1, df2)
        return to_device(tail, distances)


@numerical
def distance_distribution(model: NormalModel) -> ScaledF:
    """Exact for an unshrunk covariance, and otherwise correct in its mean and variance."""
    xp, s = namespace(model.shrinkage), model.covariance.dense_part.scatter
    tested = effective_scatter(s)
    estimate = pooled_covariance if model.pooling is None else class_covariances
    own, p = estimate(tested), xp.sum(xp.astype(model.kept, s.weights.dtype))
    # The rule's matrix may have another divisor than the unbiased one.
    ratio = divide(_trace(estimate(s, "df" if model.by_df else "n")), _trace(own))
    df2 = at_least(own.df - p + 1, 1.0)
    exact = ScaledF(divide(p * own.df / df2, ratio), p + 0 * df2, df2)
    pooling = 0.0 if model.pooling is None else model.pooling
    plain = (model.shrinkage == 0) & (pooling == 0) & (s.fractional == 0)
    pairs = zip(exact, _regularized(model, own, pooled_covariance(tested), ratio, p), strict=True)
    scale, df1, df2 = (detach(xp.where(plain, a, b)) for a, b in pairs)
    error_of_mean = 1 + divide(xp.ones_like(tested.weights), detach(tested.weights))
    return ScaledF(scale * error_of_mean, df1, df2)


def _trace(estimate: Estimate) -> Array:
    return namespace(estimate.df).sum(estimate.variances, axis=-1)


def _regularized(
    model: NormalModel, own: Estimate, pooled: Estimate, ratio: Array, p: Array
) -> ScaledF:
    """For a matrix M, the distance has mean tr(M⁻¹Σ) and variance 2 tr (M⁻¹Σ)².

    The sample covariance understates both, as M was fitted to it. They are corrected by the mean
    leverage of a fitted row, as in the regularized Hotelling test. With no regularization, the
    result is the exact F.
    """
    xp, gamma = namespace(p), model.shrinkage
    share = (1 - gamma) * ratio  # of the sample covariance in M
    if model.pooling is not None:
        enough = own.df >= 2  # a smaller class is taken to spread like the others
        mixed = 1 - model.pooling + model.pooling * divide(own.df, pooled.df)
        share = xp.where(enough, share * mixed, (1 - gamma) * model.pooling)
        matrices = xp.where(enough[:, None, None], own.matrices, pooled.matrices)
        own = Estimate(matrices, xp.where(enough, own.df, pooled.df))
    # Unequal weights lower the effective size, but the rank still depends on the number of rows.
    dense = model.covariance.dense_part
    s = dense.scatter
    rows, sizes = (xp.where(s.fractional > 0, x, s.weights) for x in (s.rows, s.effective_rows))
    unequal = at_least(xp.sum(rows) / xp.sum(sizes) - 1, 0.0)  # the weights' squared variation
    df, whitened = at_least(own.df, 1.0), dense.whiteners.mT @ own.matrices @ dense.whiteners
    if model.pooling is None:
        df = df + xp.sum(rows - sizes)
    else:
        df = df + xp.where(enough, rows - sizes, xp.sum(rows - sizes))
    trace = xp.sum(xp.linalg.diagonal(whitened), axis=-1)
    trace = xp.where(trace > 0, trace, p)  # with no spread at all, take M as it is
    squares = xp.sum(whitened * whitened, axis=(1, 2))
    leverage = at_most(share * trace / df, 1 - 1e-6)
    mean = trace * (1 + unequal * leverage) / (1 - leverage)
    # Half of the squared coefficient of variation: 1 / df for χ².
    spread = (squares / trace**2 - 1 / df) / (1 - leverage) ** 2 - unequal / df
    spread = at_most(at_least(spread, 1 / p), 1 / (1 - leverage))
    if model.to_diagonal:  # each variance in the target is estimated too, as in Student's t
        weight = at_most(gamma * mean / p, 1.0) * at_least(1 - spread, 0.0)
        mean = mean * (1 + 2 * weight / at_least(pooled.df - 2, 1.0))
        spread = spread * (1 + 4 * weight / at_least(pooled.df - 4, 1.0))
    # The mean depends on more of the weights than their variation, so it is less certain.
    spread = spread + (unequal / (1 + unequal) * leverage**2) ** 2 / 16
    df2 = 1 + 1 / (spread * (leverage + gamma / df))
    return ScaledF(mean / (1 + leverage * spread), 1 / ((1 - leverage) * spread), df2)
