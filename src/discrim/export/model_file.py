"""Fitted records into a model file, and back from any format. This needs no scikit-learn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..data.atomic import PathLike
from ..data.labelled import LabelledRows
from ..data.sources import InMemory
from ..data.summary import DataSummary
from ..fitted.base import Fitted, State, Stored, require
from ..fitted.classifier import FittedClassifier
from ..fitted.incremental import PendingFit, fit_or_postpone
from ..fitted.normal import NormalFit
from ..fitted.normal_state import stored_scatter, triangles
from ..fitted.training import summarized
from ..fitted.training_state import stored_summary, summary_state
from ..normal.wide import is_wide
from ..registry import kind_named
from ..rows.table import Table
from .archive import read_archive, reporting_damage, write_archive

_SUMS = "weights", "anchors", "offsets", "products"


def write_model(
    path: PathLike, steps: Sequence[Fitted], names: list[str] | None = None, keep_rows: bool = False
) -> None:
    write_archive(path, [_stored(step, keep_rows) for step in steps], names)


def _stored(step: Fitted, keep_rows: bool) -> Stored:
    _, names, conventions = step.columns
    columns = None if names is None else list(names)
    state = step.state(keep_rows)
    summary = summary_state(step.training.summary) if step.training else None
    return Stored(step.kind.name, columns, step.settings, state, conventions, summary)


def read_model(path: PathLike) -> tuple[list[Fitted], list[str] | None]:
    """The steps, and their names if they were those of a pipeline."""
    version, stored, names = read_archive(path)
    with reporting_damage(path):
        steps = [_from_format_1(step) if version == 1 else _record_of(step) for step in stored]
        require(steps and all(step.missing for step in steps), "the steps")
    return steps, names


def _record_of(stored: Stored) -> Fitted:
    """From a step in the current format."""
    kind = PendingFit if "no_rule" in stored.state else kind_named(stored.estimator).record_class()
    record: Fitted = kind.from_state(stored)
    if stored.summary is None:
        return record
    summary = stored_summary(stored.summary, record.columns.width)
    return replace(record, training=summarized(summary))


def _from_format_1(stored: Stored) -> Fitted:
    """Format 1 kept a rule's data and settings, and not what fitting made of them. So fit again."""
    record, given = kind_named(stored.estimator).record_class(), stored.settings
    if not issubclass(record, FittedClassifier):
        return _record_of(stored)
    # Only the command left `missing` out. `decision` may have been set after a fit with costs.
    settings = {"missing": "drop", **given}
    decision = {"decision": settings.pop("decision")} if "decision" in given else {}
    solve = _from_rows if "codes" in stored.state else _from_scatter
    return solve(record, stored._replace(settings=settings)).with_settings(**decision)


def _from_rows(record: Any, stored: Stored) -> Fitted:
    state, settings = stored.state, stored.settings
    (rows, codes, weights), classes = stored.rows(), stored.classes()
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
    s = stored_scatter(stored._replace(state=state), record.pooled)
    columns, incomplete = stored.fitted_columns(s.n_columns), int(state["n_incomplete"])
    found = DataSummary(s, stored.classes(), columns, incomplete, {})
    fitted = fit_or_postpone(record, stored.settings, found)
    if isinstance(fitted, NormalFit) and state.get("from_parameters"):
        return replace(fitted, is_population=True)
    return fitted


def _precision(state: State) -> float:
    """Sums that float32 holds exactly, of rows in float32, were made in float32."""
    single = float(np.finfo(np.float32).eps)
    with np.errstate(over="ignore"):
        exact = all((state[name].astype(np.float32) == state[name]).all() for name in _SUMS)
    return single if exact and (state["resolution"] >= single).all() else float(np.finfo(float).eps)
