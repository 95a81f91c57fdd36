"""The steps from a study's variables to its columns: coding, and then a transformation."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from ..data.columns import Columns
from ..data.frames import NamedColumns
from ..data.labelled import label
from ..data.labels import Encoded
from ..data.loading import Loaded, as_names
from ..data.sources import InMemory
from ..estimators.box_cox import BoxCox
from ..estimators.coder import Coder
from ..estimators.monotone import Monotone
from ..estimators.ranks import Ranks
from ..fitted.base import Settings
from ..fitted.coder import MOST_INDICATORS
from ..fitted.selection import forced_columns
from ..rows.table import Table
from ..runtime.arrays import Floats
from ..runtime.errors import check_choice, quietly
from ..runtime.placement import host_argument
from .settings import StudySettings

_FEWEST_IN_A_CELL = 5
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
        return bool(self.counts.min() < _FEWEST_IN_A_CELL)


class Prepared:
    """The columns of a study. They are its variables, until `code` or `transform` is called.

    In those methods, `y` has each row's group code, and a row that is not fitted has weight 0.
    """

    def __init__(self, table: Table, used_rows: Table, variables: list[Any]) -> None:
        self.table = table  # every row; before coding, a category is just its number
        self.raw: Table | NamedColumns = used_rows  # before the steps
        self.variables = variables  # a nominal one may have several columns
        self.first_columns = list(range(table.p))  # of each variable
        self.steps: list[Coder | Monotone] = []  # fitted
        self.nominal: dict[Any, Nominal] = {}

    def code(
        self,
        categories: dict[Any, Encoded],
        loaded: Loaded,
        settings: StudySettings,
        y: NDArray[np.int32],
        weights: Floats,
    ) -> None:
        names, used, k = self.variables, np.flatnonzero(weights), int(y.max()) + 1
        numbers = zip(names, self.table.read_all(np.float64).T, strict=True)
        whole = NamedColumns(dict(numbers) | categories, loaded.columns.origin)
        orders = {name: order for name in categories if (order := loaded.columns.order_of(name))}
        orders |= settings.ordered or {}
        for name, labels in categories.items():
            cells = labels.codes[used] * k + y[used]
            counts = np.bincount(cells, weights[used], len(labels.classes) * k).reshape(-1, k)
            counts = counts[counts.any(axis=1)]
            if name not in orders and len(counts) > 2:
                self.nominal[name] = Nominal(counts.astype(float), [])
        coding = settings.nominal or self._nominal_coding(settings, len(used) - self.table.p)
        coder = Coder(list(categories), orders, nominal=coding, missing="drop")
        fitted = coder.fit(whole, y, weights).fitted_
        coded = fitted.with_settings(unseen="allow").transform(whole)  # rows with no group too
        inputs = fitted.inputs()
        for name, nominal in self.nominal.items():
            nominal.columns.extend(np.flatnonzero(inputs == names.index(name)).tolist())
        self.table = Table(coded, fitted.output_names(names), "drop")
        self.raw = whole.subset(used)
        self.first_columns = inputs.searchsorted(range(len(names))).tolist()
        self.steps.append(coder)

    def _nominal_coding(self, settings: StudySettings, spare_rows: int) -> str:
        """Indicators, unless the rule could not be fitted to them in some training set."""
        count = sum(len(x.counts) - 1 for x in self.nominal.values())
        too_many = count > min(MOST_INDICATORS, 0.6 * spare_rows)
        singular = settings.rule == "quadratic" and any(x.is_sparse for x in self.nominal.values())
        return "scores" if too_many or singular or settings.robust else "indicators"

    def transform(self, how: Any, loaded: Loaded, y: NDArray[np.int32], weights: Floats) -> None:
        """Fit a copy of the transformer, whose settings give columns by number after coding."""
        if not isinstance(how, Monotone):
            check_choice("transform", how, tuple(_TRANSFORMS))
            how = _TRANSFORMS[how]()
        step = clone(how).set_params(missing="drop")
        if step.columns is None:
            # An increasing function makes no difference to a variable that has two values.
            values = self.table.gather(np.flatnonzero(weights), np.float64).T
            step.columns = [
                j
                for name, j in zip(self.variables, self.first_columns, strict=True)
                if name not in loaded.categorical
                and ((values[j] > values[j].min()) & (values[j] < values[j].max())).any()
            ]
        else:
            step.columns = [self._column(name, "columns") for name in as_names(step.columns)]
        if isinstance(step, BoxCox) and hasattr(step.shift, "items"):
            step.shift = {self._column(name, "shift"): x for name, x in step.shift.items()}
        elif isinstance(step, BoxCox) and np.shape(step.shift) == (len(self.variables),):
            shifts = np.asarray(host_argument(step.shift)).tolist()
            step.shift = dict(zip(self.first_columns, shifts, strict=True))
        conventions = None if self.steps else loaded.conventions
        source = InMemory(label(self.table, y, weights)._replace(conventions=conventions))
        with quietly():  # the user has already been warned of any group with no rows to fit
            self.steps.append(step.fit(source))
        self.table = Table(np.asarray(step.transform(self.table)), self.table.names, "drop")

    def search_on_columns(self, search: Settings) -> Settings:
        """The search with columns by number after coding, and nominal variables as blocks."""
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

    def _column(self, variable: Any, setting: str) -> int:
        """The first column, after coding, of a variable that a setting gives by name or number."""
        variables = Columns(len(self.variables), self.variables)
        return self.first_columns[variables.number_of(variable, setting)]
