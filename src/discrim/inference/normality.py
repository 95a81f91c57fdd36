"""How far the classes are from normal: skewness, kurtosis and Mardia's tests."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from ..data.labelled import LabelledRows
from ..rows.summation import class_sizes
from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical
from ..runtime.kernels import cpu_kernel
from ..runtime.parallel import in_order


class Shape(NamedTuple):
    """Classes x columns, with the corrections for sample size that SPSS and SAS make."""

    skewness: Floats
    kurtosis: Floats  # excess kurtosis, which is 0 for a normal distribution
    skewness_error: Floats  # one for each class
    kurtosis_error: Floats


@numerical
def shape(data: LabelledRows, s: Scatter) -> Shape:
    """`s` is the data's scatter, with a matrix for each class."""
    variances = np.linalg.diagonal(s.products) / s.weights[:, None]
    constant = ~(variances > (1e-15 * s.means) ** 2)
    scales = np.ascontiguousarray(np.where(constant, 0, variances**-0.5))
    kernel = cpu_kernel("moments", data.table.n, data.table.p)
    means = np.ascontiguousarray(s.means)

    def block(rows: slice) -> Floats:
        """Each class's sums of z³ and of z⁴."""
        X, codes = data.table.read(rows, np.float64), data.codes[rows].astype(np.intp)
        weights = np.ones(len(X)) if data.weights is None else data.weights[rows].astype(float)
        if not kernel:
            Z = (X - means[codes]) * scales[codes]
            members = (codes == np.arange(len(means))[:, None]) * weights
            return np.array([members @ Z**3, members @ Z**4])
        sums = np.zeros((2, *means.shape))
        kernel.add_powers(X.dtype)(np.ascontiguousarray(X), codes, weights, means, scales, *sums)
        return sums

    sums = sum(in_order(block, data.table.blocks()))
    third, fourth = np.where(constant, np.nan, sums / s.weights[:, None])
    n = s.sizes[:, None]
    n_minus_2, n_minus_3 = np.where(n > 2, n - 2, np.nan), np.where(n > 3, n - 3, np.nan)
    skewness_error = np.sqrt(6 * n * (n - 1) / (n_minus_2 * (n + 1) * (n + 3)))
    return Shape(
        third * np.sqrt(n * (n - 1)) / n_minus_2,
        ((n + 1) * (fourth - 3) + 6) * (n - 1) / (n_minus_2 * n_minus_3),
        skewness_error[:, 0],
        (2 * skewness_error * np.sqrt((n * n - 1) / (n_minus_3 * (n + 5))))[:, 0],
    )


class Mardia(NamedTuple):
    skewness: float  # b1
    chi2: float
    df: float
    p_skewness: float
    kurtosis: float  # b2, which is p (p + 2) for a normal population
    z: float
    p_kurtosis: float


@numerical
def mardia(X: Floats, weights: Floats) -> Mardia:
    """Mardia (1970) for one class, with divisor n. NaN if it has too few rows for its columns."""
    shares = weights / weights.sum()
    centred = X - shares @ X
    centred = centred[:, np.ptp(X, axis=0) > 0]
    centred /= np.sqrt(shares @ centred**2)
    variances, axes = np.linalg.eigh((centred.T * shares) @ centred)
    nonzero = variances > 1e-12 * variances.max(initial=0)
    n, p = float(class_sizes(np.zeros(len(X), int), weights, 1).sizes[0]), int(nonzero.sum())
    if not 0 < p < len(X) - 1:
        return Mardia(*[np.nan] * 7)
    Z = centred @ (axes[:, nonzero] / np.sqrt(variances[nonzero]))
    if p * p < len(X):  # Σ (z_i·z_j)³ is also the sum of squares of the third moments
        skewness = sum(np.sum(((Z.T * (shares * column)) @ Z) ** 2) for column in Z.T)
    else:
        products = Z @ Z.T
        skewness = shares @ (products * products * products) @ shares
    kurtosis = shares @ np.einsum("ij,ij->i", Z, Z) ** 2
    chi2, df = n * skewness / 6, p * (p + 1) * (p + 2) / 6
    z = (kurtosis - p * (p + 2)) / np.sqrt(8 * p * (p + 2) / n)
    p_skewness, p_kurtosis = chdtrc(df, chi2), 2 * ndtr(-abs(z))
    return Mardia._make(map(float, (skewness, chi2, df, p_skewness, kurtosis, z, p_kurtosis)))
