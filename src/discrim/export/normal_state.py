"""LDA and QDA as they are stored, and as rules of the core, with no estimator in between.

The state holds all that fitting decided. Making the rule from it is arithmetic alone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data.labels import sorted_classes
from ..normal.canonical import Canonical, canonical_functions, functions_with
from ..normal.estimates import Intensities, fraction
from ..normal.model import NormalModel
from ..normal.rule_spec import RuleSpec, check_function_count
from ..normal.rules import Rule
from ..normal.wide import WideModel, wide_fit, wide_rule
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import to_host
from ..runtime.errors import NO_NAMES, Checks, DiscrimError, Names, Status
from .archive import State, Stored, floats, require, require_names

_OK = np.asarray(Status.OK, np.int32)
_COUNTS = "weights", "rows", "effective_rows"

Rows = tuple[Any, Any, Any]  # with their class codes, and their weights or None


class NormalFit(NamedTuple):
    """What a file keeps of an LDA or a QDA, beside its labels and settings."""

    scatter: Scatter  # after a wide fit, only its weights and means hold
    rule: Rule | DiscrimError  # or why the rows that `partial_fit` has seen make none yet
    functions: Canonical | None = None  # of an LDA
    rows: Rows | None = None  # of a wide fit

    @classmethod
    def solving(cls, spec: RuleSpec, s: Scatter, names: Names) -> "NormalFit":
        return cls.of(spec, s, spec.rule(s, names))

    @classmethod
    def of(cls, spec: RuleSpec, s: Scatter, rule: Rule, rows: Rows | None = None) -> "NormalFit":
        if spec.separate:
            return cls(s, rule, None, rows)
        return cls(s, rule, canonical_functions(s, rule.model, spec.divisor, rule.status), rows)


def normal_state(fit: NormalFit, classes: Any, n_incomplete: int, known: bool = False) -> State:
    state = {"classes": classes, "n_incomplete": n_incomplete, "from_parameters": known}
    s, rule = fit.scatter.to_host(), fit.rule
    sums = {name: x for name, x in vars(s).items() if name != "status"}
    if not isinstance(getattr(rule, "model", None), WideModel):
        sums["products"] = triangles(s.products)
    if isinstance(rule, DiscrimError):
        return state | sums | {"no_rule": str(rule), "status": int(rule.status)}
    model = rule.model
    state |= {"priors": rule.priors, "costs": rule.costs, "shrinkage": model.shrinkage}
    if fit.functions is not None:
        state |= {name: getattr(fit.functions, name) for name in ("eigenvalues", "coefficients")}
    if isinstance(model, WideModel) and fit.rows is not None:
        target = np.divide(1, model.scales**2, np.zeros(s.n_columns), where=model.kept)
        return state | rows_state(*fit.rows) | {"target": target}
    placed = "origin", "centres", "float32_resolves", "log_determinants", "kept"
    state |= {name: getattr(model, name) for name in placed}
    if not isinstance(model, WideModel):
        return (
            state | sums | {x: triangles(getattr(model, x)) for x in ("covariances", "whiteners")}
        )
    counts = {name: sums[name] for name in (*_COUNTS, "fractional")}
    return state | counts | {"variances": model.variances, "whiteners": _between_classes(model)}


def triangles(matrices: Any) -> Any:
    """The upper triangle of each matrix, row by row, which halves the size of a file."""
    matrices = to_host(matrices)
    return matrices[:, np.tri(matrices.shape[1], dtype=bool).T]


def _matrices(stored: Any, count: int, p: int, symmetric: bool) -> Any:
    packed = floats(stored, count, p * (p + 1) // 2)
    matrices = np.zeros((count, p, p))
    for side in (matrices, matrices.mT) if symmetric else (matrices,):
        side[:, np.tri(p, dtype=bool).T] = packed
    return matrices


def _between_classes(model: WideModel) -> Any:
    """The few whitened axes on which the class means lie. Posteriors need no others."""
    if model.basis is None:
        return model.whiteners
    means = np.vstack([model.centres, model.origin]) @ model.whiteners[0]
    return model.whiteners @ np.linalg.qr(means.T).Q


def rows_state(rows: Any, codes: Any, weights: Any) -> State:
    weights = np.ones(len(rows)) if weights is None else to_host(weights).astype(np.float64)
    return {"rows": rows, "codes": codes, "weights": weights}


def stored_classes(state: State) -> Any:
    classes = state["classes"]
    require(classes.ndim == 1 and np.array_equal(sorted_classes([classes]), classes), "the labels")
    return classes


def stored_rows(state: State) -> Rows:
    rows, codes, k = state["rows"], state["codes"], len(stored_classes(state))
    require(rows.ndim == 2 and rows.dtype.kind == "f" and codes.dtype.kind in "iu", "the arrays")
    require(codes.shape == (len(rows),) and 0 <= codes.min() <= codes.max() < k, "the labels")
    return rows, codes, floats(state["weights"], len(rows))


def stored_decisions(state: State) -> tuple[Any, Any]:
    """The priors and the costs."""
    k = len(state["classes"])
    priors = floats(state["priors"], k)
    require((priors >= 0).all() and priors.any(), "the priors")
    return priors, None if state["costs"] is None else floats(state["costs"], k, k)


def stored_scatter(state: State) -> Scatter:
    k, p = len(stored_classes(state)), len(state["resolution"])
    shapes = {name: [k] for name in _COUNTS} | {"anchors": [k, p], "offsets": [k, p]}
    shapes |= {"resolution": [p], "fractional": [], "precision": []}
    arrays = {name: floats(state[name], *shape) for name, shape in shapes.items()}
    count = 1 if len(state["products"]) == 1 else k
    arrays["products"] = _matrices(state["products"], count, p, symmetric=True)
    require(all((arrays[name] >= 0).all() for name in _COUNTS), "the counts")
    return Scatter(**arrays, status=_OK)


def spec_of(stored: Stored) -> RuleSpec:
    return RuleSpec.of(stored.estimator == "QDA", stored.settings)


def stored_fit(stored: Stored) -> NormalFit:
    state, spec, rows = stored.state, spec_of(stored), None
    if "no_rule" in state:
        error = DiscrimError(str(state["no_rule"]), Status(state["status"]))
        return NormalFit(stored_scatter(state), error)
    model: NormalModel
    if "codes" in state:
        model, s = _wide_model(spec, state, rows := stored_rows(state))
    elif "variances" in state:
        model = _model_without_rows(spec, state)
        s = model.scatter
    else:
        model = _dense_model(spec, state)
        s = model.scatter
    require_names(stored.columns, s.n_columns)
    functions = None if spec.separate else _functions(spec, model, state)
    rule = spec.assemble(model, functions, *stored_decisions(state), _OK)
    return NormalFit(
        s, wide_rule(rule, spec) if isinstance(model, WideModel) else rule, functions, rows
    )


def _model_fields(spec: RuleSpec, state: State, s: Scatter) -> dict[str, Any]:
    k, p = s.anchors.shape
    g, kept = k if spec.separate else 1, state["kept"]
    require(kept.shape == (p,) and kept.dtype == bool and kept.any(), "the arrays")
    pooling = fraction("pooling", spec.pooling, s.weights, Checks(_OK))
    return {
        "origin": floats(state["origin"], p),
        "float32_resolves": bool(state["float32_resolves"]),
        "centres": floats(state["centres"], k, p),
        "present": s.present,
        "log_determinants": floats(state["log_determinants"], g),
        "shrinkage": floats(state["shrinkage"], g),
        "kept": kept,
        "scatter": s,
        "pooling": pooling if spec.separate else None,
        "by_df": spec.divisor == "df",
        "to_diagonal": spec.target == "diagonal",
    }


def _dense_model(spec: RuleSpec, state: State) -> NormalModel:
    s = stored_scatter(state)
    count = s.n_classes if spec.separate else 1
    require(not (spec.separate and s.is_pooled), "the arrays")
    return NormalModel(
        **_model_fields(spec, state, s),
        covariances=_matrices(state["covariances"], count, s.n_columns, symmetric=True),
        whiteners=_matrices(state["whiteners"], count, s.n_columns, symmetric=False),
    )


def _model_without_rows(spec: RuleSpec, state: State) -> WideModel:
    k, p = len(stored_classes(state)), len(state["origin"])
    require(not spec.separate, "the settings and the arrays")
    variances, eps = floats(state["variances"], 1, p), np.finfo(float).eps
    s = Scatter(
        **{name: floats(state[name], k) for name in _COUNTS},
        anchors=np.tile(floats(state["origin"], p), (k, 1)),
        offsets=floats(state["centres"], k, p),
        products=np.empty((1, 0, 0)),  # they would tell of the rows
        resolution=np.full(p, eps),
        status=_OK,
        fractional=floats(state["fractional"]),
        precision=np.asarray(eps),
    )
    lacking: State = dict.fromkeys(
        ["covariances", "centre", "scales", "basis", "outside", "inner_whiteners"]
    )
    whiteners = floats(state["whiteners"], 1, p, state["whiteners"].shape[2])
    fields = _model_fields(spec, state, s)
    return WideModel(**fields, **lacking, whiteners=whiteners, diagonals=variances)


def _wide_model(spec: RuleSpec, state: State, rows: Rows) -> tuple[WideModel, Scatter]:
    """From the rows, with the intensities and the columns that fitting chose."""
    (X, codes, weights), k = rows, len(state["classes"])
    spec = spec._replace(
        shrinkage=Intensities(floats(state["shrinkage"], k if spec.separate else 1))
    )
    target = floats(state["target"], X.shape[1])
    found = wide_fit(spec, Table(X), codes, k, weights, NO_NAMES, target)
    if found is None:
        raise ValueError("its rows are not those of a wide fit")
    return found.model, found.means


def _functions(spec: RuleSpec, model: NormalModel, state: State) -> Canonical:
    k, p = model.centres.shape
    if spec.n_functions is not None:
        check_function_count("n_functions", spec.n_functions, model.scatter)
    eigenvalues = floats(state["eigenvalues"], min(p, k - 1))
    coefficients = floats(state["coefficients"], p, len(eigenvalues))
    return functions_with(model, eigenvalues, coefficients, _OK)


def is_plain(steps: Sequence[Stored]) -> bool:
    """Whether the model is one Bayes rule for normal classes, on named columns."""
    if len(steps) != 1 or steps[0].estimator not in ("LDA", "QDA") or not steps[0].columns:
        return False
    return "priors" in steps[0].state and steps[0].settings.get("decision", "bayes") == "bayes"
