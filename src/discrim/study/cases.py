"""The rows of a study: which are fitted, which only classified, and which left out."""

import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..clustering.tree import Tree
from ..data.conventions import Conventions
from ..data.labelled import LabelledRows, RowLabels, classes_to_keep, usable_rows
from ..data.labels import Encoded, as_list, categories_of, encode
from ..data.loading import load_variables
from ..data.unused import mention_unused
from ..estimators.base import Estimator
from ..fitted.state import Settings
from ..rows.scatter import check_weights
from ..rows.table import Table
from ..runtime.arrays import to_host
from ..runtime.errors import Checks, DiscrimError, Names
from .preparation import Nominal, Prepared, prepare, search_on_columns
from .settings import StudySettings

MOST_GROUPS = 500  # several tables are groups x groups
_PLOTTED, _PLOTTED_OF_A_GROUP = 5000, 100


class Cases(NamedTuple):
    table: Table  # every row, on every column
    codes: NDArray[Any]  # -1 for a row with no group
    complete: NDArray[np.bool]
    used: NDArray[np.bool]
    ids: NDArray[Any]
    weights: NDArray[np.float64] | None
    fitted: LabelledRows  # the rows used
    names: Names
    passed_over: dict[Any, str]  # columns that are not variables, and why
    categorical: list[Any]
    preparation: list[Estimator]  # the fitted steps that made the table: a coder, a transformation
    raw: Any  # the rows used, before those steps
    uncoded: Table  # the same as numbers, with each category by its place
    variables: list[Any]  # as they were named; a nominal one may have several columns
    first_columns: list[int]  # for each variable
    search: Settings | None  # those of a stepwise search, on the columns of the table
    nominal: dict[Any, Nominal]
    conventions: Conventions | None


def read_cases(data: Any, settings: StudySettings) -> Cases:
    group, variables, weights, ids = (
        settings.group,
        settings.variables,
        settings.weights,
        settings.ids,
    )
    if (tree := group if isinstance(group, Tree) else None) is not None:
        group, variables = None, tree.columns if variables is None else variables
    elif settings.n_clusters is not None:
        raise DiscrimError("n_clusters needs a tree for the group.")
    loaded = load_variables(data, variables, settings.coded, group, weights, ids)
    columns, variables = loaded.columns, loaded.variables
    categories = {name: categories_of(columns[name]) for name in loaded.categorical}
    places = {name: np.where(x.codes < 0, np.nan, x.codes) for name, x in categories.items()}
    table = columns.replacing(places).table(variables)
    complete = table.complete_rows()
    labels = (
        encode(columns[group])
        if tree is None
        else _clusters(tree, settings.n_clusters, complete, table)
    )
    codes = to_host(labels.codes).astype(np.int32)
    mention_unused(loaded.passed_over)
    frequencies = None if weights is None else columns.numbers(weights)
    used = usable_rows(complete, codes, frequencies)
    n_incomplete = int(np.count_nonzero(~used))
    if frequencies is not None:
        check_weights(np.where(np.isnan(frequencies), 0, frequencies), Checks.starting_on(codes))
        used &= frequencies > 0
    present = np.bincount(codes[used], minlength=len(labels.classes)) > 0
    if not 2 <= present.sum() <= MOST_GROUPS:
        raise DiscrimError(
            f"A study needs 2 to {MOST_GROUPS} groups, but "
            f"{'the cut' if tree else f'column {group!r}'} has "
            f"{present.sum():,} among the {used.sum():,} complete rows."
        )
    classes = labels.classes[classes_to_keep(labels.classes, present)]
    if not present.all():  # the rows of the other groups are classified like those with no group
        codes = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)[codes]
    uncoded = _used_rows(table, used)
    prepared = Prepared(table, uncoded, [], {}, list(range(table.p)))
    if categories or settings.transform is not None:
        table.refuse_bad_cell(complete)
        counts = used * (1.0 if frequencies is None else np.nan_to_num(frequencies))
        prepared = prepare(table, categories, loaded, settings, codes, counts)
        table, complete = prepared.table, prepared.table.complete_rows()
    used_labels = RowLabels(codes, frequencies).take(used)
    fitted = LabelledRows(_used_rows(table, used), classes, *used_labels, n_incomplete)
    return Cases(
        table=table,
        codes=codes,
        complete=complete,
        used=used,
        ids=np.arange(table.n) if ids is None else np.asarray(columns[ids]),
        weights=frequencies,
        fitted=fitted,
        names=Names(list(table.names or ()), as_list(classes)),
        passed_over=loaded.passed_over,
        categorical=loaded.categorical,
        preparation=prepared.steps,
        raw=prepared.raw,
        uncoded=uncoded,
        variables=list(variables),
        first_columns=prepared.first_columns,
        search=(search := settings.search())
        and search_on_columns(search, prepared, list(variables)),
        nominal=prepared.nominal,
        conventions=loaded.conventions,
    )


def _used_rows(table: Table, used: NDArray[np.bool]) -> Table:
    rows = copy.copy(table) if used.all() else table.subset(np.flatnonzero(used))
    rows.missing = "raise"
    return rows


def _clusters(tree: Tree, count: int | None, complete: NDArray[np.bool], table: Table) -> Encoded:
    """The tree may be of all the rows, or of the complete ones."""
    if tree.of != "cases" or len(tree) not in (len(complete), complete.sum()):
        raise DiscrimError(
            f"The data have {len(complete):,} cases, but the tree has {len(tree):,} {tree.of}."
        )
    codes = np.full(len(complete), -1)
    rows = np.flatnonzero(complete | (len(tree) == len(complete)))
    tree.require_same_order(table, rows)
    codes[rows] = tree.cut(count)
    return Encoded(np.arange(codes.max() + 1), codes)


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
