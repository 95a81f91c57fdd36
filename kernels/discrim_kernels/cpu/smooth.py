"""For each query, the sum over all points of a weight times a function of their distance."""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from .exp import exp
from .jit import aligned_zeros, inlined, kernel, reads, round_up, writes
from .simd import (
    REGISTER_BYTES,
    Lanes,
    Pointer,
    address,
    at,
    lanes,
    load,
    store,
    where_greater,
    zeros,
)
from .tiles import TILE, strips

_REGISTERS = 4 if REGISTER_BYTES == 64 else 2
_HEIGHT = _REGISTERS * REGISTER_BYTES // 8
_STRIPS_AT_ONCE = 4
_TINY = 1e-200  # a sum below this may have lost terms to underflow


@inlined
def _squared_distances(quad: Pointer, panel: Pointer, p: int, out: Pointer, pitch: int) -> None:
    """From differences, which lose no digits however far the points are from the origin."""
    c0 = c1 = c2 = c3 = zero = zeros(panel, _REGISTERS)
    for j in range(p):
        row, q = load(panel, j * lanes(zero), zero), at(quad, j * TILE)
        g0, g1, g2, g3 = row - q[0], row - q[1], row - q[2], row - q[3]
        c0, c1, c2, c3 = c0 + g0 * g0, c1 + g1 * g1, c2 + g2 * g2, c3 + g3 * g3
    store(out, 0, c0)
    store(out, pitch, c1)
    store(out, 2 * pitch, c2)
    store(out, 3 * pitch, c3)


@inlined
def _height(square: Lanes, scale: float, shift: float, power: int, edge: float) -> Lanes:
    if power < 0:
        return exp((shift - square) * scale, False)
    rest = 1.0 - square * scale
    value = where_greater(rest, -edge, 1.0, 0.0)
    for _ in range(power):
        value = where_greater(rest, edge, value * rest, 0.0)
    return value


@kernel(
    lambda real: (
        *(reads(real, 3), reads(real, 1), reads(real, 3), reads(types.intp, 1), reads(real, 1)),
        *(real, types.intp, real, writes(real, 2), writes(real, 2), writes(real, 2)),
    )
)
def _accumulate(
    panels: Any,
    weights: Any,
    quads: Any,
    skipped: Any,
    shifts: Any,
    scale: float,
    power: int,
    edge: float,
    squares: Any,
    sums: Any,
    least: Any,
) -> None:
    zero = zeros(address(panels), _REGISTERS)
    height, p, pitch = lanes(zero), panels.shape[1], squares.shape[1]
    for first in range(0, len(panels), _STRIPS_AT_ONCE):
        count, start = min(_STRIPS_AT_ONCE, len(panels) - first), first * height
        for i in range(0, len(skipped), TILE):
            for s in range(count):
                panel, out = at(address(panels), (first + s) * p * height), address(squares)
                _squared_distances(at(address(quads), i * p), panel, p, at(out, s * height), pitch)
            for t in range(min(TILE, len(skipped) - i)):
                row = i + t
                if 0 <= skipped[row] - start < pitch:
                    squares[t, skipped[row] - start] = math.inf
                total = load(address(sums), row * height, zero)
                nearest = load(address(least), row * height, zero)
                for s in range(0, count * height, height):
                    square = load(address(squares), t * pitch + s, zero)
                    nearest = where_greater(nearest, square, square, nearest)
                    value = _height(square, scale, shifts[row], power, edge)
                    total += value * load(address(weights), start + s, zero)
                store(address(sums), row * height, total)
                store(address(least), row * height, nearest)


class Smoother:
    """Several threads may use it at once."""

    def __init__(self, points: NDArray[np.float64], weights: NDArray[np.float64]) -> None:
        self._panels = strips(points, _HEIGHT, np.float64, padding=np.inf)
        self._weights = strips(weights[:, None], _HEIGHT, np.float64).ravel()
        self._kernel = _accumulate(np.dtype(np.float64))

    def __call__(
        self,
        queries: NDArray[Any],
        skipped: NDArray[np.intp],
        scale: float,
        power: int,
        edge: float,
    ) -> NDArray[np.float64]:
        """ln Σ w (1 - scale d²)^power where that is positive; for power -1, ln Σ w exp(-scale d²).

        Each query leaves out the point whose number is in `skipped`.
        """
        shifts = np.zeros(len(queries))
        sums, least = self._sums(queries, skipped, shifts, scale, power, edge)
        if power < 0 and (tiny := (sums < _TINY) & np.isfinite(least)).any():
            shifts[tiny] = least[tiny]
            again = queries[tiny], skipped[tiny], shifts[tiny]
            sums[tiny] = self._sums(*again, scale, power, edge)[0]
        return np.asarray(np.log(sums) - shifts * scale)

    def _sums(
        self, queries: NDArray[Any], skipped: NDArray[Any], shifts: NDArray[Any], *shape: Any
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        sums, least = (aligned_zeros((len(queries), _HEIGHT), np.float64) for _ in range(2))
        least += np.inf
        squares = aligned_zeros((TILE, _STRIPS_AT_ONCE * _HEIGHT), np.float64)
        step = max(round_up(2**12 // (queries.shape[1] + 2 * _HEIGHT), TILE), 32)
        for start in range(0, len(queries), step):
            rows = slice(start, start + step)
            block = strips(queries[rows], TILE, np.float64), skipped[rows], shifts[rows]
            self._kernel(
                self._panels, self._weights, *block, *shape, squares, sums[rows], least[rows]
            )
        return sums.sum(axis=1), least.min(axis=1)
