"""What the canonical functions mean: their correlations with the variables."""

from typing import NamedTuple

import numpy as np

from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical, to_host
from .anova import anova
from .within_between import WithinBetween


class Structure(NamedTuple):
    """Columns x functions. The first three are correlations between variables and scores."""

    within: Floats  # as SPSS prints it
    total: Floats
    between: Floats  # over the class means
    standardized_total: Floats  # the coefficients times the total standard deviations


@numerical
def structure(s: Scatter, coefficients: Floats | None = None) -> Structure:
    """The structure matrices of the canonical functions, or of any columns x functions matrix."""
    parts = WithinBetween.of(s)
    A = parts.functions()[0].coefficients if coefficients is None else to_host(coefficients)
    varies = np.where(anova(s).ss_total > 0, 1, np.nan)[:, None]

    def correlations(matrix: Floats) -> Floats:
        sds = np.sqrt(matrix.diagonal())[:, None] * varies
        return np.asarray(matrix @ A / sds / np.sqrt((A * (matrix @ A)).sum(axis=0)))

    standardized = A * np.sqrt(parts.total.diagonal())[:, None]
    within, total, between = map(correlations, (parts.within, parts.total, parts.between))
    return Structure(within, total, between, standardized)
