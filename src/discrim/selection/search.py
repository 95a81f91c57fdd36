"""The stepwise search: which variable moves next, and the record of every step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc

from ..inference.wilks import raos_f
from ..normal.diagnosis import require_classes
from ..normal.estimates import effective_scatter, pooled_covariance
from ..normal.model import normal_model
from ..normal.rank import rounding_variance, screen_columns
from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical
from ..runtime.errors import Checks, DiscrimError, Names, Status, check_choice
from ..runtime.progress import progress
from .blocks import Block, SweptBlocks
from .criteria import CRITERIA, Criterion, raos_v
from .swept import Swept
from .validated_error import ValidatedError

_TIE = 1e-12  # error rates closer than this differ by rounding alone


class Variables(NamedTuple):
    """Every variable's standing at one moment, by column."""

    inside: NDArray[np.bool]
    F: Floats  # F-to-remove for those inside, F-to-enter for the others
    p: Floats
    tolerance: Floats
    criterion: Floats  # its value if this variable were to move


class Step(NamedTuple):
    """One move, with the partial F test of the variable that made it."""

    action: str  # "enter", "remove", or "force"
    column: int
    variable: Any
    F: float
    df1: float
    df2: float
    p: float
    partial_r2: float
    tolerance: float
    wilks: float  # after the step, as are the rest
    wilks_F: float  # Rao's F for all the variables in
    wilks_p: float
    criterion: float
    n_selected: int


class Plan(NamedTuple):
    """The settings of `Stepwise`, with columns as numbers."""

    direction: str
    criterion: str
    p_enter: float
    p_remove: float
    max_features: int | None
    f_enter: float | None
    f_remove: float | None
    tolerance: float
    min_gain: float
    forced: Sequence[int]
    blocks: Sequence[Block]

    def check(self) -> None:
        check_choice("direction", self.direction, ("both", "forward", "backward"))
        check_choice("criterion", self.criterion, (*CRITERIA, "loo_error"))
        both, by_f = self.direction == "both", (self.f_enter, self.f_remove)
        most = np.inf if self.max_features is None else self.max_features
        in_blocks = [column for block in self.blocks for column in block.columns]
        for wrong, message in (
            (not 0 <= min(self.p_enter, self.p_remove) <= max(self.p_enter, self.p_remove) <= 1,
             "p_enter and p_remove must lie from 0 to 1."),
            (any(f is not None and not f >= 0 for f in by_f), "An F limit must not be negative."),
            (not 0 <= self.tolerance < 1, "tolerance must be at least 0, and below 1."),
            (not (most >= 1 and most == np.floor(most)), "max_features must be 1, 2, ..."),
            (len(in_blocks) > len(set(in_blocks)), "A column can be in only one block."),
            (len(self.forced) > most, "More variables are forced than max_features allows."),
            (both and by_f.count(None) == 1, "Give both f_enter and f_remove, or neither."),
            (both and None not in by_f and by_f[0] < by_f[1],  # type: ignore[operator]
             "f_enter is below f_remove, so a variable could enter and leave for ever."),
            (both and None in by_f and self.p_enter > self.p_remove,
             "p_enter is above p_remove, so a variable could enter and leave for ever."),
        ):  # fmt: skip
            if wrong:
                raise DiscrimError(message)


