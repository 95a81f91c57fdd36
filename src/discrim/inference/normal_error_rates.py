"""The error rates of a two-class rule, if the classes are normal with the rule's own parameters."""

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from ..normal.covariance import LowRankCovariance
from ..normal.estimates import sample_size
from ..normal.rules import LinearRule, Rule
from ..rows.sums import Scatter
from ..runtime.arrays import Array, Floats, to_host
from ..runtime.errors import DiscrimError

_SOBOL_POINTS = 2**16


def normal_error_rates(rule: Rule, sample: Scatter | None, *, nearest: bool) -> Floats:
    """P(assigned to the second class | the first), and P(assigned to the first | the second).

    Exact for a linear rule and for one column. A quadratic rule on more columns is integrated
    numerically, to about 1e-4.

    Parameters
    ----------
    sample
        The scatter that an unshrunk linear rule was fitted to. D² overestimates the true squared
        distance. If this is given, D² is replaced by the unbiased estimate.
    nearest
        Give the rates of `rule.nearest`, not those of `rule.classify`.
    """
    if (k := rule.priors.shape[0]) != 2 or not to_host(rule.model.present).all():
        raise DiscrimError(f"Normal-theory error rates need two classes with rows; there are {k}.")
    log_dets = _host(rule.model.log_determinants)
    # The first class is chosen where d²_1 - d²_2 <= limit.
    limit = 0.0 if nearest else -2 * float(rule.boundary().cutoff) + log_dets[-1] - log_dets[0]
    axes, centres = _host(rule.axes), _host(rule.model.centres)
    gap = centres[0] - centres[1]
    if isinstance(rule, LinearRule):
        distance = float(np.sum((gap @ axes[0]) ** 2))
        if sample is not None:
            distance = _unbiased(rule, sample, distance)
        return _linear_rates(distance, limit)
    if sample is not None:
        raise DiscrimError("There is an unbiased estimate of the distance for linear rules only.")
    kept, covariance = to_host(rule.model.kept), rule.model.covariance
    if isinstance(covariance, LowRankCovariance):
        span = covariance.span
        axes, gap = _host(span.inside.whiteners), (gap * _host(span.scales)) @ _host(span.basis)
        ratio = float(span.outside_variances[0] / span.outside_variances[1])
    else:
        axes, gap, ratio = axes[:, kept][:, :, kept], gap[kept], 1.0
    outside = int(kept.sum()) - len(gap)
    first = _probability_farther(axes[0], axes[1], gap, limit, outside, ratio)
    second = _probability_farther(axes[1], axes[0], -gap, -limit, outside, 1 / ratio)
    return np.array([first, second])


def _host(x: Array) -> Floats:
    return to_host(x).astype(np.float64)


def require_unshrunk(rule: Rule) -> None:
    if to_host(rule.model.shrinkage).any():
        raise DiscrimError("There is no unbiased estimate of the distance under shrinkage.")


def _unbiased(rule: LinearRule, sample: Scatter, distance: float) -> float:
    """((ν - p - 1) / ν) D² - p (1 / n_1 + 1 / n_2), for D² with divisor ν = n - 2."""
    require_unshrunk(rule)
    weights, kept = _host(sample.weights), to_host(rule.model.kept)
    n = float(sample_size(weights.sum(), _host(sample.rows).sum()))
    scale, p, j = n / weights.sum(), int(kept.sum()), int(np.argmax(kept))
    divisor = scale * _host(sample.within)[j, j] / _host(rule.model.covariances)[0, j, j]
    return max(float((n - p - 3) / divisor * distance - p * np.sum(1 / (scale * weights))), 0.0)


def _linear_rates(squared_distance: float, limit: float) -> Floats:
    """Φ(K/Δ - Δ/2) and Φ(-K/Δ - Δ/2), with K the cut-off."""
    if squared_distance == 0:
        return np.array([limit < 0, limit >= 0], np.float64)
    cutoff, delta = -limit / 2, squared_distance**0.5
    return np.asarray(ndtr([cutoff / delta - delta / 2, -cutoff / delta - delta / 2]))


def _probability_farther(
    own: Floats, other: Floats, gap: Floats, limit: float, outside: int, ratio: float
) -> float:
    """P(d²_own - d²_other > limit) for a member of the own class, whose mean is `gap` away.

    On suitable axes the difference is Σ a z² + b z + c in independent standard normals. The term
    of largest variance is integrated exactly, and the rest over Sobol points. In `outside` further
    dimensions the means are equal, and the own variance is `ratio` times the other.
    """
    from scipy.stats import qmc

    _, stretch, rotation = np.linalg.svd(np.linalg.solve(own, other))
    shift = rotation @ (gap @ other)
    a, b, c = 1 - stretch**2, -2 * stretch * shift, -shift @ shift - limit
    if not np.isfinite(c):
        return float(c > 0)
    order = np.argsort(-(2 * a**2 + b**2))
    a, b, rest = a[order], b[order], np.full(_SOBOL_POINTS, c)
    first_normal = 1 if outside else 0  # the first Sobol coordinate is for the outside dimensions
    if dimensions := len(a) - 1 + first_normal:
        sobol = qmc.Sobol(dimensions, seed=0)
        for part in np.split(rest, 64):
            points = sobol.random(len(part)) + 2.0**-31
            z = ndtri(points[:, first_normal:])
            part += z**2 @ a[1:] + z @ b[1:]
            if outside:
                part += (1 - ratio) * chdtri(outside, points[:, 0])
    return float(np.mean(_probability_positive(a[0], abs(b[0]), rest)))


def _probability_positive(a: float, b: float, c: Floats) -> Floats:
    """P(a z² + b z + c > 0) for a standard normal z and b >= 0."""
    if a == 0:
        return np.asarray(ndtr(c / b) if b else c > 0)
    real = b * b > 4 * a * c
    q = -(b + np.sqrt(np.where(real, b * b - 4 * a * c, 1.0))) / 2  # this avoids cancellation
    low, high = np.minimum(q / a, c / q), np.maximum(q / a, c / q)
    if a > 0:
        return np.where(real, ndtr(low) + ndtr(-high), 1.0)
    return np.where(real, ndtr(-low) - ndtr(-high), 0.0)
