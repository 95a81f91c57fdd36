"""A table in a file, with what is needed to read it."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.status import DiscrimError
from .atomic import PathLike
from .labels import as_text

if TYPE_CHECKING:
    from .files.reading import Reading


class Conventions(NamedTuple):
    """What the cells of a file mean. A model keeps this, to read the next file in the same way.

    It holds only values that JSON can hold. The keys are names of columns.
    """

    na: Sequence[str] | None = None  # as in `File`
    value_labels: Mapping[str, Mapping[str, str]] = {}  # each code, as text, to its label
    missing_ranges: Mapping[str, Sequence[Sequence[float]]] = {}  # each is [low, high]
    missing_texts: Mapping[str, Sequence[str]] = {}  # the missing codes of text columns

    def numeric_gaps(self, column: Any, decimal: str | None = None) -> list[tuple[float, float]]:
        """The closed ranges of numbers that mean "missing" in a column."""
        ranges = [(low, high) for low, high in self.missing_ranges.get(as_text(column), ())]
        for code in self.na or ():
            with contextlib.suppress(ValueError):
                number = float(code.replace(decimal or ".", "."))
                ranges.append((number, number))
        return ranges

    def text_gaps(self, column: Any) -> list[str]:
        """The cells that mean "missing" in a column, as they are written."""
        return [*(self.na or ()), *self.missing_texts.get(as_text(column), ())]

    def of_columns(self, names: Sequence[Any]) -> "Conventions":
        wanted = list(map(as_text, names))

        def chosen(by_column: Mapping[str, Any]) -> dict[str, Any]:
            return {name: by_column[name] for name in wanted if by_column.get(name)}

        return Conventions(
            None if self.na is None else list(self.na),
            chosen(self.value_labels),
            chosen(self.missing_ranges),
            chosen(self.missing_texts),
        )

    def adding(self, other: "Conventions") -> "Conventions":
        """With the missing codes of both. A column keeps its own labels, if it has any."""
        unset = self.na is None and other.na is None
        return Conventions(
            None if unset else _union(self.na or (), other.na or ()),
            {**other.value_labels, **self.value_labels},
            _unions(self.missing_ranges, other.missing_ranges),
            _unions(self.missing_texts, other.missing_texts),
        )


def _union(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return [*first, *(item for item in second if item not in first)]


def _unions(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {key: _union(first.get(key, ()), second.get(key, ())) for key in {**first, **second}}


@dataclass(frozen=True)
class File:
    """A table in a file. Wherever this is taken, so is a plain path.

    The extension gives the format: Parquet (or a folder of it), Excel, SPSS, SAS or Stata. Anything
    else is read as delimited text, which may be compressed.

    Parameters
    ----------
    variables
        The columns to use. By default, every numeric one that has no other role, and does not
        number the rows.
    categorical
        Columns whose values are categories, though they may look like numbers.
    encoding
        Of text that is not UTF-8, such as "cp1252", "cp1251" or "gb18030".
    delimiter, decimal
        By default they are found from the first rows. The delimiter " " also reads columns that
        are aligned by runs of spaces.
    skip
        How many rows stand above the header. By default, title rows are recognized.
    sheet
        The name of a workbook's sheet. By default, the first visible one that holds a table.
    na
        Cells that mean "missing", such as "?" or "-99", besides the empty one. In numeric columns
        NA, N/A, NaN, null and a lone point always do.
    """

    path: PathLike
    variables: Sequence[str] | None = None
    _: KW_ONLY
    categorical: Sequence[str] = ()
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    skip: int | None = None
    sheet: str | None = None
    na: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name in "variables", "categorical", "na":
            if (given := getattr(self, name)) is not None:
                values = [given] if isinstance(given, str | int | float) else given
                object.__setattr__(self, name, tuple(map(str, values)))
        if self.decimal not in (None, ".", ","):
            raise DiscrimError(f'decimal must be "." or ","; got {self.decimal!r}.')
        if self.delimiter is not None and len(self.delimiter.encode()) != 1:
            raise DiscrimError(f"delimiter must be one plain character; got {self.delimiter!r}.")
        if self.skip is not None and self.skip < 0:
            raise DiscrimError(f"skip must be 0 or more; got {self.skip}.")

    def open(self, remembered: Conventions | None = None) -> "Reading":
        """`remembered` says how the file that a model was fitted to was read."""
        from .files.reading import Reading  # Arrow loads only when there is a file to read

        return Reading(self, remembered)


def is_file(X: Any) -> bool:
    return isinstance(X, File | str | os.PathLike)


def as_file(X: File | PathLike) -> File:
    return X if isinstance(X, File) else File(X)
