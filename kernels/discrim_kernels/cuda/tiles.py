"""Rows between global memory and a tile in shared memory.

Neighbouring threads use neighbouring addresses. Row i of a tile starts at `i * pitch`; an odd pitch
puts a warp's rows in different banks.
"""

import functools
from typing import Any

from numba import int32, int64, uint32, uint64

from .launch import WARP, cuda, device_function


@device_function
def thread() -> tuple[int, int]:
    """This thread's number in its block, and how many there are."""
    return int64(uint32(cuda.threadIdx.x)), int64(uint32(cuda.blockDim.x))


@device_function
def block(count: int) -> tuple[int, int]:
    """This block's number, divided by `count`, and the remainder."""
    number = uint32(cuda.blockIdx.x)
    return int64(number // uint32(count)), int64(number % uint32(count))


@device_function
def _place_in_warp(length: int) -> tuple[int, int, int, int]:
    """This thread's start and step along a run of adjacent cells, and then across the runs."""
    (me, threads), bits = thread(), 0
    while 1 << bits < min(length, WARP):
        bits += 1
    return me & (1 << bits) - 1, 1 << bits, me >> bits, threads >> bits


@device_function
def _row_by_row(i: int, j: int, pitch: int) -> int:
    return i * pitch + j


@functools.cache
def loader(
    real: Any,
    batch: int,
    row_major: bool = True,
    listed: bool = False,
    centred: bool = False,
    place: Any = _row_by_row,
) -> Any:
    """A thread starts a `batch` of loads before it waits for the first. Each needs registers.

    `place(i, j, pitch)` is where a cell goes in the tile.
    """

    def load(X: Any, rows: Any, start: int, shape: Any, origin: Any, tile: Any, pitch: int) -> None:
        """A tile of this shape, from row `start` of X on or, if `listed`, of the `rows`."""
        cells, first, down, across = X
        runs, length = shape if row_major else (shape[1], shape[0])
        cell, lanes, first_run, step = _place_in_warp(length)
        values = cuda.local.array(batch, real)
        while cell < length:
            run, shift = first_run, origin[uint64(cell)] if centred and row_major else real(0)
            while run < runs:
                left = int32(runs - run)
                for b in range(batch):
                    i, j = (run + b * step, cell) if row_major else (cell, run + b * step)
                    if int32(b * step) < left:
                        row = rows[uint64(start + i)] if listed else start + i
                        values[b] = cells[uint64(first + row * down + j * across)]
                for b in range(batch):
                    i, j = (run + b * step, cell) if row_major else (cell, run + b * step)
                    if int32(b * step) < left:
                        shift = origin[uint64(j)] if centred and not row_major else shift
                        tile[uint64(place(i, j, pitch))] = values[b] - shift
                run += batch * step
            cell += lanes

    return device_function(load)


@device_function
def store(tile: Any, pitch: int, shape: Any, out: Any, start: int) -> None:
    """A tile of this shape into `out`, from row `start` on."""
    cells, first, down, across = out
    first_column, lanes, i, step = _place_in_warp(shape[1])
    while i < shape[0]:
        j = first_column
        while j < shape[1]:
            cells[uint64(first + (start + i) * down + j * across)] = tile[uint64(i * pitch + j)]
            j += lanes
        i += step


@device_function
def clear(tile: Any, count: int) -> None:
    cell, threads = thread()
    while cell < count:
        tile[uint64(cell)] = 0
        cell += threads


@device_function
def rows_of_part(bounds: Any, part: int, n: int) -> tuple[int, int]:
    """Part i runs from `bounds[i]` to `bounds[i + 1]`. With no bounds, there is one part."""
    return (bounds[part], bounds[part + 1]) if len(bounds) else (0, n)
