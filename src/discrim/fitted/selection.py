"""The fitted record of a stepwise search."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from ..data.columns import Columns
from ..data.sources import InMemory, SomeColumns, Source
from ..data.summary import DataSummary
from ..normal.decision import priors_and_costs
from ..rows.table import Table
from ..runtime.arrays import Array, namespace, to_host
from ..runtime.dtypes import to_indices
from ..runtime.errors import DiscrimError, Status, warn
from ..runtime.placement import host_argument
from ..selection.blocks import Block
from ..selection.search import Plan, Search, Step, Variables
from ..selection.validated_error import ValidatedError
from .base import Fitted, Settings, State, Stored, require


@dataclass(frozen=True, eq=False, repr=False)
class SelectionFit(Fitted):
    selected: list[int]  # in order of entry
    steps: list[Step]
    tables: list[Variables]  # before the first step, and after each
    variables: list[Any]  # the names of those selected, with a block as one
    remark: str  # why it stopped early, if it did

    @classmethod
    def fit(cls, settings: Settings, source: Source) -> Self:
        found, error = source.summary(pooled=True), None
        if settings["criterion"] == "loo_error":
            priors = priors_and_costs(settings["priors"], None, found.scatter, found.names).priors
            found = found._replace(classes=to_host(found.classes))
            error = ValidatedError(_on_host(source), found, to_host(priors))
        return cls.from_summary(settings, found, error)

    @classmethod
    def from_summary(
        cls, settings: Settings, found: DataSummary, error: ValidatedError | None = None
    ) -> Self:
        plan = _plan(settings, found.columns)
        if plan.criterion == "loo_error" and error is None:
            raise DiscrimError('criterion="loo_error" needs the rows, not only their scatter.')
        search = Search(found.scatter.to_host(), plan, found.names, error).run()
        if remark := search.why_it_stopped() if search.saturated else "":
            warn(remark)
        path = search.selected, search.steps, search.tables
        return cls(found.columns, settings, *path, search.variables, remark)

    def used_columns(self) -> list[int]:
        return sorted(self.selected)

    def restrict(self, source: Source) -> Source:
        """The source on the selected columns."""
        if not self.selected:
            message = "No variable met the limits of the stepwise search."
            raise DiscrimError(message, Status.NO_SPREAD)
        return SomeColumns(source, self.used_columns())

    def transform(self, table: Table) -> Array:
        if not self.selected:
            return table.xp.reshape(table.read(slice(0, 0), table.dtype), (table.n, 0))
        chosen = table.subset(columns=np.array(self.used_columns()))
        result = chosen.xp.concat([chosen.read(rows, chosen.dtype) for rows in chosen.blocks()])
        if self.missing == "raise" and not chosen.xp.all(chosen.xp.isfinite(result)):
            table.refuse_bad_cell()
        return result

    def padded(self, selected: Array) -> Array:
        """The columns that `transform` gives, in their places, with 0 in the others."""
        xp, used = namespace(selected), self.used_columns()
        if selected.shape[1] != len(used):
            raise DiscrimError(f"X has {selected.shape[1]} columns, but {len(used)} were selected.")
        places = np.full(self.columns.width, len(used))
        places[used] = np.arange(len(used))
        with_zeros = xp.concat([selected, xp.zeros_like(selected[:, :1])], axis=1)
        return xp.take(with_zeros, to_indices(places, selected), axis=1)

    def state(self, keep_rows: bool) -> State:
        tables = zip(Variables._fields, zip(*self.tables, strict=True), strict=True)
        state: State = {"selected": np.array(self.selected, np.intp), "variables": self.variables}
        state |= {"steps": [step._asdict() for step in self.steps], "remark": self.remark}
        return state | {name: np.array(values) for name, values in tables}

    @classmethod
    def from_state(cls, stored: Stored) -> Self:
        state = stored.state
        selected = np.array(state["selected"], np.intp).tolist()
        steps = [Step(**step) for step in state["steps"]]
        tables = [Variables(*x) for x in zip(*(state[k] for k in Variables._fields), strict=True)]
        require(sorted(selected) == np.flatnonzero(tables[-1].inside).tolist(), "the steps")
        columns = stored.fitted_columns(len(tables[-1].inside))
        variables = list(state.get("variables") or columns.subset(selected).names or selected)
        remark = str(state.get("remark", ""))
        return cls(columns, stored.settings, selected, steps, tables, variables, remark)


def _on_host(source: Source) -> Source:
    """Each step of the search reads the rows on the host, so those on a device are copied once."""
    if (data := source.in_memory) is None or (table := data.table).xp is np:
        return source
    rows = Table(to_host(table.read_all()), table.names, table.missing)
    return InMemory(data.to_host()._replace(table=rows))


def forced_columns(settings: Settings) -> list[Any]:
    forced = host_argument(settings["forced"])
    return [forced] if isinstance(forced, str | Integral) else list(forced)


def _plan(settings: Settings, columns: Columns) -> Plan:
    forced = dict.fromkeys(columns.number_of(name, "forced") for name in forced_columns(settings))
    numbered = {**settings, "forced": list(forced), "blocks": _blocks(settings, columns)}
    plan = Plan(**{name: numbered[name] for name in Plan._fields})
    plan.check()
    return plan


def _blocks(settings: Settings, columns: Columns) -> list[Block]:
    blocks = [
        Block(name, [columns.number_of(column, "blocks") for column in members])
        for name, members in host_argument(settings["blocks"] or {}).items()
        if len(members)
    ]
    for column, degrees in (settings["degrees"] or {}).items():
        if not isinstance(degrees, Integral) or degrees < 1:
            raise DiscrimError(f"degrees must be whole numbers, 1 or more; got {degrees!r}.")
        number = columns.number_of(column, "degrees")
        name = number if columns.names is None else columns.names[number]
        blocks.append(Block(name, [number], int(degrees)))
    return blocks
