"""How far the groups are from normal: skewness, kurtosis and Mardia's tests."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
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
    kurtosis: Floats  # in excess of the normal's
    skewness_error: Floats  # one for each class
    kurtosis_error: Floats


@numerical
def shape(data: LabelledRows, s: Scatter) -> Shape:
    """`s` is the data's scatter, with a matrix for each class."""
    variances = np.linalg.diagonal(s.products) / s.weights[:, None]
    flat = ~(variances > (1e-15 * s.means) ** 2)
    scales = np.where(flat, 0, variances**-0.5)
    kernel = cpu_kernel("moments", data.table.n, data.table.p)
    add = functools.partial(_powers_with_kernel, kernel) if kernel else _powers

    def block(rows: slice) -> Floats:
        X = data.table.read(rows, np.float64)
        weights = np.ones(len(X)) if data.weights is None else data.weights[rows].astype(float)
        return add(X, data.codes[rows].astype(np.intp), weights, s.means, scales)

    sums = functools.reduce(np.add, in_order(block, data.table.blocks()))
    third, fourth = np.where(flat, np.nan, sums / s.weights[:, None])
    n = s.sizes[:, None]
    over_two, over_three = np.where(n > 2, n - 2, np.nan), np.where(n > 3, n - 3, np.nan)
    skewness_error = np.sqrt(6 * n * (n - 1) / (over_two * (n + 1) * (n + 3)))
    return Shape(
        third * np.sqrt(n * (n - 1)) / over_two,
        ((n + 1) * (fourth - 3) + 6) * (n - 1) / (over_two * over_three),
        skewness_error[:, 0],
        (2 * skewness_error * np.sqrt((n * n - 1) / (over_three * (n + 5))))[:, 0],
    )


def _powers(
    X: Floats, codes: NDArray[Any], weights: Floats, means: Floats, scales: Floats
) -> Floats:
    """Each class's sums of z³ and of z⁴: the kernel's definition."""
    Z = (X - means[codes]) * scales[codes]
    members = (codes == np.arange(len(means))[:, None]) * weights
    return np.array([members @ Z**3, members @ Z**4])


def _powers_with_kernel(
    kernel: Any, X: Floats, codes: NDArray[Any], weights: Floats, *standard: Floats
) -> Floats:
    sums = np.zeros((2, *standard[0].shape))
    means, scales = map(np.ascontiguousarray, standard)
    kernel.add_powers(X.dtype)(np.ascontiguousarray(X), codes, weights, means, scales, *sums)
    return sums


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
    """Mardia (1970) for one group, with divisor n. NaN if its rows are too few for its columns."""
    shares = weights / weights.sum()
    centred = X - shares @ X
    centred = centred[:, np.ptp(X, axis=0) > 0]
    centred /= np.sqrt(shares @ centred**2)
    variances, axes = np.linalg.eigh((centred.T * shares) @ centred)
    real = variances > 1e-12 * variances.max(initial=0)
    n, p = float(class_sizes(np.zeros(len(X), int), weights, 1).sizes[0]), int(real.sum())
    if not 0 < p < len(X) - 1:
        return Mardia(*[np.nan] * 7)
    Z = centred @ (axes[:, real] / np.sqrt(variances[real]))
    if p * p < len(X):  # Σ (z_i·z_j)³ is also the sum of squares of the third moments
        skewness = sum(np.sum(((Z.T * (shares * column)) @ Z) ** 2) for column in Z.T)
    else:
        products = Z @ Z.T
        skewness = shares @ (products * products * products) @ shares
    kurtosis = shares @ np.einsum("ij,ij->i", Z, Z) ** 2
    chi2, df = n * skewness / 6, p * (p + 1) * (p + 2) / 6
    z = (kurtosis - p * (p + 2)) / np.sqrt(8 * p * (p + 2) / n)
    return Mardia(
        *map(float, (skewness, chi2, df, chdtrc(df, chi2), kurtosis, z, 2 * ndtr(-abs(z))))
    )
