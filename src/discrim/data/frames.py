"""pandas, Polars and Arrow frames as tables, read from their own buffers."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from ..core.status import DiscrimError, listing
from ..core.table import Table, as_matrix, rounding, stand_in


def read_table(X: Any, missing: Literal["raise", "allow"]) -> Table:
    """An array, a frame or nested lists, with the frame's column names if it has any."""
    if isinstance(X, Table):
        return X
    if not isinstance(X, np.ndarray) and hasattr(X, "collect"):
        raise TypeError("X is a lazy frame: collect it first.")
    if isinstance(X, np.ndarray) or not nw.dependencies.is_into_dataframe(X):
        return Table(as_matrix(X), None, missing)
    frame = nw.from_native(X, eager_only=True)
    names = frame.columns
    if not names:
        as_matrix(np.empty((len(frame), 0)))
    if (block := _single_block(X)) is not None:
        return Table(as_matrix(block), names, missing)
    return _table_of([_Column(_pieces(frame.get_column(name))) for name in names], names, missing)


class NamedColumns:
    """A frame, or a mapping of names to columns, from which to pick variables."""

    def __init__(self, data: Any) -> None:
        self._columns: dict[Any, Any]
        if isinstance(data, Mapping):
            self._columns = dict(data)
        elif nw.dependencies.is_into_dataframe(data):
            frame = nw.from_native(data, eager_only=True)
            self._columns = {name: frame.get_column(name).to_native() for name in frame.columns}
        else:
            raise TypeError(f"data must be a data frame or a dict of columns, not {type(data)}.")
        if len({len(column) for column in self._columns.values()}) > 1:
            raise DiscrimError("The columns are not all of one length.")
        self.names = list(self._columns)

    def __getitem__(self, name: Any) -> Any:
        if name not in self._columns:
            raise DiscrimError(
                f"There is no column {name!r} among {listing(map(repr, self.names), 20)}."
            )
        return self._columns[name]

    def _numbers(self, name: Any) -> "_Column":
        column = self[name]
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

    def table(self, names: Sequence[Any]) -> Table:
        """Some columns as a table in which missing values are allowed."""
        return _table_of([self._numbers(name) for name in names], list(names), "allow")


def _single_block(frame: Any) -> NDArray[Any] | None:
    """The matrix behind a pandas frame, if it can be had for nothing."""
    if not nw.dependencies.is_pandas_dataframe(frame):
        return None
    dtype, *others = set(frame.dtypes)
    if others or not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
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
        raise DiscrimError(f"Column {series.name!r} holds {series.dtype}, not numbers.")
    if _has_mask(series):
        return [_Converted(series)]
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
    """A column with nulls, which become NaN in the part that is asked for."""

    def __init__(self, series: nw.Series[Any]) -> None:
        self.series = series

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: Any) -> NDArray[Any]:
        part = self.series[rows]
        return np.asarray((part if part.dtype.is_float() else part.cast(nw.Float64)).to_numpy())


def _parse(series: nw.Series[Any]) -> NDArray[np.float64]:
    cells = np.where(series.is_null().to_numpy(), np.nan, series.to_numpy())
    try:
        return np.asarray(as_matrix(cells[:, None])[:, 0])
    except (DiscrimError, TypeError) as error:
        raise DiscrimError(f"Column {series.name!r} does not hold numbers: {error}") from None


def _table_of(
    columns: list[_Column], names: list[Any], missing: Literal["raise", "allow"]
) -> Table:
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

    def __init__(
        self, columns: list[_Column], names: list[Any], missing: Literal["raise", "allow"]
    ) -> None:
        self._samples = [column.pieces[0][:0] for column in columns]
        shape = columns[0].ends[-1], len(columns)
        super().__init__(stand_in(shape, np.result_type(*self._samples)), names, missing)
        self._columns = columns

    def resolution(self) -> list[float]:
        return [rounding(sample) for sample in self._samples]

    def reads_in_place(self, dtype: Any) -> bool:
        return False

    def read(self, rows: slice, dtype: Any) -> NDArray[Any]:
        count = rows.stop - rows.start
        block = np.empty((self.p, count + 8), dtype)[:, :count]  # the gap spreads the cache's load
        for out, column in zip(block, self._columns, strict=True):
            column.copy_to(out, rows.start)
        return block.T

    def gather(self, rows: NDArray[Any], dtype: Any) -> NDArray[Any]:
        return np.array([column.gather(rows) for column in self._columns], dtype).T
