"""In how many dimensions do the class means differ?"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical
from ..runtime.errors import NO_NAMES, Names
from .manova import raos_f
from .within_between import WithinBetween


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


@numerical
def dimension_tests(s: Scatter, *, names: Names = NO_NAMES) -> DimensionTests:
    """Wilks' lambda as the canonical functions are removed one by one."""
    parts = WithinBetween.for_tests(s, names)
    functions, p = parts.functions()
    q, df = parts.between_df, parts.df
    log_wilks = -np.cumsum(np.log1p(functions.eigenvalues[: min(p, q)])[::-1])[::-1]
    tests = [raos_f(value, p - i, q - i, df) for i, value in enumerate(log_wilks)]
    wilks, F, df1, df2, p_F = np.array(tests, float).T
    chi2 = (df - (p - q + 1) / 2) * np.abs(log_wilks)
    return DimensionTests(wilks, chi2, df1, chdtrc(df1, chi2), F, df2, p_F)
