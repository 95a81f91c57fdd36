"""pandas, Polars and Arrow frames: as tables, and as columns to pick by name."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ..rows.table import Missing, Table, as_matrix
from ..runtime.arrays import Floats
from ..runtime.errors import DiscrimError, listing
from ..runtime.placement import host_argument
from .conventions import Conventions
from .factors import factors_of, is_missing
from .frame_table import NumberColumn, pieces_of, table_of_columns
from .labels import Encoded
from .texts import reads_as_number
from .unread import NamedMatrix, Unread, UnreadArray


def read_table(X: Any, missing: Missing) -> Table:
    """An array, a frame or nested lists, with the frame's column names if it has any."""
    if isinstance(X, Table):
        return X
    if isinstance(X, UnreadArray):
        return X.table(missing)
    if isinstance(X, NamedMatrix):
        return Table(as_matrix(np.asarray(X)), X.names, missing)
    if type(X) in (NamedColumns, dict):
        return named_table(X := NamedColumns(X), X.variables or X.names, missing)
    if (block := _single_block(X)) is not None:
        return Table(block, list(X.columns), missing)
    if not isinstance(X, np.ndarray) and hasattr(type(X), "collect"):
        raise TypeError("X is a lazy frame that cannot be streamed here: collect it first.")
    if isinstance(X, np.ndarray) or not nw.dependencies.is_into_dataframe(X):
        return Table(as_matrix(X), None, missing)
    frame = nw.from_native(X, eager_only=True)
    names = frame.columns
    if not names:
        as_matrix(np.empty((len(frame), 0)))
    return table_of_columns(
        [NumberColumn(pieces_of(frame.get_column(name))) for name in names], names, missing
    )


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def column_names(X: Any) -> Sequence[Any] | None:
    if type(X) is np.ndarray:
        return None
    if type(X) is dict:
        return list(X)
    if isinstance(X, Table | NamedColumns | NamedMatrix | Unread):
        return X.names
    if nw.dependencies.is_pyarrow_table(X):
        return list(X.column_names)
    return list(X.columns) if nw.dependencies.is_into_dataframe(X) else None


def named_table(X: Any, names: Sequence[Any], missing: Missing) -> Table:
    """Some columns of a frame, or of a table that has names."""
    if isinstance(X := read_table(X, missing) if isinstance(X, NamedMatrix | Unread) else X, Table):
        places = {name: j for j, name in enumerate(X.names or ())}
        return X.subset(columns=np.array([places[name] for name in names]))
    table = NamedColumns(X).table(names)
    table.missing = missing
    return table


class Origin(NamedTuple):
    """Where some columns were read. The defaults are those of a frame."""

    first_row: int = 0  # the number that messages give it
    place: str = ""  # what follows a row number in messages
    conventions: Conventions | None = None
    orders: Mapping[str, list[str]] = {}  # the categories of the columns whose type ordered them


