"""Transformations that bring skewed variables nearer to normal."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..preprocessing.box_cox import POWER_LIMIT, SpreadLevel, box_cox, likeliest_power
from ..preprocessing.ranks import rank_table, ranks_of
from ..rows.table import Table
from ..runtime.arrays import Floats
from ..runtime.errors import DiscrimError, Names, Status, check_choice, first
from .columnwise import Groups, Monotone
from .reader import column_number


class Power(NamedTuple):
    power: float
    shift: float
    log_scale: float
    levels: Floats  # of the spread-versus-level plot, if that chose the power
    spreads: Floats


class BoxCox(Monotone):
    """((x + shift)^τ - 1) / τ for each column, and ln(x + shift) at τ = 0.

    Where x^τ would be so small or large as to lose digits, x is first divided by its geometric
    mean. That changes no classification.

    Parameters
    ----------
    method
        How τ is chosen, between -5 and 5: by the "likelihood" of normal groups with one variance,
        or as 1 less the slope of "spread" against level, which needs groups whose medians differ.
    shift
        One number, one for each column, or a mapping by column. x + shift must be positive.
    columns
        Those to transform, by name or number. The others pass through.
    missing
        "raise", or "drop" to fit on the complete rows. Missing values then pass through, and a new
        value that is not positive becomes one.

    Attributes
    ----------
    powers_
        Each column's τ; NaN for one that passes through.
    """

    def __init__(
        self,
        method: str = "likelihood",
        shift: Any = 0.0,
        *,
        columns: Any = None,
        missing: str = "raise",
    ) -> None:
        self.method = method
        self.shift = shift
        self.columns = columns
        self.missing = missing

    @property
    def powers_(self) -> Floats:
        check_is_fitted(self)
        return np.array([np.nan if found is None else found.power for found in self._fitted])

    def _learn(self, j: int, values: Floats, groups: Groups, table: Table) -> Power:
        check_choice("method", self.method, ("likelihood", "spread"))
        shifts = self.shift
        if hasattr(shifts, "items"):
            names = Names(table.names)
            by_number = {column_number(c, names, table.p, "shift"): x for c, x in shifts.items()}
            shifts = by_number.get(j, 0.0)
        shifts = np.asarray(shifts)
        if shifts.dtype.kind not in "iuf" or shifts.shape not in ((), (table.p,)):
            raise DiscrimError(f"shift must be a number, or {table.p} of them; got {self.shift!r}.")
        shift = float(shifts[j] if shifts.ndim else shifts)
        _require_positive(values, shift, table, j, groups.rows)
        logs, points = np.log(values + shift), SpreadLevel(np.empty(0), np.empty(0))
        if self.method == "likelihood":
            power = likeliest_power(logs, groups.codes, groups.weights)
        else:
            points = SpreadLevel.of(values + shift, groups.codes, groups.weights)
            power = float(
                np.clip(np.nan_to_num(1 - points.slope, nan=1), -POWER_LIMIT, POWER_LIMIT)
            )
        centre = float(np.average(logs, weights=groups.weights))
        return Power(power, shift, 0.0 if abs(power * centre) < 7 else centre, *points)

    def _apply(self, j: int, values: Floats, table: Table) -> Floats:
        power, shift, log_scale, *_ = self._fitted[j]
        if table.missing == "raise":
            _require_positive(values, shift, table, j, np.arange(len(values)))
        logs = np.log(np.where(values + shift > 0, values + shift, np.nan))
        return box_cox(logs - log_scale, power)

    def plot(self, column: Any, ax: Any = None) -> Any:
        """With `method="spread"`, the groups' spreads against their levels. Gives the axes."""
        check_is_fitted(self)
        found = self._fitted[column_number(column, Names(self._columns), len(self._fitted), "plot")]
        if found is None or not len(found.levels):
            raise DiscrimError(f'There is no plot: fit column {column!r} with method="spread".')
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        slope = SpreadLevel(found.levels, found.spreads).slope
        ax.plot(found.levels, found.spreads, "o", color="#0072b2")
        if np.isfinite(slope):
            ax.axline((found.levels.mean(), found.spreads.mean()), slope=slope, color="#d55e00")
        ax.set(xlabel="ln median", ylabel="ln interquartile range")
        ax.set_title(f"{column}: slope {slope:.2f}, power {found.power:.2f}", parse_math=False)
        return ax


def _require_positive(values: Floats, shift: float, table: Table, j: int, rows: Any) -> None:
    if (bad := ~(values + shift > 0)).any():
        raise DiscrimError(
            f"Box-Cox needs positive values, but {Names(table.names).column(j)} has "
            f"{values[first(bad)]:g} in {table.row_name(int(rows[first(bad)]))}. Set a shift above "
            f"{-values.min() + 0:g}, or use ranks.",
            Status.OUT_OF_RANGE,
        )


class Ranks(Monotone):
    """Each value's mid-rank among the fitted rows of all groups together.

    A new value's rank is interpolated between its neighbours'. Beyond the ends it is the end's.

    Parameters
    ----------
    columns
        Those to transform, by name or number. The others pass through.
    missing
        "raise", or "drop" to fit on the complete rows and let missing values pass through.
    """

    def __init__(self, *, columns: Any = None, missing: str = "raise") -> None:
        self.columns = columns
        self.missing = missing

    def _learn(self, j: int, values: Floats, groups: Groups, table: Table) -> Floats:
        return rank_table(values, groups.weights)

    def _apply(self, j: int, values: Floats, table: Table) -> Floats:
        return ranks_of(values, self._fitted[j])
