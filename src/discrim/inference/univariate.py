"""One variable at a time: descriptive statistics and one-way analysis of variance."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..normal.estimates import class_covariances, target_variances
from ..normal.rank import rounding_variance
from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical
from ..runtime.errors import NO_NAMES
from .sample import Sample, sample_for_tests, sample_of
from .wilks import raos_f


class Description(NamedTuple):
    """Divisors are n_g - 1 in a class, n - k pooled and n - 1 in total. NaN is undefined."""

    counts: Floats
    means: Floats
    sds: Floats
    total_mean: Floats
    total_sd: Floats
    covariances: Floats  # classes x columns x columns
    pooled_covariance: Floats
    total_covariance: Floats
    correlations: Floats
    pooled_correlation: Floats
    total_correlation: Floats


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


def _without_rounding(s: Scatter, covariances: Floats) -> Floats:
    """What a constant column holds is only rounding, and must not pass for a correlation."""
    variances = np.linalg.diagonal(covariances)
    varies = variances > rounding_variance(s, variances)
    return np.asarray(covariances * varies[:, :, None] * varies[:, None, :])


def _correlations(covariances: Floats) -> Floats:
    sds = np.sqrt(np.linalg.diagonal(covariances))
    return np.asarray(covariances / sds[..., :, None] / sds[..., None, :])


def _cleaned(sample: Sample) -> Sample:
    within = sample.within[None]
    varies = target_variances(sample.s, np.linalg.diagonal(within), np.array([sample.df]))[0] > 0
    between = sample.between * varies * varies[:, None]
    return sample._replace(within=_without_rounding(sample.s, within)[0], between=between)


@numerical
def describe(s: Scatter) -> Description:
    """Counts, means, deviations, covariances and correlations: by class, pooled and in total."""
    sample = _cleaned(sample_of(s, NO_NAMES))
    s, separate = sample.s, class_covariances(sample.s)
    covariances = _without_rounding(s, separate.matrices)
    covariances[separate.df <= 0] = np.nan
    pooled = sample.within if sample.df > 0 else sample.within * np.nan
    return Description(
        s.weights,
        np.where(s.present[:, None], s.means, np.nan),
        np.sqrt(np.linalg.diagonal(covariances)),
        s.origin() + s.shares @ s.means_from(s.origin()),
        np.sqrt(sample.total.diagonal()),
        *(covariances, pooled, sample.total),
        *(_correlations(covariances), _correlations(pooled), _correlations(sample.total)),
    )


@numerical
def anova(s: Scatter) -> Anova:
    """Do the class means differ, column by column? With Wilks' lambda and the correlation ratio."""
    sample = _cleaned(sample_for_tests(s, NO_NAMES))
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
