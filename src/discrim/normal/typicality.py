"""How the squared distance of a new row from its own class's mean is distributed.

The mean and the covariance were estimated without that row, so it lies farther out than χ² says.
"""

from typing import NamedTuple

from ..rows.class_means import divide
from ..runtime.arrays import Array, at_least, at_most, namespace, numerical, to_device
from ..runtime.dtypes import widest_float
from ..runtime.tracing import detach
from .estimates import Estimate, class_covariances, effective_scatter, pooled_covariance
from .model import NormalModel
from .tails import f_tail


class ScaledF(NamedTuple):
    """d² / scale follows F(df1, df2). Each field has a value for each class, or one for all."""

    scale: Array
    df1: Array
    df2: Array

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
