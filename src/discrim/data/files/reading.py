"""An open file: which columns it has, which to use, and their values a batch at a time."""

import errno
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...core.parallel import in_order
from ...core.progress import progress
from ...core.status import DiscrimError, listing
from ...core.table import Table
from ..file import Conventions, File
from ..frames import table_of_arrays
from ..labels import Encoded, as_text
from .contents import Contents, without_blank_rows
from .groups import Labelling, are_whole_numbers, as_labels
from .numbers import (
    GAPS,
    Where,
    as_numbers,
    decimal_mark,
    has_commas,
    has_leading_zeros,
    is_text,
    numeric_share,
)
from .packages import READERS, open_package_file

T = TypeVar("T")

MOST_VARIABLES = 20_000
MOST_GROUPS = 10_000
_WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"


def _open(file: File) -> Contents:
    path = Path(file.path)
    suffix = path.suffix.lower()
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    if path.is_dir() or suffix in (".parquet", ".pq"):
        from .parquet import open_parquet

        return open_parquet(path)
    if not path.is_file():
        raise DiscrimError(f"{path} can be read only once: save it as a file first.")
    if suffix in _WORKBOOKS:
        from .workbook import open_workbook

        return open_workbook(path, file.sheet, file.skip)
    if suffix in READERS:
        return open_package_file(path, file.encoding)
    from .delimited import open_delimited

    return open_delimited(path, file.encoding, file.delimiter, file.skip)


class Choice(NamedTuple):
    """The columns to use as variables, and why each of the others was passed over."""

    variables: list[str]
    categorical: list[str]
    passed_over: dict[str, str]


