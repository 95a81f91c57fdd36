"""An open file, and its values a batch at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...rows.table import Table
from ...runtime.errors import DiscrimError
from ...runtime.parallel import in_order
from ...runtime.progress import progress
from ..conventions import Conventions
from ..file import File
from ..frames import Origin, table_of_arrays
from ..labels import Encoded, as_text
from .choice import Choice, by_position, choose
from .columns import FileColumns
from .contents import without_blank_rows
from .decimals import DecimalMark
from .groups import Labelling, Spellings, are_whole_numbers, as_labels
from .numbers import Where, as_numbers, is_text

T = TypeVar("T")

MOST_GROUPS = 10_000
FIRST_ROW = 1  # the number that messages give to the row below the header


class Reading(FileColumns):
    def __init__(self, file: File, remembered: Conventions | None = None) -> None:
        super().__init__(file, remembered)
        self.place_of_rows = f" of the data in {self.title}"
        self._labellings: dict[Any, Labelling] = {}
        self._spellings: dict[Any, Spellings] = {}

    def choose(self, roles: Sequence[Any]) -> Choice:
        """The variables asked for, or else the numeric columns that have no other role."""
        with self.naming_the_file():
            return choose(self, roles)

    def by_position(self, count: int, ids: Sequence[Any] = ()) -> list[str]:
        """The columns for a model that has `count` of them, and no names."""
        with self.naming_the_file():
            return by_position(self, count, ids)

    def origin(self, names: Sequence[Any]) -> Origin:
        return Origin(FIRST_ROW, self.place_of_rows, self.conventions(names))

    def labelling(self, name: Any) -> Labelling:
        if name not in self._labellings:
            conventions, head = self.conventions_of(name), self.head(name)
            as_it_is = self.contents.typed or as_text(name) in map(as_text, self.file.categorical)
            numbered = not as_it_is and are_whole_numbers(head, conventions.text_gaps(name))
            self._labellings[name] = Labelling.of(name, conventions, numbered, head)
        return self._labellings[name]

    def spellings(self, name: Any) -> Spellings:
        return self._spellings.setdefault(name, Spellings(f"In {self.title}, column {name!r}"))

    def map(
        self,
        work: Callable[["Batch"], T],
        variables: Sequence[Any],
        others: Sequence[Any] = (),
        weights: Any = None,
    ) -> Iterator[T]:
        """`work` on each batch of the named columns, in order, while the next ones are read."""
        numeric = list(dict.fromkeys(variables if weights is None else [*variables, weights]))
        names = list(dict.fromkeys([*numeric, *others]))
        places = self.places(numeric) + [self.place(name) for name in names[len(numeric) :]]
        mark = DecimalMark(self.file.decimal, self.contents, places[: len(numeric)])

        def batches() -> Iterator[Batch]:
            start = 0
            for columns in self.contents.read(places, self._is_spaced(variables)):
                if n := len(columns[0]):
                    decimal = mark.needed_for(columns[: len(numeric)])
                    yield Batch(self, start, n, dict(zip(names, columns, strict=True)), decimal)
                    start += n

        with self.naming_the_file():
            counted = progress(batches(), self.title, self.contents.n, lambda batch: batch.n)
            yield from in_order(work, iter(counted))

    def _is_spaced(self, variables: Sequence[Any]) -> bool:
        """Whether a row of empty cells is only spacing, and not a case with all values missing.

        It is if some other column has a value in most real rows.
        """
        if self.contents.typed:
            return False
        taken, cases = set(map(self.own_name, variables)), without_blank_rows(self.contents.head)
        others = (c for name, c in zip(self.names, cases, strict=True) if name not in taken)
        return any(2 * column.null_count < len(column) for column in others)


class Batch(NamedTuple):
    """Consecutive rows of a file. In messages they count from 1, below the header."""

    reading: Reading
    start: int
    n: int
    columns: dict[Any, pa.Array]
    decimal: str | None = None

    def where(self, name: Any) -> Where:
        return lambda i: (
            f"In {self.reading.title}, data row {self.start + i + FIRST_ROW} of column {name!r}"
        )

    def numbers(self, name: Any) -> NDArray[Any]:
        column, reading = self.columns[name], self.reading
        decimal = self.decimal if is_text(column) else None
        values = as_numbers(column, decimal, reading.gaps(name), self.where(name))
        for low, high in reading.conventions_of(name).numeric_gaps(name, decimal):
            values = np.where((low <= values) & (values <= high), np.nan, values)
        return values

    def table(self, names: Sequence[Any], missing: Any) -> Table:
        table = table_of_arrays([self.numbers(name) for name in names], list(names), missing)
        table.first_row, table.place = self.start + FIRST_ROW, self.reading.place_of_rows
        return table

    def labels(
        self, name: Any, write: Any = as_text, known: Collection[str] | None = None
    ) -> Encoded:
        """Categories, which go by their text.

        `known` are those of a model. It may know the codes of a labelled file, and not the labels.
        """
        labelling = self.reading.labelling(name)
        labels = as_labels(self.columns[name], labelling, self.where(name), write, set(known or ()))
        self.reading.spellings(name).add(labels.classes.tolist())
        return labels

    def groups(self, name: Any) -> Encoded:
        labels = self.labels(name, None)
        count, rows = len(labels.classes), self.n - labels.n_missing
        if count > MOST_GROUPS or count == rows > 20:
            raise DiscrimError(
                f"Column {name!r} has {count:,} different values in {rows:,} rows, so it looks "
                f"like an id, not a group. The limit is {MOST_GROUPS:,} groups."
            )
        return labels

    def cells(self, name: Any) -> NDArray[Any]:
        return np.asarray(self.columns[name].to_numpy(zero_copy_only=False))

    def weights(self, name: Any) -> NDArray[Any]:
        """NaN where they are missing."""
        weights = self.numbers(name)
        if (bad := (weights < 0) | np.isinf(weights)).any():
            row = int(np.argmax(bad))
            raise DiscrimError(
                f"{self.where(name)(row)} is {weights[row]}, which cannot be a weight."
            )
        return weights
