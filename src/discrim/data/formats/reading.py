"""An open file, and its values a batch at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...rows.table import Missing, Table
from ...runtime.arrays import Floats
from ...runtime.errors import DiscrimError, first
from ...runtime.parallel import in_order
from ...runtime.terminal import progress
from ..conventions import Conventions
from ..file import File
from ..frame_table import table_of_arrays
from ..frames import Origin
from ..labels import Encoded
from .choice import Choice, by_position, choose
from .columns import FileColumns
from .contents import without_blank_rows
from .groups import Labelling
from .numbers import DecimalMark, Where, as_numbers, has_leading_zeros, is_text, numeric_share

MOST_GROUPS = 10_000
FIRST_ROW = 1  # the number that messages give to the row below the header


class Reading(FileColumns):
    def __init__(self, file: File, remembered: Conventions | None = None) -> None:
        super().__init__(file, remembered)
        self.place_of_rows = f" of the data in {self.title}"
        self._labellings: dict[Any, Labelling] = {}

    def choose(self, roles: Sequence[Any], with_text: bool = False) -> Choice:
        with self.naming_the_file():
            return choose(self, roles, with_text)

    def by_position(self, count: int, ids: Sequence[Any] = ()) -> list[str]:
        with self.naming_the_file():
            return by_position(self, count, ids)

    def has_words(self, name: Any) -> bool:
        """Whether the categories of a column are text, and not the numbers that the file holds."""
        head = self.head(name)
        if self.conventions_of(name).value_labels or not is_text(head):
            return bool(self.conventions_of(name).value_labels)
        are_numbers = numeric_share(head, self.missing_cells(name)) == 1
        return self.contents.typed or not are_numbers or has_leading_zeros(head)

    def origin(self, names: Sequence[Any]) -> Origin:
        return Origin(FIRST_ROW, self.place_of_rows, self.conventions(names), self.contents.orders)

    def labelling(self, name: Any) -> Labelling:
        if name not in self._labellings:  # another thread may store one first
            self._labellings.setdefault(name, Labelling(self, name))
        return self._labellings[name]

    def map[T](
        self,
        work: Callable[["Batch"], T],
        variables: Sequence[Any],
        others: Sequence[Any] = (),
        weights: Any = None,
        texts: Sequence[Any] = (),
    ) -> Iterator[T]:
        """Apply `work` to each batch of the named columns, in order, while the next are read.

        `texts` are those of the variables that hold categories.
        """
        numeric = [name for name in variables if name not in texts]
        numeric = list(dict.fromkeys(numeric if weights is None else [*numeric, weights]))
        names = list(dict.fromkeys([*numeric, *texts, *others]))
        places = self.places(numeric) + [self.place(name) for name in names[len(numeric) :]]
        mark = DecimalMark(self.file.decimal, self.contents, places[: len(numeric)])

        def batches() -> Iterator[Batch]:
            start = 0
            for columns in self.contents.read(places, self._drops_blank_rows(variables)):
                if n := len(columns[0]):
                    decimal = mark.needed_for(columns[: len(numeric)])
                    yield Batch(self, start, n, dict(zip(names, columns, strict=True)), decimal)
                    start += n

        with self.naming_the_file():
            counted = progress(batches(), self.title, self.contents.n, lambda batch: batch.n)
            yield from in_order(work, iter(counted))

    def _drops_blank_rows(self, variables: Sequence[Any]) -> bool:
        """Whether a row of empty cells is only layout, and not a case with all values missing.

        It is layout if some other column has a value in most real rows.
        """
        if self.contents.typed:
            return False
        taken = set(map(self.own_name, variables))
        cases = without_blank_rows(self.contents.head)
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
        title, top = self.reading.title, self.start + FIRST_ROW
        return lambda i: f"In {title}, data row {top + i} of column {name!r}"

    def numbers(self, name: Any) -> Floats:
        column, reading = self.columns[name], self.reading
        decimal = self.decimal if is_text(column) else None
        values = as_numbers(column, decimal, reading.missing_cells(name), self.where(name))
        for low, high in reading.conventions_of(name).missing_numbers(name, decimal):
            values = np.where((low <= values) & (values <= high), np.nan, values)
        return values

    def table(self, names: Sequence[Any], missing: Missing) -> Table:
        table = table_of_arrays([self.numbers(name) for name in names], list(names), missing)
        table.first_row, table.place = self.start + FIRST_ROW, self.reading.place_of_rows
        return table

    def labels(self, name: Any, known: Collection[str] | None = None) -> Encoded:
        """The categories of a variable, as text.

        `known` are the categories of a model, which may be the codes of a labelled file.
        """
        labelling = self.reading.labelling(name)
        return labelling.encode(self.columns[name], self.where(name), True, set(known or ()))

    def texts(self, name: Any, known: Collection[str] = ()) -> Encoded:
        """The same in no order, where a cell such as NA is a gap unless it is `known`."""
        return self.reading.labelling(name).texts(self.columns[name], known)

    def groups(self, name: Any) -> Encoded:
        labelling = self.reading.labelling(name)
        labels = labelling.encode(self.columns[name], self.where(name), False, set())
        count, rows = len(labels.classes), self.n - labels.n_missing
        if count > MOST_GROUPS or count == rows > 20:
            raise DiscrimError(
                f"Column {name!r} has {count:,} different values in {rows:,} rows, so it looks "
                f"like an id, not a group. The limit is {MOST_GROUPS:,} groups."
            )
        return labels

    def cells(self, name: Any) -> NDArray[Any]:
        return np.asarray(self.columns[name].to_numpy(zero_copy_only=False))

    def weights(self, name: Any) -> Floats:
        """A missing weight is NaN."""
        weights = self.numbers(name)
        if (bad := (weights < 0) | np.isinf(weights)).any():
            cell = self.where(name)(first(bad))
            raise DiscrimError(f"{cell} is {weights[bad][0]}, which cannot be a weight.")
        return weights
