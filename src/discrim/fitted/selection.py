"""The fitted record of a stepwise search."""

import itertools
from collections.abc import Iterable, Sequence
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

ANY_LEVEL = "=*"  # after a name, it stands for that column and its indicators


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
    forced, members = forced_columns(settings), host_argument(settings["blocks"] or {})
    matches = _matches([*forced, *itertools.chain(*members.values())], columns.names or ())

    def numbers(given: Iterable[Any], setting: str) -> list[int]:
        each = (matches[x] if x in matches else [columns.number_of(x, setting)] for x in given)
        return list(itertools.chain(*each))

    blocks = [Block(name, numbers(given, "blocks")) for name, given in members.items()]
    blocks = [block for block in blocks if _is_needed(block, columns)]
    numbered = {
        **settings,
        "forced": _one_for_each_variable(numbers(forced, "forced"), blocks),
        "blocks": blocks + _costly_columns(settings, columns),
    }
    plan = Plan(**{name: numbered[name] for name in Plan._fields})
    plan.check()
    return plan


def _matches(given: Iterable[Any], names: Sequence[Any]) -> dict[str, list[int]]:
    """The columns of each pattern "job=*": "job", and those that start with "job=".

    A column that fits several patterns belongs to the longest.
    """
    patterns = (x for x in given if isinstance(x, str) and x.endswith(ANY_LEVEL))
    found: dict[str, list[int]] = {x: [] for x in patterns if names and x not in names}
    for j, name in enumerate(map(str, names if found else ())):
        ends = [len(name), *(i for i in reversed(range(len(name))) if name[i] == "=")]
        fitting = (name[:end] + ANY_LEVEL for end in ends)
        if pattern := next(filter(found.__contains__, fitting), None):
            found[pattern].append(j)
    return found


def _is_needed(block: Block, columns: Columns) -> bool:
    """An empty block is not, nor one that is only the column of its name."""
    names = columns.subset(block.columns).names
    return bool(block.columns) and names != [block.name]


def _one_for_each_variable(forced: list[int], blocks: list[Block]) -> list[int]:
    variable = {j: block.columns[0] for block in blocks for j in block.columns}
    firsts: dict[int, int] = {}
    for j in forced:
        firsts.setdefault(variable.get(j, j), j)
    return list(firsts.values())


def _costly_columns(settings: Settings, columns: Columns) -> list[Block]:
    blocks = []
    for column, degrees in (settings["degrees"] or {}).items():
        if not isinstance(degrees, Integral) or degrees < 1:
            raise DiscrimError(f"degrees must be whole numbers, 1 or more; got {degrees!r}.")
        number = columns.number_of(column, "degrees")
        name = number if columns.names is None else columns.names[number]
        blocks.append(Block(name, [number], int(degrees)))
    return blocks
