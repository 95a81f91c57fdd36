"""Rows to scores, posteriors or labels, in one read of X.

A strip of rows, a few registers long, is transposed into a columns x rows buffer and centred.
From there every lane is a row: the product, the distances, the softmax and the choice of a class
are all plain vector arithmetic, with no padding wasted even with few columns or classes.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from .exp import exp
from .jit import aligned_zeros, helper, inlined, kernel, reads, round_up, writes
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
    store,
    where_greater,
    zeros,
)
from .tiles import TILE, multiply, pack

OUTPUTS = ("SCORES", "POSTERIOR", "LOG_POSTERIOR", "LABEL", "LOG_ODDS")
SCORES, POSTERIOR, LOG_POSTERIOR, LABEL, LOG_ODDS = range(len(OUTPUTS))


@helper
def _project(
    panels: Pointer,
    p: int,
    r: int,
    triangular: bool,
    strip: Pointer,
    z: Pointer,
    ahead: Pointer,
    step: int,
) -> Pointer:
    """`z = matrix.T @ strip`, for a matrix in panels of four columns. Moves `ahead` along."""
    zero = zeros(strip, WIDEST)
    height = lanes(zero)
    for j in range(0, r, TILE):
        depth = min(j + TILE, p) if triangular else p
        c0, c1, c2, c3 = multiply(at(panels, j * p), TILE, strip, height, depth, zero, ahead, step)
        ahead = at(ahead, depth * step)
        store(z, j * height, c0)
        store(z, (j + 1) * height, c1)
        store(z, (j + 2) * height, c2)
        store(z, (j + 3) * height, c3)
    return ahead


@inlined
def _squared_distance(z: Pointer, point: Pointer, r: int, zero: Lanes) -> Lanes:
    total = zero
    for j in range(r):
        gap = load(z, j * lanes(zero), zero) - point[j]
        total += gap * gap
    return total


@helper
def _normalize(scores: Pointer, k: int, logs: bool, spare: Pointer) -> None:
    """Softmax over the classes, or its logarithm, in place."""
    zero = zeros(scores, WIDEST)
    height = lanes(zero)
    top = load(scores, 0, zero)
    for c in range(1, k):
        score = load(scores, c * height, zero)
        top = where_greater(score, top, score, top)
    total = zero
    for c in range(k):
        shifted = load(scores, c * height, zero) - top
        odds = exp(shifted, element_bytes(scores) == 4)
        total += odds
        store(scores, c * height, shifted if logs else odds)
    if logs:
        store(spare, 0, total)
        for i in range(height):
            spare[i] = math.log(spare[i])
        for c in range(k):
            store(scores, c * height, load(scores, c * height, zero) - load(spare, 0, zero))
    else:
        inverse = 1.0 / total
        for c in range(k):
            store(scores, c * height, load(scores, c * height, zero) * inverse)


@inlined
def _choose(scores: Pointer, k: int, costs: Pointer, by_cost: bool, zero: Lanes) -> Lanes:
    """The first class with the top score, or with the least expected cost."""
    height = lanes(zero)
    best, choice = zero - math.inf, zero
    for c in range(k):
        value = load(scores, c * height, zero)
        if by_cost:
            value = zero
            for true in range(k):
                value = value - load(scores, true * height, zero) * costs[true * k + c]
        choice = where_greater(value, best, c, choice)
        best = where_greater(value, best, value, best)
    return choice


@kernel(
    lambda real: (
        *(reads(real, 2, "A"), reads(real, 1), reads(real, 4), types.boolean, reads(real, 2)),
        *(types.float64, reads(real, 1), reads(real, 2), types.intp),
        *(writes(real, 2), writes(real, 2), writes(real, 2)),
        *(writes(real, 2), writes(types.intp, 1)),
    )
)
def _score(
    X: Any,
    anchor: Any,
    panels: Any,
    triangular: bool,
    points: Any,
    scale: float,
    bias: Any,
    costs: Any,
    output: int,
    strip_buffer: Any,
    z_buffer: Any,
    score_buffer: Any,
    values: Any,
    labels: Any,
) -> int:
    n, p = X.shape
    k, r = len(bias), points.shape[1]
    source, strip = address(X), address(strip_buffer)
    z, scores = address(z_buffer), address(score_buffer)
    down, across = X.strides[0] // element_bytes(source), X.strides[1] // element_bytes(source)
    zero = zeros(source, WIDEST)
    height, bad = lanes(zero), 0
    linear, by_cost = len(points) == 0, len(costs) > 0 and output == LABEL
    lead = height * (1 + 8192 // (height * p * element_bytes(source)))  # rows to prefetch ahead
    steps = len(panels) * panels.shape[1] * (p // 2 + 2 if triangular else p)
    step = -(-height * p // steps) if down == p else 0  # prefetch one strip for each one scored
    for start in range(0, n, height):
        count, rows = min(height, n - start), at(source, start * down)
        pack(rows, p, count, across, down, strip, height)
        for j in range(p):
            store(strip, j * height, load(strip, j * height, zero) - anchor[j])

        ahead = at(rows, lead * down)
        check = zero  # stays 0 while every score is finite
        for c in range(k):
            if c < len(panels):
                matrix = at(address(panels), c * panels.shape[1] * p * TILE)
                ahead = _project(matrix, p, r, triangular, strip, z, ahead, step)
            if linear:
                score = load(z, c * height, zero) if c < r else zero
            else:
                score = _squared_distance(z, at(address(points), c * r), r, zero) * scale
            check += score * 0.0
            store(scores, c * height, score + bias[c])

        if output in (POSTERIOR, LOG_POSTERIOR) or by_cost:
            _normalize(scores, k, output == LOG_POSTERIOR, z)
        if output == LABEL:
            choice = _choose(scores, k, address(costs), by_cost, zero)
            store(z, 0, where_greater(1.0, check, choice, -1.0))
            for i in range(count):
                labels[start + i] = np.intp(z[i])
        else:
            if output == LOG_ODDS:
                store(scores, 0, load(scores, height, zero) - load(scores, 0, zero))
            wide = values.shape[1]
            target = at(address(values), start * wide)
            for c in range(wide):
                store(scores, c * height, load(scores, c * height, zero) + check)
            if wide > 3 and start + 2 * height <= n:  # the next strip overwrites the padding
                whole = wide - wide % lanes(target)
                pack(
                    at(scores, whole * height),
                    height,
                    wide - whole,
                    1,
                    height,
                    at(target, whole),
                    wide,
                )
                pack(scores, height, whole, 1, height, target, wide)
            else:
                for c in range(wide):
                    for i in range(count):
                        target[i * wide + c] = scores[c * height + i]
        store(z, 0, check)
        for i in range(count):
            bad += z[i] != 0
    return bad


class Scorer:
    """Scores of the form `z + bias`, or `scale * |z - point|^2 + bias` where there are points.

    Here `z = (x - anchor) @ matrix`, with one matrix for all classes or one for each.
    Any number of threads may call it at once.
    """

    def __init__(
        self,
        anchor: NDArray[Any],
        matrices: NDArray[Any],
        bias: NDArray[Any],
        points: NDArray[Any] | None,
        scale: float,
        triangular: bool,
        costs: NDArray[Any] | None,
        output: str,
    ) -> None:
        dtype = self._dtype = anchor.dtype
        if points is None and output != "SCORES" and len(bias) % TILE == 1:
            matrices = matrices[..., :-1] - matrices[..., -1:]  # only differences matter
        count, p, r = matrices.shape
        padded = np.zeros((count, p, round_up(r, TILE)), dtype)
        padded[:, :, :r] = matrices
        self._kernel = _score(dtype)
        self._labels = output == "LABEL"
        self._model = (
            np.ascontiguousarray(anchor),
            np.ascontiguousarray(padded.reshape(count, p, -1, TILE).transpose(0, 2, 1, 3)),
            triangular,
            np.empty((0, r), dtype) if points is None else np.ascontiguousarray(points),
            scale,
            np.ascontiguousarray(bias),
            np.empty((0, 0), dtype) if costs is None else np.ascontiguousarray(costs),
            OUTPUTS.index(output),
        )
        self._buffer_rows = [round_up(rows, 16) for rows in (p, r, len(bias))]

    def __call__(self, X: NDArray[Any], out: NDArray[Any]) -> int:
        """Fill `out`, and count the rows whose scores are not finite. They get NaN, or label -1."""
        dtype = self._dtype
        p, r, k = self._buffer_rows
        work = aligned_zeros((p + r + k, WIDEST * REGISTER_BYTES // dtype.itemsize), dtype)
        values = np.empty((0, 0), dtype) if self._labels else out.reshape(len(X), -1)
        labels = out if self._labels else np.empty(0, np.intp)
        return int(self._kernel(X, *self._model, work[:p], work[p:-k], work[-k:], values, labels))
