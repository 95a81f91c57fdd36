"""Covariance estimates from a `Scatter`: divisors, pooling and shrinkage."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..rows.class_means import ClassMeans, ClassSizes, divide
from ..rows.rounding import arithmetic_floor
from ..rows.sums import Scatter
from ..runtime.arrays import Array, identity, namespace, to_device, total
from ..runtime.errors import Checks, DiscrimError, Status, check_choice
from ..runtime.tracing import diagonal
from .rank import rounding_variance
from .rule_spec import Divisor, RuleSpec


class Estimate(NamedTuple):
    """Covariance matrices (g x p x p) and the degrees of freedom behind each (g)."""

    matrices: Array
    df: Array

    @property
    def variances(self) -> Array:
        return diagonal(self.matrices)


class Shrunk(NamedTuple):
    """(1 - γ) S + γ diag(target) for each matrix, with each `intensity` γ."""

    matrices: Array
    intensity: Array
    target: Array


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


def pooled_divisor(s: ClassSizes, divisor: Divisor) -> tuple[Array, Array]:
    """The factor that turns W into the pooled covariance, and the degrees of freedom."""
    check_choice("divisor", divisor, ("df", "n"))
    weight, rows = total(s.weights), total(s.rows)
    classes = total(namespace(s.rows).sign(s.weights))
    return per_cross_product(weight, rows, classes, divisor), sample_size(weight, rows) - classes


def rows_per_df(s: ClassSizes) -> Array:
    """n / (n - k), which turns variances of whitened means into ratios B / W."""
    return (pooled_divisor(s, "df")[0] * total(s.weights))[0]


def pooled_covariance(s: Scatter, divisor: Divisor = "df") -> Estimate:
    """S = W / (n - k), or W / n."""
    factor, df = pooled_divisor(s, divisor)
    return Estimate((s.products if s.is_pooled else s.within[None, ...]) * factor, df)


def class_covariances(s: Scatter, divisor: Divisor = "df") -> Estimate:
    """S_g = W_g / (n_g - 1), or W_g / n_g."""
    if s.is_pooled:
        raise DiscrimError("This scatter is pooled, so it has no covariance for each class.")
    means = namespace(s.rows).astype(s.present, s.rows.dtype)
    factors = per_cross_product(s.weights, s.rows, means, divisor)
    return Estimate(s.products * factors[:, None, None], sample_size(s.weights, s.rows) - means)


def pool(s: Scatter, pooled: Estimate, divisor: Divisor, pooling: Array) -> Estimate:
    """(1 - pooling) S_g + pooling S, and S for an empty class. The df are mixed likewise."""
    own = class_covariances(s, divisor)
    mixed = (1 - pooling) * own.matrices + pooling * pooled.matrices
    matrices = namespace(mixed).where(s.present[:, None, None], mixed, pooled.matrices)
    return Estimate(matrices, (1 - pooling) * own.df + pooling * pooled.df)


def fraction(name: str, value: Any, like: Array, checks: Checks) -> Array:
    """A parameter that must lie in [0, 1], as a scalar array."""
    message = f"{name} must be a number from 0 to 1; got {{!r}}."
    if isinstance(value, str | list | tuple | dict | None) or getattr(value, "shape", ()) != ():
        raise DiscrimError(message.format(value))
    number = to_device(value, like)
    in_range = (number >= 0) & (number <= 1)
    checks.require(in_range, Status.BAD_PARAMETER, lambda: message.format(value))
    return number


def target_variances(s: ClassMeans, within: Array, df: Array) -> Array:
    """The pooled variances `within`, which shrinkage moves toward; 0 for a constant column.

    A column that varies only between classes gets that variance divided by df + 1.
    """
    xp, noise = namespace(s.weights), rounding_variance(s, within)
    between = s.shares @ s.deviations() ** 2
    substitute = xp.where(between > 10 * noise, between / (df[:, None] + 1), 0.0)
    return xp.where(within > noise, within, substitute)


def shrink(
    estimate: Estimate, variances: Array, spec: RuleSpec, checks: Checks, outside: int = 0
) -> Shrunk:
    """Shrink toward the `variances`; for the "identity" target, toward each matrix's mean variance.

    In `outside` further dimensions, the matrices are 0 and the variances are 1.
    """
    xp, shrinkage = namespace(variances), spec.shrinkage
    live = xp.astype(variances > 0, variances.dtype)
    matrices = estimate.matrices * (live.mT * live)  # a constant column holds only rounding
    if spec.shrinkage_target == "identity":
        own = xp.sum(diagonal(matrices) * live, axis=-1, keepdims=True)
        trace = xp.where(own > 0, own, xp.sum(variances) + outside)
        variances = live * divide(trace, xp.sum(live) + outside)
    if isinstance(shrinkage, str) and shrinkage == "auto":
        intensity = automatic_intensity(estimate, variances, outside)
    elif isinstance(shrinkage, Intensities):
        each = shrinkage.each  # a single matrix, the pooled one, takes the largest
        intensity = each if matrices.shape[0] > 1 else xp.max(each, keepdims=True)
    else:
        intensity = fraction('shrinkage, unless "auto",', shrinkage, matrices, checks)
        intensity = xp.broadcast_to(intensity, estimate.df.shape)
    gamma, target = intensity[:, None, None], identity(live.shape[1], live) * variances[:, None, :]
    return Shrunk((1 - gamma) * matrices + gamma * target, intensity, variances)


def automatic_intensity(estimate: Estimate, variances: Array, outside: int) -> Array:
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
    trace = xp.sum(diagonal(scaled), axis=-1)
    sampling = (xp.sum(scaled**2, axis=(1, 2)) + trace**2) / (estimate.df + 1)
    distance = xp.sum((scaled - unit) ** 2, axis=(1, 2)) + outside
    intensity = xp.where(distance > sampling, divide(sampling, distance), 1.0)
    least = xp.clip(1 / (estimate.df + 1), 16 * arithmetic_floor(scaled), 1.0)
    return xp.maximum(intensity, least)
