"""Covariance estimates from a `Scatter`: divisors, pooling and shrinkage."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from ..rows.rounding import arithmetic_floor
from ..rows.sums import Scatter, divide
from ..runtime.arrays import Array, identity, namespace, to_device, total
from ..runtime.errors import Checks, DiscrimError, Status, check_choice
from .rank import rounding_variance

Divisor = Literal["df", "n"]
Target = Literal["diagonal", "identity"]


class Estimate(NamedTuple):
    """Covariance matrices (g x p x p) and the degrees of freedom behind each (g)."""

    matrices: Array
    df: Array


@dataclass(frozen=True)
class Intensities:
    """A shrinkage for each matrix, already known to be valid."""

    each: Array


def sample_size(weights: Array, rows: Array) -> Array:
    """Weights are frequencies, but scaling them down (as boosting does) loses no rows."""
    return namespace(weights).where(weights >= rows, weights, rows)


def effective_scatter(s: Scatter) -> Scatter:
    """The scatter as tests count it: with sampling weights, each class has its effective size.

    Each class is scaled on its own, as surveys often weight one class far more than another.
    """
    xp, sizes, sampled = namespace(s.weights), s.sizes, s.fractional > 0
    factors = divide(sizes, s.weights)
    if s.is_pooled:  # E W = Σ_g (Σ w) (1 - 1 / n_g), where n_g is the effective size
        expected = total(s.weights - divide(s.weights, sizes))
        factors = divide(total(sizes - xp.sign(sizes)), expected)
    return replace(
        s,
        weights=sizes,
        rows=xp.where(sampled, sizes, s.rows),
        products=s.products * xp.where(sampled, factors, 1.0)[:, None, None],
        fractional=xp.zeros_like(s.fractional),
    )


def per_cross_product(weights: Array, rows: Array, means: Array, divisor: str) -> Array:
    """The factor that turns cross-products into a covariance, when `means` were estimated."""
    n = sample_size(weights, rows)
    return divide(1.0 if divisor == "n" else divide(n, n - means), weights)


def _estimate(products: Array, weights: Array, rows: Array, means: Array, divisor: str) -> Estimate:
    check_choice("divisor", divisor, ("df", "n"))
    means = namespace(rows).astype(means, rows.dtype)
    factor = per_cross_product(weights, rows, means, divisor)
    return Estimate(products * factor[:, None, None], sample_size(weights, rows) - means)


def pooled_covariance(s: Scatter, divisor: Divisor = "df") -> Estimate:
    """S = W / (n - k), or W / n."""
    xp = namespace(s.weights)
    weight, rows, classes = (total(x) for x in (s.weights, s.rows, xp.sign(s.weights)))
    return _estimate(
        s.products if s.is_pooled else s.within[None, ...], weight, rows, classes, divisor
    )


def class_covariances(s: Scatter, divisor: Divisor = "df") -> Estimate:
    """S_g = W_g / (n_g - 1), or W_g / n_g."""
    if s.is_pooled:
        raise DiscrimError("This scatter is pooled, so it has no covariance for each class.")
    return _estimate(s.products, s.weights, s.rows, s.present, divisor)


def pool(separate: Estimate, pooled: Estimate, pooling: Array) -> Estimate:
    """(1 - pooling) S_g + pooling S. The degrees of freedom mix in the same way."""
    return Estimate(
        (1 - pooling) * separate.matrices + pooling * pooled.matrices,
        (1 - pooling) * separate.df + pooling * pooled.df,
    )


def fraction(name: str, value: Any, like: Array, checks: Checks) -> Array:
    """A parameter that must lie in [0, 1], as a scalar array."""
    message = f"{name} must be a number from 0 to 1; got {{!r}}."
    if isinstance(value, str | list | tuple | dict | None) or getattr(value, "shape", ()) != ():
        raise DiscrimError(message.format(value))
    number = to_device(value, like)
    checks.require(
        (number >= 0) & (number <= 1), Status.BAD_PARAMETER, lambda: message.format(value)
    )
    return number


def target_variances(s: Scatter, pooled: Estimate, within: Array | None = None) -> Array:
    """The pooled variances, which shrinkage moves toward; 0 for a constant column.

    A column that varies only between classes has none, so it is lent one row's worth of that.
    """
    xp = namespace(s.weights)
    within = xp.linalg.diagonal(pooled.matrices) if within is None else within
    noise = rounding_variance(s, within)
    between = s.shares @ s.deviations() ** 2
    lent = between / (pooled.df[:, None] + 1)
    return xp.where(within > noise, within, xp.where(between > 10 * noise, lent, 0.0))


def shrink(
    estimate: Estimate, variances: Array, shrinkage: Any, target: Target, checks: Checks
) -> tuple[Array, Array]:
    """(1 - γ) S + γ diag(variances) for each matrix, and each γ.

    With the "identity" target, the variances are all the mean of that matrix's diagonal.
    """
    matrices = estimate.matrices
    xp = namespace(matrices)
    live = xp.astype(variances > 0, matrices.dtype)
    matrices = matrices * (live.mT * live)  # what a constant column holds is only rounding
    if target == "identity":
        own = xp.sum(xp.linalg.diagonal(matrices) * live, axis=-1, keepdims=True)
        variances = live * divide(xp.where(own > 0, own, xp.sum(variances)), xp.sum(live))
    if isinstance(shrinkage, str) and shrinkage == "auto":
        intensity = automatic_intensity(estimate, variances)
    elif isinstance(shrinkage, Intensities):
        each = shrinkage.each  # a single matrix, the pooled one, takes the largest
        intensity = each if matrices.shape[0] > 1 else xp.max(each, keepdims=True)
    else:
        intensity = fraction('shrinkage, unless "auto",', shrinkage, matrices, checks)
        intensity = xp.broadcast_to(intensity, estimate.df.shape)
    goal = identity(matrices.shape[-1], matrices) * variances[:, None, :]
    return (1 - intensity)[:, None, None] * matrices + intensity[:, None, None] * goal, intensity


def automatic_intensity(estimate: Estimate, variances: Array, outside: int = 0) -> Array:
    """Oracle approximating shrinkage (Chen, Wiesel, Eldar and Hero, 2010), in the target's units.

    With R the matrix scaled so that the target is I: γ = (tr R² + tr² R) / ((df + 1) |R - I|²).
    The target counts for at least one row, so the result is never singular. In `outside` further
    dimensions, R is zero.
    """
    xp = namespace(variances)
    live = xp.astype(variances > 0, variances.dtype)
    scale = live / xp.sqrt(xp.where(variances > 0, variances, 1.0))
    scaled = estimate.matrices * scale[:, :, None] * scale[:, None, :]
    unit = identity(scaled.shape[-1], scaled) * live[:, None, :]
    trace = xp.sum(xp.linalg.diagonal(scaled), axis=-1)
    sampling = (xp.sum(scaled**2, axis=(1, 2)) + trace**2) / (estimate.df + 1)
    distance = xp.sum((scaled - unit) ** 2, axis=(1, 2)) + outside
    intensity = xp.where(distance > sampling, divide(sampling, distance), 1.0)
    least = xp.clip(1 / (estimate.df + 1), 16 * arithmetic_floor(scaled), 1.0)
    return xp.maximum(intensity, least)
