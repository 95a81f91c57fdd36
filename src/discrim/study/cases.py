"""The rows of a study: which are fitted, which only classified, and which left out."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.backend import to_numpy
from ..core.reduction import check_weights
from ..core.status import Checks, DiscrimError, Names, listing, warn
from ..core.table import Table
from ..data.frames import NamedColumns
from ..data.labelled import Labelled
from ..data.labels import as_list, encode

MOST_GROUPS = 500  # several tables are groups x groups
_PLOTTED, _PLOTTED_OF_A_GROUP = 5000, 100


class Cases(NamedTuple):
    table: Table  # every row, on every variable
    codes: NDArray[Any]  # -1 for a row with no group
    complete: NDArray[np.bool]
    used: NDArray[np.bool]
    ids: NDArray[Any]
    weights: NDArray[np.float64] | None
    fitted: Labelled  # the rows used
    names: Names
    not_numeric: list[Any]


def read_cases(
    data: Any, group: Any, variables: Sequence[Any] | None, weights: Any, ids: Any
) -> Cases:
    columns = NamedColumns(data)
    labels, roles = encode(columns[group]), [group, weights, ids]
    variables, not_numeric = _variables(columns, variables, roles)
    table = columns.table(variables)
    complete, codes = table.complete_rows(), to_numpy(labels.codes).astype(np.int32)
    used, frequencies = complete & (codes >= 0), None
    if weights is not None:
        frequencies = columns.table([weights]).read(slice(0, table.n), np.float64)[:, 0]
        check_weights(np.where(np.isnan(frequencies), 0, frequencies), Checks.starting_on(codes))
        used &= frequencies > 0

    # A group with no usable row is no group: its complete rows are classified like the ungrouped.
    present = np.bincount(codes[used], minlength=len(labels.classes)) > 0
    if not 2 <= present.sum() <= MOST_GROUPS:
        raise DiscrimError(
            f"A study needs 2 to {MOST_GROUPS} groups, but column {group!r} has "
            f"{present.sum():,} among the {used.sum():,} complete rows."
        )
    classes = labels.classes[present]
    if not present.all():
        lost = listing(map(repr, as_list(labels.classes[~present])))
        warn(f"Left out, for want of a complete row: group {lost}.")
        codes = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)[codes]
    rows = copy.copy(table) if used.all() else table.subset(np.flatnonzero(used))
    rows.missing = "raise"
    fitted = Labelled(
        rows, classes, codes[used], None if frequencies is None else frequencies[used]
    )
    row_ids = np.arange(table.n) if ids is None else np.asarray(columns[ids])
    names = Names(list(variables), as_list(classes))
    return Cases(table, codes, complete, used, row_ids, frequencies, fitted, names, not_numeric)


def _variables(
    columns: NamedColumns, chosen: Sequence[Any] | None, roles: list[Any]
) -> tuple[list[Any], list[Any]]:
    """The variables, and the columns that were passed over as not numeric."""
    if chosen is None:
        others = [name for name in columns.names if name not in roles]
        numeric = [name for name in others if columns.holds_numbers(name)]
        passed_over = [name for name in others if name not in numeric]
        if passed_over:
            warn(f"Not used, as they do not hold numbers: {listing(map(repr, passed_over))}.")
    else:
        numeric, passed_over = (
            list(dict.fromkeys([chosen] if isinstance(chosen, str) else chosen)),
            [],
        )
        if roles[0] in numeric:
            raise DiscrimError(f"Column {roles[0]!r} is the group, so it cannot be a variable too.")
    if not numeric:
        raise DiscrimError("There is no numeric column to use as a variable.")
    return numeric, passed_over


class Plotted(NamedTuple):
    """The cases that plots show one by one."""

    rows: NDArray[np.intp]
    codes: NDArray[Any]
    X: NDArray[np.float64]
    remark: str


def sample_to_plot(cases: Cases, seed: Any) -> Plotted:
    """Every case, or about `_PLOTTED` of them at random, with enough of each small group."""
    rows, remark = np.flatnonzero(cases.used | (cases.complete & (cases.codes < 0))), ""
    if (total := len(rows)) > _PLOTTED:
        codes = cases.codes[rows] + 1
        chances = np.maximum(
            _PLOTTED / total, _PLOTTED_OF_A_GROUP / np.maximum(np.bincount(codes), 1)
        )
        rows = rows[np.random.default_rng(seed).random(total) < chances[codes]]
        remark = f" Drawn from a random sample of {len(rows):,} of the {total:,} cases."
    return Plotted(rows, cases.codes[rows], cases.table.gather(rows, np.float64), remark)