class Reading:
    def __init__(self, file: File, remembered: Conventions | None = None) -> None:
        self.file, self.title = file, Path(file.path).name
        try:
            self.contents = _open(file)
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise DiscrimError(f"Cannot read {self.title}: {error}") from None
        self.names = self.contents.names
        self._conventions = self.contents.declared._replace(na=file.na).adding(
            remembered or Conventions()
        )
        self._numbered: dict[Any, bool] = {}
        self._places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            self._places.setdefault(name, []).append(place)

    def place(self, name: Any) -> int:
        places = self._places.get(as_text(name), [])
        if len(places) > 1:
            raise DiscrimError(f"{self.title} has {len(places)} columns named {name!r}.")
        if not places:
            hint = "" if self.contents.typed else " If those are wrong, see --skip and --delimiter."
            names = listing(map(repr, filter(None, self.names)), 20)
            raise DiscrimError(
                f"{self.title} has no column {name!r}. Its columns are {names}.{hint}"
            )
        return places[0]

    def conventions(self, names: Sequence[Any]) -> Conventions:
        """What the cells of these columns mean, for a model to keep."""
        return self._conventions.of_columns(names)

    def gaps(self, name: Any) -> list[str]:
        return [*GAPS, *self._conventions.text_gaps(name)]

    def head(self, name: Any) -> pa.Array:
        return self.contents.head[self.place(name)]

    def choose(self, roles: Sequence[Any]) -> Choice:
        """The variables asked for, or else the numeric columns that have no other role."""
        taken = {self.names[self.place(role)] for role in roles if role is not None}
        named = [self.names[self.place(name)] for name in self.file.categorical]
        asked = self.file.variables
        names = [name for name in self.names if name not in taken] if asked is None else asked
        if len(names) > MOST_VARIABLES:
            raise DiscrimError(
                f"{self.title} has {len(names):,} variables; the limit is {MOST_VARIABLES:,}, as "
                "their covariance matrix must fit in memory. Name the variables to use."
            )
        names = list(dict.fromkeys(map(as_text, names)))
        if asked is not None:
            if not names:
                raise DiscrimError("The list of variables is empty.")
            if roles and roles[0] is not None and as_text(roles[0]) in names:
                raise DiscrimError(f"Column {roles[0]!r} is the group, so it is not a variable.")
            names += [name for name in named if name not in names and name not in taken]
            words = [n for n in names if is_text(self.head(n)) and self._numeric_share(n) == 0]
            return Choice(names, [n for n in names if n in named or n in words], {})
        reasons = {name: None if name in named else self._objection(name) for name in names if name}
        variables = [name for name, reason in reasons.items() if not reason]
        if not variables:
            raise DiscrimError(
                f"{self.title} has no numeric column to use as a variable."
                if self.contents.n
                else f"{self.title} has no rows."
            )
        passed_over = {name: reason for name, reason in reasons.items() if reason}
        return Choice(variables, [name for name in variables if name in named], passed_over)

    def _numeric_share(self, name: str) -> float:
        return numeric_share(self.head(name), self.gaps(name))

    def _objection(self, name: str) -> str | None:
        head, share = self.head(name), self._numeric_share(name)
        if np.isnan(share):  # the first rows tell nothing, so look on
            shares = (
                numeric_share(c, self.gaps(name))
                for (c,) in self.contents.read([self.place(name)], False)
            )
            share = next((each for each in shares if not np.isnan(each)), np.nan)
        if np.isnan(share):
            return "empty"
        if share < 0.5:
            return "not numeric"
        return "codes with leading zeros" if has_leading_zeros(head) else None

    def _decimal(self, names: Sequence[Any]) -> str | None:
        """Only the columns in use have a say. "4,125" alone is never taken for thousands."""
        heads = [self.head(name).slice(0, 200) for name in names[:1000]]
        assumed = None if has_commas(heads) else self.contents.decimal
        return self.file.decimal or decimal_mark(heads) or assumed

    def numbered(self, name: Any) -> bool:
        """Whether a column of text labels holds whole numbers."""
        if name not in self._numbered:
            as_it_is = self.contents.typed or as_text(name) in map(as_text, self.file.categorical)
            gaps = self._conventions.text_gaps(name)
            self._numbered[name] = not as_it_is and are_whole_numbers(self.head(name), gaps)
        return self._numbered[name]

    def map(
        self, work: Callable[["Batch"], T], variables: Sequence[Any], others: Sequence[Any] = ()
    ) -> Iterator[T]:
        """`work` on each batch of the named columns, in order, while the next ones are read."""
        names = list(dict.fromkeys([*variables, *others]))
        places, decimal = [self.place(name) for name in names], self._decimal(variables)

        def batches() -> Iterator[Batch]:
            start = 0
            for columns in self.contents.read(places, self._is_spaced(variables)):
                if n := len(columns[0]):
                    yield Batch(self, start, n, dict(zip(names, columns, strict=True)), decimal)
                    start += n

        try:
            counted = progress(batches(), self.title, self.contents.n, lambda batch: batch.n)
            yield from in_order(work, iter(counted))
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise DiscrimError(f"Cannot read {self.title}: {error}") from None

    def _is_spaced(self, variables: Sequence[Any]) -> bool:
        """Whether a row of empty cells is only spacing, and not a case with all values missing.

        It is if some other column has a value in most real rows.
        """
        if self.contents.typed:
            return False
        taken, cases = set(map(as_text, variables)), without_blank_rows(self.contents.head)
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
            f"In {self.reading.title}, data row {self.start + i + 1} of column {name!r}"
        )

    def numbers(self, name: Any) -> NDArray[Any]:
        column, reading = self.columns[name], self.reading
        decimal = self.decimal if is_text(column) else None
        values = as_numbers(column, decimal, reading.gaps(name), self.where(name))
        for low, high in reading._conventions.numeric_gaps(name, decimal):
            values = np.where((low <= values) & (values <= high), np.nan, values)
        return values

    def table(self, names: Sequence[Any], missing: Any) -> Table:
        table = table_of_arrays([self.numbers(name) for name in names], list(names), missing)
        table.first_row, table.place = self.start + 1, f" of the data in {self.reading.title}"
        return table

    def labels(
        self, name: Any, write: Any = as_text, known: Collection[str] | None = None
    ) -> Encoded:
        """Categories, which go by their text.

        `known` are those of a model. It may know the codes of a labelled file, and not the labels.
        """
        reading = self.reading
        labelling = Labelling.of(name, reading._conventions, reading.numbered(name))
        return as_labels(self.columns[name], labelling, self.where(name), write, set(known or ()))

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
            raise DiscrimError(f"{self.where(name)(row)} is {weights[row]}, which is no weight.")
        return weights
