"""Model files of every format, as steps of the current one.

Format 1 kept a rule's data and settings, and not what fitting made of them. That is found again
here, once, as the fit found it.
"""

import numpy as np

from ..data.atomic import PathLike
from ..data.labelled import LabelledRows
from ..data.labels import as_list
from ..normal.rule_spec import check_function_count
from ..normal.wide import is_wide, wide_fit
from ..rows.table import Table
from ..runtime.errors import DiscrimError, Names, Status
from . import archive
from .archive import State, Stored
from .normal_state import (
    NormalFit,
    normal_state,
    spec_of,
    stored_classes,
    stored_rows,
    stored_scatter,
    triangles,
)

_SUMS = "weights", "anchors", "offsets", "products"


def read_steps(path: PathLike) -> tuple[list[Stored], list[str] | None]:
    """The steps, and their names if they were those of a pipeline."""
    version, steps, names = archive.read(path)
    if version == 1:
        with archive.reporting_damage(path):
            steps = list(map(_from_format_1, steps))
    return steps, names


def _from_format_1(step: Stored) -> Stored:
    if step.estimator in ("NeighborsDA", "KernelDA"):
        from .states import nonparametric_state_from_rows

        return step._replace(state=nonparametric_state_from_rows(step, _labelled(step)))
    if step.estimator not in ("LDA", "QDA"):
        return step
    state = step.state
    if "codes" in state:  # no robust fit is wide, so that setting was changed after fitting
        step = step._replace(settings=step.settings | {"robust": False})
    fit = _from_rows(step) if "codes" in state else _from_scatter(step)
    facts = state["classes"], state["n_incomplete"], state.get("from_parameters", False)
    return step._replace(state=normal_state(fit, *facts))


def _labelled(step: Stored) -> LabelledRows:
    rows, codes, weights = stored_rows(step.state)
    return LabelledRows(Table(rows, step.columns), step.state["classes"], codes, weights)


def _from_rows(step: Stored) -> NormalFit:
    data, spec = _labelled(step), spec_of(step)
    k = len(data.classes)
    archive.require(is_wide(data.table, k, spec.shrinkage), "the settings and the rows")
    found = wide_fit(spec, data.table, data.codes, k, data.weights, data.names)
    if found is None:
        raise ValueError("its rows are not those of a wide fit")
    rule = spec.rule(found.means, data.names, found.model)
    return NormalFit.of(spec, found.means, rule, (data.table.data, data.codes, data.weights))


def _from_scatter(step: Stored) -> NormalFit:
    state, names = step.state, Names(step.columns, as_list(stored_classes(step.state)))
    weights = state["weights"]
    # The squares of the weights were not kept, so sampling weights are taken as equal.
    fractional = (weights != np.round(weights)).any() or (weights < state["rows"]).any()
    added = {
        "effective_rows": state["rows"],
        "fractional": fractional,
        "precision": _precision(state),
    }
    s = stored_scatter(state | added | {"products": triangles(state["products"])})
    try:
        if (count := step.settings.get("n_components")) is not None:
            check_function_count("n_components", count, s)
        return NormalFit.solving(spec_of(step), s, names)
    except DiscrimError as error:
        if error.status in (Status.BAD_PARAMETER, Status.OUT_OF_RANGE):
            raise
        return NormalFit(s, error)


def _precision(state: State) -> float:
    """Sums that float32 holds exactly, of rows in float32, were made in float32."""
    single = float(np.finfo(np.float32).eps)
    with np.errstate(over="ignore"):
        exact = all((state[name].astype(np.float32) == state[name]).all() for name in _SUMS)
    return single if exact and (state["resolution"] >= single).all() else float(np.finfo(float).eps)
