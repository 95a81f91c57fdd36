"""The upper tails of χ² and F, which turn squared distances into typicality."""

import math

import numpy as np

from ..runtime.arrays import Array, is_foreign, namespace, numerical, to_device, to_host
from ..runtime.special_functions import lower_beta, upper_gamma

_SHORT_SERIES = 120  # degrees of freedom up to which the series is the faster method


@numerical
def chi2_tail(statistic: Array, df: Array) -> Array:
    """P(χ² > statistic)."""
    if not is_foreign(statistic):
        df = to_host(df)
        whole = int(df.max())
        if 0 < whole <= _SHORT_SERIES and np.all(df == whole):
            return _by_series(statistic, whole).astype(statistic.dtype, copy=False)
    return upper_gamma(to_device(df, statistic) / 2, statistic / 2)


@numerical
def f_tail(statistic: Array, df1: Array, df2: Array) -> Array:
    """P(F > statistic).

    For a large df2 the beta function is slow and loses digits. Box's expansion in χ² tails is then
    accurate to rounding, with an error near (df1³ / 48 df2²)².
    """
    xp, odds = namespace(statistic), statistic * (df1 / df2)
    large = df2 > (5 if statistic.dtype == xp.float32 else 100) * (df1**1.5 + 10)

    def by_expansion() -> Array:
        m = df2 + df1 / 2 - 1
        chi2, term = m * xp.log1p(odds), df1 / m * (df1 * df1 - 4) / m / 48
        return (1 - term) * chi2_tail(chi2, df1) + term * chi2_tail(chi2, df1 + 4)

    if xp is np and large.all():
        return by_expansion()
    by_beta = lower_beta(xp.where(large, 1.0, df2 / 2), df1 / 2, 1 / (1 + odds))
    return by_beta if xp is np and not large.any() else xp.where(large, by_expansion(), by_beta)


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
