"""Rows with their classes and weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..rows.class_means import ClassSizes
from ..rows.row_values import check_weights, per_row
from ..rows.scatter import scatter_of
from ..rows.summation import class_sizes
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Array, Flags, Floats, Indices, namespace, to_device, to_host
from ..runtime.dtypes import widest_float
from ..runtime.errors import DiscrimError, Names, listing, warn
from .columns import Columns
from .conventions import Conventions
from .labels import as_list, encode_target, places_in, sorted_classes


class RowLabels(NamedTuple):
    codes: Array
    weights: Array | None

    def take(self, rows: Array | slice) -> "RowLabels":
        return RowLabels(self.codes[rows], None if self.weights is None else self.weights[rows])


def join_labels(parts: Sequence[RowLabels]) -> RowLabels:
    """The labels of several chunks, end to end."""
    if len(parts) == 1:
        return parts[0]
    codes = np.concatenate([part.codes for part in parts])
    if all(part.weights is None for part in parts):
        return RowLabels(codes, None)
    return RowLabels(codes, np.concatenate([np.ones(len(c)) if w is None else w for c, w in parts]))


def codes_among(classes: NDArray[Any], own_classes: NDArray[Any], codes: Array) -> Array:
    """Codes for `own_classes` as codes for `classes`. A class that is not there gets any code."""
    if not len(own_classes) or np.array_equal(own_classes, classes):
        return codes
    places = np.minimum(places_in(classes, own_classes), len(classes) - 1)
    return places.astype(np.min_scalar_type(len(classes)))[codes]


class LabelledRows(NamedTuple):
    """A table whose row i is of class `classes[codes[i]]`. Incomplete rows have weight 0."""

    table: Table
    classes: Array
    codes: Array
    weights: Array | None
    n_incomplete: int = 0
    conventions: Conventions | None = None  # of the file that the rows are from

    @property
    def columns(self) -> Columns:
        return Columns(self.table.p, self.table.names, self.conventions)

    @property
    def names(self) -> Names:
        return Names(self.table.names, as_list(self.classes))

    @property
    def like(self) -> Array | None:
        """An empty array on the table's device, where a model of it belongs. None for NumPy."""
        return None if self.table.xp is np else to_device(np.empty(0), self.table.like)

    def to_validate(self, classes: Array) -> "LabelledRows":
        """`with_classes`, and as a NumPy table if that needs no copy."""
        return self.with_classes(classes)._replace(table=self.table.on_host() or self.table)

    def scatter(self, pooled: bool) -> Scatter:
        """On the host, unless the work that follows belongs on the table's device."""
        k = max(self.classes.shape[0], 1)
        return scatter_of(self.table, self.codes, k, self.weights, pooled)

    def labels(self) -> RowLabels:
        return RowLabels(self.codes, self.weights)

    def sizes(self) -> ClassSizes:
        """This and `present` need the labels on the host."""
        return class_sizes(self.codes, self.weights, len(self.classes))

    def present(self) -> Flags:
        """Which classes have a row to fit. It assumes that every class occurs in `codes`."""
        if self.weights is None or self.table.missing == "raise":
            return np.ones(len(self.classes), bool)
        k = len(self.classes)
        return np.bincount(self.codes, self.weights > 0, k)[:k] > 0

    def with_classes(self, classes: Array) -> "LabelledRows":
        """With codes for other sorted classes, which include all that have a row to fit."""
        return self._replace(classes=classes, codes=codes_among(classes, self.classes, self.codes))

    def to_host(self) -> "LabelledRows":
        """With classes, codes and weights in NumPy. The table stays where it is."""
        weights = None if self.weights is None else to_host(self.weights)
        if weights is not None:  # now, while rows still have their own numbers
            check_weights(weights)
        codes = to_host(self.codes)
        codes = codes.view(np.uint8) if codes.dtype == bool else codes
        return self._replace(classes=to_host(self.classes), codes=codes, weights=weights)

    def subset(self, rows: Array, columns: Array | None = None) -> "LabelledRows":
        codes, weights = self.labels().take(rows)
        return LabelledRows(self.table.subset(rows, columns), self.classes, codes, weights)

    def weighted_range(self, rows: Array) -> tuple["LabelledRows", Array | None]:
        """A table in which only these rows have weight, and their places if it has other rows too.

        Rows that fill a third of a range are read in place, and the rows between them get weight 0.
        That is quicker than gathering them.
        """
        run = slice(int(rows[0]), int(rows[-1]) + 1) if len(rows) else slice(0, 0)
        if not 0 < run.stop - run.start <= 3 * len(rows) or (rows[1:] <= rows[:-1]).any():
            return self.subset(rows), None
        places, weights = rows - run.start, np.zeros(run.stop - run.start)
        weights[places] = 1 if self.weights is None else self.weights[rows]
        table = self.table.span(run, self.table.dtype)
        return LabelledRows(table, self.classes, self.codes[run], weights), places


def label(table: Table, y: Any, weights: Any = None, *, partial: bool = False) -> LabelledRows:
    """Join labels to a table. With `missing` set to "drop", incomplete rows get weight 0.

    A `partial` table is a chunk of a larger one, so it need not have any labelled row.
    """
    labels, incomplete = encode_target(y, table.n), 0
    codes, weights = labels.codes, None if weights is None else per_row("weights", weights, table)
    if table.missing == "raise":
        labels.refuse_missing(table.row_name)
    else:
        complete = usable_rows((table.on_host(weights) or table).complete_rows(), codes, weights)
        if incomplete := int(namespace(complete).count_nonzero(~complete)):
            codes = namespace(codes).where(codes >= 0, codes, 0)
            weights = _zero_unless(complete, weights)
    if not (partial or labels.classes.shape[0]):
        raise no_rows()
    return LabelledRows(table, labels.classes, codes, weights, incomplete)


def weights_without(data: LabelledRows, row: int, one_copy: bool) -> Floats:
    """The weights with one row left out, or with `one_copy` only one unit of its weight."""
    weights = np.ones(data.table.n) if data.weights is None else data.weights.astype(float)
    weights[row] = max(weights[row] - 1, 0) if one_copy else 0
    return weights


def usable_rows(complete: Array, codes: Array, weights: Array | None) -> Array:
    """Which rows have all their variables, a label, and a weight if there are weights."""
    usable = complete & to_device(codes >= 0, complete)
    return usable if weights is None else usable & to_device(weights == weights, complete)


def classes_to_keep(classes: Array, present: Flags) -> Indices:
    """The classes that have a row to fit. A warning names the others."""
    if present.all() or not present.any():
        return np.arange(len(present))
    lost = listing(map(repr, as_list(to_host(classes)[~present])))
    warn(f"Left out, because it has no complete row with a positive weight: group {lost}.")
    return np.flatnonzero(present)


def no_rows() -> DiscrimError:
    return DiscrimError("There are no labelled rows to fit (0 samples).")


def merge_by_label(
    parts: Sequence[tuple[Array, Scatter]], declared: Sequence[Array] = ()
) -> tuple[Array, Scatter]:
    """Merge scatters that each have their own classes. `declared` classes get a place too."""
    every = sorted_classes([*(to_host(classes) for classes, _ in parts), *declared])
    first, *others = (
        s if s.n_classes == len(every) else s.with_classes(places_in(every, classes), len(every))
        for classes, s in parts
    )
    return every, sum(others, first)


def _zero_unless(complete: Array, weights: Array | None) -> Array:
    if weights is None:
        return complete
    weights = to_device(weights, complete, widest_float(complete))
    return namespace(complete).where(complete, weights, 0.0)
