"""Rows to class means and centred cross-products, in one pass.

Welford's update turns each row x of weight w, joining a class of weight n and mean m, into
z = sqrt(n w / (n + w)) (x - m). The sum of z z' is exactly the centred cross-product, so nothing
is subtracted afterwards, whatever the order or the origin of the rows. The z are stored in a panel
that stays in cache (one panel for each matrix of cross-products); a full panel is multiplied by
itself in the working precision and added to a float64 lower triangle.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from .jit import CACHE_LINE, aligned_zeros, helper, inlined, kernel, reads, round_up, writes
from .simd import (
    REGISTER_BYTES,
    WIDEST,
    Lanes,
    Pointer,
    address,
    at,
    element_bytes,
    lanes,
    load,
    load_first,
    store,
    widen,
    zeros,
)
from .tiles import TILE, line_length, multiply, pack

_STAGED_ROWS = 512  # rows repacked at a time when X is not row-major
_PANEL_BYTES = 2**23  # for all panels together


@inlined
def _add_tile(
    panel: Pointer,
    pitch: int,
    depth: int,
    i: int,
    j: int,
    products: Pointer,
    zero: Lanes,
    ahead: Pointer,
    step: int,
) -> None:
    c0, c1, c2, c3 = multiply(at(panel, i), pitch, at(panel, j), pitch, depth, zero, ahead, step)
    corner, wide = at(products, i * pitch + j), widen(zero)
    store(corner, 0, load(corner, 0, wide) + widen(c0))
    store(corner, pitch, load(corner, pitch, wide) + widen(c1))
    store(corner, 2 * pitch, load(corner, 2 * pitch, wide) + widen(c2))
    store(corner, 3 * pitch, load(corner, 3 * pitch, wide) + widen(c3))


@helper
def _add_panel(
    panel: Pointer, pitch: int, depth: int, p: int, products: Pointer, ahead: Pointer, due: int
) -> None:
    """Add `panel.T @ panel` to a lower triangle, and prefetch `due` elements from `ahead`."""
    width = lanes(panel)
    for j in range(0, p, WIDEST * width):
        for i in range(j, p, TILE):
            step = line_length(panel) if due > 0 else 0
            registers = min((i + TILE - 1 - j) // width + 1, WIDEST)  # up to the diagonal
            if registers == WIDEST:
                _add_tile(panel, pitch, depth, i, j, products, zeros(panel, WIDEST), ahead, step)
            elif registers == 3:
                _add_tile(panel, pitch, depth, i, j, products, zeros(panel, 3), ahead, step)
            elif registers == 2:
                _add_tile(panel, pitch, depth, i, j, products, zeros(panel, 2), ahead, step)
            else:
                _add_tile(panel, pitch, depth, i, j, products, zeros(panel, 1), ahead, step)
            ahead, due = at(ahead, step * depth), due - step * depth


@inlined
def _move_anchor(anchor: Pointer, offset: Pointer, p: int) -> None:
    """Put the anchor on the mean, so that the offset and its rounding error stay small."""
    zero = zeros(anchor, 1)
    for j in range(0, p, lanes(zero)):
        old, rest = load(anchor, j, zero), load(offset, j, zero)
        new = old + rest
        store(anchor, j, new)
        store(offset, j, rest - (new - old))


@inlined
def _welford(
    row: Pointer, p: int, anchor: Pointer, offset: Pointer, share: float, root: float, z: Pointer
) -> None:
    zero = zeros(row, 1)
    for j in range(0, p, lanes(zero)):
        mean = load(offset, j, zero)
        deviation = load_first(row, j, p - j) - load(anchor, j, zero) - mean
        store(offset, j, mean + deviation * share)
        store(z, j, deviation * root)


@kernel(
    lambda real: (
        *(reads(real, 2, "A"), reads(types.intp, 1), reads(types.float64, 1)),
        *(writes(types.float64, 1), writes(types.intp, 1), writes(real, 2), writes(real, 2)),
        *(writes(types.float64, 3), writes(real, 3), writes(types.intp, 1), writes(real, 2)),
        *(writes(types.float64, 1), writes(types.float64, 1), reads(types.intp, 1), types.boolean),
    )
)
def compiled(
    X: Any,
    codes: Any,
    weights: Any,
    totals: Any,
    counts: Any,
    anchors: Any,
    offsets: Any,
    products: Any,
    panels: Any,
    filled: Any,
    stage: Any,
    squared_shares: Any,
    fractional: Any,
    slot_of: Any,
    last: bool,
) -> bool:
    n, p = X.shape
    slots, depth, pitch = panels.shape
    source, size = address(X), element_bytes(address(X))
    down, across = X.strides[0] // size, X.strides[1] // size
    for start in range(0, n, _STAGED_ROWS):
        rows, stride, count = at(source, start * down), down, min(_STAGED_ROWS, n - start)
        if across != 1:
            pack(rows, count, p, down, across, address(stage), pitch)
            rows, stride = address(stage), pitch
        for i in range(count):
            code, weight = codes[start + i], weights[start + i] if len(weights) else 1.0
            if not (0 <= code < len(totals) and 0 <= weight < math.inf):
                return False
            if weight == 0:
                continue
            slot = slot_of[code]
            row, panel = at(rows, i * stride), at(address(panels), slot * depth * pitch)
            anchor, offset = at(address(anchors), code * pitch), at(address(offsets), code * pitch)
            before, seen = totals[code], counts[code] + 1
            totals[code], counts[code] = before + weight, seen
            share = weight / (before + weight)
            if len(weights):  # Σ (w / Σ w)², in a form that cannot overflow
                squared_shares[code] = squared_shares[code] * (1 - share) ** 2 + share * share
                if weight != np.floor(weight):
                    fractional[0] = 1
            z = at(panel, filled[slot] * pitch)
            _welford(row, p, anchor, offset, share, math.sqrt(before * share), z)
            if share > 0.25 or seen % 128 == 0:
                _move_anchor(anchor, offset, p)
            filled[slot] += 1
            if filled[slot] == depth:
                filled[slot] = 0
                triangle = at(address(products), slot * products.shape[1] * pitch)
                due = depth * p if down == p else 0
                _add_panel(panel, pitch, depth, p, triangle, at(row, stride), due)
    if last:
        for slot in range(slots):
            panel = at(address(panels), slot * depth * pitch)
            triangle = at(address(products), slot * products.shape[1] * pitch)
            nothing: Any = np.intp(0)  # a literal 0 has its own type, and would compile again
            _add_panel(panel, pitch, filled[slot], p, triangle, panel, nothing)
            for i in range(p):
                for j in range(i):
                    triangle[j * pitch + i] = triangle[i * pitch + j]
    return True


class Reduction:
    """Running sums over blocks of rows. One thread owns it.

    The classes are split into `slots` equal ranges, each with its own matrix of cross-products.
    """

    def __init__(self, classes: int, p: int, dtype: np.dtype[Any], slots: int) -> None:
        lines = round_up(p * dtype.itemsize, CACHE_LINE) // CACHE_LINE
        if lines % 8 == 0:  # such rows would compete for a few sets of the cache
            lines += 1
        pitch = lines * CACHE_LINE // dtype.itemsize
        depth = 64 if lines <= 16 else 128
        depth = max(8, min(depth, _PANEL_BYTES // (slots * lines * CACHE_LINE)))
        self._p = p
        self._kernel = compiled(dtype)
        self._state = (
            aligned_zeros((classes,), np.float64),
            aligned_zeros((classes,), np.intp),
            aligned_zeros((classes, pitch), dtype),
            aligned_zeros((classes, pitch), dtype),
            aligned_zeros((slots, round_up(p, TILE), pitch), np.float64),
            aligned_zeros((slots, depth, pitch), dtype),
            aligned_zeros((slots,), np.intp),
            aligned_zeros((_STAGED_ROWS + REGISTER_BYTES // dtype.itemsize, pitch), dtype),
            aligned_zeros((classes,), np.float64),
            aligned_zeros((1,), np.float64),
            np.arange(classes) // (classes // slots),
        )

    def add(
        self, X: NDArray[Any], codes: NDArray[np.intp], weights: NDArray[Any] | None, last: bool
    ) -> bool:
        """Add some rows. False if a code is out of range or a weight is negative or not finite."""
        weights = np.empty(0) if weights is None else weights
        return bool(self._kernel(X, codes, weights, *self._state, last))

    def result(self) -> tuple[NDArray[Any], ...]:
        """After the last block: weights, row counts, anchors, offsets and cross-products."""
        totals, counts, anchors, offsets, products = self._state[:5]
        p = self._p
        return totals, counts, anchors[:, :p], offsets[:, :p], products[:, :p, :p]

    def of_weights(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """If there were weights: each class's Σ (w / Σ w)², and 1 if any is not whole."""
        return self._state[8], self._state[9].reshape(())