class NamedColumns:
    """A frame, or a mapping of names to columns, from which to pick variables.

    As in a `File`, `variables` are those to use, if they have been picked already.
    Columns that are on a device are copied to the host.
    """

    def __init__(self, data: Any, origin: Origin | None = None) -> None:
        self._columns: dict[Any, Any]
        self.variables: list[Any] | None = None
        self.row_labels: list[str] = []
        self.has_names = True  # False for the columns of an array
        if isinstance(data, NamedColumns):
            self._columns, origin = data._columns, origin or data.origin
            self.variables, self.row_labels = data.variables, data.row_labels
            self.has_names = data.has_names
        elif isinstance(data, Mapping):
            self._columns = host_argument(dict(data))
        elif nw.dependencies.is_pandas_dataframe(data) and data.columns.is_unique:
            self._columns = dict(data.items())  # narwhals would take several times as long
        elif nw.dependencies.is_into_dataframe(data):
            frame = nw.from_native(data, eager_only=True)
            self._columns = {name: frame.get_column(name).to_native() for name in frame.columns}
        else:
            raise TypeError(f"data must be a data frame, a file or a dict, not {type(data)}.")
        lengths = {len(x.codes if isinstance(x, Encoded) else x) for x in self._columns.values()}
        if len(lengths) > 1:
            raise DiscrimError("The columns are not all of one length.")
        self.names = list(self._columns)
        self.origin: Origin = origin or Origin()
        if nw.dependencies.is_pyarrow_table(data):
            self.row_labels = stored_index(data.schema)
        self.shape = max(lengths, default=0), len(self.names)
        self._parsed: dict[Any, NumberColumn] = {}

    @staticmethod
    def can_hold(data: Any) -> bool:
        return type(data) in (NamedColumns, dict) or nw.dependencies.is_into_dataframe(data)

    def replacing(self, changed: Mapping[Any, Any]) -> "NamedColumns":
        return self._holding(self._columns | dict(changed), self.origin) if changed else self

    def _holding(self, columns: dict[Any, Any], origin: Origin | None) -> "NamedColumns":
        frame = NamedColumns(columns, origin)
        frame.has_names = self.has_names
        return frame

    def subset(self, rows: NDArray[Any]) -> "NamedColumns":
        """Some rows, where every column is an array or encoded."""
        columns = self._columns.values()
        parts = (x.subset(rows) if isinstance(x, Encoded) else x[rows] for x in columns)
        return self._holding(dict(zip(self.names, parts, strict=True)), None)

    def __getitem__(self, name: Any) -> Any:
        if name not in self._columns:
            names = listing(map(repr, self.names), 20)
            raise DiscrimError(f"There is no column {name!r} among {names}.")
        return self._columns[name]

    def _numbers(self, name: Any) -> "NumberColumn":
        if name not in self._parsed:
            self._parsed[name] = self._parse(name)
        return self._parsed[name]

    def _parse(self, name: Any) -> "NumberColumn":
        if isinstance(column := self[name], Encoded):
            raise DiscrimError(f"Column {name!r} holds categories, not numbers.")
        if nw.dependencies.is_pandas_series(column) and _is_numeric(column.dtype):
            return NumberColumn([column.to_numpy()])
        if nw.dependencies.is_into_series(column):
            return NumberColumn(pieces_of(nw.from_native(column, series_only=True)))
        try:
            return NumberColumn([as_matrix(np.asanyarray(column)[:, None])[:, 0]])
        except DiscrimError as error:
            raise DiscrimError(f"Column {name!r} does not hold numbers: {error}") from None

    def holds_numbers(self, name: Any) -> bool:
        try:
            self._numbers(name)
        except DiscrimError:
            return False
        return True

    def numbers(self, name: Any, count: int | None = None) -> Floats:
        """A column, or its first `count` values."""
        values = np.empty(min(count or self.shape[0], self.shape[0]))
        self._numbers(name).copy_to(values, 0)
        return values

    def holds_categories(self, name: Any) -> bool:
        """Whether it is of a categorical type, or text in which nothing looks like a number."""
        if self.is_declared_categorical(name):
            return True
        if self.holds_numbers(name):
            return False
        cells = np.asarray(self[name][:1000], object).tolist()
        return not any(map(reads_as_number, cells)) and any(isinstance(x, str) for x in cells)

    def is_declared_categorical(self, name: Any) -> bool:
        if not nw.dependencies.is_into_series(column := self[name]):
            return isinstance(column, Encoded)
        return nw.from_native(column, series_only=True).dtype in (nw.Categorical, nw.Enum)

    def starts_with_numbers(self, name: Any) -> bool:
        """A quick test, for a column of floats or integers with a value in its first rows."""
        return (
            _is_numeric(getattr(self[name], "dtype", None))
            and not np.isnan(self.numbers(name, 100)).all()
        )

    def first_filled(self, name: Any, count: int) -> tuple[list[Any], int]:
        """The distinct cells that are not missing or blank, and how many rows have one.

        They are from the top of a column: `count` rows, or more if most of those are empty.
        """
        if isinstance(column := self[name], Encoded):
            return column.classes.tolist()[:count], self.shape[0] - column.n_missing
        factorize, stop = factors_of(column), count
        while True:
            distinct, places = factorize(slice(0, stop))
            filled = ~is_missing(distinct)
            if distinct.dtype.kind in "OU":
                filled &= np.array([str(x).strip() != "" for x in distinct.tolist()], bool)
            rows = int(np.append(filled, False)[places].sum())
            if 2 * rows >= count or stop >= self.shape[0] or (rows and stop > 2**18):
                return distinct[filled].tolist(), rows
            stop *= 8

    def order_of(self, name: Any) -> list[Any] | None:
        """The categories of a column whose type orders them."""
        if isinstance(column := self[name], Encoded) or not nw.dependencies.is_into_series(column):
            return self.origin.orders.get(name)
        kind = nw.from_native(column, series_only=True).dtype
        return list(kind.categories) if isinstance(kind, nw.Enum) else None

    def table(self, names: Sequence[Any]) -> Table:
        """Some columns as a table in which missing values are allowed."""
        table = table_of_columns([self._numbers(name) for name in names], list(names), "drop")
        table.first_row, table.place = self.origin.first_row, self.origin.place
        return table


def stored_index(schema: Any) -> list[str]:
    """The columns of an Arrow schema that were the index of a pandas frame."""
    stored = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in stored if isinstance(name, str)]


def _is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _single_block(frame: Any) -> NDArray[Any] | None:
    """The matrix of a frame of one type, if getting it needs no large copy."""
    if type(frame) is np.ndarray:
        return None
    if nw.dependencies.is_polars_dataframe(frame):
        kinds = set(frame.dtypes) if frame.height * frame.width <= 2**16 else set()
        return frame.to_numpy() if len(kinds) == 1 and kinds.pop().is_float() else None
    if not nw.dependencies.is_pandas_dataframe(frame) or not frame.columns.is_unique:
        return None
    dtype, *others = set(frame.dtypes) or [None]
    if others or not _is_numeric(dtype):
        return None
    small = frame.size <= 2**16
    if small or np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1].to_numpy()):
        return np.asarray(frame.to_numpy())
    return None
