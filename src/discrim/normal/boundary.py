"""The boundary between two classes, and the cut-off that priors and costs put on it."""

from typing import Any

from ..rows.table import as_table
from ..runtime.arrays import Array, is_traced, namespace, numerical, record, to_device
from ..runtime.errors import DiscrimError
from .decision import log_priors
from .model import NormalModel


@record
class Boundary:
    """The first class is preferred to the second where U(x) >= `cutoff`.

    U is the logarithm of the likelihood ratio. With d = x - `centre`, the midpoint of the two
    means, U = d' `quadratic` d + d' `coefficients` + `constant`. For a linear rule only the
    coefficients, S⁻¹(m_1 - m_2), are not zero. The cut-off is ln(π_2 C_21 / (π_1 C_12)), each cost
    being counted from that of the right answer.
    """

    centre: Array
    quadratic: Array
    coefficients: Array
    constant: Array
    cutoff: Array

    @numerical
    def statistic(self, X: Any) -> Array:
        """U for each row."""
        table = as_table(X)
        rows = table.read(slice(0, table.n), table.dtype)
        d = rows - to_device(self.centre, rows)
        slopes = d @ to_device(self.quadratic, rows) + to_device(self.coefficients, rows)
        return table.xp.sum(slopes * d, axis=1) + to_device(self.constant, rows)


def boundary(
    model: NormalModel, axes: Array, priors: Array, costs: Array | None, first: int, second: int
) -> Boundary:
    xp, k = namespace(axes), priors.shape[0]
    if first == second or not (0 <= first < k and 0 <= second < k):
        raise DiscrimError(f"A boundary needs two different classes from 0 to {k - 1}.")
    i, j = (first, second) if axes.shape[0] > 1 else (0, 0)
    inverse_1, inverse_2 = axes[i, ...] @ axes[i, ...].mT, axes[j, ...] @ axes[j, ...].mT
    half_gap = (model.centres[first, :] - model.centres[second, :]) / 2
    quadratic = (inverse_2 - inverse_1) / 2
    volumes = (model.log_determinants[j] - model.log_determinants[i]) / 2
    return Boundary(
        centre=model.origin + (model.centres[second, :] + half_gap),
        quadratic=quadratic,
        coefficients=(inverse_1 + inverse_2) @ half_gap,
        constant=xp.vecdot(half_gap @ quadratic, half_gap) + volumes,
        cutoff=_cutoff(priors, costs, first, second),
    )


def _cutoff(priors: Array, costs: Array | None, first: int, second: int) -> Array:
    logs = log_priors(priors)
    if costs is None:
        return logs[second] - logs[first]
    missing_first = costs[first, second] - costs[first, first]
    missing_second = costs[second, first] - costs[second, second]
    if not is_traced(costs) and (missing_first < 0 or missing_second < 0):
        raise DiscrimError("There is no cut-off when an error costs less than the right answer.")
    return logs[second] - logs[first] + namespace(costs).log(missing_second / missing_first)
