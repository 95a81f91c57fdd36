"""Descriptive statistics."""

from typing import NamedTuple

import numpy as np

from ..normal.estimates import class_covariances
from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical
from .within_between import WithinBetween, zero_where_rounding


class Description(NamedTuple):
    """Divisors are n_g - 1 in a class, n - k pooled and n - 1 in total. NaN means undefined."""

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


def _correlations(covariances: Floats) -> Floats:
    sds = np.sqrt(np.linalg.diagonal(covariances))
    return np.asarray(covariances / sds[..., :, None] / sds[..., None, :])


@numerical
def describe(s: Scatter) -> Description:
    """Counts, means, standard deviations, covariances, correlations: by class, pooled and total."""
    parts = WithinBetween.of(s).without_rounding()
    s, by_class = parts.s, class_covariances(parts.s)
    covariances = zero_where_rounding(s, by_class.matrices)
    covariances[by_class.df <= 0] = np.nan
    pooled = parts.within if parts.df > 0 else parts.within * np.nan
    return Description(
        counts=s.weights,
        means=np.where(s.present[:, None], s.means, np.nan),
        sds=np.sqrt(np.linalg.diagonal(covariances)),
        total_mean=s.origin() + s.shares @ s.means_from(s.origin()),
        total_sd=np.sqrt(parts.total.diagonal()),
        covariances=covariances,
        pooled_covariance=pooled,
        total_covariance=parts.total,
        correlations=_correlations(covariances),
        pooled_correlation=_correlations(pooled),
        total_correlation=_correlations(parts.total),
    )
