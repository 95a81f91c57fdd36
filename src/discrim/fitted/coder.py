"""The fitted record of `Coder`: the numbers that stand for each category."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..data.columns import Columns
from ..data.conventions import Conventions
from ..data.frames import NamedColumns, Origin, read_table
from ..data.inputs import is_streamed, missing_policy, named_columns_of
from ..data.labelled import LabelledRows, label
from ..data.labels import Encoded, as_list, as_text, categories_of
from ..data.loading import as_names
from ..data.raw import RawTable, columns_of
from ..data.sample import MOST_ROWS, Sample, with_incomplete_rows
from ..preprocessing.categories import Coding, Indicators, coding, indicators
from ..preprocessing.histograms import Histograms, as_cases
from ..preprocessing.spellings import places_among
from ..rows.table import Missing, Ranges, Table, with_missing
from ..runtime.arrays import (
    Array,
    Flags,
    Floats,
    Indices,
    is_foreign,
    numerical,
    to_device,
    to_host,
)
from ..runtime.dtypes import widest_float
from ..runtime.errors import DiscrimError, Names, Status, check_choice, first, listing, warn
from ..runtime.placement import host_argument, stays_on_device
from ..runtime.tracing import detach
from .base import SCORING_SETTINGS, Settings, floats, require
from .columnwise import ExpandingFit, Groups, refuse_bad_cell
from .training import Training, of_raw_table

MOST_CATEGORIES = 10_000
MOST_INDICATORS = 1000
_MANY_CATEGORIES = 20
_FEWEST_ROWS_TO_REFUSE = 10  # of fewer rows, most may be unseen by chance


class MostlyUnseen(DiscrimError):
    """The rows are coded in another way than the fitted ones were."""


class CoderFit(ExpandingFit):
    each: list[Coding | Indicators | None]

    @classmethod
    @numerical
    def fit(cls, settings: Settings, X: Any, y: Any, weights: Any) -> Self:
        """It takes X as it came, since a `Source` holds only numbers."""
        check_choice("nominal", settings["nominal"], ("scores", "indicators"))
        check_choice("unseen", settings["unseen"], SCORING_SETTINGS["unseen"])
        missing = missing_policy(settings["missing"])
        named = named_columns_of(X, None, ())
        frame = columns_of(X) if named is None else named
        names = None if named is None else named.names
        columns = Columns(len(frame.names), names, frame.origin.conventions)
        levels = {
            columns.number_of(column, "levels"): list(map(as_text, categories))
            for column, categories in host_argument(settings["levels"] or {}).items()
        }
        orders = dict.fromkeys(levels) | _orders(settings, frame, columns)
        labels = {j: categories_of(frame[frame.names[j]]) for j in orders}
        table = _numbers(frame, columns, {j: x.codes for j, x in labels.items()}, {}, missing)
        y = np.zeros(table.n, int) if y is None else y
        groups = Groups.of(data := label(table, y, weights).to_host())
        each: list[Coding | Indicators | None] = [None] * columns.width
        for j, order in orders.items():
            name = Names(names).column(j)
            counted = _count(labels[j], order or levels.get(j), groups, name)
            each[j] = _learn(*counted, order is not None, j in levels, settings["nominal"], name)
        count = sum(len(found.indicated) for found in each if isinstance(found, Indicators))
        if count > MOST_INDICATORS:
            raise DiscrimError(
                f"The categories would take {count:,} indicators, and the limit is "
                f'{MOST_INDICATORS:,}. Merge rare categories, or use nominal="scores".'
            )
        fitted = cls(columns, settings, each)
        return replace(fitted, training=fitted._training(data, labels))

    def _training(self, data: LabelledRows, labels: dict[int, Encoded]) -> Training | None:
        """The table has 0 in the coded columns, whose categories are counted in all the rows."""
        given = np.ones(data.table.n) if data.weights is None else data.weights.astype(float)
        weights = with_incomplete_rows(given, ~data.table.complete_rows())
        cases, categorical = as_cases(weights, every_row=True), {}
        for j, (classes, codes, *_) in labels.items():
            counts = np.bincount(codes.astype(np.intp) + 1, cases, len(classes) + 1).astype(float)
            places = self.places(j, list(map(as_text, as_list(classes))), None)
            categorical[j] = Histograms.of_categories(places, counts[1:], counts[0])
        return of_raw_table(
            Sample.of(data, MOST_ROWS), data.table.p, range(data.table.p), categorical
        )

    @property
    def codings(self) -> dict[Any, Coding | Indicators]:
        return {name: x for name, x in zip(self.input_names, self.each, strict=True) if x}

    def known_categories(self) -> dict[int, Collection[str]]:
        return {j: set(found.categories) for j, found in enumerate(self.each) if found}

    def table(self, raw: RawTable) -> Table:
        numbers, categories = iter(raw.numbers.read_all().T), iter(raw.categories)
        cells = (next(categories if found else numbers) for found in self.each)
        origin = Origin(conventions=raw.conventions)
        frame = NamedColumns(dict(zip(self.input_names, cells, strict=True)), origin)
        return Table(self.transform(frame), None, self.missing)

    @numerical
    def transform(self, X: Any) -> Array:
        if not is_foreign(X) or is_streamed(X, ()):
            return self._transform_on_host(X)
        if stays_on_device(X):
            return self._transform_on_device(read_table(X, self.missing))
        return to_device(self._transform_on_host(X), X, widest_float(X))

    def _transform_on_device(self, given: Table) -> Array:
        """Only the coded columns go to the host, to be matched with their categories as text."""
        self.matcher.require_width(given.p)
        xp, rows = given.xp, detach(given.read_all(given.xp.float64))
        coded = {j: found for j, found in enumerate(self.each) if found}
        places = {j: self._places(j, to_host(rows[:, j]), None) for j in coded}
        blanks = {j: to_device(_blank(places[j]), rows) for j in coded}
        rows = xp.stack([blanks.get(j, rows[:, j]) for j in range(given.p)], axis=1)
        ranges = _uncoded(self.columns.missing_ranges(), coded)
        table = with_missing(Table(rows, self.columns.names, self.missing), ranges)
        refuse_bad_cell(table)
        parts = [table.data[:, j : j + 1] for j in range(given.p)]
        for j, found in coded.items():
            parts[j] = parts[j] + to_device(found.numbers()[places[j]], rows)
        return xp.concat(parts, axis=1)

    def _transform_on_host(self, X: Any) -> Floats:
        named, names = named_columns_of(X, self.columns, list(self.codings)), self.columns.names
        frame = columns_of(X) if named is None else named
        if named is not None and names is not None and named.names != list(names):
            self.matcher.require_names(named.names)
            frame = NamedColumns({name: named[name] for name in names}, named.origin)
        self.matcher.require_width(len(frame.names))
        places = {
            j: self._places(j, frame[frame.names[j]], frame.origin.conventions)
            for j, found in enumerate(self.each)
            if found
        }
        table = _numbers(frame, self.columns, places, self.columns.missing_ranges(), self.missing)
        result = table.data.take(inputs := self.inputs(), axis=1)
        for j, found in enumerate(self.each):
            if found:  # a missing value stays NaN
                result[:, slice(*inputs.searchsorted([j, j + 1]))] += found.numbers()[places[j]]
        return np.asarray(result)

    def _places(self, j: int, cells: Any, conventions: Conventions | None) -> Indices:
        """As `_match`, after the warning or the error for unseen categories."""
        labels, known = categories_of(cells), self.categories(j)
        places, policy = self._match(j, labels, conventions), self.settings["unseen"]
        if not (unseen := places == len(known)).any():
            return places
        new = as_list(labels.classes[np.unique(labels.codes[unseen])])
        column = Names(self.columns.names).column(j)
        message = f"In {column}, the fit did not see {listing(repr(as_text(x)) for x in new)}"
        if policy == "raise":
            raise DiscrimError(f"{message} (first in row {first(unseen)}).", Status.OUT_OF_RANGE)
        if policy == "mean" and _is_coded_otherwise(labels, unseen, len(known)):
            raise MostlyUnseen(
                f"{message}, and most of the rows have those categories. Are they coded in "
                f"another way? The fit saw {listing(map(repr, known))}.",
                Status.OUT_OF_RANGE,
            )
        warn(f"{message}: such rows get the column's mean.")
        return places

    def categories(self, j: int) -> list[str]:
        return found.categories if (found := self.each[j]) else []

    def _match(self, j: int, labels: Encoded, conventions: Conventions | None) -> Indices:
        """Each row's place among the categories: one past the last if unseen, -1 if missing."""
        known, texts = self.categories(j), list(map(as_text, as_list(labels.classes)))
        found = self.places(j, texts, conventions)
        return np.asarray(np.append(np.where(found < 0, len(known), found), -1).take(labels.codes))

    def count_unseen(self, j: int, labels: Encoded) -> tuple[int, int]:
        """How many rows have an unseen category, and how many have any."""
        places = self._match(j, labels, None)
        return int((places == len(self.categories(j))).sum()), int((places >= 0).sum())

    @staticmethod
    def column_from_state(stored: Any) -> Coding | Indicators:
        if "indicated" in stored:
            names, shares, indicated = Indicators(**stored)
            valid = all(type(i) is int and 0 <= i < len(names) for i in indicated)
            require(valid and 0 < len(indicated) <= MOST_INDICATORS, "the categories")
            return Indicators(list(map(str, names)), floats(shares, len(names)), indicated)
        kind, names, values, mean = Coding(**stored)
        return Coding(str(kind), list(map(str, names)), floats(values, len(names)), float(mean))


