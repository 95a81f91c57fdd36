"""The distribution of Wilks' lambda."""

import math
from typing import NamedTuple

from scipy.special import fdtrc


class FTest(NamedTuple):
    F: float
    df1: float
    df2: float
    p: float


def raos_f(log_wilks: float, columns: int, between_df: float, within_df: float) -> FTest:
    """Rao's F for ln Λ. It is exact if there are at most two columns or three classes."""
    a, b = columns, between_df
    if a == 0:
        return FTest(math.nan, 0, math.nan, math.nan)
    t = math.sqrt((a * a * b * b - 4) / (a * a + b * b - 5)) if a * a + b * b > 5 else 1
    df1, df2 = a * b, (within_df - (a - b + 1) / 2) * t - a * b / 2 + 1
    F = math.expm1(-log_wilks / t) * df2 / df1 if df2 > 0 else math.nan
    return FTest(F, df1, df2, float(fdtrc(df1, df2, F)))
