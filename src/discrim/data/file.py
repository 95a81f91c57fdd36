"""A table in a file, with what is needed to read it."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

from ..runtime.errors import DiscrimError
from .atomic import PathLike
from .query import Query, query_kind


@dataclass(frozen=True)
class File:
    """A table in a file. Every function that accepts a `File` also accepts a plain path.

    The extension gives the format: Parquet (or a folder of it), Excel, SPSS, SAS or Stata. Anything
    else is read as delimited text, which may be compressed. A query may take the place of the
    path: a Polars lazy frame, a DuckDB relation, an ADBC cursor, or an Arrow dataset or stream.

    Parameters
    ----------
    variables
        The columns to use. By default, every numeric one that has no other role, and does not
        number the rows.
    categorical
        Columns whose values are categories, even if they look like numbers.
    encoding
        The encoding of text that is not UTF-8, such as "cp1252", "cp1251" or "gb18030".
    delimiter, decimal
        By default they are found from the first rows. The delimiter " " also reads columns that
        are aligned by runs of spaces.
    skip
        How many rows are above the header. By default, title rows are recognized.
    sheet
        The name of a workbook's sheet. By default, the first visible one that holds a table.
    na
        Cells that mean "missing", such as "?" or "-99", besides the empty one. In numeric columns
        NA, N/A, NaN, null and "." always mean missing.
    """

    path: PathLike | Any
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
            raise DiscrimError(f"delimiter must be one ASCII character; got {self.delimiter!r}.")
        if self.skip is not None and self.skip < 0:
            raise DiscrimError(f"skip must be 0 or more; got {self.skip}.")


def is_file(X: Any) -> bool:
    """Queries and Arrow streams count as files."""
    cls: type = type(X)
    return isinstance(X, (File, str, os.PathLike)) or query_kind(cls) is not None


def with_variables(X: Any, variables: Sequence[Any] | None) -> File:
    """The file with these variables; with its own if they are None."""
    file = X if isinstance(X, File) else File(X)
    return file if variables is None else replace(file, variables=variables)


def as_file(
    X: Any, variables: Sequence[Any] | None = None, roles: Sequence[Any] | None = None
) -> File:
    """A file that gives the same rows whenever it is opened, even if X is a query.

    `roles` are all the columns that will be read besides the variables, such as the group. If both
    are known, a query is asked for only those.
    """
    file = with_variables(X, variables)
    cls: type = type(file.path)
    if (kind := query_kind(cls)) is None:
        return file
    needed = None
    if file.variables is not None and roles is not None:
        needed = [*file.variables, *file.categorical, *(x for x in roles if x is not None)]
    return replace(file, path=Query(file.path, kind, needed))


def title_of(file: File) -> str:
    """What messages call it."""
    return file.path.kind.value if isinstance(file.path, Query) else Path(file.path).name
