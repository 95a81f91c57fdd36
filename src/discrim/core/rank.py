"""The one rank policy: which columns add anything to those before them.

Regress each column on the earlier ones. If what remains is mostly what rounding alone would
leave, the column is dependent. Rounding is judged column by column, from the input's precision
and magnitude, so neither units nor origin matter. A dependent column is redundant if the class
means obey the same relation. If they do not, it separates the classes perfectly.
"""

import numpy as np

from .backend import Array, branch, detach, identity, inverse_cholesky, namespace
from .scatter import Scatter

_FLOAT64_EPS = 2.0**-52
_FLOAT32_EPS = 2.0**-23


def rounding_variance(s: Scatter, variances: Array) -> Array:
    """What the input's rounding may add to each variance, for one or for each class (g x p)."""
    xp = namespace(variances)
    of_means = (s.resolution * detach(s.means)) ** 2
    if variances.shape[0] == 1:
        of_means = xp.sum(detach(s.shares)[:, None] * of_means, axis=0)
    return of_means + s.resolution**2 * detach(variances)


def arithmetic_floor(like: Array) -> float:
    """The smallest eigenvalue of a correlation matrix that our own arithmetic can tell from 0."""
    p, eps = like.shape[-1], float(namespace(like).finfo(like.dtype).eps)
    return float(max(10 * p * _FLOAT64_EPS, 16 * p**0.5 * eps))


def noise_share(covariances: Array, noise: Array) -> Array:
    """For each column, the part of its residual variance that `noise` accounts for.

    With the noise added to the diagonal, Cholesky cannot fail, and row j of the inverse factor
    holds the regression of column j on those before it, scaled to a residual variance of 1.
    """
    xp = namespace(covariances)
    covariances = detach(covariances)
    variances = xp.linalg.diagonal(covariances)
    noise = xp.where(variances + noise > 0, noise, 1.0)
    scale = 1 / xp.sqrt(variances + noise)
    floor = noise * scale * scale + arithmetic_floor(covariances)
    correlations = covariances * scale[..., :, None] * scale[..., None, :]
    unit = identity(covariances.shape[-1], covariances)
    regressions = inverse_cholesky(correlations + unit * floor[..., None])
    return ((regressions * regressions) @ floor[..., None])[..., 0]


def dependent_columns(covariances: Array, noise: Array) -> Array:
    return ~(noise_share(covariances, noise) < 0.5)


def screen_columns(s: Scatter, covariance: Array) -> tuple[Array, Array]:
    """Masks of the columns to keep, and of those that separate the classes perfectly."""
    xp = namespace(covariance)
    noise = rounding_variance(s, xp.linalg.diagonal(covariance)[None, :])[0, :]
    dependent = dependent_columns(covariance, noise)

    def separators() -> Array:
        deviations = s.deviations()
        total = covariance + (deviations * s.shares[:, None]).mT @ deviations
        return dependent & (noise_share(total, noise) < 0.1)  # the margin spares close calls

    return ~dependent, branch(xp.any(dependent), separators, lambda: dependent)


def restrict(covariances: Array, kept: Array) -> Array:
    """The matrices with each dropped column made independent, of variance 1."""
    unit = identity(covariances.shape[-1], covariances)
    return namespace(kept).where(kept[:, None] & kept, covariances, unit)


def whiten(covariances: Array, kept: Array) -> tuple[Array, Array]:
    """Upper triangles A with A'SA = I on the kept columns and 0 elsewhere, and each ln|S|."""
    xp = namespace(covariances)
    covariances = restrict(covariances, kept)
    scale = detach(1 / xp.sqrt(xp.linalg.diagonal(covariances)))
    correlations = covariances * scale[..., :, None] * scale[..., None, :]
    whiteners = inverse_cholesky(correlations).mT * scale[..., :, None]
    log_determinants = -2 * xp.sum(xp.log(xp.linalg.diagonal(whiteners)), axis=-1)
    return xp.where(kept, whiteners, 0.0), log_determinants


def inflation(covariances: Array, whiteners: Array) -> Array:
    """Each column's variance inflation factor, 1 / (1 - R²) on all the other kept columns."""
    xp = namespace(covariances)
    sds = xp.sqrt(xp.linalg.diagonal(covariances))
    return xp.sum((whiteners * sds[..., :, None]) ** 2, axis=-1)


def survives_float32(s: Scatter) -> bool:
    """Whether products formed in float32 are as good as float64 ones, for this NumPy scatter."""
    if not np.isfinite(s.products).all():
        return False
    squares = np.linalg.diagonal(s.products)
    size = np.maximum(np.abs(s.means), np.sqrt(squares))
    if ((size > 0) & (size < 1e-9)).any():  # the squares of smaller deviations underflow
        return False
    try:
        share = noise_share(s.products, 16 * _FLOAT32_EPS * squares)
    except np.linalg.LinAlgError:
        return False
    return bool((share[squares > 0] < 1 / 64).all())
