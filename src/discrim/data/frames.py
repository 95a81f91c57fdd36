"""pandas, Polars and Arrow frames as tables, read from their own buffers."""

import bisect
import itertools
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ..core.status import DiscrimError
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
    return FrameTable([_Column(frame.get_column(name)) for name in names], names, missing)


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


class _Column:
    """A column as the NumPy views of its pieces. Nothing is copied until it is read."""

    def __init__(self, series: nw.Series[Any]) -> None:
        native = series.to_native()
        self.pieces: list[Any]
        if series.dtype in (nw.Object, nw.Decimal) or series.dtype == nw.Unknown:
            self.pieces = [_parse(series)]
        elif not (series.dtype.is_numeric() or series.dtype == nw.Boolean):
            raise DiscrimError(f"Column {series.name!r} holds {series.dtype}, not numbers.")
        elif _has_mask(series):
            self.pieces = [_Converted(series)]
        elif series.implementation.is_polars() or series.implementation.is_pyarrow():
            chunks = native.get_chunks() if series.implementation.is_polars() else native.chunks
            self.pieces = [np.asarray(chunk) for chunk in chunks] or [np.empty(0)]
        else:
            self.pieces = [series.to_numpy()]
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
