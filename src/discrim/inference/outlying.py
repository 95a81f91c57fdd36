"""The test of equal means when some rows are outliers, such as those of a rare category.

If such a row is in a small class, it moves that class's mean more than normal theory expects.
"""

import numpy as np
from scipy.special import fdtrc

from ..data.labelled import LabelledRows
from ..rows.sums import Scatter
from ..runtime.arrays import numerical
from ..runtime.tracing import inverse_cholesky
from .manova import Test
from .within_between import WithinBetween

_NEGLIGIBLE = 1.1  # a variance this much too large raises a level of 5% to about 6%


@numerical
def allowing_for_outlying_rows(test: Test, data: LabelledRows, s: Scatter) -> Test:
    """Reduce the degrees of freedom, so that F has the variance that permuted labels give it.

    The factor is that of Box and Watson for regression, which Mardia extended to several groups.
    """
    n, sizes = s.sizes.sum(), s.sizes[s.present]
    class_kurtosis = _excess_kurtosis(n, len(sizes) - 1, sizes @ (1 / sizes - 1 / n) ** 2)
    if not class_kurtosis > 0:
        return test
    row_kurtosis = _excess_kurtosis(n, *_squared_leverages(data, s))
    factor = 1 + (n - 3) * row_kurtosis * class_kurtosis / (2 * n * (n - 1))
    if not factor > _NEGLIGIBLE:
        return test
    df1, df2 = test.df1 / factor, test.df2 / factor
    return test._replace(df1=df1, df2=df2, p=float(fdtrc(df1, df2, test.F)))


def _excess_kurtosis(n: float, p: int, squared_leverages: float) -> float:
    """About 0 for normal columns. For one column it is the usual excess kurtosis."""
    excess = n * (n + 1) * squared_leverages - (n - 1) * p * (p + 2)
    return float((n - 1) / (p * (n - 3) * (n - p - 1)) * excess)


def _squared_leverages(data: LabelledRows, s: Scatter) -> tuple[int, float]:
    """The rank of the columns, and Σ h² for the leverages h about the grand mean."""
    parts, table = WithinBetween.for_tests(s, data.names), data.table
    model = parts.model()
    within = model.whiteners[0][:, model.kept]
    total = within.T @ parts.total @ within * (parts.df + parts.between_df)
    axes, centre = within @ inverse_cholesky(total).T, parts.s.shares @ model.centres
    weights = (s.sizes / s.weights)[data.codes] * (1 if data.weights is None else data.weights)

    def block(rows: slice) -> float:
        Z = (table.read(rows, np.float64) - model.origin - centre) @ axes
        return float(weights[rows] @ np.einsum("ij,ij->i", Z, Z) ** 2)

    return len(total), sum(map(block, table.blocks()))
