"""The columns of a frame as a table, read from their own buffers."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from ..rows.table import Missing, Table, as_matrix, placeholder
from ..runtime.arrays import Array, Floats
from ..runtime.dtypes import rounding
from ..runtime.errors import DiscrimError
from .factors import as_arrow
from .texts import reads_as_number


def pieces_of(series: nw.Series[Any]) -> list[Any]:
    """A series as NumPy views of its own buffers. Nothing is copied until it is read."""
    if series.dtype in (nw.Object, nw.Decimal, nw.Unknown) or _is_mistaken_for_text(series):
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


def _is_mistaken_for_text(series: nw.Series[Any]) -> bool:
    """narwhals takes a pandas column of objects for text if its first 100 cells are missing."""
    if series.dtype != nw.String or str(getattr(series.to_native(), "dtype", "")) != "object":
        return False
    return bool(series[:100].is_null().all()) and not any(
        isinstance(cell, str) for cell in series.drop_nulls()[:1].to_list()
    )


class NumberColumn:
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
    cells = np.where(series.is_null().to_numpy(), np.nan, series.to_numpy().astype(object))
    try:
        return np.asarray(as_matrix(cells[:, None])[:, 0])
    except (DiscrimError, TypeError) as error:
        raise DiscrimError(f"Column {series.name!r} does not hold numbers: {error}") from None


def table_of_arrays(arrays: Sequence[NDArray[Any]], names: list[Any], missing: Missing) -> Table:
    return FrameTable([NumberColumn([array]) for array in arrays], names, missing)


def table_of_columns(columns: list[NumberColumn], names: list[Any], missing: Missing) -> Table:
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

    def __init__(self, columns: list[NumberColumn], names: list[Any], missing: Missing) -> None:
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