def _most_degrees(plan: Plan, state: Swept) -> float:
    """Among many candidates, some always pass the limits by chance, and each makes the next easier.

    Such a search ends in a perfect separation of noise, so it may spend only a third of the degrees
    of freedom, unless `max_features` says otherwise.
    """
    candidates = state.over_blocks(np.ones(state.p))
    if plan.max_features is not None or (state.degrees / candidates).sum() <= state.df / 2:
        return np.inf
    return max(state.df // 3, 1)


class Search:
    """`selected` is in order of entry. `tables` come before the first step and after each.

    `saturated` says whether the search left a variable out for lack of degrees of freedom.
    """

    def __init__(self, s: Scatter, plan: Plan, names: Names, error: ValidatedError | None) -> None:
        require_classes(s, names, Checks(s.status))
        self.s, self.plan, self.names, self.error = s, plan, names, error
        self.criterion = Criterion(error, -1) if error else CRITERIA[plan.criterion]
        # The F tests count sampling weights at their effective size. An error rate is no test.
        tested = effective_scatter(s.pooled()) if s.fractional and not error else s
        with_means = plan.criterion != "wilks"
        self.state = (
            SweptBlocks(tested, with_means, plan.blocks)
            if plan.blocks
            else Swept(tested, with_means)
        )
        self.most_degrees, self.saturated = _most_degrees(plan, self.state), False
        self.value = error.at_first() if error else 0.0
        self.selected: list[int] = []
        self.steps: list[Step] = []
        self.tables: list[Variables] = []

    @numerical
    def run(self) -> "Search":
        plan, backward = self.plan, self.plan.direction == "backward"
        if backward:
            self._start_full()
        self.tables.append(self._standing())
        for forced in () if backward else plan.forced:
            if forced in self.selected:  # with its block
                continue
            if not self._admissible(self.tables[-1], 0.0)[forced]:
                raise DiscrimError(
                    f"The forced {self.names.column(forced)} is constant or redundant."
                )
            self._move(forced, "force")
        for _ in progress(iter(range(2 * self.state.p)), "stepwise"):
            table = self.tables[-1]
            if plan.direction != "forward" and (column := self._to_remove(table)) is not None:
                self._move(column, "remove")
            elif not backward and (column := self._to_enter(table)) is not None:
                self._move(column, "enter")
            else:
                break
        return self

    def _start_full(self) -> None:
        """With every column that the rank policy keeps, looking at the forced ones first."""
        order = [*self.plan.forced, *(j for j in range(self.state.p) if j not in self.plan.forced)]
        names = self.names.of_columns(order)
        try:
            kept = normal_model(self.s.with_columns(order), names=names).kept
        except DiscrimError as error:
            cause = error.without_remedy()
            raise DiscrimError(f"Cannot start with every column. {cause}", error.status) from None
        state = self.state
        *others, last = dict.fromkeys(state.members(j)[0] for j in np.array(order)[kept].tolist())
        for column in others:
            state.toggle(column)
        self.value = float(self.criterion.after_toggling(state)[last])
        state.toggle(last)
        self.selected = np.flatnonzero(state.chosen).tolist()

    def _standing(self) -> Variables:
        state = self.state
        (F, df1, df), tolerance, chosen = state.partial_f(), state.tolerance(), state.chosen
        undefined = ~chosen & ((df < 1) | (tolerance <= 0))
        for block in state.separating() if isinstance(state, SweptBlocks) else ():
            if state.spent + state.degrees[block.columns[0]] <= min(self.most_degrees, state.df):
                raise self._separator(f"variable {block.name!r}")
        # A residual that could be mere rounding is at most as large as this.
        small = np.flatnonzero(~chosen & state.alone & (tolerance < 1e-3 + 1e6 * state.noise))
        if len(small):
            floor = state.rounding(small)
            dependent = state.w[small] <= floor
            undefined[small[dependent]] = True
            self._refuse_separators(small[dependent & (state.t[small] > 10 * floor)], df)
        F, values = (
            np.where(undefined, np.nan, x) for x in (F, self.criterion.after_toggling(state))
        )
        return Variables(chosen, F, fdtrc(df1, df, F), tolerance, values)

    def _refuse_separators(self, columns: NDArray[np.intp], df: Floats) -> None:
        """The rank policy has the last word on each suspect."""
        for column in columns[(df[columns] >= 1) & ~self.state.constant[columns]]:
            s = self.s.with_columns([*self.selected, column])
            covariance = pooled_covariance(s).matrices
            noise = rounding_variance(s, np.linalg.diagonal(covariance))
            if screen_columns(s, covariance[0], noise[0])[1][-1]:
                raise self._separator(self.names.column(int(column)))

    def _separator(self, name: str) -> DiscrimError:
        company = ", with the columns already selected" if self.selected else ""
        return DiscrimError(
            f"The classes are separated perfectly by {name}{company}, so its F is infinite. Is it "
            'a copy of the label? Leave it out, or classify on it with shrinkage="auto".',
            Status.SEPARATOR,
        )

    @property
    def variables(self) -> list[Any]:
        """The names of those selected, in order of entry."""
        return list(map(self._name, self._first_columns()))

    def _first_columns(self) -> list[int]:
        """One for each variable that is selected."""
        if not self.plan.blocks:
            return self.selected
        return list(dict.fromkeys(self.state.members(column)[0] for column in self.selected))

    def _name(self, column: int) -> Any:
        for block in self.plan.blocks:
            if column in block.columns:
                return block.name
        return column if self.names.columns is None else self.names.columns[column]

    def why_it_stopped(self) -> str:
        """For a search that is `saturated`."""
        return (
            f"The search stopped at {len(self.variables)} variables, as it may use only a third "
            f"of the {self.state.df:,.0f} degrees of freedom. With so many candidates, more would "
            "enter by chance. Set max_features to change this limit."
        )

    def _admissible(self, table: Variables, tolerance: float) -> NDArray[np.bool]:
        return ~table.inside & (table.tolerance >= tolerance) & ~np.isnan(table.F)

    def _to_enter(self, table: Variables) -> int | None:
        plan = self.plan
        if plan.max_features is not None and len(self._first_columns()) >= plan.max_features:
            return None
        allowed = self._admissible(table, plan.tolerance)
        if self.error:
            allowed &= self.value - table.criterion > plan.min_gain + _TIE
        else:
            allowed &= table.p <= plan.p_enter if plan.f_enter is None else plan.f_enter <= table.F
        if plan.criterion == "rao":
            allowed &= table.criterion - raos_v(self.state) >= plan.min_gain
        affordable = allowed & (self.state.spent + self.state.degrees <= self.most_degrees)
        self.saturated = bool(allowed.any() and not affordable.any())
        if plan.blocks and plan.criterion == "wilks":
            # A large block lowers lambda even if it is noise, so variables compare by their p.
            affordable &= table.p == table.p[affordable].min(initial=1)
        return self._best(table, affordable, table.F)

    def _to_remove(self, table: Variables) -> int | None:
        plan, allowed = self.plan, table.inside.copy()
        allowed[[j for column in plan.forced for j in self.state.members(column)]] = False
        if plan.max_features is None or len(self._first_columns()) <= plan.max_features:
            if self.error:
                allowed &= table.criterion - self.value <= plan.min_gain + _TIE
            else:
                allowed &= (
                    table.p > plan.p_remove if plan.f_remove is None else plan.f_remove > table.F
                )
        if self.error:
            return self._best(table, allowed, -table.F)
        if plan.blocks:  # their F have different degrees of freedom
            allowed &= table.p == table.p[allowed].max(initial=0)
        return int(np.argmin(np.where(allowed, table.F, np.inf))) if allowed.any() else None

    def _best(self, table: Variables, allowed: NDArray[np.bool], tie_break: Floats) -> int | None:
        if not allowed.any():
            return None
        merit = np.where(allowed, self.criterion.best * table.criterion, -np.inf)
        tied = allowed & (merit >= merit.max() - (_TIE if self.error else 0))
        return int(np.argmax(np.where(tied, tie_break, -np.inf)))

    def _move(self, column: int, action: str) -> None:
        state, before = self.state, self.tables[-1]
        _, df1, df2 = (float(values[column]) for values in state.partial_f())
        F = float(before.F[column])
        state.toggle(column)
        for member in state.members(column):
            (self.selected.remove if action == "remove" else self.selected.append)(member)
        self.value = float(before.criterion[column])
        overall = raos_f(state.log_wilks, state.spent, state.k - 1, state.df)
        self.steps.append(
            Step(
                action,
                column,
                self._name(column),
                *(F, df1, df2, float(before.p[column]), F * df1 / (F * df1 + df2)),
                float(before.tolerance[column]),
                float(np.exp(state.log_wilks)),
                overall.F,
                overall.p,
                self.value,
                len(self._first_columns()),
            )
        )
        self.tables.append(self._standing())
