"""Categorical variables as numbers."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from ..data.conventions import Conventions
from ..data.file import is_file
from ..data.frames import NamedColumns
from ..data.inputs import is_dask
from ..data.labelled import check_same_columns
from ..data.labels import Encoded, as_list, as_text, categories_of
from ..data.loading import as_names, load_variables
from ..preprocessing.categories import Coding, Indicators, coding, indicators
from ..preprocessing.spellings import places_among
from ..rows.table import Ranges, Table, with_gaps
from ..runtime.arrays import Floats, numerical
from ..runtime.errors import DiscrimError, Names, Status, check_choice, first, listing, warn
from .columnwise import Columnwise, Groups
from .reader import column_number

MOST_CATEGORIES = 10_000
MOST_INDICATORS = 1000
_MANY_CATEGORIES = 20
_FEWEST_TO_JUDGE = 10  # of fewer rows, most may be unseen by chance


class MostlyUnseen(DiscrimError):
    """The rows are coded in another way than the fitted ones were."""


class Coder(Columnwise):
    """Numbers for categories. Numeric columns pass through.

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
    nominal
        "scores", or "indicators" for a column of 0 and 1 for each category but the first.
    levels
        A mapping from a column to the categories of its indicators, with the reference first. Every
        fit then gives the same columns. By default they are the categories seen, in sorted order.
    unseen
        A category that the fit did not see gets the column's "mean", with a warning; but if most of
        ten or more rows are unseen, that is an error. "allow" gives the mean to any number of rows,
        and "raise" to none.
    missing
        "raise", or "drop" to fit on the complete rows and let missing values pass through.

    Attributes
    ----------
    codings_
        For each coded column, its `kind`, `categories` and their `values` (or `shares`).
    blocks_
        For each column that became indicators, their numbers in the output, for `Stepwise`.
    """

    def __init__(
        self,
        categorical: Any = (),
        ordered: Mapping[Any, Any] | None = None,
        *,
        nominal: str = "scores",
        levels: Mapping[Any, Any] | None = None,
        unseen: str = "mean",
        missing: str = "raise",
    ) -> None:
        self.categorical = categorical
        self.ordered = ordered
        self.nominal = nominal
        self.levels = levels
        self.unseen = unseen
        self.missing = missing

    @property
    def codings_(self) -> dict[Any, Coding | Indicators]:
        check_is_fitted(self)
        pairs = zip(self._input_names(), self._fitted, strict=True)
        return copy.deepcopy({name: found for name, found in pairs if found is not None})

    @property
    def blocks_(self) -> dict[Any, list[int]]:
        check_is_fitted(self)
        inputs = self._inputs()
        return {
            name: np.flatnonzero(inputs == j).tolist()
            for j, name in enumerate(self._input_names())
            if isinstance(self._fitted[j], Indicators)
        }

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The columns keep their names, and an indicator is named `column=category`."""
        return np.array(self._output_names(super().get_feature_names_out(input_features)), object)

    def _input_names(self) -> Sequence[Any]:
        return self._columns or range(len(self._fitted))

    def _output_names(self, columns: Sequence[Any]) -> list[Any]:
        pairs = zip(columns, self._fitted, strict=True)
        return [
            name for column, x in pairs for name in ([column] if x is None else x.names(column))
        ]

    def _inputs(self) -> NDArray[np.intp]:
        widths = [1 if found is None else len(found.names("")) for found in self._fitted]
        return np.repeat(np.arange(len(widths)), widths)

    def _narrowed(self, outputs: Sequence[int]) -> Self:
        inputs, wanted = self._inputs(), np.array(outputs)
        sources, places = inputs[wanted], wanted - inputs.searchsorted(inputs[wanted])
        narrow = self._of_columns(columns := np.unique(sources).tolist())
        narrow._fitted = [
            None if found is None else found.keeping(places[sources == j].tolist())
            for j, found in zip(columns, narrow._fitted, strict=True)
        ]
        return narrow

    @numerical
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        check_choice("nominal", self.nominal, ("scores", "indicators"))
        check_choice("unseen", self.unseen, ("mean", "allow", "raise"))
        columns, names = self._split(X)
        orders, p = self._orders(columns, Names(names)), len(columns.names)
        levels = {
            column_number(column, Names(names), p, "levels"): list(map(as_text, categories))
            for column, categories in (self.levels or {}).items()
        }
        orders = dict.fromkeys(levels) | orders
        labels = {j: categories_of(columns[columns.names[j]]) for j in orders}
        gaps = {j: np.where(each.codes < 0, np.nan, 0) for j, each in labels.items()}
        groups = Groups.of(self._joined(columns, names, gaps, {}), y, sample_weight)
        fitted: list[Coding | Indicators | None] = [None] * p
        for j, order in orders.items():
            fitted[j] = self._learn(labels[j], order, levels.get(j), groups, Names(names).column(j))
        count = sum(len(found.indicated) for found in fitted if isinstance(found, Indicators))
        if count > MOST_INDICATORS:
            raise DiscrimError(
                f"The categories would take {count:,} indicators, and the limit is "
                f'{MOST_INDICATORS:,}. Merge rare categories, or use nominal="scores".'
            )
        self._fitted = fitted
        self._remember_columns(p, names, columns.origin.conventions)
        return self

    def _learn(
        self,
        labels: Encoded,
        order: list[str] | None,
        levels: list[str] | None,
        groups: Groups,
        column: str,
    ) -> Coding | Indicators:
        categories, counts = _count(labels, order or levels, groups, column)
        sizes = counts.sum(axis=1)
        nominal = order is None and (len(levels) if levels else np.count_nonzero(sizes)) > 2
        if nominal and self.nominal == "indicators":
            kept = np.flatnonzero((sizes > 0) | bool(levels))
            return indicators([categories[i] for i in kept], sizes[kept])
        if nominal and counts.shape[1] == 1:
            raise DiscrimError(
                f"Scoring the categories of {column} needs y, with two or more classes."
            )
        return coding(categories, counts, order is not None)

    @numerical
    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        if is_file(X) and self._columns is not None:
            coded = list(self.codings_)
            X = load_variables(X, self._columns, coded, None, remembered=self._conventions).columns
        columns, names = self._split(X)
        if names is not None and self._columns is not None:
            check_same_columns(self._columns, names)
        self._require_width(len(columns.names))
        places = {j: self._places(columns, j, names) for j, x in enumerate(self._fitted) if x}
        gaps = {j: np.where(each < 0, np.nan, 0) for j, each in places.items()}
        inputs = self._inputs()
        result = self._joined(columns, names, gaps, self._gaps()).data.take(inputs, axis=1)
        for j, each in places.items():
            outputs = slice(*inputs.searchsorted([j, j + 1]))
            result[:, outputs] += self._fitted[j].numbers()[each]  # a gap stays NaN
        return np.asarray(result)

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

    def _joined(
        self, columns: NamedColumns, names: Any, coded: dict[int, Floats], missing: Ranges
    ) -> Table:
        merged = columns.replacing({columns.names[j]: values for j, values in coded.items()})
        whole = with_gaps(
            merged.table(columns.names), {j: missing[j] for j in missing.keys() - coded}
        )
        table = Table(
            np.array(whole.read(slice(0, whole.n), np.float64)), names, self._missing_policy()
        )
        table.refuse_bad_cell(table.complete_rows() if table.missing == "drop" else None)
        return table

    def _places(self, columns: NamedColumns, j: int, names: Any) -> NDArray[np.intp]:
        """As `_match`, after the warning or the error for unseen categories."""
        labels, known = categories_of(columns[columns.names[j]]), self._fitted[j].categories
        places = self._match(j, labels, columns.origin.conventions)
        if (unseen := places == len(known)).any():
            new = listing(
                repr(as_text(x)) for x in as_list(labels.classes[np.unique(labels.codes[unseen])])
            )
            message = f"In {Names(names).column(j)}, the fit did not see {new}"
            if self.unseen == "raise":
                raise DiscrimError(
                    f"{message} (first in row {first(unseen)}).", Status.OUT_OF_RANGE
                )
            if self.unseen == "mean" and _is_coded_otherwise(labels, unseen, len(known)):
                raise MostlyUnseen(
                    f"{message}, and most of the rows have those categories. Are they coded in "
                    f"another way? The fit saw {listing(map(repr, known))}.",
                    Status.OUT_OF_RANGE,
                )
            warn(f"{message}: such rows get the column's mean.")
        return places

    def _match(self, j: int, labels: Encoded, conventions: Conventions | None) -> NDArray[np.intp]:
        """Each row's place among the categories: one past the last if unseen, and -1 if missing.

        A value label stands for its code, whether the fitted file had it or these rows' file has.
        """
        synonyms, name = dict[str, str](), as_text(self._input_names()[j])
        for each in filter(None, (conventions, self._conventions)):
            named = each.value_labels.get(name, {})
            synonyms |= {label: code for code, label in named.items()} | dict(named)
        known, texts = self._fitted[j].categories, list(map(as_text, as_list(labels.classes)))
        found = np.array(places_among(known, texts, synonyms), np.intp)
        return np.asarray(np.append(np.where(found < 0, len(known), found), -1).take(labels.codes))

    def _count_unseen(self, j: int, labels: Encoded) -> tuple[int, int]:
        """How many rows have an unseen category, and how many have any."""
        places = self._match(j, labels, None)
        return int((places == len(self._fitted[j].categories)).sum()), int((places >= 0).sum())


