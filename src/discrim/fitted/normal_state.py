"""Scatters and normal models as they are stored. Loading only computes, and decides nothing."""

from typing import Any, NamedTuple

import numpy as np

from ..data.labels import as_list
from ..normal.canonical_functions import Canonical, functions_with
from ..normal.covariance import Covariance, DenseCovariance, LowRankCovariance
from ..normal.estimates import Intensities
from ..normal.model import Centring, NormalModel
from ..normal.rule_spec import RuleSpec
from ..normal.wide import wide_model
from ..rows.class_means import ClassMeans
from ..rows.rounding import FLOAT64_EPS
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Array, Floats, to_host
from ..runtime.errors import Names, Status
from .base import State, Stored, WeightedRows, floats, require

_OK = np.asarray(Status.OK, np.int32)
_COUNTS = "weights", "rows", "effective_rows"


def triangles(matrices: Array) -> Floats:
    """The upper triangle of each matrix, row by row, which halves the size of a file."""
    matrices = to_host(matrices)
    return np.asarray(matrices[:, np.tri(matrices.shape[1], dtype=bool).T])


def _matrices(stored: Any, count: int, p: int, symmetric: bool) -> Floats:
    packed = floats(stored, count, p * (p + 1) // 2)
    matrices = np.zeros((count, p, p))
    for side in (matrices, matrices.mT) if symmetric else (matrices,):
        side[:, np.tri(p, dtype=bool).T] = packed
    return matrices


def scatter_state(s: Scatter) -> State:
    sums = {name: x for name, x in vars(s.to_host()).items() if name not in ("status", "is_pooled")}
    return sums | {"products": triangles(sums["products"])}


def stored_scatter(stored: Stored, pooled: bool) -> Scatter:
    """`pooled` is what the model needs. An LDA of known parameters may hold one for each class."""
    state, k, p = stored.state, len(stored.classes()), len(stored.state["resolution"])
    shapes = {name: [k] for name in _COUNTS} | {"anchors": [k, p], "offsets": [k, p]}
    shapes |= {"resolution": [p], "fractional": [], "precision": []}
    arrays = {name: floats(state[name], *shape) for name, shape in shapes.items()}
    require(all((arrays[name] >= 0).all() for name in _COUNTS), "the counts")
    pooled = pooled and len(state["products"]) == 1
    products = _matrices(state["products"], 1 if pooled else k, p, symmetric=True)
    return Scatter(**arrays, products=products, status=_OK, is_pooled=pooled)


def model_state(model: NormalModel, means: ClassMeans, rows: WeightedRows | None) -> State:
    """A wide model is stored as its `rows` if they are given, and else as its few useful axes."""
    covariance, state = model.covariance, {"shrinkage": model.shrinkage}
    if isinstance(covariance, LowRankCovariance) and rows is not None:
        squares = covariance.span.scales**2
        target = np.divide(1, squares, np.zeros(len(squares)), where=model.kept)
        return state | rows._asdict() | {"target": target}
    placed = "origin", "centres", "float32_resolves", "log_determinants", "kept"
    state |= {name: getattr(model, name) for name in placed}
    if isinstance(covariance, DenseCovariance):
        state |= {name: triangles(getattr(model, name)) for name in ("covariances", "whiteners")}
        return state | scatter_state(covariance.scatter)
    whiteners = covariance.whiteners
    if covariance.stored_span is not None:  # posteriors need only the axes of the class means
        points = np.vstack([model.centres, model.origin]) @ whiteners[0]
        whiteners = whiteners @ np.linalg.qr(points.T).Q
    counts = {name: getattr(means, name) for name in (*_COUNTS, "fractional")}
    return state | counts | {"variances": covariance.variances, "whiteners": whiteners}


class StoredModel(NamedTuple):
    model: NormalModel
    means: ClassMeans
    rows: WeightedRows | None


def stored_model(stored: Stored, spec: RuleSpec) -> StoredModel:
    state, k = stored.state, len(stored.classes())
    g = 1 if spec.pooled else k
    intensities = floats(state["shrinkage"], g)
    if "codes" in state:
        return _from_rows(stored, spec._replace(shrinkage=Intensities(intensities)))
    p, kept = len(state["origin"]), state["kept"]
    log_determinants = floats(state["log_determinants"], g)
    require(kept.shape == (p,) and kept.dtype == bool and kept.any(), "the arrays")
    origin, centres = floats(state["origin"], p), floats(state["centres"], k, p)
    placed = Centring(origin, bool(state["float32_resolves"]), centres, kept)
    covariance: Covariance
    if "variances" in state:
        require(spec.pooled, "the settings and the arrays")
        whiteners = floats(state["whiteners"], 1, p, state["whiteners"].shape[2])
        variances, means = floats(state["variances"], 1, p), _stored_means(state, placed)
        covariance = LowRankCovariance(whiteners, log_determinants, variances, None)
    else:
        means = s = stored_scatter(stored, spec.pooled)
        require(s.n_columns == p, "the arrays")
        whiteners = _matrices(state["whiteners"], g, p, symmetric=False)
        matrices = _matrices(state["covariances"], g, p, symmetric=True)
        covariance = DenseCovariance(whiteners, log_determinants, matrices, s)
    require(0 <= spec.pooling <= 1, "the settings")
    return StoredModel(NormalModel.of(means, spec, placed, covariance, intensities), means, None)


def _stored_means(state: State, placed: Centring) -> ClassMeans:
    k, p = placed.centres.shape
    return ClassMeans(
        **{name: floats(state[name], k) for name in _COUNTS},
        fractional=floats(state["fractional"]),
        anchors=np.tile(placed.origin, (k, 1)),
        offsets=placed.centres,
        resolution=np.full(p, FLOAT64_EPS),
        precision=np.asarray(FLOAT64_EPS),
        status=_OK,
    )


def _from_rows(stored: Stored, spec: RuleSpec) -> StoredModel:
    """With the intensities and the columns that fitting chose."""
    rows, names = stored.rows(), Names(None, as_list(stored.classes()))
    target = floats(stored.state["target"], rows.rows.shape[1])
    found = wide_model(Table(rows.rows), rows.codes, rows.weights, spec, names, target)
    if found is None:
        raise ValueError("its rows are not those of a wide fit")
    return StoredModel(*found, rows)


def stored_functions(state: State, model: NormalModel) -> Canonical:
    k, p = model.centres.shape
    eigenvalues = floats(state["eigenvalues"], min(p, k - 1))
    coefficients = floats(state["coefficients"], p, len(eigenvalues))
    return functions_with(model, eigenvalues, coefficients, _OK)
