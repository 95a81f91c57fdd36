"""The stepwise search: which variable moves next, and the record of every step."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from ..inference.manova import raos_f
from ..inference.within_between import unshrunk_model
from ..normal.diagnosis import require_classes, screen_unshrunk
from ..normal.estimates import effective_scatter
from ..rows.sums import Scatter
from ..runtime.arrays import Flags, Floats, Indices, numerical
from ..runtime.errors import Checks, DiscrimError, Names, Status, check_choice
from ..runtime.terminal import progress
from .blocks import Block, SweptBlocks
from .criteria import CRITERIA, Criterion, raos_v
from .validated_error import ValidatedError

_TIE = 1e-12  # error rates closer than this differ by rounding alone


class Variables(NamedTuple):
    """The statistics of every variable at one step, by column."""

    inside: Flags
    F: Floats  # F-to-remove for the selected ones, F-to-enter for the others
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
    wilks: float  # this and the fields below are for after the step
    wilks_F: float  # Rao's F for all the selected variables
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
        f_enter, f_remove = self.f_enter, self.f_remove
        most = np.inf if self.max_features is None else self.max_features
        in_blocks = [column for block in self.blocks for column in block.columns]
        if not 0 <= min(self.p_enter, self.p_remove) <= max(self.p_enter, self.p_remove) <= 1:
            raise DiscrimError("p_enter and p_remove must be from 0 to 1.")
        if any(f is not None and not f >= 0 for f in (f_enter, f_remove)):
            raise DiscrimError("An F limit must not be negative.")
        if not 0 <= self.tolerance < 1:
            raise DiscrimError("tolerance must be at least 0, and below 1.")
        if not (most >= 1 and most == np.floor(most)):
            raise DiscrimError("max_features must be 1, 2, ...")
        if len(in_blocks) > len(set(in_blocks)):
            raise DiscrimError("A column can be in only one block.")
        if len(self.forced) > most:
            raise DiscrimError("More variables are forced than max_features allows.")
        if self.direction != "both":
            return
        if (f_enter is None) != (f_remove is None):
            raise DiscrimError("Give both f_enter and f_remove, or neither.")
        if f_enter is not None and f_remove is not None and f_enter < f_remove:
            raise DiscrimError("f_enter is below f_remove, so the search might never end.")
        if f_enter is None and self.p_enter > self.p_remove:
            raise DiscrimError("p_enter is above p_remove, so the search might never end.")


def _most_degrees(plan: Plan, state: SweptBlocks) -> float:
    """Among many candidates, some always pass the limits by chance, and each makes the next easier.

    Such a search would separate the classes perfectly on noise, so it may use only a third of the
    degrees of freedom, unless `max_features` is given.
    """
    block_sizes = state.sum_blocks(np.ones(state.p))
    if plan.max_features is not None or (state.degrees / block_sizes).sum() <= state.df / 2:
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
        # The F tests count sampling weights at their effective size. An error rate does not.
        tested = effective_scatter(s.pooled()) if s.fractional and not error else s
        self.state = SweptBlocks(tested, with_means=plan.criterion != "wilks", blocks=plan.blocks)
        self.most_degrees, self.saturated = _most_degrees(plan, self.state), False
        self.value = float(1 - error.priors.max()) if error else 0.0
        self.selected: list[int] = []
        self.steps: list[Step] = []
        self.tables: list[Variables] = []

    @numerical
    def run(self) -> "Search":
        plan, backward = self.plan, self.plan.direction == "backward"
        if backward:
            self._start_full()
        self.tables.append(self._statistics())
        for forced in () if backward else plan.forced:
            if forced in self.selected:  # it entered with its block
                continue
            if np.isnan(self.tables[-1].F[forced]):
                name = self.names.column(forced)
                raise DiscrimError(f"The forced {name} is constant or redundant.")
            self._move(forced, "force")
        for _ in progress(iter(range(2 * self.state.p)), "stepwise"):
            now = self.tables[-1]
            if plan.direction != "forward" and (column := self._to_remove(now)) is not None:
                self._move(column, "remove")
            elif not backward and (column := self._to_enter(now)) is not None:
                self._move(column, "enter")
            else:
                break
        return self

    def _start_full(self) -> None:
        """Select every column that the rank policy keeps. It examines the forced columns first."""
        order = [*self.plan.forced, *(j for j in range(self.state.p) if j not in self.plan.forced)]
        try:
            kept = unshrunk_model(self.s.with_columns(order), self.names.of_columns(order)).kept
        except DiscrimError as error:
            raise DiscrimError(f"Cannot start with every column. {error}", error.status) from None
        state = self.state
        *others, last = dict.fromkeys(state.members(j)[0] for j in np.array(order)[kept].tolist())
        for column in others:
            state.toggle(column)
        self.value = float(self.criterion.after_toggling(state)[last])
        state.toggle(last)
        self.selected = np.flatnonzero(state.chosen).tolist()

    def _statistics(self) -> Variables:
        state = self.state
        F, df1, df = state.partial_f()
        tolerance, chosen = state.tolerance(), state.chosen
        undefined = ~chosen & ((df < 1) | (tolerance <= 0))
        for move in state.moves:
            fits = state.used_degrees + move.degrees <= min(self.most_degrees, state.df)
            if fits and move.log_factor == -np.inf:
                raise self._separation_error(f"variable {move.block.name!r}")
        # A residual above this limit cannot be only rounding error.
        small = np.flatnonzero(~chosen & state.alone & (tolerance < 1e-3 + 1e6 * state.noise))
        if len(small):
            floor = state.rounding(small)
            dependent = state.w[small] <= floor
            undefined[small[dependent]] = True
            self._refuse_separators(small[dependent & (state.t[small] > 10 * floor)], df)
        values = self.criterion.after_toggling(state)
        F[undefined] = values[undefined] = np.nan
        return Variables(chosen, F, fdtrc(df1, df, F), tolerance, values)

    def _refuse_separators(self, columns: Indices, df: Floats) -> None:
        """The rank policy decides whether each of these columns separates the classes perfectly."""
        for column in columns[(df[columns] >= 1) & ~self.state.constant[columns]]:
            _, separators = screen_unshrunk(self.s.with_columns([*self.selected, column]))
            if separators[-1]:
                raise self._separation_error(self.names.column(int(column)))

    def _separation_error(self, name: str) -> DiscrimError:
        others = ", with the columns already selected" if self.selected else ""
        return DiscrimError(
            f"The classes are separated perfectly by {name}{others}, so its F is infinite. Is it "
            'a copy of the label? Leave it out, or classify on it with shrinkage="auto".',
            Status.SEPARATOR,
        )

    @property
    def variables(self) -> list[Any]:
        """The names of those selected, in order of entry."""
        return list(map(self._name, self._first_columns()))

    def _first_columns(self) -> list[int]:
        """The first column of each selected variable."""
        if not self.plan.blocks:
            return self.selected
        return list(dict.fromkeys(self.state.members(column)[0] for column in self.selected))

    def _name(self, column: int) -> Any:
        for block in self.plan.blocks:
            if column in block.columns:
                return block.name
        return column if self.names.columns is None else self.names.columns[column]

    def why_it_stopped(self) -> str:
        """The warning for a search that is `saturated`."""
        return (
            f"The search stopped at {len(self.variables)} variables, because it may use only a "
            f"third of the {self.state.df:,.0f} degrees of freedom. With so many candidates, more "
            "would enter by chance. Set max_features to change this limit."
        )

    def _to_enter(self, now: Variables) -> int | None:
        plan = self.plan
        if plan.max_features is not None and len(self._first_columns()) >= plan.max_features:
            return None
        allowed = ~now.inside & (now.tolerance >= plan.tolerance) & ~np.isnan(now.F)
        if self.error:
            allowed &= self.value - now.criterion > plan.min_gain + _TIE
        else:
            allowed &= now.p <= plan.p_enter if plan.f_enter is None else plan.f_enter <= now.F
        if plan.criterion == "rao":
            allowed &= now.criterion - raos_v(self.state) >= plan.min_gain
        within_limit = allowed & (self.state.used_degrees + self.state.degrees <= self.most_degrees)
        self.saturated = bool(allowed.any() and not within_limit.any())
        if plan.blocks and plan.criterion == "wilks":
            # A large block lowers lambda even if it is noise, so variables are compared by p.
            within_limit &= now.p == now.p[within_limit].min(initial=1)
        return self._best(now, within_limit, now.F)

    def _to_remove(self, now: Variables) -> int | None:
        plan, allowed = self.plan, now.inside.copy()
        allowed[[j for column in plan.forced for j in self.state.members(column)]] = False
        if plan.max_features is None or len(self._first_columns()) <= plan.max_features:
            if self.error:
                allowed &= now.criterion - self.value <= plan.min_gain + _TIE
            else:
                allowed &= now.p > plan.p_remove if plan.f_remove is None else plan.f_remove > now.F
        if self.error:
            return self._best(now, allowed, -now.F)
        if plan.blocks:  # their F tests have different degrees of freedom
            allowed &= now.p == now.p[allowed].max(initial=0)
        return int(np.argmin(np.where(allowed, now.F, np.inf))) if allowed.any() else None

    def _best(self, now: Variables, allowed: Flags, tie_break: Floats) -> int | None:
        if not allowed.any():
            return None
        values = np.where(allowed, self.criterion.sign * now.criterion, -np.inf)
        tied = allowed & (values >= values.max() - (_TIE if self.error else 0))
        return int(np.argmax(np.where(tied, tie_break, -np.inf)))

    def _move(self, column: int, action: str) -> None:
        state, before = self.state, self.tables[-1]
        _, df1, df2 = (float(values[column]) for values in state.partial_f())
        F = float(before.F[column])
        state.toggle(column)
        if action == "remove":
            self.selected = [j for j in self.selected if state.chosen[j]]
        else:
            self.selected += state.members(column)
        self.value = float(before.criterion[column])
        overall = raos_f(state.log_wilks, state.used_degrees, state.k - 1, state.df)
        step = Step(
            action=action,
            column=column,
            variable=self._name(column),
            F=F,
            df1=df1,
            df2=df2,
            p=float(before.p[column]),
            partial_r2=F * df1 / (F * df1 + df2),
            tolerance=float(before.tolerance[column]),
            wilks=overall.value,
            wilks_F=overall.F,
            wilks_p=overall.p,
            criterion=self.value,
            n_selected=len(self._first_columns()),
        )
        self.steps.append(step)
        self.tables.append(self._statistics())
