"""Sums over numbers with gaps and over the levels of categories, with no matrix of indicators.

`levels` is categories x rows, with the levels of all the categories numbered in turn.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from .jit import aligned_zeros, kernel, reads, round_up, writes
from .simd import address, at, element_bytes, lanes, load, store, zeros
from .tiles import pack

_STAGED_ROWS = 256
_LANES = 8  # the float64 values in the widest register


@kernel(
    lambda real: (
        *(reads(real, 2, "A"), reads(types.float64, 1)),
        *(reads(types.intp, 1), reads(types.intp, 1), writes(real, 2)),
    )
)
def fill(X: Any, fills: Any, outputs: Any, places: Any, by_column: Any) -> None:
    """Output j is column j with its gaps filled, and output p + j is its indicator of gaps."""
    n, p = X.shape
    down, across = X.strides[0] // X.itemsize, X.strides[1] // X.itemsize
    for start in range(0, n, 4 * _STAGED_ROWS):
        count = min(4 * _STAGED_ROWS, n - start)
        for i in range(len(outputs)):
            j, out = outputs[i] % p, at(address(by_column), places[i] * by_column.shape[1] + start)
            column, value = at(address(X), j * across + start * down), fills[j]
            if outputs[i] >= p:
                for row in range(count):
                    out[row] = column[row * down] != column[row * down]
            else:
                for row in range(count):
                    x = column[row * down]
                    out[row] = x if x == x else value


@kernel(
    lambda real: (
        *(reads(types.int32, 1), reads(types.float64, 2, "A"), reads(types.intp, 1)),
        writes(real, 2),
    )
)
def look_up(levels: Any, lookup: Any, places: Any, by_column: Any) -> None:
    """For one category, whose levels count from 0: write each row's numbers to these places."""
    for j in range(len(places)):
        out = at(address(by_column), places[j] * by_column.shape[1])
        for i in range(len(levels)):
            out[i] = lookup[np.uint32(levels[i]), j]


@kernel(lambda real: (reads(types.int32, 2), reads(types.float64, 2), writes(real, 2)))
def add_levels(levels: Any, scores: Any, sums: Any) -> None:
    """`sums[c, i]` is the sum of `scores[level, c]` over the levels of row i."""
    for c in range(scores.shape[1]):
        for i in range(levels.shape[1]):
            total = 0.0
            for j in range(len(levels)):
                total += scores[np.uint32(levels[j, i]), c]
            sums[c, i] = total


@kernel(
    lambda real: (
        *(reads(real, 2, "A"), reads(types.int32, 2), reads(types.intp, 1), reads(real, 1)),
        *(reads(real, 2), reads(real, 2), reads(types.intp, 1)),
        *(writes(real, 2), writes(real, 3), writes(real, 3), writes(real, 2)),
    )
)
def _cross(
    X: Any,
    levels: Any,
    codes: Any,
    weights: Any,
    anchors: Any,
    offsets: Any,
    matrix_of: Any,
    totals: Any,
    pairs: Any,
    products: Any,
    stage: Any,
) -> None:
    (n, p), pitch, count = X.shape, stage.shape[1], totals.shape[1]
    source, zero = address(X), zeros(address(stage), 1)
    down, across = X.strides[0] // element_bytes(source), X.strides[1] // element_bytes(source)
    for start in range(0, n, _STAGED_ROWS):
        rows = min(_STAGED_ROWS, n - start)
        pack(at(source, start * down), rows, p, down, across, address(stage), pitch)
        for i in range(start, start + rows):
            code, weight = codes[i], weights[i] if len(weights) else 1.0
            if weight == 0:
                continue
            row, first = at(address(stage), (i - start) * pitch), matrix_of[code] * count
            anchor, offset = at(address(anchors), code * pitch), at(address(offsets), code * pitch)
            for v in range(0, p, lanes(zero)):
                z = (load(row, v, zero) - load(anchor, v, zero) - load(offset, v, zero)) * weight
                for j in range(len(levels)):
                    sums = at(address(products), (first + levels[j, i]) * pitch)
                    store(sums, v, load(sums, v, zero) + z)
            own = at(address(totals), code * count)
            for j in range(len(levels)):
                own[levels[j, i]] += weight
                with_level = at(address(pairs), (first + levels[j, i]) * count)
                for earlier in range(j):
                    with_level[levels[earlier, i]] += weight


class CrossTables:
    """Running sums for each level, over blocks of rows. One thread owns it.

    The class means are `anchors + offsets`. The classes are split into `matrices` equal ranges.
    """

    def __init__(
        self, anchors: NDArray[Any], offsets: NDArray[Any], levels: int, matrices: int
    ) -> None:
        k, self._p = anchors.shape
        pitch = round_up(self._p, _LANES)
        means = aligned_zeros((2, k, pitch), float)
        means[:, :, : self._p] = anchors, offsets
        self._classes = *means, np.arange(k) // (k // matrices)
        shapes = (k, levels), (matrices, levels, levels), (matrices, levels, pitch)
        self.sums = [aligned_zeros(shape, float) for shape in shapes]
        self._stage = aligned_zeros((_STAGED_ROWS + _LANES, pitch), float)

    def add(self, X: NDArray[Any], levels: NDArray[Any], codes: NDArray[Any], weights: Any) -> None:
        """The codes must be in range."""
        weights = np.empty(0) if weights is None else weights
        _cross(np.dtype(float))(X, levels, codes, weights, *self._classes, *self.sums, self._stage)

    def merged(self, other: "CrossTables") -> "CrossTables":
        for own, more in zip(self.sums, other.sums, strict=True):
            own += more
        return self

    def result(self) -> tuple[NDArray[Any], ...]:
        """The weight of each level in each class; and for each matrix, the weight of each two
        levels, and each level's weighted sum of the rows, centred on their class means.
        """
        totals, lower, products = self.sums
        pairs, levels = lower + lower.mT, np.arange(totals.shape[1])
        pairs[:, levels, levels] = totals.reshape(len(pairs), -1, len(levels)).sum(axis=1)
        return totals, pairs, products[:, :, : self._p]