def _orders(
    settings: Settings, frame: NamedColumns, columns: Columns
) -> dict[int, list[str] | None]:
    """The columns to code, with the categories of those that are ordered."""
    numbers = {columns.number_of(x, "categorical") for x in as_names(settings["categorical"])}
    orders = {
        j: frame.order_of(name)
        for j, name in enumerate(frame.names)
        if j in numbers or frame.holds_categories(name)
    }
    for column, order in host_argument(settings["ordered"] or {}).items():
        orders[columns.number_of(column, "ordered")] = order
    return {j: None if x is None else list(map(as_text, x)) for j, x in orders.items()}


def _numbers(
    frame: NamedColumns, columns: Columns, coded: dict[int, Array], ranges: Ranges, missing: Missing
) -> Table:
    """The frame with 0 in the `coded` columns, or NaN where their code is -1."""
    blanks = {frame.names[j]: _blank(codes) for j, codes in coded.items()}
    whole = with_missing(frame.replacing(blanks).table(frame.names), _uncoded(ranges, coded))
    table = Table(np.array(whole.read_all(np.float64)), columns.names, missing)
    refuse_bad_cell(table)
    return table


def _blank(codes: Indices) -> Floats:
    return np.where(codes < 0, np.nan, 0)


def _uncoded(ranges: Ranges, coded: Iterable[int]) -> Ranges:
    return {j: ranges[j] for j in ranges.keys() - coded}


