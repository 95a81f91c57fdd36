"""The error rates of a two-class rule, if the classes are normal with the rule's own parameters."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.special import ndtr

from ..normal.covariance import LowRankCovariance
from ..normal.estimates import sample_size
from ..normal.rules import LinearRule, Rule
from ..rows.sums import Scatter
from ..runtime.arrays import Array, Floats, to_host
from ..runtime.errors import DiscrimError


def normal_error_rates(
    rule: Rule, sample: Scatter | None = None, *, nearest: bool = False
) -> Floats:
    """P(assigned to the second class | the first), and P(assigned to the first | the second).

    Exact for a linear rule. A quadratic rule is integrated numerically, to about six digits.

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

    On suitable axes the difference is Σ (a z² + b z) + c in independent standard normals. In
    `outside` further dimensions the means are equal, and the variances have the ratio `ratio`.
    """
    _, stretch, rotation = np.linalg.svd(np.linalg.solve(own, other))
    shift = rotation @ (gap @ other)
    a, b, c = 1 - stretch**2, -2 * stretch * shift, -shift @ shift - limit
    a, b, df = np.append(a, 1 - ratio), np.append(b, 0), np.append(np.ones(len(a)), outside)
    if not np.isfinite(c) or not (deviation := np.sqrt(df @ (2 * a**2 + b**2))):
        return float(c > 0)

    def log_transform(s: complex) -> complex:
        """log(M(s) / s), where M, the moment generating function, is finite for 2as < 1."""
        u = 1 - 2 * a * s
        return complex(c * s + df @ ((b * s) ** 2 / u - np.log(u)) / 2 - np.log(s))

    return _upper_tail(log_transform, 0.5 / max(a.max(), 1e-12 * deviation))


def _upper_tail(log_transform: Callable[[complex], complex], s_max: float) -> float:
    """P(Q > 0) = (1 / π) ∫ Re(M(s + it) / (s + it)) dt over t > 0, for 0 < s < `s_max`.

    With s at the saddle point, even a very small probability keeps its digits.
    """
    from scipy import integrate, optimize

    log_range = np.log(s_max) + np.array([-100, 0])
    saddle = optimize.minimize_scalar(lambda x: log_transform(np.exp(x)).real, bounds=log_range)
    s, total = np.exp(saddle.x), 0.0

    def log_integrand(t: float) -> complex:  # t is in units of s
        return complex(log_transform(s + 1j * s * t) - saddle.fun)

    def amplitude(t: float, frequency: float, factor: complex) -> float:
        return float((factor * np.exp(log_integrand(t) - 1j * frequency * t)).real)

    # The integrand oscillates. Over each interval, the mean frequency is left to `quad`'s weights.
    for start, end in pairwise([0, *4.0 ** np.arange(-4, 30)]):
        frequency = (log_integrand(end) - log_integrand(start)).imag / (end - start)
        for weight, factor in ("cos", 1), ("sin", 1j):
            how = {"weight": weight, "wvar": frequency, "full_output": True}  # with no warnings
            total += integrate.quad(amplitude, start, end, (frequency, factor), **how)[0]
        if end * np.exp(log_integrand(end).real) < 1e-7 * total:
            break
    return float(np.clip(s * np.exp(saddle.fun) * total / np.pi, 0, 1))
