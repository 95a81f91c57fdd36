"""Which pairs of class means differ?"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..normal.rules import distances_apart
from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical
from ..runtime.errors import NO_NAMES, Names
from .within_between import WithinBetween


class PairwiseTests(NamedTuple):
    D2: Floats  # classes x classes, in the pooled covariance
    F: Floats
    df1: float
    df2: float
    p: Floats


@numerical
def pairwise_tests(s: Scatter, *, names: Names = NO_NAMES) -> PairwiseTests:
    """Mahalanobis D² between every two class means, with its F test. p is not adjusted."""
    parts = WithinBetween.for_tests(s, names)
    model, n = parts.model(), parts.sizes
    centroids, p = model.centres @ model.whiteners[0], int(model.kept.sum())
    centroids[~model.present] = np.nan
    D2 = distances_apart(centroids)
    df2 = parts.df - p + 1
    F = df2 / (p * parts.df) * np.outer(n, n) / (n + n[:, None]) * D2
    return PairwiseTests(D2, F, p, df2, fdtrc(p, df2, F))
