"""The upper tail of χ², which turns squared distances into typicality."""

import math

import numpy as np

from .backend import Array, convert, is_foreign, numerical, upper_gamma

_SHORT_SERIES = 120  # degrees of freedom up to which the series beats the general function


@numerical
def chi2_tail(statistic: Array, df: Array) -> Array:
    """P(χ² > statistic), on a whole number of degrees of freedom."""
    if is_foreign(statistic) or not 0 < int(df) <= _SHORT_SERIES:
        return upper_gamma(convert(df, statistic) / 2, statistic / 2)
    return _by_series(statistic, int(df)).astype(statistic.dtype, copy=False)


def _by_series(statistic: Array, df: int) -> Array:
    """With h half the statistic: e^-h Σ h^a / Γ(a + 1) over a = df/2 - 1, df/2 - 2, ... down to 0.

    For odd df the sum stops at a = 1/2, and erfc(√h) is added.
    """
    half = np.minimum(statistic, 4000, dtype=np.float64) / 2  # by then the tail has underflowed
    total = np.zeros_like(half)
    for power in np.arange(df / 2 - 1, -0.5, -1):
        total *= half
        total += 1 / math.gamma(power + 1)
    if df % 2 == 0:
        return np.exp(np.log(total) - half)
    from scipy.special import erfc

    root = np.sqrt(half)
    return erfc(root) + np.exp(np.log(total * root) - half)
