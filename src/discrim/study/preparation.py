"""The steps from a study's variables to its columns: coding or filling, then a transformation."""

from itertools import compress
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
from ..estimators.base import estimator_of
from ..estimators.box_cox import BoxCox
from ..estimators.coder import Coder
from ..estimators.monotone import Monotone
from ..estimators.prepare import Prepare
from ..estimators.ranks import Ranks
from ..fitted.base import Settings
from ..fitted.coder import MOST_INDICATORS
from ..fitted.prepare import PrepareFit, RawData, why_lost
from ..fitted.selection import forced_columns
from ..preprocessing.levels import Levels
from ..rows.table import Table
from ..runtime.arrays import Floats, Indices
from ..runtime.errors import DiscrimError, check_choice, listing, quietly
from ..runtime.placement import host_argument
from .settings import StudySettings, search_by_variables

FEWEST_IN_A_CELL = 5
_TRANSFORMS = {"box_cox": BoxCox, "ranks": Ranks}


class Nominal(NamedTuple):
    """A variable of three or more categories that have no order."""

    counts: Floats  # categories x groups
    columns: list[int]  # its indicators, or the one column of its scores

    @property
    def is_scored(self) -> bool:
        return len(self.columns) == 1

    @property
    def is_sparse(self) -> bool:
        """Whether some training set could lack a category in some group."""
        return bool(self.counts.min() < FEWEST_IN_A_CELL)


class ByRow(NamedTuple):
    """Each row's group code and weight. A row that is not fitted has weight 0."""

    y: NDArray[np.int32]
    weights: Floats


