"""One-way analysis of variance, for one variable at a time."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical
from ..runtime.errors import NO_NAMES
from .describe import without_rounding
from .sample import sample_for_tests
from .wilks import raos_f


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
    """Do the class means differ, column by column? With Wilks' lambda and the correlation ratio."""
    sample = without_rounding(sample_for_tests(s, NO_NAMES))
    df1, df2 = sample.between_df, sample.df
    between, within = sample.between.diagonal(), sample.within.diagonal() * df2
    total = between + within
    F = (between / df1) / (within / df2)
    return Anova(
        *(between, within, total, between / df1, within / df2),
        *(F, df1, df2, fdtrc(df1, df2, F)),
        *(within / total, np.sqrt(between / total), between / total),
    )


@numerical
def categories_anova(counts: Floats) -> Anova:
    """The test of a category's indicators, from its categories x classes table of counts.

    Their canonical correlations with the classes are the singular values of the table.
    """
    (m, k), shares = counts.shape, counts / counts.sum()
    chance = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    correlations = np.linalg.svd((shares - chance) / np.sqrt(chance), compute_uv=False)
    log_wilks = np.log1p(-np.minimum(correlations**2, 1)).sum()
    test, wilks = raos_f(log_wilks, m - 1, k - 1, counts.sum() - k), np.exp(log_wilks)
    undefined: Any = [np.nan] * 5  # the sums of squares and the mean squares
    return Anova(*undefined, *test, wilks, np.sqrt(1 - wilks), 1 - wilks)  # type: ignore[call-arg]
