"""The two steps that every kernel is made of: repack a block, and multiply a tile of it."""

from typing import Any

from numpy.typing import DTypeLike, NDArray

from .jit import CACHE_LINE, aligned_zeros, helper, inlined
from .simd import (
    Lanes,
    Pointer,
    at,
    element_bytes,
    lanes,
    load,
    load_first,
    prefetch,
    store,
    transpose_square,
    zeros,
)

TILE = 4  # accumulators in `multiply`
# Memory is fast enough only with prefetches both while packing and while multiplying. On one
# core, 1,000,000 x 50 took 21 ms with either, 16 ms with both, and 12 ms for a plain read.
_LEAD_BYTES = 16384


@inlined
def multiply(
    a: Pointer,
    a_stride: int,
    b: Pointer,
    b_stride: int,
    depth: int,
    zero: Lanes,
    ahead: Pointer,
    ahead_step: int,
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """`a[:depth, :4].T @ b[:depth, :lanes(zero)]`, held in registers throughout.

    Each step also prefetches a vector from `ahead`, so loading overlaps with multiplying.
    """
    c0 = c1 = c2 = c3 = zero
    for _ in range(depth):
        row = load(b, 0, zero)
        c0 += row * a[0]
        c1 += row * a[1]
        c2 += row * a[2]
        c3 += row * a[3]
        prefetch(ahead, 0, zero)
        a, b, ahead = at(a, a_stride), at(b, b_stride), at(ahead, ahead_step)
    return c0, c1, c2, c3


@inlined
def line_length(pointer: Pointer) -> int:
    """How many elements fill a cache line."""
    return CACHE_LINE // int(element_bytes(pointer))


@helper
def pack(
    source: Pointer, rows: int, columns: int, down: int, across: int, target: Pointer, pitch: int
) -> None:
    """`target[i * pitch + j] = source[i * down + j * across]`, for any strides.

    The target needs room to round both sides up to whole registers; that margin is overwritten.
    """
    width = lanes(source)
    if across == 1:
        for i in range(rows):
            for j in range(0, columns, width):
                prefetch(source, i * down + j + 2 * columns, zeros(source, 1))
                store(target, i * pitch + j, load_first(source, i * down + j, columns - j))
    elif down == 1:
        lead = width + _LEAD_BYTES // (rows * element_bytes(source))
        for j in range(0, columns, width):
            for i in range(0, rows, width):
                corner, to = at(source, j * across + i), at(target, i * pitch + j)
                for t in range(width):
                    prefetch(corner, (t + lead) * across, zeros(source, 1))
                if i + width <= rows and j + width <= columns:  # constants need no masks
                    transpose_square(corner, across, width, width, to, pitch)
                else:
                    transpose_square(corner, across, columns - j, rows - i, to, pitch)
    else:
        for i in range(rows):
            for j in range(columns):
                target[i * pitch + j] = source[i * down + j * across]


def strips(rows: NDArray[Any], height: int, dtype: DTypeLike, padding: float = 0.0) -> NDArray[Any]:
    """Strips x columns x height: `height` rows at a time, transposed, for a kernel to stream."""
    (whole, rest), p = divmod(len(rows), height), rows.shape[1]
    packed = aligned_zeros((whole + bool(rest), p, height), dtype)
    packed[:whole] = rows[: whole * height].reshape(whole, height, p).mT
    packed[whole:] = padding
    packed[whole:, :, :rest] = rows[whole * height :].T
    return packed
