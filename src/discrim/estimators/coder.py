"""Categorical variables as numbers."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..core.backend import numerical
from ..core.status import DiscrimError, Names, Status, check_choice, first, listing, warn
from ..core.table import Table
from ..data.file import is_file
from ..data.frames import NamedColumns
from ..data.labelled import check_same_columns
from ..data.labels import Encoded, as_list, as_text, categories_of
from ..data.loading import as_names, load
from ..data.streams import is_dask
from ..preprocessing.categories import Coding, coding
from .columnwise import Columnwise, Floats, Groups
from .reader import column_number

MOST_CATEGORIES = 10_000


class Coder(Columnwise):
    """One number for each category. Numeric columns pass through.

    Two categories become 0 and 1, ordered ones their mid-ranks, and others their Lancaster-Fisher
    scores: the numbers that tell the groups apart best. Those use the labels, so validate a
    pipeline that includes this step.

    Parameters
    ----------
    categorical
        Columns to code besides those of text or of a categorical type, by name or number.
    ordered
        A mapping from a column to its categories, lowest first. Ordered pandas categoricals and
        Polars enums bring their own.
    unseen
        A category that the fit did not see gets the column's "mean", with a warning; or "raise".
    missing
        "raise", or "drop" to fit on the complete rows and let missing values pass through.

    Attributes
    ----------
    codings_
        For each coded column, its `kind`, `categories` and their `values`.
    """

    def __init__(
        self,
        categorical: Any = (),
        ordered: Mapping[Any, Any] | None = None,
        *,
        unseen: str = "mean",
        missing: str = "raise",
    ) -> None:
        self.categorical = categorical
        self.ordered = ordered
        self.unseen = unseen
        self.missing = missing

    @property
    def codings_(self) -> dict[Any, Coding]:
        check_is_fitted(self)
        names = self._columns or range(len(self._fitted))
        return {name: x for name, x in zip(names, self._fitted, strict=True) if x is not None}

    @numerical
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        check_choice("unseen", self.unseen, ("mean", "raise"))
        columns, names = self._split(X)
        orders = self._orders(columns, Names(names))
        labels = {j: categories_of(columns[columns.names[j]]) for j in orders}
        gaps = {j: np.where(each.codes < 0, np.nan, 0) for j, each in labels.items()}
        groups = Groups.of(self._joined(columns, names, gaps), y, sample_weight)
        fitted: list[Coding | None] = [None] * len(columns.names)
        for j, order in orders.items():
            fitted[j] = _learn(labels[j], order, groups, Names(names).column(j))
        self._fitted = fitted
        self._remember_columns(len(fitted), names)
        return self

    @numerical
    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        if is_file(X) and self._columns is not None:
            X = load(X, self._columns, list(self.codings_), None).columns
        columns, names = self._split(X)
        if names is not None and self._columns is not None:
            check_same_columns(self._columns, names)
        self._require_width(len(columns.names))
        coded = {
            j: self._values(categories_of(columns[columns.names[j]]), found, Names(names).column(j))
            for j, found in enumerate(self._fitted)
            if found is not None
        }
        return np.asarray(self._joined(columns, names, coded).data)

    def _split(self, X: Any) -> tuple[NamedColumns, list[Any] | None]:
        if is_file(X) or is_dask(X):
            raise DiscrimError("Coder needs a table in memory; analyze and discrim fit take files.")
        if NamedColumns.can_hold(X):
            columns = NamedColumns(X)
            return columns, columns.names
        cells = np.asarray(X, object) if isinstance(X, list) else X
        if getattr(getattr(cells, "dtype", None), "kind", "") not in ("O", "U") or cells.ndim != 2:
            table = self._read(X)
            cells = table.read(slice(0, table.n), np.float64)
        return NamedColumns(dict(enumerate(cells.T))), None

    def _orders(self, columns: NamedColumns, names: Names) -> dict[int, list[str] | None]:
        """The columns to code, with the categories of those that are ordered."""
        p = len(columns.names)
        chosen = as_names(self.categorical)
        numbers = {column_number(column, names, p, "categorical") for column in chosen}
        orders = {
            j: columns.order_of(name)
            for j, name in enumerate(columns.names)
            if j in numbers or columns.holds_categories(name)
        }
        for column, order in (self.ordered or {}).items():
            orders[column_number(column, names, p, "ordered")] = order
        return {j: None if x is None else list(map(as_text, x)) for j, x in orders.items()}

    def _joined(self, columns: NamedColumns, names: Any, coded: dict[int, Floats]) -> Table:
        merged = columns.replacing({columns.names[j]: values for j, values in coded.items()})
        whole = merged.table(columns.names)
        table = Table(
            np.array(whole.read(slice(0, whole.n), np.float64)), names, self._missing_policy()
        )
        table.refuse_bad_cell(table.complete_rows() if table.missing == "allow" else None)
        return table

    def _values(self, labels: Encoded, found: Coding, column: str) -> Floats:
        known = dict(zip(found.categories, found.values, strict=True))
        texts = list(map(as_text, as_list(labels.classes)))
        unseen = np.array([text not in known for text in texts] + [False])[labels.codes]
        if unseen.any():
            new = listing(repr(texts[code]) for code in np.unique(labels.codes[unseen]))
            message = f"In {column}, the fit did not see {new}"
            if self.unseen == "raise":
                raise DiscrimError(
                    f"{message} (first in row {first(unseen)}).", Status.OUT_OF_RANGE
                )
            warn(f"{message}: such rows get the column's mean.")
        values = np.array([*(known.get(text, found.mean) for text in texts), np.nan])
        return np.asarray(values.take(labels.codes))


def _learn(labels: Encoded, order: list[str] | None, groups: Groups, column: str) -> Coding:
    texts = list(map(as_text, as_list(labels.classes)))
    categories = list(dict.fromkeys(texts if order is None else order))
    places = {text: place for place, text in enumerate(categories)}
    codes = np.array([places.get(text, -1) for text in texts])[labels.codes[groups.rows]]
    if (codes < 0).any():
        stray = texts[labels.codes[groups.rows][first(codes < 0)]]
        raise DiscrimError(f"The order given for {column} lacks its category {stray!r}.")
    count = len(np.unique(codes))
    if count > MOST_CATEGORIES or count == groups.weights.sum() > 20:
        raise DiscrimError(
            f"There are {count:,} categories in {column}, for {len(codes):,} rows: it looks like "
            f"an id. The limit is {MOST_CATEGORIES:,}."
        )
    k = int(groups.codes.max()) + 1
    counts = np.bincount(codes * k + groups.codes, groups.weights, len(categories) * k)
    if order is None and k == 1 and count > 2:
        raise DiscrimError(f"Scoring the categories of {column} needs y, with two or more classes.")
    return coding(categories, counts.reshape(-1, k).astype(float), order is not None)
