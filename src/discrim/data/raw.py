"""Raw tables: numbers that may have gaps, and categories as text."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..rows.table import Missing, Table, placeholder, with_missing
from ..runtime.arrays import Flags, Floats, to_host
from ..runtime.dtypes import widest_float
from ..runtime.errors import DiscrimError, first
from .columns import ColumnMatcher, Columns
from .conventions import Conventions
from .frames import NamedColumns, read_table
from .labels import Encoded
from .texts import MISSING_CELLS, join_texts, reads_as_number, texts_of


class RawTable(Table):
    """Some columns of numbers and some of categories. It is not read as one matrix."""

    def __init__(
        self, numbers: Table, categories: list[Encoded], conventions: Conventions | None
    ) -> None:
        shape = numbers.n, numbers.p + len(categories)
        super().__init__(placeholder(shape, float), None, numbers.missing)
        self.numbers, self.categories, self.conventions = numbers, categories, conventions
        self.first_row, self.place = numbers.first_row, numbers.place

    def complete_rows(self) -> Flags:
        """A gap does not keep a row from being used."""
        return np.ones(self.n, bool)

    def joined(self, later: Sequence[Any]) -> "RawTable":
        by_column = zip(self.categories, *(table.categories for table in later), strict=True)
        numbers = self.numbers.joined([table.numbers for table in later])
        return RawTable(numbers, list(map(join_texts, by_column)), self.conventions)

    def read(self, rows: slice, dtype: Any) -> Floats:
        raise TypeError("A raw table must be prepared before it is read as numbers.")


@dataclass(frozen=True)
class RawReader:
    """Reads the used columns of frames and of a file's batches, and then applies some steps."""

    matcher: ColumnMatcher
    known: Mapping[int, Collection[str]]  # by column number, the categories that a model has
    steps: tuple[Callable[[Any], Table], ...] = ()  # the first one takes a `RawTable`
    texts: Collection[int] = ()  # columns that must not change from text to numbers

    @property
    def columns(self) -> Columns:
        return self.matcher.columns

    @property
    def used_names(self) -> list[Any] | None:
        return self.matcher.used_names

    @property
    def numeric(self) -> list[int]:
        return [j for j in self.matcher.used if j not in self.known]

    @property
    def categorical(self) -> list[int]:
        return [j for j in self.matcher.used if j in self.known]

    def then(self, step: Callable[[Any], Table]) -> "RawReader":
        return replace(self, steps=(*self.steps, step))

    def names_in_file(self, reading: Any, ids: Sequence[Any] = ()) -> list[Any]:
        return self.matcher.names_in_file(reading, ids)

    def texts_among(self, names: Sequence[Any]) -> list[Any]:
        return [name for j, name in zip(self.matcher.used, names, strict=True) if j in self.known]

    def refuse_as_variables(self, *roles: Any) -> None:
        """The group and the weights, where they are given by name."""
        for name in roles:
            if isinstance(name, str) and name in (self.used_names or ()):
                raise DiscrimError(
                    f"Column {name!r} is the group or the weights, but Prepare was not told so, "
                    "and took it for a variable. Name it for every step of the pipeline."
                )

    def encoded(self, X: Any) -> NamedColumns:
        """A table in memory with its text encoded, so that it is quick to read again."""
        frame, names = self._frame(X)
        return frame.replacing({names[j]: texts_of(frame[names[j]]) for j in self.categorical})

    def as_frame(self, raw: Any) -> NamedColumns:
        """A `RawTable` with all the model's columns. Those that are not used are empty."""
        cells = dict(zip(self.numeric, raw.numbers.read_all().T, strict=True))
        cells |= dict(zip(self.categorical, raw.categories, strict=True))
        names, empty = self.columns.names, np.broadcast_to(np.nan, raw.n)
        keys = enumerate(names or range(self.columns.width))
        frame = NamedColumns({name: cells.get(j, empty) for j, name in keys})
        frame.has_names = names is not None
        return frame

    def _frame(self, X: Any) -> tuple[NamedColumns, Sequence[Any]]:
        """The table, and its name for each of the model's columns."""
        frame, names = columns_of(X), self.columns.names
        if names is not None and frame.has_names:
            if not set(self.used_names or ()) <= set(frame.names):
                self.matcher.require_names(frame.names)
            return frame, names
        self.matcher.require_width(len(frame.names))
        return frame, frame.names

    def read(self, X: Any, missing: Missing) -> Table:
        frame, names = self._frame(X)
        numeric = [names[j] for j in self.numeric]
        if changed := [names[j] for j in self.texts if frame.starts_with_numbers(names[j])]:
            raise DiscrimError(
                f"Column {changed[0]!r} holds text in some rows of X, and numbers in others. "
                "Give it one type in every chunk."
            )
        parsed = {x: parsed_numbers(frame, x) for x in numeric if not frame.holds_numbers(x)}
        numbers = _no_columns(frame.shape[0])
        if numeric:
            ranges = self.columns.subset(self.numeric).missing_ranges()
            numbers = with_missing(frame.replacing(parsed).table(numeric), ranges)
        categories = [self._without_missing_codes(frame[names[j]], j) for j in self.categorical]
        return self._after_steps(RawTable(numbers, categories, frame.origin.conventions), missing)

    def _without_missing_codes(self, column: Any, j: int) -> Encoded:
        """What meant "missing" in the fitted file means the same in a frame."""
        found = texts_of(column)
        if (conventions := self.columns.conventions) is None or self.columns.names is None:
            return found
        missing = [conventions.means_missing(self.columns.names[j], x) for x in found.classes]
        if not any(missing):
            return found
        return texts_of(Encoded(np.where(missing, "", found.classes), found.codes))

    def read_batch(self, batch: Any, names: Sequence[Any], missing: Missing) -> Table:
        """`names` are the file's names for the used columns."""
        own = dict(zip(self.matcher.used, names, strict=True))
        numbers = _no_columns(batch.n)
        if self.numeric:
            numbers = batch.table([own[j] for j in self.numeric], missing)
        categories = [batch.texts(own[j], self.known[j]) for j in self.categorical]
        return self._after_steps(RawTable(numbers, categories, None), missing)

    def _after_steps(self, raw: RawTable, missing: Missing) -> Table:
        table: Table = raw
        table.missing = missing
        for step in self.steps:
            table = step(table)
            table.missing = missing
        return table


