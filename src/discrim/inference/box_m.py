"""Are the classes' covariance matrices equal?"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..normal.estimates import class_covariances
from ..rows.sums import Scatter
from ..runtime.arrays import numerical
from ..runtime.errors import NO_NAMES, DiscrimError, Names, Status, listing
from .log_determinants import log_determinants
from .within_between import WithinBetween


class BoxM(NamedTuple):
    M: float
    chi2: float  # on df1, as SAS prints it
    df1: float
    p_chi2: float
    F: float  # on df1 and df2, as SPSS prints it
    df2: float
    p_F: float


@numerical
def box_m(s: Scatter, *, names: Names = NO_NAMES) -> BoxM:
    """Box's test of equal covariances. It also often rejects when the data are not normal."""
    found, parts = log_determinants(s, names=names), WithinBetween.for_tests(s, names)
    present = parts.s.present
    if singular := np.flatnonzero(np.isnan(found.classes) & present).tolist():
        classes = listing(map(names.of_class, singular))
        raise DiscrimError(
            f"Box's M needs every covariance matrix to be nonsingular, and that of {classes} is "
            f"singular on these {found.pooled_rank} columns.",
            Status.SINGULAR_CLASS,
        )
    class_df = class_covariances(parts.s).df[present]
    p, q, df = found.pooled_rank, parts.between_df, class_df.sum()
    M = max(float(class_df @ (found.pooled - found.classes[present])), 0.0)
    c1 = (np.sum(1 / class_df) - 1 / df) * (2 * p * p + 3 * p - 1) / (6 * (p + 1) * q)
    c2 = (np.sum(1 / class_df**2) - 1 / df**2) * (p - 1) * (p + 2) / (6 * q)
    df1 = q * p * (p + 1) / 2
    df2 = (df1 + 2) / abs(c2 - c1 * c1)
    if c2 > c1 * c1:
        F = M * (1 - c1 - df1 / df2) / df1
    else:
        b = df2 / (1 - c1 + 2 / df2)
        F = df2 * M / (df1 * (b - M)) if M < b else np.inf  # noqa: SIM300
    chi2 = (1 - c1) * M
    return BoxM(*map(float, (M, chi2, df1, chdtrc(df1, chi2), F, df2, fdtrc(df1, df2, F))))
