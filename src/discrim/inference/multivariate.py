"""Do the class means differ, in how many dimensions, and between which classes?"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..normal.rules import distances_apart
from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical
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


class DimensionTests(NamedTuple):
    """Entry i tests that the functions from the i-th on (counting from 0) add nothing."""

    wilks: Floats
    chi2: Floats  # Bartlett's
    df: Floats
    p: Floats
    F: Floats  # Rao's, on df and df2
    df2: Floats
    p_F: Floats

    def significant(self, alpha: float = 0.05) -> int:
        """How many functions come before the first test that Bartlett's χ² does not reject."""
        return int(np.argmin(np.append(self.p < alpha, False)))


class PairwiseTests(NamedTuple):
    D2: Floats  # classes x classes, in the pooled covariance
    F: Floats
    df1: float
    df2: float
    p: Floats


def _test(value: float, ratio: float, df1: float, df2: float) -> Test:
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
        _test(pillai, pillai / (1 / (1 + roots)).sum(), p * q, fewer * (df - p + fewer)),
        _test(roots.sum(), roots.sum() / fewer, p * q, fewer * (df - p - 1) + 2),
        _test(roots[0], roots[0], more, df - more + q),
    )


@numerical
def dimension_tests(s: Scatter, *, names: Names = NO_NAMES) -> DimensionTests:
    """Wilks' lambda as the canonical functions are set aside one by one."""
    sample = sample_for_tests(s, names)
    functions, p = sample.functions()
    q, df = sample.between_df, sample.df
    log_wilks = -np.cumsum(np.log1p(functions.eigenvalues[: min(p, q)])[::-1])[::-1]
    tests = [raos_f(value, p - i, q - i, df) for i, value in enumerate(log_wilks)]
    F, df1, df2, p_F = np.array(tests, float).T
    chi2 = (df - (p - q + 1) / 2) * np.abs(log_wilks)
    return DimensionTests(np.exp(log_wilks), chi2, df1, chdtrc(df1, chi2), F, df2, p_F)


@numerical
def pairwise_tests(s: Scatter, *, names: Names = NO_NAMES) -> PairwiseTests:
    """Mahalanobis D² between every two class means, with its F test. p is not adjusted."""
    sample = sample_for_tests(s, names)
    model, n = sample.model(), sample.sizes
    centroids, p = model.centres @ model.whiteners[0], int(model.kept.sum())
    centroids[~model.present] = np.nan
    D2 = distances_apart(centroids)
    df2 = sample.df - p + 1
    F = df2 / (p * sample.df) * np.outer(n, n) / (n + n[:, None]) * D2
    return PairwiseTests(D2, F, p, df2, fdtrc(p, df2, F))
