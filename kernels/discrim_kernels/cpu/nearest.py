"""Each query's nearest points, by brute force.

A float32 product screens a strip of points against four queries at once, with a margin that covers
its rounding. The few that pass are measured in float64, so the answer is exact.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from .jit import aligned_zeros, helper, kernel, reads, round_up, writes
from .simd import REGISTER_BYTES, WIDEST, Pointer, address, at, lanes, lowest_bit, not_below, zeros
from .tiles import TILE, multiply, strips


@helper
def _admit(
    passed: int, first: int, points: Any, query: Pointer, squares: Pointer, found: Pointer, m: int
) -> float:
    """Sort the points whose bits are set into a query's list. Gives its last square."""
    n, p = points.shape
    while passed:
        index = first + lowest_bit(passed)
        passed &= passed - 1
        if index >= n:
            break
        square = 0.0
        for j in range(p):
            square += (points[index, j] - query[j]) ** 2
        place = m - 1
        if square < squares[place]:
            while place and squares[place - 1] > square:
                squares[place], found[place] = squares[place - 1], found[place - 1]
                place -= 1
            squares[place], found[place] = square, index
    return float(squares[m - 1])


@kernel(
    lambda real: (
        *(reads(types.float64, 2), reads(real, 3), reads(types.float64, 2), reads(real, 3)),
        *(
            reads(types.float64, 1),
            writes(real, 1),
            writes(types.float64, 2),
            writes(types.intp, 2),
        ),
    )
)
def _search(
    points: Any,
    panels: Any,
    queries: Any,
    quads: Any,
    norms: Any,
    bars: Any,
    squares: Any,
    found: Any,
) -> None:
    zero = zeros(address(panels), WIDEST)
    height, (count, p), m = lanes(zero), queries.shape, squares.shape[1]
    for strip in range(len(panels)):
        panel = at(address(panels), strip * (p + 1) * height)
        for i in range(0, count, TILE):
            quad = at(address(quads), i * (p + 1))
            c0, c1, c2, c3 = multiply(quad, TILE, panel, height, p + 1, zero, panel, 0)
            m0, m1 = not_below(c0, bars[i]), not_below(c1, bars[i + 1])
            m2, m3 = not_below(c2, bars[i + 2]), not_below(c3, bars[i + 3])
            if not (m0 | m1 | m2 | m3):
                continue
            for row in range(i, min(i + TILE, count)):
                passed = (m0, m1, m2, m3)[row - i]
                if passed:
                    mine, numbers = at(address(squares), row * m), at(address(found), row * m)
                    query = at(address(queries), row * p)
                    last = _admit(passed, strip * height, points, query, mine, numbers, m)
                    bars[row] = norms[row] - last * (0.5 + 2.0**-22)


class Searcher:
    """q·t - |t|²/2 exceeds (|q|² - d²)/2 just when t is within d of q. Threads may share one."""

    def __init__(self, points: NDArray[np.float64]) -> None:
        self._points = np.ascontiguousarray(points)
        self._half = 0.5 - (points.shape[1] + 8) * 2.0**-23  # less the margin for rounding
        halves = self._half * np.einsum("ij,ij->i", points, points)
        self._panels = strips(
            np.column_stack([points, -halves]), WIDEST * REGISTER_BYTES // 4, np.float32
        )
        self._kernel = _search(np.dtype(np.float32))

    def __call__(self, queries: NDArray[Any], m: int) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """The m least squared distances of each query, in order, and their points' numbers."""
        squares, found = np.full((len(queries), m), np.inf), np.zeros((len(queries), m), np.intp)
        step = max(round_up(2**14 // (queries.shape[1] + 8), TILE), 64)  # these stay in cache
        for start in range(0, len(queries), step):
            block = np.ascontiguousarray(queries[start : start + step])
            quads = strips(np.column_stack([block, np.ones(len(block))]), TILE, np.float32)
            norms = self._half * np.einsum("ij,ij->i", block, block)
            bars = aligned_zeros((len(quads) * TILE,), np.float32)
            bars[: len(block)], bars[len(block) :] = -np.inf, np.inf
            results = squares[start : start + step], found[start : start + step]
            self._kernel(self._points, self._panels, block, quads, norms, bars, *results)
        return squares, found
