"""The Box-Cox transformation, (x^τ - 1) / τ, and two ways to choose τ."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import Floats
from .ranks import quantiles

POWER_LIMIT = 5.0


def box_cox(logs: Floats, power: float) -> Floats:
    """From ln x, which keeps its digits near τ = 0."""
    return np.expm1(power * logs) / power if power else logs


def likeliest_power(logs: Floats, codes: NDArray[Any], weights: Floats) -> float:
    """The τ that best makes the groups normal with one variance.

    Once x is divided by its geometric mean, the Jacobian drops out of the likelihood, and what
    remains is to minimize the sum of squares within the groups.
    """
    from scipy.optimize import brentq

    logs = logs - np.average(logs, weights=weights)
    sizes = np.maximum(np.bincount(codes, weights), 1e-300)

    def residuals(values: Floats) -> Floats:
        return np.asarray(values - (np.bincount(codes, weights * values) / sizes).take(codes))

    @functools.cache
    def slope(power: float) -> float:
        """Of ln W / 2. Its root is found to twice the digits that W's minimum could be."""
        values = box_cox(logs, power)
        change = (
            (logs * (power * values + 1) - values) / power if abs(power) > 1e-7 else logs**2 / 2
        )
        within = residuals(values)
        weighted = weights * within
        return float(np.einsum("i,i", weighted, change) / np.einsum("i,i", weighted, within))

    if not np.abs(residuals(logs)).max() > 1e-12 * np.ptp(logs):
        return 1.0  # no spread within the groups
    limit = min(POWER_LIMIT, 300 / np.abs(logs).max())
    end = -limit if slope(0.0) > 0 else limit
    return float(brentq(slope, 0.0, end, xtol=1e-11)) if slope(end) * end > 0 else float(end)


class SpreadLevel(NamedTuple):
    """ln(interquartile range) against ln(median), for the groups that have a range."""

    levels: Floats
    spreads: Floats

    @classmethod
    def of(cls, values: Floats, codes: NDArray[Any], weights: Floats) -> "SpreadLevel":
        groups = (codes == code for code in np.unique(codes))
        low, middle, high = np.array(
            [quantiles(values[rows], weights[rows], [0.25, 0.5, 0.75]) for rows in groups]
        ).T
        spread = high > low
        return cls(np.log(middle[spread]), np.log((high - low)[spread]))

    @property
    def slope(self) -> float:
        """NaN unless two such groups differ in level. The power that it suggests is 1 - slope."""
        if len(self.levels) < 2 or not np.ptp(self.levels):
            return np.nan
        levels = self.levels - self.levels.mean()
        return float(levels @ self.spreads / (levels @ levels))
