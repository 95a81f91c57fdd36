"""How much of a covariance matrix is only the rounding of our own arithmetic."""

import numpy as np

from ..runtime.arrays import Array, identity, namespace
from ..runtime.tracing import detach, diagonal, inverse_cholesky
from .sums import Scatter

FLOAT64_EPS = 2.0**-52
_FLOAT32_EPS = 2.0**-23


def epsilon_of(like: Array) -> float:
    return float(namespace(like).finfo(like.dtype).eps)


def arithmetic_floor(like: Array) -> float:
    """The smallest eigenvalue of a correlation matrix that we can distinguish from 0."""
    p = like.shape[-1]
    return float(max(10 * p * FLOAT64_EPS, 16 * p**0.5 * epsilon_of(like)))


def regress_in_order(covariances: Array, noise: Array) -> tuple[Array, Array]:
    """Each column's residual on those before it, as a row of coefficients; and each one's floor.

    With the floor added to the diagonal, Cholesky cannot fail. The rows of the inverse factor are
    those residuals, scaled to a variance of 1 with the floor included.
    """
    xp = namespace(covariances)
    covariances = detach(covariances)
    variances = diagonal(covariances)
    noise = xp.where(variances + noise > 0, noise, 1.0)
    scale = 1 / xp.sqrt(variances + noise)
    floor = noise * scale * scale + arithmetic_floor(covariances)
    correlations = covariances * scale[..., :, None] * scale[..., None, :]
    unit = identity(covariances.shape[-1], covariances)
    residuals = inverse_cholesky(correlations + unit * floor[..., None]) * scale[..., None, :]
    return residuals, floor / scale / scale


def noise_share(covariances: Array, noise: Array) -> Array:
    """For each column, the part of its residual variance that rounding accounts for."""
    return variance_from(*regress_in_order(covariances, noise))


def variance_from(residuals: Array, variances: Array) -> Array:
    """What independent errors in the columns, of these variances, would add to each residual."""
    xp = namespace(residuals)
    return xp.sum((residuals * xp.sqrt(variances)[..., None, :]) ** 2, axis=-1)


def survives_float32(s: Scatter) -> bool:
    """Whether products formed in float32 are as good as float64 ones, for this NumPy scatter."""
    if not np.isfinite(s.products).all():
        return False
    squares = np.linalg.diagonal(s.products)
    size = np.maximum(np.abs(s.means), np.sqrt(squares))
    if ((size > 0) & (size < 1e-9)).any():  # the squares of smaller deviations underflow
        return False
    if (s.weights < 1e-12 * s.rows).any():  # and so do products with smaller weights
        return False
    try:
        share = noise_share(s.products, 16 * _FLOAT32_EPS * squares)
    except np.linalg.LinAlgError:
        return False
    return bool((share[squares > 0] < 1 / 64).all())