Reader = ColumnMatcher | RawReader


def _no_columns(n: int) -> Table:
    return Table(np.empty((n, 0)))


def parsed_numbers(frame: NamedColumns, name: Any) -> Floats:
    """A column of numbers that are stored as text."""
    texts, codes, *_ = texts_of(frame[name])
    truths = {"true": "1", "false": "0"}
    cells = ["nan" if x in MISSING_CELLS else truths.get(x.casefold(), x) for x in texts]
    bad = np.array([x != "nan" and not reads_as_number(x) for x in cells] + [False])[codes]
    if bad.any():
        raise DiscrimError(
            f"Column {name!r} should hold numbers, but row {first(bad)} is "
            f"{texts[codes[first(bad)]]!r}. If it holds categories, fit with it as categorical."
        )
    return np.asarray(np.array([*cells, "nan"], float)[codes])


def columns_of(X: Any) -> NamedColumns:
    """The columns of a frame, or those of an array or of nested lists, which may hold text."""
    if NamedColumns.can_hold(X):
        return X if isinstance(X, NamedColumns) else NamedColumns(X)
    cells = np.asarray(X, object) if isinstance(X, list) else X
    if getattr(getattr(cells, "dtype", None), "kind", "") not in ("O", "U") or cells.ndim != 2:
        table = read_table(X, "drop")
        cells = to_host(table.read_all(None if table.xp is np else widest_float(table.like)))
    frame = NamedColumns(dict(enumerate(cells.T)))
    frame.has_names = False
    return frame