def _is_coded_otherwise(labels: Encoded, unseen: NDArray[np.bool], known: int) -> bool:
    """Among very many categories, most rows may have new and rare ones."""
    count, rows = int(unseen.sum()), int((labels.codes >= 0).sum())
    rare = (
        known > _MANY_CATEGORIES
        and count < rows
        and 2 * len(np.unique(labels.codes[unseen])) > count
    )
    return is_most(count, rows) and not rare


def is_most(unseen: int, rows: int) -> bool:
    return bool(rows >= _FEWEST_TO_JUDGE and 2 * unseen > rows)


def _count(
    labels: Encoded, given: list[str] | None, groups: Groups, column: str
) -> tuple[list[str], Floats]:
    """The categories, which are the `given` ones if there are any, and their weights by group."""
    texts = list(map(as_text, as_list(labels.classes)))
    categories = list(dict.fromkeys(texts if given is None else given))
    codes = np.array(places_among(categories, texts, {}))[labels.codes[groups.rows]]
    if (codes < 0).any():
        stray = texts[labels.codes[groups.rows][first(codes < 0)]]
        raise DiscrimError(f"The list given for {column} lacks its category {stray!r}.")
    count = len(np.unique(codes))
    if count > MOST_CATEGORIES or count == groups.weights.sum() > 20:
        raise DiscrimError(
            f"There are {count:,} categories in {column}, for {len(codes):,} rows: it looks like "
            f"an id. The limit is {MOST_CATEGORIES:,}."
        )
    k = int(groups.codes.max()) + 1
    counts = np.bincount(codes * k + groups.codes, groups.weights, len(categories) * k)
    return categories, counts.reshape(-1, k).astype(float)
