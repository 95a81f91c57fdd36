"""A scatter that outliers do not move, from the minimum covariance determinant (MCD)."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtr, chdtri, fdtri

from ..data.labelled import LabelledRows
from ..data.labels import by_code
from ..normal.estimates import class_covariances, pooled_covariance
from ..normal.model import normal_model
from ..normal.rule_spec import RuleSpec
from ..rows.class_means import divide
from ..rows.scatter import scatter
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Floats, inverse_cholesky, numerical, to_host
from ..runtime.errors import DiscrimError, Status, quietly

KEPT_SHARE = 0.975  # of a normal class
_SEARCHED_ROWS, _MOST_ROUNDS = 2000, 6


@numerical
def robust_scatter(data: LabelledRows, pooled: bool) -> Scatter:
    """The scatter of the rows that the MCD finds regular, scaled to stand for all the rows.

    A pooled one starts from a single MCD of all rows about their class medians.
    """
    data, table = data.to_host(), data.table
    s = data.scatter(pooled).to_host()
    X = to_host(table.read(slice(0, table.n), table.dtype))
    weights = np.ones(table.n) if data.weights is None else data.weights.astype(float)
    members = [rows[weights[rows] > 0] for rows in by_code(data.codes)]
    members = [rows for rows in members if len(rows)]

    def scatter_of(chosen: NDArray[np.bool]) -> Scatter:
        return scatter(
            Table(X, table.names), data.codes, s.n_classes, weights * chosen, pooled=pooled
        )

    moderate = _without_extremes(
        X, members
    )  # one huge placeholder would make every column look redundant
    try:
        with quietly():
            kept = normal_model(scatter_of(moderate), RuleSpec(pooled), data.names).kept
    except DiscrimError as error:
        raise error.without_remedy() from None
    regular, corrections = np.zeros(table.n, bool), np.ones(len(s.products))
    for group in [members] if pooled else [[rows] for rows in members]:
        rows, code = np.concatenate(group), int(data.codes[group[0][0]])
        whose = "the classes" if pooled else data.names.of_class(code)
        values = X[rows][:, kept].astype(float)
        codes = np.repeat(np.arange(len(group)), list(map(len, group)))
        start = _by_mcd(values, codes, weights[rows], whose)
        regular[rows], corrections[0 if pooled else code] = _regrown(start, codes, weights[rows])
    return _standing_for(s, scatter_of(regular), corrections)


def _without_extremes(X: NDArray[Any], members: list[NDArray[np.intp]]) -> NDArray[np.bool]:
    moderate = np.zeros(len(X), bool)
    for rows in members:
        some = X[rows[:: len(rows) // _SEARCHED_ROWS + 1]]
        centre = np.median(some, axis=0)
        scales = np.median(np.abs(some - centre), axis=0)
        moderate[rows] = (
            np.abs(X[rows] - centre) <= np.where(scales > 0, 1e3 * scales, np.inf)
        ).all(axis=1)
    return moderate


def _thinned(values: Floats, weights: Floats, most: float) -> Floats:
    """Rows repeated by their weights, or an even draw from those, whatever order they came in."""
    spans = np.where(np.ptp(values, axis=0) > 0, np.ptp(values, axis=0), 1)
    keys = np.einsum(
        "ij,j->i", values - values.min(axis=0), np.sqrt(2 + np.arange(len(spans))) / spans
    )
    order = np.argsort(keys, kind="stable")
    ends = np.cumsum(weights[order])
    count = max(round(min(max(float(ends[-1]), len(ends)), most)), 1)
    return np.asarray(values[order[ends.searchsorted((np.arange(count) + 0.5) * ends[-1] / count)]])


def _by_mcd(X: Floats, codes: NDArray[Any], weights: Floats, whose: str) -> Floats:
    """The rows of classes that share a covariance, centred and whitened by the MCD."""
    from sklearn.covariance import MinCovDet

    share = max(_SEARCHED_ROWS, 20 * X.shape[1]) / weights.sum()
    drawn = [_thinned(X[r], weights[r], max(share * weights[r].sum(), 50)) for r in by_code(codes)]
    medians = [np.median(rows, axis=0) for rows in drawn]
    residuals = np.concatenate([rows - median for rows, median in zip(drawn, medians, strict=True)])
    scales = np.median(np.abs(residuals), axis=0)  # scikit-learn's tolerances are absolute
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # what they warn of is refused below
        try:
            found = MinCovDet(random_state=0).fit(residuals / scales)
            variances, axes = np.linalg.eigh(found.covariance_)
        except ValueError:
            variances = np.zeros(1)
    if not variances[0] > 1e-12 * variances[-1]:
        raise DiscrimError(
            f"Half of the rows of {whose} lie in a plane, so there is no robust covariance. That "
            "comes of few rows, or of columns with few values, such as 0 and 1.",
            Status.SINGULAR_CLASS,
        )
    centres = np.array(medians) + found.location_ * scales
    return np.asarray((X - centres[codes]) @ (axes / np.sqrt(variances) / scales[:, None]))


def _regrown(Z: Floats, codes: NDArray[Any], weights: Floats) -> tuple[NDArray[np.bool], float]:
    """The regular rows, and by how much their covariance falls short for want of the tails.

    The MCD of a small sample is too tight. So rows are let in again by the limit for a new case,
    which allows for the error in the estimates, and those are made afresh.
    """
    k, p = int(codes.max()) + 1, Z.shape[1]
    weights = weights * max(1, len(weights) / weights.sum())
    squares, limit = np.einsum("ij,ij->i", Z, Z), chdtri(p, 1 - KEPT_SHARE)
    near = np.zeros(len(Z), bool)
    for _ in range(_MOST_ROUNDS):
        before, near = near, squares <= limit
        near |= (np.bincount(codes, near, k) == 0)[codes]  # no class may vanish
        correction = float(chdtr(p, limit) / chdtr(p + 2, limit))
        s = scatter(Z, codes, k, weights * near, pooled=True)
        if (near == before).all() or (df := s.weights.sum() - k) <= p:
            break
        whitener = inverse_cholesky(s.within * (correction / df) + 1e-12 * np.eye(p))
        gaps = (Z - s.means[codes]) @ whitener.T
        squares = np.einsum("ij,ij->i", gaps, gaps) / (1 + 1 / s.weights[codes])
        limit = df * p / (df - p + 1) * fdtri(p, df - p + 1, KEPT_SHARE)
    return near, correction


def _standing_for(whole: Scatter, core: Scatter, corrections: Floats) -> Scatter:
    estimate = pooled_covariance if whole.is_pooled else class_covariances
    unit = np.ones_like(whole.products)
    factors = [estimate(replace(s, products=unit)).matrices for s in (core, whole)]
    products = core.products * divide(*factors) * corrections[:, None, None]
    return replace(whole, anchors=core.anchors, offsets=core.offsets, products=products)
