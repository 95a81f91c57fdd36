"""Descriptive statistics."""

from typing import NamedTuple

import numpy as np

from ..normal.estimates import class_covariances, target_variances
from ..normal.rank import rounding_variance
from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical
from ..runtime.errors import NO_NAMES
from .sample import Sample, sample_of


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


def zero_where_rounding(s: Scatter, covariances: Floats) -> Floats:
    """What a constant column holds is only rounding, and must not pass for a correlation."""
    variances = np.linalg.diagonal(covariances)
    varies = variances > rounding_variance(s, variances)
    return np.asarray(covariances * varies[:, :, None] * varies[:, None, :])


def _correlations(covariances: Floats) -> Floats:
    sds = np.sqrt(np.linalg.diagonal(covariances))
    return np.asarray(covariances / sds[..., :, None] / sds[..., None, :])


def without_rounding(sample: Sample) -> Sample:
    within = sample.within[None]
    varies = target_variances(sample.s, np.linalg.diagonal(within), np.array([sample.df]))[0] > 0
    between = sample.between * varies * varies[:, None]
    return sample._replace(within=zero_where_rounding(sample.s, within)[0], between=between)


@numerical
def describe(s: Scatter) -> Description:
    """Counts, means, deviations, covariances and correlations: by class, pooled and in total."""
    sample = without_rounding(sample_of(s, NO_NAMES))
    s, separate = sample.s, class_covariances(sample.s)
    covariances = zero_where_rounding(s, separate.matrices)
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
