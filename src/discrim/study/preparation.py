"""The steps from a study's variables to its columns: coding, and then a transformation."""

import functools
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from ..data.columns import Columns
from ..data.frames import NamedColumns
from ..data.labelled import label
from ..data.labels import Encoded
from ..data.loading import Loaded, as_names
from ..data.sources import InMemory
from ..estimators.base import Estimator
from ..estimators.box_cox import BoxCox
from ..estimators.coder import Coder
from ..estimators.monotone import Monotone
from ..estimators.ranks import Ranks
from ..fitted.coder import MOST_INDICATORS, CoderFit
from ..fitted.selection import forced_columns
from ..fitted.state import Settings
from ..rows.table import Table
from ..runtime.errors import check_choice, quietly
from .settings import StudySettings

_FEWEST_IN_A_CELL = 5
_TRANSFORMS = {"box_cox": BoxCox, "ranks": Ranks}


class Nominal(NamedTuple):
    """A variable of three or more categories that have no order."""

    counts: NDArray[np.float64]  # categories x groups
    columns: list[int]  # its indicators, or the one column of its scores

    @property
    def is_scored(self) -> bool:
        return len(self.columns) == 1

    @property
    def is_sparse(self) -> bool:
        """Whether some training set could lack a category in some group."""
        return bool(self.counts.min() < _FEWEST_IN_A_CELL)


class Prepared(NamedTuple):
    table: Table  # every row
    raw: Any  # the rows used, before the steps
    steps: list[Estimator]  # fitted
    nominal: dict[Any, Nominal]
    first_columns: list[int]  # for each variable


def prepare(
    table: Table,
    categories: dict[Any, Encoded],
    loaded: Loaded,
    settings: StudySettings,
    codes: NDArray[Any],
    weights: NDArray[np.float64],
) -> Prepared:
    """Rows that are not fitted have weight 0. In `table`, categories are only numbered."""
    used, y = np.flatnonzero(weights), np.maximum(codes, 0)
    raw: Any = table.subset(used)
    raw.missing = "raise"
    found = Prepared(table, raw, [], {}, list(range(table.p)))
    if categories:
        found = _coded(table, categories, loaded, settings, y, weights)
    if (transformer := settings.transform) is not None:
        if not isinstance(transformer, Monotone):
            check_choice("transform", transformer, tuple(_TRANSFORMS))
            transformer = _TRANSFORMS[transformer]()
        rows = label(found.table, y, weights)
        source = InMemory(rows if found.steps else rows._replace(conventions=loaded.conventions))
        with quietly():  # a group that has no rows to fit has been mentioned
            step = _on_columns(transformer, found, loaded, used).fit(source)
        table = Table(np.asarray(step.transform(found.table)), found.table.names, "drop")
        found = found._replace(table=table, steps=[*found.steps, step])
    return found


def _coded(
    table: Table,
    categories: dict[Any, Encoded],
    loaded: Loaded,
    settings: StudySettings,
    y: NDArray[Any],
    weights: NDArray[np.float64],
) -> Prepared:
    names, used, k = loaded.variables, np.flatnonzero(weights), int(y.max()) + 1
    numbers = zip(names, table.read(slice(0, table.n), np.float64).T, strict=True)
    whole = NamedColumns(dict(numbers) | categories, loaded.columns.origin)
    orders = {name: order for name in categories if (order := loaded.columns.order_of(name))}
    orders |= settings.ordered or {}
    counts = {}
    for name, labels in categories.items():
        cells = np.bincount(
            labels.codes[used] * k + y[used], weights[used], len(labels.classes) * k
        )
        by_group = cells.reshape(-1, k)[cells.reshape(-1, k).any(axis=1)]
        if name not in orders and len(by_group) > 2:
            counts[name] = by_group.astype(float)
    nominal = settings.nominal or _nominal_coding(counts, settings, len(used) - table.p)
    coder = Coder(list(categories), orders, nominal=nominal, missing="drop").fit(whole, y, weights)
    fitted = cast(CoderFit, coder.fitted_)
    coded = fitted.with_settings(unseen="allow").transform(whole)  # rows with no group too
    inputs = fitted.inputs()
    columns = {name: np.flatnonzero(inputs == names.index(name)).tolist() for name in counts}
    return Prepared(
        Table(coded, fitted.output_names(names), "drop"),
        whole.subset(used),
        [coder],
        {name: Nominal(counts[name], columns[name]) for name in counts},
        inputs.searchsorted(range(len(names))).tolist(),
    )


def _nominal_coding(
    counts: dict[Any, NDArray[Any]], settings: StudySettings, spare_rows: int
) -> str:
    """Indicators, unless the rule would have no fit on them, in the whole or in a training set."""
    count = sum(len(each) - 1 for each in counts.values())
    too_many = count > min(MOST_INDICATORS, 0.6 * spare_rows)
    singular = settings.rule == "quadratic" and any(
        Nominal(each, []).is_sparse for each in counts.values()
    )
    return "scores" if too_many or singular or settings.robust else "indicators"


def first_column(
    variables: list[Any], first_columns: list[int], variable: Any, setting: str
) -> int:
    """Where a variable, which a setting gives by name or number, starts after coding."""
    return first_columns[Columns(len(variables), variables).number_of(variable, setting)]


def _on_columns(transformer: Any, found: Prepared, loaded: Loaded, used: NDArray[np.intp]) -> Any:
    """A copy whose settings give columns by their numbers after coding."""
    step, first_columns = clone(transformer).set_params(missing="drop"), found.first_columns
    column = functools.partial(first_column, loaded.variables, first_columns)
    if step.columns is None:
        # No rising function changes a variable that has two values.
        values = found.table.gather(used, np.float64).T
        step.columns = [
            j
            for name, j in zip(loaded.variables, first_columns, strict=True)
            if name not in loaded.categorical
            and ((values[j] > values[j].min()) & (values[j] < values[j].max())).any()
        ]
    else:
        step.columns = [column(variable, "columns") for variable in as_names(step.columns)]
    if isinstance(step, BoxCox) and hasattr(step.shift, "items"):
        step.shift = {column(variable, "shift"): x for variable, x in step.shift.items()}
    elif isinstance(step, BoxCox) and np.shape(step.shift) == (len(first_columns),):
        step.shift = dict(zip(first_columns, np.asarray(step.shift).tolist(), strict=True))
    return step


def search_on_columns(search: Settings, prepared: Prepared, variables: list[Any]) -> Settings:
    """The search with columns by their numbers after coding, and nominal variables as blocks."""
    column = functools.partial(first_column, variables, prepared.first_columns)
    blocks = {
        name: [column(variable, "blocks") for variable in members]
        for name, members in (search["blocks"] or {}).items()
    }
    degrees = {column(name, "degrees"): count for name, count in (search["degrees"] or {}).items()}
    for name, nominal in prepared.nominal.items():
        if nominal.is_scored:
            degrees[nominal.columns[0]] = len(nominal.counts) - 1
        else:
            blocks[name] = nominal.columns
    forced = [column(variable, "forced") for variable in forced_columns(search)]
    return {**search, "forced": forced, "blocks": blocks or None, "degrees": degrees or None}
