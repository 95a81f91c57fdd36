"""Do the class means differ?"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..rows.sums import Scatter
from ..runtime.arrays import numerical
from ..runtime.errors import NO_NAMES, Names
from .sample import sample_for_tests
from .wilks import raos_f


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


def f_test(value: float, ratio: float, df1: float, df2: float) -> Test:
    F = ratio * df2 / df1 if df2 > 0 else np.nan
    return Test(float(value), float(F), df1, df2, float(fdtrc(df1, df2, F)))


@numerical
def manova(s: Scatter, *, names: Names = NO_NAMES) -> Manova:
    """The four multivariate tests of equal means, with the F approximations that R uses."""
    sample = sample_for_tests(s, names)
    functions, p = sample.functions()
    q, df = sample.between_df, sample.df
    fewer, more = min(p, q), max(p, q)
    roots = functions.eigenvalues[:fewer]
    log_wilks, pillai = -np.log1p(roots).sum(), (roots / (1 + roots)).sum()
    return Manova(
        Test(float(np.exp(log_wilks)), *raos_f(log_wilks, p, q, df)),
        f_test(pillai, pillai / (1 / (1 + roots)).sum(), p * q, fewer * (df - p + fewer)),
        f_test(roots.sum(), roots.sum() / fewer, p * q, fewer * (df - p - 1) + 2),
        f_test(roots[0], roots[0], more, df - more + q),
    )