class Prepared:
    """The columns of a study. They are its variables, until `code`, `fill` or `transform`."""

    def __init__(self, table: Table, used_rows: Table, variables: list[Any]) -> None:
        self.table = table  # every row; before coding, a category is just its number
        self.raw: Table | NamedColumns = used_rows  # before the steps
        self.variables = variables  # a nominal one may have several columns
        self.first_columns = dict(zip(variables, range(table.p), strict=True))
        self.steps: list[Coder | Prepare | Monotone] = []  # fitted
        self.nominal: dict[Any, Nominal] = {}
        self.indicators: list[int] = []  # the columns that stand for a category, or for gaps
        self.lost: dict[Any, str] = {}  # the variables that gave no column, and why
        self._given = table

    @property
    def filler(self) -> Prepare | None:
        return next((step for step in self.steps if isinstance(step, Prepare)), None)

    def code(
        self, categories: dict[Any, Encoded], loaded: Loaded, settings: StudySettings, by: ByRow
    ) -> None:
        names, used = self.variables, np.flatnonzero(by.weights)
        whole = self._with_categories(categories, loaded)
        orders = {name: order for name in categories if (order := loaded.columns.order_of(name))}
        orders |= settings.ordered or {}
        for name, labels in categories.items():
            counts = _cross_table(labels.codes, *by)
            if name not in orders and len(counts) > 2:
                self.nominal[name] = Nominal(counts, [])
        coding = settings.nominal or self._nominal_coding(settings, len(used) - self.table.p)
        coder = Coder(list(categories), orders, nominal=coding, missing="drop")
        fitted = coder.fit(whole, *by).fitted_
        coded = fitted.with_settings(unseen="allow").transform(whole)  # rows with no group too
        inputs = fitted.inputs()
        for name, nominal in self.nominal.items():
            nominal.columns.extend(np.flatnonzero(inputs == names.index(name)).tolist())
            self.indicators += [] if nominal.is_scored else nominal.columns
        self.table = Table(coded, fitted.output_names(names), "drop")
        self.raw = whole.subset(used)
        self.first_columns = _first_columns(names, inputs)
        self.steps.append(coder)

    def fill(
        self, categories: dict[Any, Encoded], loaded: Loaded, settings: StudySettings, by: ByRow
    ) -> None:
        names, whole = self.variables, self._with_categories(categories, loaded)
        parameters = settings.preparation(names, list(categories))
        data = RawData.of(parameters, whole, *by)
        are_texts = {j: names[j] not in loaded.numbered for j in data.choice.categorical}
        data = data._replace(choice=data.choice._replace(categorical=are_texts))
        fitted = PrepareFit.fit(parameters, data)
        self.table, inputs = fitted.reader.read(whole, "drop"), fitted.inputs()
        for j, (name, found) in enumerate(zip(names, fitted.each, strict=True)):
            if not (columns := np.flatnonzero(inputs == j).tolist()):
                self.lost[name] = why_lost(found)
            self.indicators += columns if isinstance(found, Levels) else columns[1:]
            if isinstance(found, Levels) and len(columns) > 1:
                self.nominal[name] = Nominal(_by_level(found, whole[name], *by), columns)
        self.raw = whole.subset(np.flatnonzero(by.weights))
        self.first_columns = _first_columns(names, inputs)
        self.steps.append(cast(Prepare, estimator_of(fitted)))

    def _with_categories(self, categories: dict[Any, Encoded], loaded: Loaded) -> NamedColumns:
        numbers = zip(self.variables, self.table.read_all(np.float64).T, strict=True)
        return NamedColumns(dict(numbers) | categories, loaded.columns.origin)

    def _nominal_coding(self, settings: StudySettings, spare_rows: int) -> str:
        """Indicators, unless the rule could not be fitted to them in some training set."""
        count = sum(len(x.counts) - 1 for x in self.nominal.values())
        too_many = count > min(MOST_INDICATORS, 0.6 * spare_rows)
        singular = settings.rule == "quadratic" and any(x.is_sparse for x in self.nominal.values())
        return "scores" if too_many or singular or settings.robust else "indicators"

    def transform(self, how: Any, loaded: Loaded, by: ByRow) -> None:
        """Fit a copy of the transformer, whose settings give columns as `_column` does."""
        if not isinstance(how, Monotone):
            check_choice("transform", how, tuple(_TRANSFORMS))
            how = _TRANSFORMS[how]()
        step = clone(how).set_params(missing="drop")
        if step.columns is None:
            # An increasing function makes no difference to a variable that has two values.
            step.columns = self.measured(np.flatnonzero(by.weights), loaded.categorical)
        elif self.filler and (coded := self._among(step.columns, loaded.categorical)):
            raise DiscrimError(f"Indicators cannot be transformed: {listing(map(repr, coded))}.")
        step.columns = [self._column(name, "columns") for name in as_names(step.columns)]
        if isinstance(step, BoxCox) and hasattr(step.shift, "items"):
            step.shift = {self._column(name, "shift"): x for name, x in step.shift.items()}
        elif isinstance(step, BoxCox) and np.shape(step.shift) == (len(self.variables),):
            shifts = np.asarray(host_argument(step.shift)).tolist()
            columns = (self._column(name, "shift") for name in self.variables)
            step.shift = {j: x for j, x in zip(columns, shifts, strict=True) if j in step.columns}
        conventions = None if self.steps else loaded.conventions
        source = InMemory(label(self.table, *by)._replace(conventions=conventions))
        with quietly():  # the user has already been warned of any group with no rows to fit
            self.steps.append(step.fit(source))
        self.table = Table(np.asarray(step.transform(self.table)), self.table.names, "drop")

    def measured(self, rows: Indices, categorical: list[Any]) -> list[Any]:
        """The numeric variables that have three or more values in these rows, before filling."""
        values = self._given.gather(rows, np.float64)
        inside = ((values > np.fmin.reduce(values)) & (values < np.fmax.reduce(values))).any(axis=0)
        return [name for name in compress(self.variables, inside) if name not in categorical]

    def search_on_columns(self, search: Settings) -> Settings:
        """The search with columns by number after coding, and nominal variables as blocks."""
        if self.filler:
            return search_by_variables(search, self.variables)
        blocks = {
            name: [self._column(variable, "blocks") for variable in members]
            for name, members in host_argument(search["blocks"] or {}).items()
        }
        degrees = {self._column(x, "degrees"): df for x, df in (search["degrees"] or {}).items()}
        for name, nominal in self.nominal.items():
            if nominal.is_scored:
                degrees[nominal.columns[0]] = len(nominal.counts) - 1
            else:
                blocks[name] = nominal.columns
        forced = [self._column(variable, "forced") for variable in forced_columns(search)]
        return {**search, "forced": forced, "blocks": blocks or None, "degrees": degrees or None}

    def _column(self, variable: Any, setting: str) -> Any:
        """The number of a variable's first column after coding.

        After filling it is the name, since a training set may have other columns.
        """
        name = self._name(variable, setting)
        return name if self.filler else self.first_columns[name]

    def _name(self, variable: Any, setting: str) -> Any:
        """Of a variable that a setting gives by name or number."""
        variables = Columns(len(self.variables), self.variables)
        return self.variables[variables.number_of(variable, setting)]

    def _among(self, columns: Any, names: list[Any]) -> list[Any]:
        return [name for x in as_names(columns) if (name := self._name(x, "columns")) in names]


def _first_columns(names: list[Any], inputs: Indices) -> dict[Any, int]:
    return {names[j]: int(first) for j, first in zip(*np.unique(inputs, True), strict=True)}


def _cross_table(codes: Indices, y: NDArray[np.int32], weights: Floats) -> Floats:
    """The weight of each category in each group, for the categories that have any."""
    used, k = np.flatnonzero(weights), int(y.max()) + 1
    cells = codes[used] * k + y[used]
    counts = np.bincount(cells, weights[used], (codes.max() + 1) * k).reshape(-1, k)
    return np.asarray(counts[counts.any(axis=1)], float)


def _by_level(found: Levels, column: Encoded, y: NDArray[np.int32], weights: Floats) -> Floats:
    """The same for levels. Rows that get the column's mean are in no level."""
    levels = found.levels_of(column.classes.tolist())[column.codes]
    return _cross_table(levels, y, weights * (found.shares[levels] > 0))
