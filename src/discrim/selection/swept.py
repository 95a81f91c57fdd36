"""The within and total cross-products, swept on the selected columns.

For a column that is not selected, the diagonal has its residual sum of squares. For a selected one,
it has minus the diagonal of the inverse. The class means are extra rows and columns of W, where
sweeping turns them into their residuals (or coefficients) and their inner products.
"""

import copy

import numpy as np

from ..normal.estimates import pooled_covariance, target_variances
from ..normal.rank import rounding_variance
from ..rows.rounding import arithmetic_floor
from ..rows.sums import Scatter
from ..runtime.arrays import Floats, Indices
from ..runtime.kernels import cpu_kernel


def sweep(matrix: Floats, pivot: int, sign: float) -> None:
    """Sweep a symmetric matrix on one pivot (sign 1) or undo that (sign -1), in place."""
    row, divisor = matrix[pivot].copy(), matrix[pivot, pivot]
    matrix -= np.outer(row / divisor, row)
    matrix[pivot] = matrix[:, pivot] = sign * row / divisor
    matrix[pivot, pivot] = -1 / divisor


class Swept:
    """Both matrices are divided by the degrees of freedom, in pooled standard deviations."""

    def __init__(self, s: Scatter, with_means: bool) -> None:
        pooled = pooled_covariance(s)
        covariance, self.df = pooled.matrices[0], float(pooled.df[0])
        self.p, self.k = s.n_columns, int(s.present.sum())
        self.sizes = (s.shares * (self.df + self.k))[s.present]
        variances = target_variances(s, pooled.variances, pooled.df)[0]
        self.constant = variances == 0
        self.sds = np.sqrt(np.where(self.constant, 1.0, variances))
        noise = rounding_variance(s, covariance.diagonal()[None])[0]
        self.noise = noise / self.sds**2 + arithmetic_floor(covariance)

        means = s.deviations()[s.present] / self.sds
        within = covariance / self.sds / self.sds[:, None]
        self.total = within + (means.T * self.sizes) @ means / max(self.df, 1)
        border = means if with_means else means[:0]
        self.within = np.block([[within, border.T], [border, np.zeros((len(border),) * 2)]])
        self.inside = np.zeros(self.p, bool)
        self.log_wilks = 0.0
        kernel = cpu_kernel("sweep", self.p, self.p, self.p)
        self._sweep = kernel.sweep(np.dtype(np.float64)) if kernel else sweep

    @property
    def w(self) -> Floats:
        return np.asarray(self.within.diagonal()[: self.p])

    @property
    def t(self) -> Floats:
        return np.asarray(self.total.diagonal())

    def toggle_column(self, column: int) -> None:
        """Put a column in, or take it out."""
        self.log_wilks += float(np.log(self.w[column] / self.t[column]))
        for matrix in self.within, self.total:
            self._sweep(matrix, column, -1.0 if self.inside[column] else 1.0)
        self.inside[column] ^= True

    def after_toggling(self, columns: Indices) -> "Swept":
        """A copy in which these columns are toggled."""
        new = copy.copy(self)
        new.within, new.total, new.inside = map(np.copy, (self.within, self.total, self.inside))
        for column in columns:
            new.toggle_column(column)
        return new

    def rounding(self, columns: Indices) -> Floats:
        """The residual variance that rounding alone would give to some unselected columns."""
        inside = np.flatnonzero(self.inside)
        slopes = self.within[np.ix_(columns, inside)]
        return np.asarray(self.noise[columns] + slopes**2 @ self.noise[inside])

    def mean_products(self) -> Floats:
        """(m_k - m)'S⁻¹(m_l - m) on the selected columns."""
        return -self.within[self.p :, self.p :]

    def distances_apart(self) -> Floats:
        products = self.mean_products()
        return np.asarray(products.diagonal() + products.diagonal()[:, None] - 2 * products)
