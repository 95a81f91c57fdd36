"""The one rank policy: which columns add anything to those before them.

Regress each column on the earlier ones. If what remains is mostly what rounding alone would
leave, the column is dependent. Rounding is estimated column by column, from the input's precision
and magnitude, so neither units nor origin matter. A dependent column is redundant if the class
means obey the same relation. If they do not, it separates the classes perfectly.
"""

import numpy as np

from ..rows.class_means import ClassMeans, divide
from ..rows.rounding import FLOAT64_EPS, epsilon_of, noise_share, regress_in_order, variance_from
from ..rows.sums import Scatter
from ..runtime.arrays import Array, identity, namespace, total
from ..runtime.special_functions import at_least
from ..runtime.tracing import detach, diagonal, inverse_cholesky, is_traced


def rounding_variance(s: ClassMeans, variances: Array) -> Array:
    """What rounding may add to each variance, for one matrix or for each class (g x p).

    It covers a column's whole variance only if the values are equal to float64's precision:
    however coarsely a column is stored, if it varies then it is not constant.
    """
    xp, variances = namespace(variances), detach(variances)

    def of_means(relative: Array) -> Array:
        squares = (relative * detach(s.means)) ** 2
        pooled = variances.shape[0] == 1
        return xp.sum(detach(s.shares)[:, None] * squares, axis=0) if pooled else squares

    flat = of_means(at_least(1e3 * s.precision**2, FLOAT64_EPS))  # two passes leave about ε²
    stored = xp.minimum(of_means(s.resolution) + s.resolution**2 * variances, variances / 16)
    # Sums that were made in float32 keep its errors when they are moved to float64.
    inherited = 16 * s.n_columns**0.5 * at_least(s.precision - epsilon_of(variances), 0.0)
    return xp.where(variances > flat, stored + inherited * variances, flat)


def dependent_columns(covariances: Array, noise: Array) -> Array:
    return ~(noise_share(covariances, noise) < 0.5)


def screen_columns(s: Scatter, covariance: Array, noise: Array) -> tuple[Array, Array]:
    """Masks of the columns to keep, and of the others along which the class means differ.

    Means are known far more finely than small variances. So where float32 arithmetic loses a
    direction that separates the classes, it shows here, and is never dropped as redundant.
    """
    xp = namespace(covariance)
    residuals, floor = regress_in_order(covariance, noise)
    share = variance_from(residuals, floor)
    kept = share < 0.5
    if not is_traced(kept) and xp.all(kept):
        return kept, ~kept
    between = detach(s.shares) @ (detach(s.deviations()) @ residuals.mT) ** 2
    arithmetic = 10 * s.n_columns * FLOAT64_EPS + (8 * epsilon_of(covariance)) ** 2
    errors = variance_from(residuals, noise + arithmetic * diagonal(detach(covariance)))
    # The slopes are off too, by the floor's bias and by chance, and far means magnify that.
    of_slopes = xp.sum(xp.where(kept, share, 0.0)) + divide(errors, detach(xp.sum(s.rows)))
    limit = 10 * (errors + of_slopes * xp.sum(xp.where(kept, between, 0.0)))
    return kept, ~kept & (between > limit)


def restrict(covariances: Array, kept: Array) -> Array:
    """The matrices with each dropped column made independent, of variance 1."""
    unit = identity(covariances.shape[-1], covariances)
    return namespace(kept).where(kept[:, None] & kept, covariances, unit)


def whiten(covariances: Array, kept: Array) -> tuple[Array, Array]:
    """Upper triangles A with A'SA = I on the kept columns and 0 elsewhere, and each ln|S|."""
    xp = namespace(covariances)
    covariances = restrict(covariances, kept)
    scale = detach(1 / xp.sqrt(diagonal(covariances)))
    whiteners, log_determinants = _factors(covariances, scale)
    return xp.where(kept, whiteners, 0.0), log_determinants


def _factors(covariances: Array, scale: Array) -> tuple[Array, Array]:
    xp = namespace(covariances)
    correlations = covariances * scale[..., :, None] * scale[..., None, :]
    whiteners = inverse_cholesky(correlations).mT * scale[..., :, None]
    return whiteners, -2 * total(xp.log(diagonal(whiteners)))[..., 0]


def coarse_rounding(s: ClassMeans, whiteners: Array, sds: Array) -> float:
    """A very loose upper bound on the whitened variance that rounding could account for."""
    errors = 2.0**-12 * sds + 64 * s.resolution * (np.abs(s.means).max(axis=0) + sds)
    reach = (whiteners * errors[..., None]).ravel()
    return float(reach @ reach)


def factors_if_regular(s: Scatter, covariances: Array) -> tuple[Array, Array] | None:
    """What `whiten` gives for NumPy matrices that the policy would pass with a wide margin.

    This is true of most tables, and saves the factorization that screening would need.
    """
    sds = np.sqrt(diagonal(covariances))
    if not 1e-100 < sds.min() <= sds.max() < 1e100:
        return None
    try:
        whiteners, log_determinants = _factors(covariances, 1 / sds)
    except np.linalg.LinAlgError:
        return None
    return (whiteners, log_determinants) if coarse_rounding(s, whiteners, sds) < 2.0**-6 else None


def inflation(covariances: Array, whiteners: Array) -> Array:
    """Each column's variance inflation factor, 1 / (1 - R²) on all the other kept columns."""
    xp = namespace(covariances)
    sds = xp.sqrt(diagonal(covariances))
    return xp.sum((whiteners * sds[..., :, None]) ** 2, axis=-1)
