"""What a model file keeps of each estimator, and how the estimator is made again from that.

The keys here are the file format: changing one needs a new version, and a migration.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core.scatter import moved
from ..core.status import DiscrimError
from ..core.table import Table
from ..data.labelled import Labelled
from ..estimators.base import Discriminant
from ..estimators.coder import Coder
from ..estimators.lda import LDA
from ..estimators.nonparametric import KernelDA, NeighborsDA, Nonparametric
from ..estimators.qda import QDA
from ..estimators.stepwise import Stepwise
from ..estimators.transformers import BoxCox, Power, Ranks
from ..preprocessing.categories import Coding
from ..selection.search import Step, Variables
from .archive import floats, require
from .plain import normal_state, stored_classes, stored_scatter

State = dict[str, Any]


def _require_unchanged(model: Any) -> None:
    if repr(model._settings()) != repr(model._fitted_settings):
        raise DiscrimError("The model's settings have changed since it was fitted: fit it again.")


def _discriminant_state(model: Discriminant) -> State:
    _require_unchanged(model)
    if model._wide_rows is not None:  # far smaller than their scatter
        return _rows_state(model, *model._wide_rows)
    return normal_state(model.scatter_, model.classes_, model.n_incomplete_, model._known)


def _restore_discriminant(model: Discriminant, state: State, columns: Any, like: Any) -> int:
    if "codes" in state:
        return int(model._fit_rows(_stored_rows(state, columns)).n_features_in_)
    s = stored_scatter(state)
    facts: State = {
        "n_incomplete_": int(state["n_incomplete"]),
        "_known": bool(state["from_parameters"]),
    }
    model._adopt(s if like is None else moved(s, like), state["classes"], columns, True, **facts)
    return s.n_columns


def _rows_state(model: Any, rows: Any, codes: Any, weights: Any) -> State:
    weights = np.ones(len(rows)) if weights is None else weights.astype(np.float64)
    labels = {"classes": model.classes_, "n_incomplete": model.n_incomplete_}
    return labels | {"rows": rows, "codes": codes, "weights": weights}


def _stored_rows(state: State, columns: Any) -> Labelled:
    table, classes, codes = Table(state["rows"], columns), stored_classes(state), state["codes"]
    require(table.data.dtype.kind == "f" and codes.dtype.kind in "iu", "the arrays")
    require(
        codes.shape == (table.n,) and 0 <= codes.min() <= codes.max() < len(classes), "the labels"
    )
    weights = floats(state["weights"], table.n)
    return Labelled(table, classes, codes, weights, int(state["n_incomplete"]))


def _nonparametric_state(model: Nonparametric) -> State:
    _require_unchanged(model)
    return _rows_state(model, *model.rule_.estimate.sample[:3])


def _restore_nonparametric(model: Nonparametric, state: State, columns: Any, like: Any) -> int:
    data = _stored_rows(state, columns)
    model._adopt(model._sample_of(data), data.classes, columns, data.n_incomplete)
    return int(data.table.p)


def _stepwise_state(model: Stepwise) -> State:
    tables = zip(Variables._fields, zip(*model.variables_, strict=True), strict=True)
    steps = [step._asdict() for step in model.steps_]
    return {"selected": model.selected_, "steps": steps} | {k: np.array(v) for k, v in tables}


def _restore_stepwise(model: Stepwise, state: State, columns: Any, like: Any) -> int:
    model.selected_ = np.array(state["selected"], np.intp)
    model.steps_ = [Step(**step) for step in state["steps"]]
    tables = zip(*(state[name] for name in Variables._fields), strict=True)
    model.variables_ = [Variables(*table) for table in tables]
    inside = model.variables_[-1].inside
    require(np.array_equal(np.sort(model.selected_), np.flatnonzero(inside)), "the steps")
    return len(inside)


def _columnwise_state(model: Any) -> State:
    return {"each": [x._asdict() if isinstance(x, Power | Coding) else x for x in model._fitted]}


def _restore_each(make: Callable[[Any], Any]) -> Callable[..., int]:
    def restore(model: Any, state: State, columns: Any, like: Any) -> int:
        model._fitted = [None if stored is None else make(stored) for stored in state["each"]]
        return len(model._fitted)

    return restore


def _power(stored: State) -> Power:
    found = Power(**stored)
    floats(found[:3], 3)
    return found


def _rank_table(stored: Any) -> Any:
    return floats(stored, 2, max(stored.shape[1], 1))


def _coding(stored: State) -> Coding:
    kind, names, values, mean = Coding(**stored)
    return Coding(str(kind), list(map(str, names)), floats(values, len(names)), float(mean))


class Kind(NamedTuple):
    estimator: type
    state: Callable[[Any], State]
    restore: Callable[..., int]  # gives the number of columns


KINDS = {
    "LDA": Kind(LDA, _discriminant_state, _restore_discriminant),
    "QDA": Kind(QDA, _discriminant_state, _restore_discriminant),
    "NeighborsDA": Kind(NeighborsDA, _nonparametric_state, _restore_nonparametric),
    "KernelDA": Kind(KernelDA, _nonparametric_state, _restore_nonparametric),
    "Stepwise": Kind(Stepwise, _stepwise_state, _restore_stepwise),
    "BoxCox": Kind(BoxCox, _columnwise_state, _restore_each(_power)),
    "Ranks": Kind(Ranks, _columnwise_state, _restore_each(_rank_table)),
    "Coder": Kind(Coder, _columnwise_state, _restore_each(_coding)),
}
