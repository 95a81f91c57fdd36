"""The within and total cross-products, swept on the variables that are in.

For a variable outside, the diagonal holds its residual sum of squares; for one inside, minus the
diagonal of the inverse. The class means ride along in W's border, where sweeping turns them into
their residuals (or coefficients) and their inner products.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..normal.estimates import pooled_covariance, target_variances
from ..normal.rank import rounding_variance
from ..rows.rounding import arithmetic_floor
from ..rows.sums import Scatter
from ..runtime.arrays import Floats
from ..runtime.kernels import cpu_kernel


def sweep(matrix: Floats, pivot: int, sign: float) -> None:
    """Sweep a symmetric matrix on one pivot (sign 1) or undo that (sign -1), in place."""
    row, divisor = matrix[pivot].copy(), matrix[pivot, pivot]
    matrix -= np.outer(row / divisor, row)
    matrix[pivot] = matrix[:, pivot] = sign * row / divisor
    matrix[pivot, pivot] = -1 / divisor


class Swept:
    """Both matrices are over the degrees of freedom, in units of the pooled deviations.

    Here each variable is one column. `SweptBlocks` lets it be several.
    """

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
        self.alone = np.ones(self.p, bool)  # the columns that are in no block
        self.log_wilks = 0.0
        kernel = cpu_kernel("sweep", self.p, self.p, self.p)
        self._sweep = kernel.sweep(np.dtype(np.float64)) if kernel else sweep

    @property
    def w(self) -> Floats:
        return np.asarray(self.within.diagonal()[: self.p])

    @property
    def t(self) -> Floats:
        return np.asarray(self.total.diagonal())

    @property
    def chosen(self) -> NDArray[np.bool]:
        """The columns of the variables that are in."""
        return self.inside.copy()

    @property
    def degrees(self) -> Floats:
        """The degrees of freedom that each variable costs."""
        return np.ones(self.p)

    @property
    def spent(self) -> int:
        """The degrees of freedom of the variables that are in."""
        return int(np.count_nonzero(self.inside))

    def members(self, column: int) -> list[int]:
        """The columns that move with this one."""
        return [column]

    def over_blocks(self, values: Floats) -> Floats:
        """For each column, the sum over those that move with it."""
        return values

    def by_single_moves(self, after_toggling: Callable[["Swept"], Floats]) -> Floats:
        """A criterion for each variable, from one that can toggle only single columns."""
        return after_toggling(self)

    def toggle(self, column: int) -> None:
        """Put a variable in, or take it out."""
        self.log_wilks += float(np.log(self.w[column] / self.t[column]))
        for matrix in self.within, self.total:
            self._sweep(matrix, column, -1.0 if self.inside[column] else 1.0)
        self.inside[column] ^= True

    def wilks_factors(self) -> Floats:
        """What toggling each variable would multiply Wilks' lambda by."""
        return self.w / self.t

    def partial_f(self) -> tuple[Floats, Floats, Floats]:
        """Each variable's F-to-enter or F-to-remove, and its two degrees of freedom."""
        df = self.df - self.spent + self.inside
        ratio = np.where(self.inside, self.w / self.t, self.t / self.w)
        return df / (self.k - 1) * np.maximum(ratio - 1, 0), np.full(self.p, self.k - 1.0), df

    def tolerance(self) -> Floats:
        """The share of each variable's within-class variance that the others in do not explain."""
        return np.where(self.inside, -1 / self.w, np.maximum(self.w, 0) * ~self.constant)

    def rounding(self, columns: NDArray[np.intp]) -> Floats:
        """What rounding alone would leave of the residual variance of some variables outside."""
        inside = np.flatnonzero(self.inside)
        slopes = self.within[np.ix_(columns, inside)]
        return np.asarray(self.noise[columns] + slopes**2 @ self.noise[inside])

    def mean_scores(self) -> Floats:
        """Classes x variables: toggling variable j changes D² by ± the squared gaps in column j."""
        return np.asarray(self.within[self.p :, : self.p] / np.sqrt(np.abs(self.w)))

    def mean_products(self) -> Floats:
        """(m_k - m)'S⁻¹(m_l - m) on the variables that are in."""
        return -self.within[self.p :, self.p :]

    def distances_apart(self) -> Floats:
        products = self.mean_products()
        return np.asarray(products.diagonal() + products.diagonal()[:, None] - 2 * products)
