"""A scatter that is robust to outliers, from the minimum covariance determinant (MCD)."""

import warnings
from dataclasses import replace

import numpy as np
from scipy.special import chdtr, chdtri, fdtri

from ..data.labelled import LabelledRows
from ..data.labels import by_code
from ..normal.estimates import class_covariances, pooled_covariance
from ..normal.rule_spec import RuleSpec
from ..rows.class_means import divide
from ..rows.scatter import scatter
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Array, Flags, Floats, Indices, numerical, to_host
from ..runtime.errors import DiscrimError, Status, quietly
from ..runtime.tracing import inverse_cholesky
from .within_between import unshrunk_model

_KEPT_SHARE = 0.975  # of a normal class
_SEARCHED_ROWS, _MOST_ROUNDS = 2000, 6


@numerical
def robust_scatter(data: LabelledRows, pooled: bool) -> Scatter:
    """The scatter of the rows that the MCD accepts (the inliers), scaled up to all the rows.

    A pooled scatter starts from a single MCD of all rows about their class medians.
    """
    data, table = data.to_host(), data.table
    s = data.scatter(pooled).to_host()
    X = to_host(table.read_all())
    weights = np.ones(table.n) if data.weights is None else data.weights.astype(float)
    members = [rows[weights[rows] > 0] for rows in by_code(data.codes)]
    members = [rows for rows in members if len(rows)]

    def scatter_of(mask: Flags) -> Scatter:
        chosen = weights * mask
        return scatter(Table(X, table.names), data.codes, s.n_classes, chosen, pooled=pooled)

    with quietly():
        moderate = scatter_of(_without_extremes(X, members))
        kept = unshrunk_model(moderate, data.names, RuleSpec(pooled)).kept
    inliers, corrections = np.zeros(table.n, bool), np.ones(len(s.products))
    for group in [members] if pooled else [[rows] for rows in members]:
        rows, code = np.concatenate(group), int(data.codes[group[0][0]])
        whose = "the classes" if pooled else data.names.of_class(code)
        values = X[rows][:, kept].astype(float)
        codes = np.repeat(np.arange(len(group)), list(map(len, group)))
        start = _whiten(values, codes, weights[rows], whose)
        inliers[rows], corrections[0 if pooled else code] = _reweight(start, codes, weights[rows])
    robust, unit = scatter_of(inliers), np.ones_like(s.products)
    estimate = pooled_covariance if s.is_pooled else class_covariances
    of_inliers, of_all = (estimate(replace(x, products=unit)).matrices for x in (robust, s))
    products = robust.products * divide(of_inliers, of_all) * corrections[:, None, None]
    return replace(s, anchors=robust.anchors, offsets=robust.offsets, products=products)


def _without_extremes(X: Array, members: list[Indices]) -> Flags:
    """One huge value, such as a code for "missing", would make every column look redundant."""
    moderate = np.zeros(len(X), bool)
    for rows in members:
        some = X[rows[:: len(rows) // _SEARCHED_ROWS + 1]]
        centre = np.median(some, axis=0)
        scales = np.median(np.abs(some - centre), axis=0)
        limits = np.where(scales > 0, 1e3 * scales, np.inf)
        moderate[rows] = (np.abs(X[rows] - centre) <= limits).all(axis=1)
    return moderate


def _resample(values: Floats, weights: Floats, most: float) -> Floats:
    """The rows repeated by their weights, or a systematic sample of those, whatever their order."""
    spans = np.where(np.ptp(values, axis=0) > 0, np.ptp(values, axis=0), 1)
    direction = np.sqrt(2 + np.arange(len(spans))) / spans
    order = np.argsort(np.einsum("ij,j->i", values - values.min(axis=0), direction), kind="stable")
    ends = np.cumsum(weights[order])
    count = max(round(min(max(float(ends[-1]), len(ends)), most)), 1)
    return np.asarray(values[order[ends.searchsorted((np.arange(count) + 0.5) * ends[-1] / count)]])


def _whiten(X: Floats, codes: Indices, weights: Floats, whose: str) -> Floats:
    """The rows of classes that share a covariance, centred and whitened by the MCD."""
    from sklearn.covariance import MinCovDet

    share = max(_SEARCHED_ROWS, 20 * X.shape[1]) / weights.sum()
    drawn = [_resample(X[r], weights[r], max(share * weights[r].sum(), 50)) for r in by_code(codes)]
    medians = [np.median(rows, axis=0) for rows in drawn]
    residuals = np.concatenate([rows - median for rows, median in zip(drawn, medians, strict=True)])
    scales = np.median(np.abs(residuals), axis=0)  # scikit-learn's tolerances are absolute
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the same problems raise an error below
        try:
            found = MinCovDet(random_state=0).fit(residuals / scales)
            variances, axes = np.linalg.eigh(found.covariance_)
        except ValueError:
            variances = np.zeros(1)
    if not variances[0] > 1e-12 * variances[-1]:
        raise DiscrimError(
            f"Half of the rows of {whose} lie in a plane, so there is no robust covariance. This "
            "happens with few rows, or with columns that have few values, such as 0 and 1.",
            Status.SINGULAR_CLASS,
        )
    centres = np.array(medians) + found.location_ * scales
    return np.asarray((X - centres[codes]) @ (axes / np.sqrt(variances) / scales[:, None]))


def _reweight(Z: Floats, codes: Array, weights: Floats) -> tuple[Flags, float]:
    """The inliers, and the factor that corrects their covariance for the missing tails.

    The MCD of a small sample is too narrow. So rows are accepted again by the prediction limit for
    a new row, which allows for the error in the estimates. Then the estimates are recomputed.
    """
    k, p = int(codes.max()) + 1, Z.shape[1]
    weights = weights * max(1, len(weights) / weights.sum())
    squares, limit = np.einsum("ij,ij->i", Z, Z), chdtri(p, 1 - _KEPT_SHARE)
    near = np.zeros(len(Z), bool)
    for _ in range(_MOST_ROUNDS):
        before, near = near, squares <= limit
        near |= (np.bincount(codes, near, k) == 0)[codes]  # no class may become empty
        correction = float(chdtr(p, limit) / chdtr(p + 2, limit))
        s = scatter(Z, codes, k, weights * near, pooled=True)
        if (near == before).all() or (df := s.weights.sum() - k) <= p:
            break
        whitener = inverse_cholesky(s.within * (correction / df) + 1e-12 * np.eye(p))
        gaps = (Z - s.means[codes]) @ whitener.T
        squares = np.einsum("ij,ij->i", gaps, gaps) / (1 + 1 / s.weights[codes])
        limit = df * p / (df - p + 1) * fdtri(p, df - p + 1, _KEPT_SHARE)
    return near, correction
