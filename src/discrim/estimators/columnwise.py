"""What the transformers share: each column is changed on its own, and keeps its order."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..data.inputs import is_streamed, source_of
from ..data.labelled import label
from ..data.loading import as_names
from ..normal.estimates import sample_size
from ..rows.table import Table
from ..runtime.arrays import Array, Floats, numerical, to_device, to_host
from ..runtime.errors import DiscrimError, Names
from ..runtime.parallel import in_order
from .reader import TableReader, column_number, row_by_row


class Groups(NamedTuple):
    """The rows to learn from: their numbers, their groups, and weights that are frequencies."""

    rows: NDArray[np.intp]
    codes: NDArray[np.intp]
    weights: Floats

    @classmethod
    def of(cls, table: Table, y: Any, weights: Any) -> "Groups":
        data = label(table, np.zeros(table.n, int) if y is None else y, weights).to_host()
        given = np.ones(table.n) if data.weights is None else data.weights.astype(float)
        if not len(rows := np.flatnonzero(given)):
            raise DiscrimError(
                "There are no rows to fit: 0 samples, or all sample weights are zero."
            )
        scale = sample_size(given.sum(), np.float64(len(rows))) / given.sum()
        return cls(rows, data.codes[rows].astype(np.intp), given[rows] * scale)


class Columnwise(OneToOneFeatureMixin, TransformerMixin, TableReader):
    """`_fitted` holds what was learned of each column, or None for one that passes through."""

    _fitted: list[Any]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def _inputs(self) -> NDArray[np.intp]:
        """For each column that comes out, the one that it is made from."""
        return np.arange(len(self._fitted))

    def _narrowed(self, outputs: Sequence[int]) -> Self:
        """The same, already fitted, to give just these columns from just those that they need."""
        return self._of_columns(outputs)

    def _of_columns(self, columns: Sequence[int]) -> Self:
        narrow = copy.copy(self)
        narrow._fitted = [self._fitted[j] for j in columns]
        names = None if self._columns is None else [self._columns[j] for j in columns]
        narrow._remember_columns(len(columns), names, self._conventions)
        return narrow


class Monotone(Columnwise):
    """A rising function of each numeric column."""

    columns: Any

    def _learn(self, j: int, values: Floats, groups: Groups, table: Table) -> Any:
        raise NotImplementedError

    def _apply(self, j: int, values: Floats, table: Table) -> Floats:
        raise NotImplementedError

    @numerical
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        conventions = None
        if is_streamed(X, y):
            source = source_of(X, y, sample_weight, self._missing_policy())
            data, conventions = source.gathered(), source.conventions
            X, y, sample_weight = data.table, data.codes, data.weights
        table = self._read(X)
        groups, values = Groups.of(table, y, sample_weight), self._values(table)
        chosen = set(range(table.p))
        if self.columns is not None:
            chosen = {
                column_number(c, Names(table.names), table.p, "columns")
                for c in as_names(self.columns)
            }

        def learn(j: int) -> Any:
            return self._learn(j, values[j, groups.rows], groups, table) if j in chosen else None

        self._fitted = list((in_order if table.n > 2**14 else map)(learn, range(table.p)))
        self._remember_columns(table.p, table.names, conventions)
        return self

    @row_by_row
    @numerical
    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        table = self._read_as_fitted(X)
        values = self._values(table)

        def change(j: int) -> None:
            if self._fitted[j] is not None:
                values[j] = self._apply(j, values[j], table)

        list((in_order if table.n > 2**14 else map)(change, range(table.p)))
        return to_device(values.T, table.like, table.dtype)

    def _values(self, table: Table) -> Floats:
        """Columns x rows, in a copy."""
        table.refuse_bad_cell(table.complete_rows() if table.missing == "drop" else None)
        values = np.empty((table.p, table.n))
        for rows in table.blocks():
            values[:, rows] = to_host(table.read(rows, table.dtype)).T
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
