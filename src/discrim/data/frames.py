"""pandas, Polars and Arrow frames as tables, read from their own buffers."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from ..rows.table import Missing, Table, as_matrix, placeholder
from ..runtime.arrays import Array, Floats
from ..runtime.dtypes import rounding
from ..runtime.errors import DiscrimError, listing
from ..runtime.placement import host_argument
from .conventions import Conventions
from .factors import as_arrow, factors_of, is_missing
from .labels import Encoded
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
    return _table_of([_Column(_pieces(frame.get_column(name))) for name in names], names, missing)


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
        self._parsed: dict[Any, _Column] = {}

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

    def _numbers(self, name: Any) -> "_Column":
        if name not in self._parsed:
            self._parsed[name] = self._parse(name)
        return self._parsed[name]

    def _parse(self, name: Any) -> "_Column":
        if isinstance(column := self[name], Encoded):
            raise DiscrimError(f"Column {name!r} holds categories, not numbers.")
        if nw.dependencies.is_pandas_series(column) and _is_numeric(column.dtype):
            return _Column([column.to_numpy()])
        if nw.dependencies.is_into_series(column):
            return _Column(_pieces(nw.from_native(column, series_only=True)))
        try:
            return _Column([as_matrix(np.asanyarray(column)[:, None])[:, 0]])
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
        table = _table_of([self._numbers(name) for name in names], list(names), "drop")
        table.first_row, table.place = self.origin.first_row, self.origin.place
        return table


def stored_index(schema: Any) -> list[str]:
    """The columns of an Arrow schema that were the index of a pandas frame."""
    stored = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in stored if isinstance(name, str)]


def reads_as_number(cell: Any) -> bool:
    try:
        return float(cell) == float(cell)
    except (TypeError, ValueError):
        return False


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


def _pieces(series: nw.Series[Any]) -> list[Any]:
    """A series as NumPy views of its own buffers. Nothing is copied until it is read."""
    if series.dtype in (nw.Object, nw.Decimal) or series.dtype == nw.Unknown:
        return [_parse(series)]
    if not (series.dtype.is_numeric() or series.dtype == nw.Boolean):
        if series.dtype == nw.String and any(map(reads_as_number, series[:20].to_list())):
            _parse(series)  # raises an error that names a cell that is not a number
        raise DiscrimError(f"Column {series.name!r} holds {series.dtype}, not numbers.")
    if _has_mask(series):
        return list(map(_Converted, as_arrow(series).chunks))
    if series.implementation.is_polars() or series.implementation.is_pyarrow():
        native = series.to_native()
        chunks = native.get_chunks() if series.implementation.is_polars() else native.chunks
        return [np.asarray(chunk) for chunk in chunks] or [np.empty(0)]
    return [series.to_numpy()]


class _Column:
    """A column that lies in memory in one or more pieces."""

    def __init__(self, pieces: list[Any]) -> None:
        self.pieces = [
            np.ma.filled(piece.astype(float), np.nan) if np.ma.is_masked(piece) else piece
            for piece in pieces
        ]
        self.ends = list(itertools.accumulate(map(len, self.pieces)))

    def copy_to(self, out: NDArray[Any], start: int) -> None:
        index, done = bisect.bisect_right(self.ends, start), 0
        while done < len(out):
            piece = self.pieces[index]
            first = start + done - (self.ends[index] - len(piece))
            part = piece[first : first + len(out) - done]
            out[done : done + len(part)] = part
            index, done = index + 1, done + len(part)

    def gather(self, rows: NDArray[Any]) -> NDArray[Any]:
        if len(self.pieces) == 1:
            return np.asarray(self.pieces[0][rows])
        owners, values = np.searchsorted(self.ends, rows, side="right"), np.empty(len(rows))
        for index in np.unique(owners):
            piece, mine = self.pieces[index], owners == index
            values[mine] = piece[rows[mine] - (self.ends[index] - len(piece))]
        return values


def _has_mask(series: nw.Series[Any]) -> bool:
    plain = isinstance(getattr(series.to_native(), "dtype", None), np.dtype)
    return not plain and series.null_count() > 0


class _Converted:
    """An Arrow array with nulls, which become NaN in the part that is asked for."""

    def __init__(self, array: Any) -> None:
        self.array, self.is_float = array, str(array.type) in ("float", "double")

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        part = self.array[rows] if isinstance(rows, slice) else self.array.take(rows)
        floats = part if self.is_float else part.cast("float64", safe=False)
        return np.asarray(floats.to_numpy(zero_copy_only=False))


def _parse(series: nw.Series[Any]) -> Floats:
    cells = np.where(series.is_null().to_numpy(), np.nan, series.to_numpy())
    try:
        return np.asarray(as_matrix(cells[:, None])[:, 0])
    except (DiscrimError, TypeError) as error:
        raise DiscrimError(f"Column {series.name!r} does not hold numbers: {error}") from None


def table_of_arrays(arrays: Sequence[NDArray[Any]], names: list[Any], missing: Missing) -> Table:
    return FrameTable([_Column([array]) for array in arrays], names, missing)


def _table_of(columns: list[_Column], names: list[Any], missing: Missing) -> Table:
    """Columns that lie evenly spaced in one buffer, as pandas often keeps them, are a matrix."""
    views = [c.pieces[0] for c in columns if len(c.pieces) == 1 and type(c.pieces[0]) is np.ndarray]
    if len(views) == len(columns) > 1 and views[0].base is not None:
        first, gaps = views[0], set(np.diff([view.ctypes.data for view in views]).tolist())
        layouts = {(id(view.base), view.dtype, view.strides) for view in views}
        if len(gaps) == len(layouts) == 1:
            shape, strides = (len(first), len(views)), (*first.strides, *gaps)
            return Table(as_strided(first, shape, strides, writeable=False), names, missing)
    return FrameTable(columns, names, missing)


class FrameTable(Table):
    """Columns of any mix of dtypes, gathered into a matrix one block at a time."""

    def __init__(self, columns: list[_Column], names: list[Any], missing: Missing) -> None:
        self._samples = [column.pieces[0][:0] for column in columns]
        shape = columns[0].ends[-1], len(columns)
        super().__init__(placeholder(shape, np.result_type(*self._samples)), names, missing)
        self._columns = columns

    def resolution(self) -> list[float]:
        return [rounding(sample) for sample in self._samples]

    def subset(self, rows: Array | None = None, columns: Array | None = None) -> Table:
        part = super().subset(rows, columns)
        if rows is not None or columns is None:
            return part
        part = FrameTable([self._columns[j] for j in columns], list(part.names or ()), self.missing)
        part.first_row, part.place, part.dtype = self.first_row, self.place, self.dtype
        return part

    def reads_in_place(self, dtype: Any) -> bool:
        return False

    def read(self, rows: slice, dtype: Any) -> NDArray[Any]:
        count = rows.stop - rows.start
        block = np.empty((self.p, count + 8), dtype)[:, :count]  # padding avoids cache conflicts
        for out, column in zip(block, self._columns, strict=True):
            column.copy_to(out, rows.start)
        return block.T

    def gather(self, rows: NDArray[Any], dtype: Any) -> NDArray[Any]:
        return np.array([column.gather(rows) for column in self._columns], dtype).T
