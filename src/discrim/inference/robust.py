"""A scatter that outliers do not move, from the minimum covariance determinant (MCD)."""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtr, chdtri

from ..core.backend import numerical, to_numpy
from ..core.covariance import class_covariances, pooled_covariance
from ..core.estimation import Recipe
from ..core.reduction import scatter
from ..core.scatter import Scatter, divide, moved
from ..core.status import Checks, DiscrimError, Status, quietly
from ..core.table import Table
from ..data.labelled import Labelled
from ..data.labels import by_code
from .sample import Floats

KEPT_SHARE = 0.975  # of a normal class
_SEARCHED_ROWS = 2000


@numerical
def robust_scatter(data: Labelled, pooled: bool) -> Scatter:
    """The scatter of the rows that the MCD finds regular, scaled to stand for all the rows.

    A pooled one starts from a single MCD of all rows about their class medians.
    """
    data, table = data.on_host(), data.table
    s = moved(data.scatter(pooled), np.empty(0))
    try:
        with quietly():
            model = Recipe(not pooled).model(s, data.names, Checks(s.status))
    except DiscrimError as error:
        raise error.without_remedy() from None
    X = to_numpy(table.read(slice(0, table.n), table.dtype))
    weights = np.ones(table.n) if data.weights is None else data.weights.astype(float)
    members = [rows[weights[rows] > 0] for rows in by_code(data.codes)]
    members = [rows for rows in members if len(rows)]
    regular = np.zeros(table.n, bool)
    for group in [members] if pooled else [[rows] for rows in members]:
        whose = "the classes" if pooled else data.names.of_class(int(data.codes[group[0][0]]))
        values = [X[rows][:, model.kept].astype(float) for rows in group]
        flags = _regular(values, [weights[rows] for rows in group], whose)
        regular[np.concatenate(group)] = np.concatenate(flags)
    core = scatter(Table(X, table.names), data.codes, s.n_classes, weights * regular, pooled=pooled)
    return _standing_for(s, core, int(model.kept.sum()))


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


def _regular(values: list[Floats], weights: list[Floats], whose: str) -> list[NDArray[np.bool]]:
    """Which rows are regular, in classes that share a covariance."""
    from sklearn.covariance import MinCovDet

    p, total = values[0].shape[1], sum(each.sum() for each in weights)
    most = max(_SEARCHED_ROWS, 20 * p)
    drawn = [
        _thinned(v, w, max(most * w.sum() / total, 50))
        for v, w in zip(values, weights, strict=True)
    ]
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
    whitener, limit = axes / np.sqrt(variances) / scales[:, None], chdtri(p, 1 - KEPT_SHARE)
    flags = []
    for rows, w, median in zip(values, weights, medians, strict=True):
        Z = (rows - median - found.location_ * scales) @ whitener
        near = np.einsum("ij,ij->i", Z, Z) <= limit
        if len(values) > 1 and near.any():  # a median is only a rough centre
            Z -= np.average(Z[near], axis=0, weights=w[near])
            near = np.einsum("ij,ij->i", Z, Z) <= limit
        flags.append(near if near.any() else ~near)
    return flags


def _standing_for(whole: Scatter, core: Scatter, p: int) -> Scatter:
    """Cutting a normal class's tails shrinks its covariance by a known factor."""
    estimate = pooled_covariance if whole.is_pooled else class_covariances
    unit = np.ones_like(whole.products)
    factors = [estimate(replace(s, products=unit)).matrices for s in (core, whole)]
    consistency = KEPT_SHARE / chdtr(p + 2, chdtri(p, 1 - KEPT_SHARE))
    products = core.products * divide(*factors) * consistency
    return replace(core, weights=whole.weights, rows=whole.rows, products=products)
