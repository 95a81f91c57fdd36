"""One-way analysis of variance, for one variable at a time."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical
from .manova import raos_f
from .within_between import WithinBetween


class Anova(NamedTuple):
    """One entry for each column; NaN for a constant one."""

    ss_between: Floats
    ss_within: Floats
    ss_total: Floats
    ms_between: Floats
    ms_within: Floats
    F: Floats
    df1: float
    df2: float
    p: Floats
    wilks: Floats
    eta: Floats
    eta_squared: Floats


@numerical
def anova(s: Scatter) -> Anova:
    """Test each column for equal class means. Also gives Wilks' lambda and correlation ratios."""
    parts = WithinBetween.for_tests(s).without_rounding()
    df1, df2 = parts.between_df, parts.df
    between, within = parts.between.diagonal(), parts.within.diagonal() * df2
    total = between + within
    ms_between, ms_within = between / df1, within / df2
    F = ms_between / ms_within
    p = fdtrc(df1, df2, F)
    wilks, eta2 = within / total, between / total
    eta = np.sqrt(eta2)
    return Anova(between, within, total, ms_between, ms_within, F, df1, df2, p, wilks, eta, eta2)


@numerical
def categories_anova(counts: Floats) -> Floats:
    """The test of a variable's indicators, from categories x classes counts, in `Anova`'s order."""
    m, k = counts.shape
    correlations = np.linalg.svd(standardized_residuals(counts / counts.sum()), compute_uv=False)
    log_wilks = np.log1p(-np.minimum(correlations**2, 1)).sum()
    wilks, F, df1, df2, p = raos_f(log_wilks, m - 1, k - 1, counts.sum() - k)
    undefined = [np.nan] * 5  # the sums of squares and the mean squares
    return np.array([*undefined, F, df1, df2, p, wilks, np.sqrt(1 - wilks), 1 - wilks])


def standardized_residuals(shares: Floats) -> Floats:
    """Their singular values are the canonical correlations of the categories with the classes."""
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    return np.asarray((shares - expected) / np.sqrt(expected))
