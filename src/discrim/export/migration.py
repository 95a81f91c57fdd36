"""The steps of a model file of any format, as fitted records.

Format 1 kept a rule's data and settings, and not what fitting made of them. That is found again
here, once, as the fit found it.
"""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..data.labelled import LabelledRows
from ..data.sources import InMemory
from ..data.summary import DataSummary
from ..fitted.base import Fitted
from ..fitted.classifier import FittedClassifier
from ..fitted.incremental import Unsolved, rule_or_cause
from ..fitted.normal import NormalFit
from ..fitted.normal_state import stored_scatter, triangles
from ..fitted.state import State, Stored, require, stored_rows
from ..normal.wide import is_wide
from ..registry import kind_named
from ..rows.table import Table

_SUMS = "weights", "anchors", "offsets", "products"


def record_of(stored: Stored) -> Fitted:
    """From a step in the current format."""
    record = Unsolved if "no_rule" in stored.state else kind_named(stored.estimator).record_class()
    return cast(Fitted, record.from_state(stored))


def from_format_1(stored: Stored) -> Fitted:
    record, given = kind_named(stored.estimator).record_class(), stored.settings
    if not issubclass(record, FittedClassifier):
        return record_of(stored)
    # Only the command left `missing` out. `decision` may have been set after a fit with costs.
    settings = {"missing": "drop", **given}
    decision = {"decision": settings.pop("decision")} if "decision" in given else {}
    solve = _from_rows if "codes" in stored.state else _from_scatter
    return solve(record, stored._replace(settings=settings)).with_settings(**decision)


def _from_rows(record: Any, stored: Stored) -> Fitted:
    state, settings = stored.state, stored.settings
    (rows, codes, weights), classes = stored_rows(state), state["classes"]
    table = Table(rows, stored.fitted_columns(rows.shape[1]).names)
    if issubclass(record, NormalFit):
        settings = {**settings, "robust": False}  # no robust fit is wide, so it was changed later
        require(is_wide(table, len(classes), settings["shrinkage"]), "the settings and the rows")
    data = LabelledRows(table, classes, codes, weights, int(state["n_incomplete"]))
    return cast(Fitted, record.fit(settings, InMemory(data)))


def _from_scatter(record: Any, stored: Stored) -> Fitted:
    state, weights = stored.state, stored.state["weights"]
    # The squares of the weights were not kept, so sampling weights are taken as equal.
    fractional = (weights != np.round(weights)).any() or (weights < state["rows"]).any()
    state = state | {"effective_rows": state["rows"], "fractional": fractional}
    state |= {"precision": _precision(state), "products": triangles(state["products"])}
    s, incomplete = stored_scatter(state, record.pooled), int(state["n_incomplete"])
    found = DataSummary(s, state["classes"], stored.fitted_columns(s.n_columns), incomplete, {})
    fitted = rule_or_cause(record, stored.settings, found)
    if isinstance(fitted, NormalFit) and state.get("from_parameters"):
        return replace(fitted, is_population=True)
    return fitted


def _precision(state: State) -> float:
    """Sums that float32 holds exactly, of rows in float32, were made in float32."""
    single = float(np.finfo(np.float32).eps)
    with np.errstate(over="ignore"):
        exact = all((state[name].astype(np.float32) == state[name]).all() for name in _SUMS)
    return single if exact and (state["resolution"] >= single).all() else float(np.finfo(float).eps)
