"""The fitted records of Box-Cox and rank transformations: increasing functions of columns."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from ..data.columns import Columns
from ..data.loading import as_names
from ..data.sample import MOST_ROWS
from ..data.sources import Source
from ..preprocessing.box_cox import POWER_LIMIT, SpreadLevel, box_cox, likeliest_power
from ..preprocessing.ranks import rank_table, ranks_of
from ..rows.table import Table
from ..runtime.arrays import Array, Floats, namespace, numerical, to_device, to_host
from ..runtime.errors import DiscrimError, Names, Status, check_choice, first
from ..runtime.parallel import in_order
from ..runtime.placement import host_argument, stays_on_device
from ..runtime.tracing import detach
from .base import Settings, floats
from .columnwise import ColumnwiseFit, Groups, refuse_bad_cell
from .training import Sampled


class MonotoneFit(ColumnwiseFit):
    @staticmethod
    @abstractmethod
    def learn(settings: Settings, j: int, values: Floats, groups: Groups, table: Table) -> Any: ...

    @abstractmethod
    def change(self, j: int, values: Array, table: Table) -> Array: ...

    @classmethod
    @numerical
    def fit(cls, settings: Settings, source: Source) -> Self:
        data = source.gathered()
        table, groups, values = data.table, Groups.of(data), _by_column(data.table)
        columns, chosen = data.columns, set(range(table.p))
        if settings["columns"] is not None:
            chosen = {columns.number_of(c, "columns") for c in as_names(settings["columns"])}

        def learn(j: int) -> Any:
            if j not in chosen:
                return None
            return cls.learn(settings, j, values[j, groups.rows], groups, table)

        training = (sample := source.sample(MOST_ROWS)) and Sampled(sample)
        return cls(columns, settings, _for_each_column(learn, table), training=training)

    def transform(self, X: Any) -> Array:
        return self.transform_table(self.matcher.read(X, self.missing))

    def transformed(self, table: Table) -> Table:
        changed = Table(self.transform(table), table.names, table.missing)
        changed.first_row, changed.place = table.first_row, table.place
        return changed

    @numerical
    def transform_table(self, table: Table) -> Array:
        if stays_on_device(detach(table.like)):
            return self._transform_on_device(table)
        values = _by_column(table)

        def change(j: int) -> None:
            if self.each[j] is not None:
                values[j] = self.change(j, values[j], table)

        _for_each_column(change, table)
        return to_device(values.T, table.like, table.dtype)

    def _transform_on_device(self, table: Table) -> Array:
        refuse_bad_cell(table)
        xp, rows = table.xp, detach(table.read_all())

        def column(j: int) -> Array:
            if self.each[j] is None:
                return rows[:, j]
            return xp.astype(self.change(j, xp.astype(rows[:, j], xp.float64), table), rows.dtype)

        return xp.stack(list(map(column, range(table.p))), axis=1)


def _for_each_column(work: Callable[[int], Any], table: Table) -> list[Any]:
    return list((in_order if table.n > 2**14 else map)(work, range(table.p)))


def _by_column(table: Table) -> Floats:
    """Columns x rows, in a copy on the host."""
    refuse_bad_cell(table)
    values = np.empty((table.p, table.n))
    for rows in table.blocks():
        values[:, rows] = to_host(table.read(rows, table.dtype)).T
    return values


class RanksFit(MonotoneFit):
    @staticmethod
    def learn(settings: Settings, j: int, values: Floats, groups: Groups, table: Table) -> Floats:
        return rank_table(values, groups.weights)

    def change(self, j: int, values: Array, table: Table) -> Array:
        return ranks_of(values, self.each[j])

    @staticmethod
    def column_from_state(stored: Any) -> Floats:
        return floats(stored, 2, max(stored.shape[1], 1))


class Power(NamedTuple):
    power: float
    shift: float
    log_scale: float
    levels: Floats  # of the spread-versus-level plot, if that chose the power
    spreads: Floats


class BoxCoxFit(MonotoneFit):
    @staticmethod
    def learn(settings: Settings, j: int, values: Floats, groups: Groups, table: Table) -> Power:
        check_choice("method", settings["method"], ("likelihood", "spread"))
        shift = _shift_of(j, settings["shift"], Columns(table.p, table.names))
        _require_positive(values, shift, table, j, groups.rows)
        logs, points = np.log(values + shift), SpreadLevel(np.empty(0), np.empty(0))
        if settings["method"] == "likelihood":
            power = likeliest_power(logs, groups.codes, groups.weights)
        else:
            points = SpreadLevel.of(values + shift, groups.codes, groups.weights)
            power = np.clip(np.nan_to_num(1 - points.slope, nan=1), -POWER_LIMIT, POWER_LIMIT)
        centre = float(np.average(logs, weights=groups.weights))
        return Power(float(power), shift, 0.0 if abs(power * centre) < 7 else centre, *points)

    def change(self, j: int, values: Array, table: Table) -> Array:
        found: Power = self.each[j]
        xp, shifted = namespace(values), values + found.shift
        positive = shifted > 0
        if table.missing == "raise" and not xp.all(positive):
            _require_positive(to_host(values), found.shift, table, j, np.arange(table.n))
        logs = xp.log(xp.where(positive, shifted, xp.nan))
        return box_cox(logs - found.log_scale, found.power)

    @staticmethod
    def column_from_state(stored: Any) -> Power:
        found = Power(**stored)
        floats([found.power, found.shift, found.log_scale], 3)
        return found


def _shift_of(j: int, given: Any, columns: Columns) -> float:
    shifts = given = host_argument(given)
    if hasattr(given, "items"):
        shifts = {columns.number_of(c, "shift"): x for c, x in given.items()}.get(j, 0.0)
    shifts = np.asarray(shifts)
    if shifts.dtype.kind not in "iuf" or shifts.shape not in ((), (columns.width,)):
        raise DiscrimError(f"shift must be a number, or {columns.width} of them; got {given!r}.")
    return float(shifts[j] if shifts.ndim else shifts)


def _require_positive(values: Floats, shift: float, table: Table, j: int, rows: Any) -> None:
    if (bad := ~(values + shift > 0)).any():
        raise DiscrimError(
            f"Box-Cox needs positive values, but {Names(table.names).column(j)} has "
            f"{values[first(bad)]:g} in {table.row_name(int(rows[first(bad)]))}. Set a shift above "
            f"{-values.min() + 0:g}, or use ranks.",
            Status.OUT_OF_RANGE,
        )
