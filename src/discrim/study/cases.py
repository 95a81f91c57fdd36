"""The rows of a study: which are fitted, which only classified, and which left out."""

import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..clustering.tree import Tree
from ..data.labelled import LabelledRows, RowLabels, classes_to_keep, usable_rows
from ..data.labels import Encoded, as_list, categories_of, encode, labels_with_missing
from ..data.loading import Loaded, load_variables
from ..data.sample import MOST_ROWS, Sample
from ..data.unused import warn_of_unused
from ..rows.row_values import check_weights
from ..rows.table import Table
from ..runtime.arrays import Flags, Floats, Indices, to_host
from ..runtime.errors import DiscrimError, Names
from .dropped import Dropped
from .preparation import ByRow, Prepared
from .settings import StudySettings

MOST_GROUPS = 500  # several tables are groups x groups
_PLOTTED, _PLOTTED_OF_A_GROUP = 5000, 100


class Plotted(NamedTuple):
    """The cases that plots show one by one."""

    rows: Indices
    codes: NDArray[np.int32]
    X: Floats
    remark: str


class Cases:
    """`table`, `codes`, `ids`, `weights` and the masks cover every row of the data."""

    def __init__(self, data: Any, settings: StudySettings) -> None:
        group, variables, ids = settings.group, settings.variables, settings.ids
        self.tree = group if isinstance(group, Tree) else None
        if self.tree is not None:
            group = None
            variables = self.tree.columns if variables is None else variables
        elif settings.n_clusters is not None:
            raise DiscrimError("n_clusters needs a tree for the group.")
        roles = group, settings.weights, ids
        loaded = load_variables(data, variables, settings.coded, *roles, raw=settings.fills)
        columns = loaded.columns
        categories = {name: categories_of(columns[name]) for name in loaded.categorical}
        numbers = {name: np.where(x.codes < 0, np.nan, x.codes) for name, x in categories.items()}
        table = columns.replacing(numbers).table(loaded.variables)
        self.complete = table.complete_rows()
        if self.tree is None:
            labels = encode(columns[group])
        else:
            labels = _clusters(self.tree, settings.n_clusters, self.complete, table)
        self.codes = to_host(labels.codes).astype(np.int32)  # -1 for a row with no group
        warn_of_unused(loaded.unused, settings.offers_auto)
        self.complete |= settings.fills
        self.weights = None if settings.weights is None else columns.numbers(settings.weights)
        self.used = usable_rows(self.complete, self.codes, self.weights)
        n_incomplete = int(np.count_nonzero(~self.used))
        if self.weights is not None:
            check_weights(np.where(np.isnan(self.weights), 0, self.weights))
            self.used &= self.weights > 0
        self._labels = labels._replace(codes=self.codes)  # with the groups that have no row to fit
        left_out, kept = map(self.count_by_group, (~self.complete, self.used))
        self.dropped = Dropped(as_list(labels.classes), left_out, kept)
        classes = self._drop_empty_groups(labels.classes, group)

        self.uncoded = _used_rows(table, self.used)  # with each category as its number
        self.prepared = Prepared(table, self.uncoded, list(loaded.variables))
        if categories or settings.fills or settings.transform is not None:
            self._prepare(categories, loaded, settings)
        self.table = self.prepared.table
        self.unused = loaded.unused | self.prepared.lost  # columns that are not variables, and why
        self.ungrouped = self.complete & (self.codes < 0)
        used_labels = RowLabels(self.codes, self.weights).take(self.used)
        rows = _used_rows(self.table, self.used)
        self.fitted = LabelledRows(rows, classes, *used_labels, n_incomplete)
        if isinstance(given := np.arange(table.n) if ids is None else columns[ids], Encoded):
            given = labels_with_missing(given.classes, given.codes)  # it is a category or the group
        self.ids = np.asarray(given)
        self.names = Names(list(self.table.names or ()), as_list(classes))
        self.categorical = loaded.categorical
        # After a step of preparation, the columns are no longer those of the file.
        self.conventions = None if self.prepared.steps else loaded.conventions
        search = settings.search()
        self.search = self.prepared.search_on_columns(search) if search else None

    def count_by_group(self, rows: Flags) -> Floats:
        classes, codes, *_ = self._labels
        return np.bincount(codes[rows] + 1, minlength=classes.shape[0] + 1)[1:].astype(float)

    def _drop_empty_groups(self, classes: NDArray[Any], group: Any) -> NDArray[Any]:
        """Return the groups that have rows to fit. The other rows become rows with no group."""
        present = np.bincount(self.codes[self.used], minlength=len(classes)) > 0
        if not 2 <= present.sum() <= MOST_GROUPS:
            raise DiscrimError(
                f"A study needs 2 to {MOST_GROUPS} groups, but "
                f"{'the cut' if self.tree else f'column {group!r}'} has "
                f"{present.sum():,} among the {self.used.sum():,} complete rows."
            )
        if not present.all():
            self.codes = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)[self.codes]
        return np.asarray(classes[classes_to_keep(classes, present)])

    def _prepare(self, coded: dict[Any, Encoded], loaded: Loaded, settings: StudySettings) -> None:
        self.prepared.table.refuse_bad_cell(self.complete, gaps_allowed=settings.fills)
        weights = self.used * (1.0 if self.weights is None else np.nan_to_num(self.weights))
        by = ByRow(np.maximum(self.codes, 0), weights)
        if settings.fills:
            self.prepared.fill(coded, loaded, settings, by)
        elif coded:
            self.prepared.code(coded, loaded, settings, by)
        if settings.transform is not None:
            self.prepared.transform(settings.transform, loaded, by)
        self.complete = self.prepared.table.complete_rows()

    def training_sample(self) -> Sample | None:
        """For the model's summary, which describes the incomplete rows too."""
        weights = self.used if self.weights is None else np.where(self.used, self.weights, 0)
        every = LabelledRows(self.table, self.fitted.classes, np.maximum(self.codes, 0), weights)
        return Sample.of(every, MOST_ROWS)

    def sample_to_plot(self, seed: Any) -> Plotted:
        """Every case, or about `_PLOTTED` of them at random, with enough of each small group."""
        rows, remark = np.flatnonzero(self.used | self.ungrouped), ""
        if (total := len(rows)) > _PLOTTED:
            codes = self.codes[rows] + 1
            sizes = np.maximum(np.bincount(codes), 1)
            chances = np.maximum(_PLOTTED / total, _PLOTTED_OF_A_GROUP / sizes)
            rows = rows[np.random.default_rng(seed).random(total) < chances[codes]]
            remark = f" Drawn from a random sample of {len(rows):,} of the {total:,} cases."
        return Plotted(rows, self.codes[rows], self.table.gather(rows, np.float64), remark)


def _used_rows(table: Table, used: Flags) -> Table:
    rows = copy.copy(table) if used.all() else table.subset(np.flatnonzero(used))
    rows.missing = "raise"
    return rows


def _clusters(tree: Tree, count: int | None, complete: Flags, table: Table) -> Encoded:
    """The tree may be of all the rows, or of the complete ones."""
    n = len(complete)
    if tree.of != "cases" or len(tree) not in (n, complete.sum()):
        raise DiscrimError(f"The data have {n:,} cases, but the tree has {len(tree):,} {tree.of}.")
    codes = np.full(n, -1)
    rows = np.flatnonzero(complete | (len(tree) == n))
    tree.require_same_order(table, rows)
    codes[rows] = tree.cut(count)
    return Encoded(np.arange(codes.max() + 1), codes)
