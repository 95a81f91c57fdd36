"""The Box-Cox transformation, (x^τ - 1) / τ, and two ways to choose τ."""

import functools
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Array, Floats, Indices, namespace

POWER_LIMIT = 5.0


def box_cox(logs: Array, power: float) -> Array:
    """It is computed from ln x, which is accurate near τ = 0."""
    return namespace(logs).expm1(power * logs) / power if power else logs


def likeliest_power(logs: Floats, codes: Indices, weights: Floats) -> float:
    """The maximum likelihood τ, if the classes are normal with equal variances.

    Once x is divided by its geometric mean, the Jacobian drops out of the likelihood, and what
    remains is to minimize the sum of squares within the classes.
    """
    from scipy.optimize import brentq

    logs = logs - np.average(logs, weights=weights)
    sizes = np.maximum(np.bincount(codes, weights), 1e-300)

    def residuals(values: Floats) -> Floats:
        return np.asarray(values - (np.bincount(codes, weights * values) / sizes).take(codes))

    @functools.cache
    def slope(power: float) -> float:
        """The derivative of ln W / 2. Its root has twice the correct digits of a search on W."""
        values = box_cox(logs, power)
        near_zero = abs(power) <= 1e-7
        change = logs**2 / 2 if near_zero else (logs * (power * values + 1) - values) / power
        within = residuals(values)
        weighted = weights * within
        return float(np.einsum("i,i", weighted, change) / np.einsum("i,i", weighted, within))

    if not np.abs(residuals(logs)).max() > 1e-12 * np.ptp(logs):
        return 1.0  # no spread within the classes
    limit = min(POWER_LIMIT, 300 / np.abs(logs).max())
    end = -limit if slope(0.0) > 0 else limit
    return float(brentq(slope, 0.0, end, xtol=1e-11)) if slope(end) * end > 0 else float(end)


class SpreadLevel(NamedTuple):
    """ln(interquartile range) against ln(median), for the classes that have a range."""

    levels: Floats
    spreads: Floats

    @classmethod
    def of(cls, values: Floats, codes: Indices, weights: Floats) -> "SpreadLevel":
        classes = (codes == code for code in np.unique(codes))
        quartiles = [_quartiles(values[rows], weights[rows]) for rows in classes]
        low, middle, high = np.array(quartiles).T
        spread = high > low
        return cls(np.log(middle[spread]), np.log((high - low)[spread]))

    @property
    def slope(self) -> float:
        """NaN unless two such classes differ in level. The power that it suggests is 1 - slope."""
        if len(self.levels) < 2 or not np.ptp(self.levels):
            return np.nan
        levels = self.levels - self.levels.mean()
        return float(levels @ self.spreads / (levels @ levels))


def _quartiles(values: Floats, weights: Floats) -> Floats:
    """The quartiles that NumPy would give if the values were repeated by their weights."""
    order = np.argsort(values)
    ends = np.cumsum(weights[order])
    whole, fraction = np.divmod(np.array([0.25, 0.5, 0.75]) * (ends[-1] - 1), 1)
    below, above = values[order.take(ends.searchsorted([whole, whole + 1], "right"), mode="clip")]
    return np.asarray(below + fraction * (above - below))
