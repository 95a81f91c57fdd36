"""The size of each class's covariance matrix."""

from typing import NamedTuple

import numpy as np

from ..normal.estimates import class_covariances
from ..normal.rank import dependent_columns, restrict, rounding_variance, whiten
from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical
from ..runtime.errors import NO_NAMES, Names
from .within_between import WithinBetween


class LogDeterminants(NamedTuple):
    classes: Floats  # NaN where the matrix is singular
    ranks: Floats
    pooled: float
    pooled_rank: int


@numerical
def log_determinants(s: Scatter, *, names: Names = NO_NAMES) -> LogDeterminants:
    """ln|S_g| and ln|S| with their ranks, on the columns that the rank policy keeps."""
    parts = WithinBetween.for_tests(s, names)
    model, matrices = parts.model(), class_covariances(parts.s).matrices
    noise = rounding_variance(parts.s, np.linalg.diagonal(matrices)) * model.kept
    dependent = dependent_columns(restrict(matrices, model.kept), noise).sum(axis=1)
    values, p = np.full(len(dependent), np.nan), int(model.kept.sum())
    values[dependent == 0] = whiten(matrices[dependent == 0], model.kept)[1]
    return LogDeterminants(values, p - dependent, float(model.log_determinants[0]), p)
