"""What a model file keeps of each estimator, and how the estimator is made again from that.

The keys here are the file format: changing one needs a new version, and a migration.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..data.labelled import LabelledRows
from ..estimators.base import Discriminant
from ..estimators.coder import MOST_INDICATORS, Coder
from ..estimators.lda import LDA
from ..estimators.nonparametric import KernelDA, NeighborsDA, Nonparametric
from ..estimators.qda import QDA
from ..estimators.stepwise import Stepwise
from ..estimators.transformers import BoxCox, Power, Ranks
from ..nonparametric.rule import DensityRule
from ..nonparametric.training_rows import Metric, TrainingRows
from ..normal.move import move
from ..normal.rules import Rule
from ..preprocessing.categories import Coding, Indicators
from ..rows.scatter import scatter
from ..rows.table import Table
from ..selection.search import Step, Variables
from .archive import State, Stored, floats, require
from .normal_state import (
    NormalFit,
    normal_state,
    rows_state,
    stored_decisions,
    stored_fit,
    stored_rows,
)


def _discriminant_state(model: Discriminant, keep_rows: bool) -> State:
    functions = (
        model._canonical() if isinstance(model, LDA) and isinstance(model._rule, Rule) else None
    )
    rows = model._wide_rows if keep_rows or not model._pooled else None
    if keep_rows and model._is_wide():
        model.rule_.model.require_rows()  # type: ignore[attr-defined]
    fit = NormalFit(model._summary, model._rule, functions, rows)
    return normal_state(fit, model.classes_, model.n_incomplete_, model._known)


def _restore_discriminant(model: Discriminant, stored: Stored, like: Any) -> int:
    (s, rule, functions, rows), state = stored_fit(stored), stored.state
    if like is not None and rows is None:
        s, functions = move(s, like), functions and move(functions, like)
        rule = move(rule, like) if isinstance(rule, Rule) else rule
    model._store(
        s,
        state["classes"],
        stored.columns,
        n_incomplete_=int(state["n_incomplete"]),
        _known=bool(state["from_parameters"]),
        _wide_rows=rows,
        _rule=rule,
        **(model._more_from(s, rule, functions) if isinstance(rule, Rule) else {}),
    )
    return s.n_columns


def _nonparametric_state(model: Nonparametric, keep_rows: bool) -> State:
    rule = model.rule_
    sample = rule.estimate.sample
    return {
        "classes": model.classes_,
        "n_incomplete": model.n_incomplete_,
        "priors": rule.priors,
        "costs": rule.costs,
        **rows_state(sample.rows, sample.codes, sample.weights),
        **sample.metric._asdict(),
    }


def nonparametric_state_from_rows(stored: Stored, data: LabelledRows) -> State:
    model = KINDS[stored.estimator].estimator(**stored.settings)
    model._adopt(model._sample_of(data), data.classes, stored.columns, stored.state["n_incomplete"])
    return _nonparametric_state(model, True)


def _restore_nonparametric(model: Nonparametric, stored: Stored, like: Any) -> int:
    state = stored.state
    (rows, codes, weights), k = stored_rows(state), len(state["classes"])
    g, p = 1 if model.pooled or model.metric == "euclidean" else k, rows.shape[1]
    metric = Metric(
        floats(state["origin"], p),
        floats(state["axes"], g, p, state["axes"].shape[2]),
        floats(state["log_volumes"], g),
        *floats([state["unit"], state["spread"]], 2).tolist(),
    )
    s = scatter(Table(rows), codes, k, weights, pooled=True)
    estimate = model._estimate(TrainingRows(rows, codes.astype(np.intp), weights, s, metric))
    rule = DensityRule(estimate, model._setting(), *stored_decisions(state))
    model._store(rule, state["classes"], stored.columns, int(state["n_incomplete"]))
    return int(p)


def _stepwise_state(model: Stepwise, keep_rows: bool) -> State:
    tables = zip(Variables._fields, zip(*model.variables_, strict=True), strict=True)
    steps = [step._asdict() for step in model.steps_]
    return {"selected": model.selected_, "steps": steps} | {k: np.array(v) for k, v in tables}


def _restore_stepwise(model: Stepwise, stored: Stored, like: Any) -> int:
    state = stored.state
    model.selected_ = np.array(state["selected"], np.intp)
    model.steps_ = [Step(**step) for step in state["steps"]]
    tables = zip(*(state[name] for name in Variables._fields), strict=True)
    model.variables_ = [Variables(*table) for table in tables]
    inside = model.variables_[-1].inside
    require(np.array_equal(np.sort(model.selected_), np.flatnonzero(inside)), "the steps")
    return len(inside)


def _columnwise_state(model: Any, keep_rows: bool) -> State:
    return {"each": [x._asdict() if isinstance(x, tuple) else x for x in model._fitted]}  # type: ignore[attr-defined]


def _restore_each(make: Callable[[Any], Any]) -> Callable[..., int]:
    def restore(model: Any, stored: Stored, like: Any) -> int:
        model._fitted = [None if each is None else make(each) for each in stored.state["each"]]
        return len(model._fitted)

    return restore


def _power(stored: State) -> Power:
    found = Power(**stored)
    floats(found[:3], 3)
    return found


def _rank_table(stored: Any) -> Any:
    return floats(stored, 2, max(stored.shape[1], 1))


def _coding(stored: State) -> Coding | Indicators:
    if "indicated" in stored:
        names, shares, indicated = Indicators(**stored)
        require(all(type(i) is int and 0 <= i < len(names) for i in indicated), "the categories")
        require(0 < len(indicated) <= MOST_INDICATORS, "the categories")
        return Indicators(list(map(str, names)), floats(shares, len(names)), indicated)
    kind, names, values, mean = Coding(**stored)
    return Coding(str(kind), list(map(str, names)), floats(values, len(names)), float(mean))


class Kind(NamedTuple):
    estimator: type
    state: Callable[[Any, bool], State]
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
