"""The columns that a model was fitted to, and how those of a new table are matched with them."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..rows.table import Missing, Ranges, Table, padded, with_missing
from ..runtime.errors import DiscrimError, listing
from .conventions import Conventions
from .frames import column_names, named_table, read_table


class Columns(NamedTuple):
    width: int
    names: Sequence[Any] | None = None
    conventions: Conventions | None = None  # of the file that they were read from

    def subset(self, places: Sequence[int]) -> "Columns":
        names = None if self.names is None else [self.names[j] for j in places]
        return Columns(len(places), names, self.conventions)

    def merged(self, other: "Columns") -> "Columns":
        """The columns of two chunks. Their names must be equal."""
        if self.names is not None and other.names is not None:
            check_same_columns(self.names, other.names)
        return Columns(self.width, self.names or other.names, other.conventions or self.conventions)

    def missing_ranges(self) -> Ranges:
        """The numbers that meant "missing" in the fitted file, and so in every later table."""
        if self.conventions is None:
            return {}
        each = map(self.conventions.missing_numbers, self.names or ())
        return {j: ranges for j, ranges in enumerate(each) if ranges}

    def number_of(self, column: Any, setting: str) -> int:
        """The place of a column that a setting gives by name or by number."""
        if self.names is not None and column in self.names:
            return list(self.names).index(column)
        if isinstance(column, Integral) and 0 <= int(column) < self.width:
            return int(column)
        raise DiscrimError(f"{setting} names {column!r}, which is not a column.")


class ColumnMatcher(NamedTuple):
    """Frames and files are matched by name. They may have more columns, and lack unused ones."""

    columns: Columns
    used: Sequence[int]  # the columns that can change a result
    owner: str  # the estimator's name, for messages

    @property
    def used_names(self) -> list[Any] | None:
        return None if (names := self.columns.names) is None else [names[j] for j in self.used]

    def read(self, X: Any, missing: Missing) -> Table:
        """A table in memory, on the fitted columns."""
        names, given = self.columns.names, column_names(X)
        if names is not None and given is not None and list(given) != list(names):
            self.require_names(given)
            table = self.padded(named_table(X, self.used_names or (), missing))
        else:
            self.require_width((table := read_table(X, missing)).p)
            allows_gaps = missing == "drop" or (names is not None and given is not None)
            if allows_gaps and self._has_unused_missing(table):
                table = self.padded(table.subset(columns=np.array(self.used)))
        return with_missing(table, self.columns.missing_ranges())

    def _has_unused_missing(self, table: Table) -> bool:
        if len(self.used) in (0, table.p) or table.xp is not np:
            return False
        unused = np.setdiff1d(np.arange(table.p), self.used)
        return not table.subset(columns=unused).complete_rows().all()

    def read_batch(self, batch: Any, names: Sequence[Any], missing: Missing) -> Table:
        """Some rows of a file. `names` are its names for the used columns."""
        return self.padded(batch.table(names, missing))

    def texts_among(self, names: Sequence[Any]) -> list[Any]:
        """Which of those hold categories."""
        return []

    def padded(self, table: Table) -> Table:
        """A table of the used columns, with 0 in the others."""
        return padded(table, self.used, self.columns.width, self.columns.names)

    def require_names(self, given: Sequence[Any]) -> None:
        """Raise if a used column is missing or, as in scikit-learn, if only the order differs."""
        names, needed = self.columns.names or (), set(self.used_names or ())
        if not needed or not needed <= set(given) or set(given) == set(names):
            check_same_columns(names, given)

    def require_width(self, width: int) -> None:
        if width != self.columns.width:
            raise DiscrimError(
                f"X has {width} features, but {self.owner} is expecting "
                f"{self.columns.width} features as input."
            )

    def names_in_file(self, reading: Any, ids: Sequence[Any] = ()) -> list[Any]:
        """The file's names for the used columns. A model with no names takes them in order."""
        if self.used_names is not None:
            return self.used_names
        names: list[str] = reading.by_position(width := self.columns.width, ids)
        if len(names) != width:
            raise DiscrimError(
                f"The model has {width} columns with no names, and {reading.title} "
                f"has {len(names)} numeric ones. Name the variables, in the model's order."
            )
        if all(re.fullmatch(r"-?[\d.,]+", name) for name in names) and not reading.file.variables:
            advice = "add one, or name the variables"
            raise DiscrimError(f"{reading.title} seems to have no header: {advice}.")
        return [names[j] for j in self.used]


def check_same_columns(fitted: Sequence[Any], given: Sequence[Any]) -> None:
    if list(given) == list(fitted):
        return
    lines = ["The feature names should match those that were passed during fit."]
    for title, these, those in (
        ("unseen at fit time", given, set(fitted)),
        ("seen at fit time, yet now missing", fitted, set(given)),
    ):
        if odd := sorted(str(name) for name in these if name not in those):
            lines += [f"Feature names {title}:", *(f"- {name}" for name in odd[:20])]
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
        lines.append(f"That order is: {listing(map(repr, fitted))}.")
    raise DiscrimError("\n".join(lines) + "\n")
