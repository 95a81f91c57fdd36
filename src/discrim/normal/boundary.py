"""The boundary between two classes, and the cut-off that priors and costs put on it."""

from typing import Any

from ..rows.scatter import refuse_oversize
from ..rows.scoring import table_of_width
from ..runtime.arrays import Array, identity, namespace, numerical, record, to_device
from ..runtime.errors import DiscrimError
from ..runtime.tracing import is_traced
from .covariance import Covariance, LowRankCovariance
from .decision import DecisionRule, log_priors
from .model import NormalModel


@record
class Boundary:
    """The first class is preferred to the second where U(x) >= `cutoff`.

    U is the logarithm of the likelihood ratio. With d = x - `centre`, the midpoint of the two
    means, U = d' `quadratic` d + d' `coefficients` + `constant`. For a linear rule only the
    coefficients, S⁻¹(m_1 - m_2), are not zero. The cut-off is ln(π_2 C_21 / (π_1 C_12)), where each
    cost is measured from the cost of the correct class.
    """

    centre: Array
    coefficients: Array
    constant: Array
    cutoff: Array
    # The quadratic term is diag(diagonal) + factors diag(multiples) factors', to save memory.
    diagonal: Array
    factors: Array
    multiples: Array

    @property
    @numerical
    def quadratic(self) -> Array:
        refuse_oversize(1, p := self.centre.shape[-1])
        low_rank = (self.factors * self.multiples[..., None, :]) @ self.factors.mT
        return low_rank + identity(p, low_rank) * self.diagonal[..., None, :]

    @numerical
    def statistic(self, X: Any) -> Array:
        """U for each row."""
        table = table_of_width(X, self.centre.shape[-1])
        rows = table.read_all()
        at = Boundary(**{name: to_device(x, rows) for name, x in vars(self).items()})
        d = rows - at.centre
        squares = (d * d) @ at.diagonal + (d @ at.factors) ** 2 @ at.multiples
        return squares + d @ at.coefficients + at.constant


def boundary(
    model: NormalModel, axes: Array, rule: DecisionRule, first: int, second: int
) -> Boundary:
    xp, k = namespace(axes), rule.priors.shape[0]
    if first == second or not (0 <= first < k and 0 <= second < k):
        raise DiscrimError(f"A boundary needs two different classes from 0 to {k - 1}.")
    i, j = (0, 0) if model.pooling is None else (first, second)
    half_gap = (model.centres[first, :] - model.centres[second, :]) / 2
    along_1, along_2 = half_gap @ axes[i, ...], half_gap @ axes[j, ...]
    log_ratio = model.log_determinants[j] - model.log_determinants[i]
    return Boundary(
        model.origin + (model.centres[second, :] + half_gap),
        axes[i, ...] @ along_1 + axes[j, ...] @ along_2,
        (xp.sum(along_2**2) - xp.sum(along_1**2) + log_ratio) / 2,
        _cutoff(rule.priors, rule.costs, first, second),
        *_quadratic_term(model.covariance, i, j),
    )


def _quadratic_term(covariance: Covariance, i: int, j: int) -> tuple[Array, Array, Array]:
    """(S_j⁻¹ - S_i⁻¹) / 2, as the diagonal, the factors and the multiples of a `Boundary`."""
    whiteners, xp = covariance.whiteners, namespace(covariance.whiteners)
    diagonal, half = xp.zeros_like(whiteners[0, :, 0]), xp.ones_like(whiteners[0, 0, :]) / 2
    if i == j:
        return diagonal, whiteners[0, :, :0], half[:0]
    factors, multiples = [whiteners[j, ...], whiteners[i, ...]], [half, -half]
    if isinstance(covariance, LowRankCovariance):
        span = covariance.span
        outside = 1 / span.outside_variances[j] - 1 / span.outside_variances[i]
        diagonal = outside / 2 * span.scales**2
        factors.append(span.basis * span.scales[:, None])
        multiples.append(-outside * half)
    return diagonal, xp.concat(factors, axis=1), xp.concat(multiples)


def _cutoff(priors: Array, costs: Array | None, first: int, second: int) -> Array:
    logs = log_priors(priors)
    if costs is None:
        return logs[second] - logs[first]
    missing_first = costs[first, second] - costs[first, first]
    missing_second = costs[second, first] - costs[second, second]
    if not is_traced(costs) and (missing_first < 0 or missing_second < 0):
        raise DiscrimError("There is no cut-off when an error costs less than the correct class.")
    return logs[second] - logs[first] + namespace(costs).log(missing_second / missing_first)
