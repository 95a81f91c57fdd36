"""Do the class means differ?"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..rows.sums import Scatter
from ..runtime.arrays import numerical
from ..runtime.errors import NO_NAMES, Names
from .within_between import WithinBetween


class Test(NamedTuple):
    value: float
    F: float
    df1: float
    df2: float
    p: float


class Manova(NamedTuple):
    wilks: Test
    pillai: Test
    hotelling_lawley: Test
    roy: Test  # its F is an upper bound


def raos_f(log_wilks: float, columns: int, between_df: float, within_df: float) -> Test:
    """Wilks' Λ with Rao's F, which is exact if there are at most two columns or three classes."""
    wilks = float(np.exp(log_wilks))
    a, b = columns, between_df
    if a == 0:
        return Test(wilks, math.nan, 0, math.nan, math.nan)
    t = math.sqrt((a * a * b * b - 4) / (a * a + b * b - 5)) if a * a + b * b > 5 else 1
    df1, df2 = a * b, (within_df - (a - b + 1) / 2) * t - a * b / 2 + 1
    return _f_test(wilks, math.expm1(-log_wilks / t), df1, df2)


def _f_test(value: float, ratio: float, df1: float, df2: float) -> Test:
    F = ratio * df2 / df1 if df2 > 0 else np.nan
    return Test(float(value), float(F), df1, df2, float(fdtrc(df1, df2, F)))


@numerical
def manova(s: Scatter, *, names: Names = NO_NAMES) -> Manova:
    """The four multivariate tests of equal means, with the F approximations that R uses."""
    parts = WithinBetween.for_tests(s, names)
    functions, p = parts.functions()
    q, df = parts.between_df, parts.df
    fewer, more = min(p, q), max(p, q)
    roots = functions.eigenvalues[:fewer]
    log_wilks, pillai = -np.log1p(roots).sum(), (roots / (1 + roots)).sum()
    return Manova(
        raos_f(log_wilks, p, q, df),
        _f_test(pillai, pillai / (1 / (1 + roots)).sum(), p * q, fewer * (df - p + fewer)),
        _f_test(roots.sum(), roots.sum() / fewer, p * q, fewer * (df - p - 1) + 2),
        _f_test(roots[0], roots[0], more, df - more + q),
    )
