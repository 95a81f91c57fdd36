"""Rows of numbers, read a block at a time so that no layout or dtype needs a full copy."""

import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ..runtime.arrays import Array, is_foreign, is_on_another_gpu, namespace, to_device, to_host
from ..runtime.dtypes import rounding, to_indices, widest_float, working_dtype
from ..runtime.errors import DiscrimError, Names, Status
from ..runtime.options import current_options
from ..runtime.parallel import DEVICE_BLOCK_CELLS, blocks, even_ranges, in_order
from ..runtime.tracing import detach, take_rows
from ..runtime.transfers import host_view, may_leave_library

Missing = Literal["raise", "drop"]
Ranges = Mapping[int, Sequence[tuple[float, float]]]  # closed intervals, by column number

_HOST_BLOCK_CELLS = 2**18  # stays in cache between conversion and use


class Table:
    """A matrix of any array library, with what messages need to know about it.

    `missing` says what scoring does with a row that is not finite: "raise", or "drop" it, which
    gives NaN. The default raises on the host, where the check is free, and drops on a device.
    """

    first_row, place = 0, ""  # where a chunk lies, for messages

    def __init__(
        self, data: Any, names: Sequence[Any] | None = None, missing: Missing | None = None
    ) -> None:
        self.data, self.names = data, names
        self.xp = namespace(data)
        self.missing: Missing = missing or ("raise" if self.xp is np else "drop")
        self.n, self.p = data.shape
        self.dtype = working_dtype(data)

    @property
    def like(self) -> Array:
        """An array of the table's library and device."""
        return np.empty(0, self.dtype) if self.xp is np else self.data

    @property
    def holds_floats(self) -> bool:
        """Whether the cells are float32 or float64, as kernels need them."""
        return self.data.dtype in (self.xp.float32, self.dtype)

    def on_host(self, *operands: Any) -> "Table | None":
        """Another library's rows in NumPy, if that needs no copy and loses no derivative."""
        if self.xp is np or not may_leave_library(self.data, operands):
            return None
        # With `gpu` set, a NumPy table would be sent to that device.
        if current_options().gpu is not None or (view := host_view(self.data)) is None:
            return None
        table = Table(view, self.names, self.missing)
        table.first_row, table.place = self.first_row, self.place
        return table

    def resolution(self) -> list[float]:
        """The relative rounding that each column's values have been through."""
        return [rounding(self.data)] * self.p

    def read(self, rows: slice, dtype: Any) -> Array:
        """Some rows in `dtype`, as a view where that is possible. Masked cells become NaN."""
        block = self.data if rows == slice(0, self.n) else self.data[rows, :]
        if self.xp is not np:
            return self.xp.astype(block, dtype, copy=False)
        if isinstance(block, np.ma.MaskedArray):
            return np.ma.filled(block.astype(dtype), np.nan)
        block = np.asarray(block, dtype)
        return block if block.flags.aligned else block.copy()

    def read_all(self, dtype: Any = None) -> Array:
        return self.read(slice(0, self.n), self.dtype if dtype is None else dtype)

    def joined(self, later: Sequence["Table"]) -> "Table":
        """These rows and those of some more tables, in one matrix on the host."""
        parts = [to_host(table.read_all()) for table in (self, *later)]
        return Table(np.concatenate(parts) if later else parts[0], self.names, self.missing)

    def gather(self, rows: Array, dtype: Any) -> Array:
        """The rows with these numbers, from a table on the host."""
        return Table(take_rows(self.data, rows)).read_all(dtype)

    def span(self, rows: slice, dtype: Any) -> "Table":
        """Consecutive rows, converted to `dtype` as they are read. NaN is allowed in them."""
        if self.xp is not np:
            table = Table(self.read(rows, self.data.dtype), None, "drop")
            table.dtype = dtype
            return table
        if self.reads_in_place(dtype):
            # Narrow floats stay as they are stored, which is how a table knows their rounding.
            stored = self.data.dtype if dtype == self.dtype else dtype
            return Table(self.read(rows, stored), None, "drop")
        return _Span(self, rows, dtype)

    def spans(self, width: int) -> list[slice]:
        """Pieces to take by `span`, for work that holds `width` cells a row and no copy of X."""
        if self.xp is not np:
            return blocks(slice(0, self.n), DEVICE_BLOCK_CELLS // width)
        return even_ranges(self.n, 2 * self.n * max(width, self.p / 8) / _HOST_BLOCK_CELLS)

    def subset(self, rows: Array | None = None, columns: Array | None = None) -> "Table":
        """Some rows and columns, by number. On the host they are gathered only as they are read."""
        if self.xp is np:
            return _Subset(self, rows, columns)
        data = self.data
        for axis, chosen in enumerate((rows, columns)):
            if chosen is not None:
                data = self.xp.take(data, to_indices(chosen, data), axis=axis)
        return Table(data, None, self.missing)

    def to_traced(self, traced: Array) -> "Table":
        """Host rows as a constant in a traced computation, provided that it can hold them."""
        rows, xp = self.read_all(), namespace(traced)
        if self.dtype == np.float64 and widest_float(traced) == xp.float32:
            size, spread = np.abs(rows).max(axis=0, initial=0), np.ptp(rows, axis=0)
            if (lost := (spread > 0) & (spread < size * 2.0**-12)).any():
                raise DiscrimError(
                    f"With JAX's 64-bit mode off, {Names(self.names).columns_where(lost)} would "
                    "lose most of their digits. Subtract the means first, or turn it on.",
                    Status.OUT_OF_RANGE,
                )
        return Table(xp.asarray(rows), self.names)

    def reads_in_place(self, dtype: Any) -> bool:
        """Whether `read` copies nothing. A subclass keeps its rows elsewhere, so it copies."""
        data = self.data
        plain = isinstance(data, np.ndarray) and not isinstance(data, np.ma.MaskedArray)
        return type(self) is Table and plain and data.dtype == dtype and data.flags.aligned

    def blocks(self, rows: slice | None = None, width: int = 0) -> list[slice]:
        """Pieces of `rows` small enough to copy, at `width` working cells a row or more."""
        cells = _HOST_BLOCK_CELLS if self.xp is np else DEVICE_BLOCK_CELLS
        return blocks(rows or slice(0, self.n), cells // max(self.p, width))

    def complete_rows(self) -> Array:
        """Which rows hold no NaN."""

        def incomplete(rows: slice) -> Array:
            return self.xp.any(self.xp.isnan(self.read(rows, self.dtype)), axis=1)

        each = (
            in_order(incomplete, self.blocks()) if self.xp is np else map(incomplete, self.blocks())
        )
        return ~self.xp.concat(list(each))

    def row_name(self, row: int) -> str:
        return f"row {self.first_row + row}{self.place}"

    def refuse_bad_cell(self, among: Array | None = None, gaps_allowed: bool = False) -> None:
        """Raise for the first NaN or infinity in the rows that `among` marks, if there is one."""
        xp = self.xp
        for rows in self.blocks():
            block = detach(self.read(rows, self.dtype))
            bad = xp.isinf(block) if gaps_allowed else ~xp.isfinite(block)
            if among is not None:
                bad = bad & to_device(among[rows], block, xp.bool)[:, None]
            if xp.any(bad):
                row, column = map(int, np.argwhere(to_host(bad))[0])
                value = "a missing value (NaN)" if xp.isnan(block[row, column]) else "an infinity"
                place = f"{self.row_name(rows.start + row)}, {Names(self.names).column(column)}"
                raise DiscrimError(f"X has {value} in {place}.", Status.NOT_FINITE)


class _Span(Table):
    def __init__(self, whole: Table, rows: slice, dtype: Any) -> None:
        super().__init__(placeholder((rows.stop - rows.start, whole.p), dtype), None, "drop")
        self._whole, self._start = whole, rows.start

    def resolution(self) -> list[float]:
        return self._whole.resolution()

    def read(self, rows: slice, dtype: Any) -> Array:
        return self._whole.read(slice(self._start + rows.start, self._start + rows.stop), dtype)

    def gather(self, rows: Array, dtype: Any) -> Array:
        return self._whole.gather(self._start + rows, dtype)

    def blocks(self, rows: slice | None = None, width: int = 0) -> list[slice]:
        return self._whole.blocks(rows or slice(0, self.n), width)


class _Subset(Table):
    def __init__(self, whole: Table, rows: Array | None, columns: Array | None) -> None:
        self._whole, self._rows = whole, rows
        self._columns = slice(None) if columns is None else columns
        shape = whole.n if rows is None else len(rows), whole.p if columns is None else len(columns)
        names = whole.names if columns is None else Names(whole.names).of_columns(columns).columns
        super().__init__(placeholder(shape, whole.dtype), names, whole.missing)

    def row_name(self, row: int) -> str:
        return self._whole.row_name(row) if self._rows is None else super().row_name(row)

    def resolution(self) -> list[float]:
        return list(np.array(self._whole.resolution())[self._columns])

    def read(self, rows: slice, dtype: Any) -> Array:
        if self._rows is None:
            return self._whole.read(rows, dtype)[:, self._columns]
        return self._whole.gather(self._rows[rows], dtype)[:, self._columns]

    def gather(self, rows: Array, dtype: Any) -> Array:
        rows = rows if self._rows is None else self._rows[rows]
        return self._whole.gather(rows, dtype)[:, self._columns]

    def blocks(self, rows: slice | None = None, width: int = 0) -> list[slice]:
        return super().blocks(rows, max(width, self._whole.p))


class _Changed(Table):
    """A host table whose blocks are changed as they are read."""

    def __init__(self, whole: Table, names: Any, p: int, change: Callable[[Array], Array]) -> None:
        super().__init__(placeholder((whole.n, p), whole.dtype), names, whole.missing)
        self._whole, self._change = whole, change
        self.first_row, self.place = whole.first_row, whole.place

    def read(self, rows: slice, dtype: Any) -> Array:
        return self._change(self._whole.read(rows, dtype))

    def gather(self, rows: Array, dtype: Any) -> Array:
        return self._change(self._whole.gather(rows, dtype))


def missing_bounds(ranges: Ranges, p: int) -> list[Array]:
    """The first range of each column, then the second and so on. Each is [lows, highs]."""
    by_column = (ranges.get(j, ()) for j in range(p))
    return [np.array(x).T for x in itertools.zip_longest(*by_column, fillvalue=(np.inf, -np.inf))]


def with_missing(table: Table, ranges: Ranges) -> Table:
    """With NaN for the values that are codes for "missing"."""
    if not ranges:
        return table
    xp = table.xp

    def change(block: Array) -> Array:
        for bounds in missing_bounds(ranges, table.p):
            lows, highs = (to_device(each, block) for each in bounds)
            block = xp.where((block >= lows) & (block <= highs), xp.nan, block)
        return block

    if xp is np:
        return _Changed(table, table.names, table.p, change)
    return Table(change(table.read_all()), table.names, table.missing)


def padded(table: Table, places: Sequence[int], width: int, names: Sequence[Any] | None) -> Table:
    """A host table's columns at these places among `width` columns, with 0 in the others."""

    def change(block: Array) -> Array:
        wide = np.zeros((len(block), width), block.dtype)
        wide[:, list(places)] = block
        return wide

    return table if len(places) == width else _Changed(table, names, width, change)


def placeholder(shape: tuple[int, int], dtype: Any) -> Array:
    """An array that takes no memory, for a table that keeps its data elsewhere."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def as_table(X: Any) -> Table:
    return X if isinstance(X, Table) else Table(as_matrix(X))


def as_matrix(X: Any) -> Array:
    """X as a real two-dimensional array, without a copy if it is one."""
    if hasattr(X, "toarray"):
        raise TypeError("Sparse input is not supported: use X.toarray().")
    if not is_foreign(X):
        X = np.asanyarray(X)
        if X.dtype.kind in "OUS":
            X = _parse_numbers(X)
        if X.dtype.kind not in "biuf":
            kind = "Complex data not supported" if X.dtype.kind == "c" else "X must hold numbers"
            raise DiscrimError(f"{kind}: its dtype is {X.dtype}.")
    elif namespace(X).isdtype(X.dtype, "complex floating"):
        raise DiscrimError("Complex data not supported.")
    elif is_on_another_gpu(X):
        raise DiscrimError("X is not on CuPy's current device: call this under `with X.device:`.")
    if X.ndim != 2:
        raise DiscrimError(
            f"X must have rows and columns, but its shape is {tuple(X.shape)}. Reshape your data: "
            "X.reshape(-1, 1) for a single column, X.reshape(1, -1) for a single row."
        )
    if X.shape[1] == 0:
        shape = tuple(X.shape)
        raise DiscrimError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    return X


def _parse_numbers(cells: Array) -> Array:
    try:
        return cells.astype(np.float64)
    except (ValueError, TypeError):
        numbers = np.empty(cells.shape)
    missing = getattr(sys.modules.get("pandas"), "NA", None)
    for place, cell in np.ndenumerate(cells):
        try:
            numbers[place] = np.nan if cell is missing else cell
        except ValueError:
            where = "row {}, column {}".format(*place) if cells.ndim == 2 else f"cell {place}"
            raise DiscrimError(f"X must hold numbers, but {where} is {str(cell)!r}.") from None
    return numbers