def _learn(
    categories: list[str], counts: Floats, ordered: bool, listed: bool, nominal: str, column: str
) -> Coding | Indicators:
    """If the categories were `listed` by the user, those that have no rows count too."""
    sizes = counts.sum(axis=1)
    kept = np.flatnonzero((sizes > 0) | listed)
    if ordered or len(kept) <= 2:
        return coding(categories, counts, ordered)
    if nominal == "indicators":
        return indicators([categories[i] for i in kept], sizes[kept])
    if counts.shape[1] == 1:
        raise DiscrimError(f"Scoring the categories of {column} needs y, with two or more classes.")
    return coding(categories, counts, ordered)


def _is_coded_otherwise(labels: Encoded, unseen: Flags, known: int) -> bool:
    """Among very many categories, most rows may have new and rare ones."""
    count, rows = int(unseen.sum()), int((labels.codes >= 0).sum())
    distinct = len(np.unique(labels.codes[unseen]))
    rare = known > _MANY_CATEGORIES and count < rows and 2 * distinct > count
    return is_most(count, rows) and not rare


def is_most(unseen: int, rows: int) -> bool:
    return bool(rows >= _FEWEST_ROWS_TO_REFUSE and 2 * unseen > rows)


def _count(
    labels: Encoded, given: list[str] | None, groups: Groups, column: str
) -> tuple[list[str], Floats]:
    """The categories, which are the `given` ones if there are any, and their weights by group."""
    texts = list(map(as_text, as_list(labels.classes)))
    categories = list(dict.fromkeys(texts if given is None else given))
    codes = np.array(places_among(categories, texts, {}))[labels.codes[groups.rows]]
    if (codes < 0).any():
        unlisted = texts[labels.codes[groups.rows][first(codes < 0)]]
        raise DiscrimError(f"The list given for {column} lacks its category {unlisted!r}.")
    count = len(np.unique(codes))
    if count > MOST_CATEGORIES or count == groups.weights.sum() > 20:
        raise DiscrimError(
            f"There are {count:,} categories in {column}, for {len(codes):,} rows: it looks like "
            f"an id. The limit is {MOST_CATEGORIES:,}."
        )
    k = int(groups.codes.max()) + 1
    counts = np.bincount(codes * k + groups.codes, groups.weights, len(categories) * k)
    return categories, counts.reshape(-1, k).astype(float)
