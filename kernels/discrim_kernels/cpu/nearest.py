"""Each query's nearest points: by brute force on strips of points, or by a tree of boxes.

A float32 product screens a whole strip at once, with a margin that covers its rounding:
q·t - |t|²/2 exceeds (|q|² - d²)/2 exactly when t is within d of q. The few points that pass are
measured in float64, so the answer is exact.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from .jit import helper, inlined, kernel, reads, round_up, writes
from .simd import (
    REGISTER_BYTES,
    WIDEST,
    Pointer,
    address,
    at,
    lanes,
    load,
    lowest_bit,
    not_below,
    zeros,
)
from .tiles import TILE, multiply, strips

STRIP = WIDEST * REGISTER_BYTES // 4  # points
_OVER_HALF = 0.5 + 2.0**-22


@helper
def _insert(
    passed: int, first: int, points: Any, query: Pointer, squares: Pointer, found: Pointer, m: int
) -> float:
    """Insert the points whose bits are set into a query's sorted list. Returns its last square."""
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
    bounds: Any,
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
            m0, m1 = not_below(c0, bounds[i]), not_below(c1, bounds[i + 1])
            m2, m3 = not_below(c2, bounds[i + 2]), not_below(c3, bounds[i + 3])
            if not (m0 | m1 | m2 | m3):
                continue
            for row in range(i, min(i + TILE, count)):
                passed = (m0, m1, m2, m3)[row - i]
                if passed:
                    mine, numbers = at(address(squares), row * m), at(address(found), row * m)
                    query = at(address(queries), row * p)
                    last = _insert(passed, strip * height, points, query, mine, numbers, m)
                    bounds[row] = norms[row] - last * _OVER_HALF


@inlined
def _to_box(query: Pointer, box: Pointer, p: int) -> float:
    square = 0.0
    for j in range(p):
        below, above = box[j] - query[j], query[j] - box[p + j]
        gap = below if below > above else above
        square += gap * gap if gap > 0 else 0.0
    return square


@kernel(
    lambda real: (
        *(
            reads(types.float64, 2),
            reads(real, 3),
            reads(types.float64, 2),
            reads(types.float64, 2),
        ),
        *(reads(types.float64, 1), writes(types.intp, 1), writes(types.float64, 1)),
        *(writes(types.float64, 2), writes(types.intp, 2)),
    )
)
def _descend(
    points: Any,
    panels: Any,
    boxes: Any,
    queries: Any,
    norms: Any,
    nodes: Any,
    reaches: Any,
    squares: Any,
    found: Any,
) -> None:
    """Depth first, the nearer child first. `nodes` and `reaches` are the stack."""
    zero = zeros(address(panels), WIDEST)
    height, leaves, p, m = lanes(zero), len(panels), queries.shape[1], squares.shape[1]
    for row in range(len(queries)):
        query, last = at(address(queries), row * p), math.inf
        mine, numbers = at(address(squares), row * m), at(address(found), row * m)
        nodes[0], reaches[0], top = 1, 0.0, 1
        while top:
            top -= 1
            node = nodes[top]
            if reaches[top] >= last:
                continue
            if node < leaves:
                left = _to_box(query, at(address(boxes), 4 * node * p), p)
                right = _to_box(query, at(address(boxes), (4 * node + 2) * p), p)
                swap = int(left < right)
                nodes[top + swap], reaches[top + swap] = 2 * node, left
                nodes[top + 1 - swap], reaches[top + 1 - swap] = 2 * node + 1, right
                top += 2
                continue
            first = (node - leaves) * height
            panel = at(address(panels), first * (p + 1))
            products = load(panel, p * height, zero)
            for j in range(p):
                products += load(panel, j * height, zero) * query[j]
            passed = not_below(products, norms[row] - last * _OVER_HALF)
            if passed:
                last = _insert(passed, first, points, query, mine, numbers, m)


class Searcher:
    """Brute force, four queries at a time. Several threads may use it at once."""

    def __init__(self, points: NDArray[np.float64]) -> None:
        self._points = np.ascontiguousarray(points)
        self._panels = strips(np.column_stack([points, -_halves(points)]), STRIP, np.float32)

    def __call__(self, queries: NDArray[Any], m: int) -> tuple[NDArray[Any], NDArray[np.intp]]:
        """The m least squared distances of each query, in order, and their points' numbers."""
        squares, found = np.full((len(queries), m), np.inf), np.zeros((len(queries), m), np.intp)
        self._fill(np.ascontiguousarray(queries), squares, found)
        return squares, found

    def _fill(self, queries: NDArray[Any], squares: NDArray[Any], found: NDArray[Any]) -> None:
        step = max(round_up(2**14 // (queries.shape[1] + 8), TILE), 64)  # these stay in cache
        for start in range(0, len(queries), step):
            block, *results = (x[start : start + step] for x in (queries, squares, found))
            quads = strips(np.column_stack([block, np.ones(len(block))]), TILE, np.float32)
            bounds = np.full(len(quads) * TILE, np.inf, np.float32)
            bounds[: len(block)] = -np.inf
            _search(np.dtype(np.float32))(
                self._points, self._panels, block, quads, _halves(block), bounds, *results
            )


class TreeSearcher(Searcher):
    """`order` lists the points so that each half, each quarter and so on lies close together."""

    def __init__(self, points: NDArray[np.float64], order: NDArray[np.intp]) -> None:
        edges = np.array([0, len(points)])
        while np.diff(edges).max() > STRIP:
            edges = np.sort(np.append(edges, edges[:-1] + np.diff(edges) // 2))
        places = edges[:-1, None] + np.arange(STRIP)
        self._numbers = order[np.minimum(places, edges[1:, None] - 1)].ravel()
        leaves = points[self._numbers].reshape(len(places), STRIP, -1)
        levels = [np.stack([leaves.min(axis=1), leaves.max(axis=1)], axis=1)]
        while len(levels[0]) > 1:
            left, right = levels[0][::2], levels[0][1::2]
            low, high = np.minimum(left[:, 0], right[:, 0]), np.maximum(left[:, 1], right[:, 1])
            levels.insert(0, np.stack([low, high], axis=1))
        self._boxes = np.concatenate([levels[0], *levels]).reshape(2 * len(leaves), -1)  # from 1
        super().__init__(leaves.reshape(len(self._numbers), -1))
        spare = places >= edges[1:, None]  # these must pass no screen, and never be the nearest
        self._points[spare.ravel()], self._panels[:, -1][spare] = np.inf, -np.inf

    def _fill(self, queries: NDArray[Any], squares: NDArray[Any], found: NDArray[Any]) -> None:
        tree, stack = (
            (self._points, self._panels, self._boxes),
            (np.empty(64, np.intp), np.empty(64)),
        )
        _descend(np.dtype(np.float32))(*tree, queries, _halves(queries), *stack, squares, found)
        found[:] = self._numbers[found]


def _halves(rows: NDArray[Any]) -> NDArray[Any]:
    """|x|² / 2, minus the margin for rounding."""
    return np.asarray((0.5 - (rows.shape[1] + 8) * 2.0**-23) * np.einsum("ij,ij->i", rows, rows))
