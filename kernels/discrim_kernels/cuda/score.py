"""Rows to scores, posteriors or labels, in one read of X.

A block holds a tile of centred rows in shared memory, and beside it a panel: a few columns of the
rule's matrix. Each thread multiplies two rows by the panel, with the sums in registers, so that 16
multiply-adds take 4 loads. A linear rule of up to 32 classes (16 in float64) is one panel, so
its rows can pass through the tile in pieces, and may be of any width.

Expected bound: memory for a linear rule, at (columns + classes) cells a row. Distances take about
columns² / 2 multiply-adds a row for each matrix, and are bound by the loads from shared memory, at
about two thirds of the card's rate of arithmetic.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import uint64

from .decide import cheapest, normalize, subtract_largest
from .launch import (
    SHARED_BYTES,
    Grid,
    Queue,
    array,
    cuda,
    device_function,
    dtype_of,
    is_row_major,
    strided,
)
from .tiles import block, clear, loader, rows_of_part, store, thread

_OUTPUTS = "SCORES", "POSTERIOR", "LOG_POSTERIOR", "LABEL", "LOG_ODDS"
_SCORES, _POSTERIOR, _LOG_POSTERIOR, _LABEL, _LOG_ODDS = range(len(_OUTPUTS))
_PANELS = 8, 16, 32
_PANEL_BYTES = 128  # of a row of the panel; with more, the sums would not fit in registers
_PIECE_BYTES = 256  # of a row; with more, fewer blocks would fit on a multiprocessor


class Variant(NamedTuple):
    stored: np.dtype[Any]
    real: np.dtype[Any]
    row_major: bool
    listed: bool
    panel: int


class Plan(NamedTuple):
    variant: Variant
    height: int  # rows in a tile
    piece: int  # columns in a tile
    shared_bytes: int


def plan(X: Any, like: Any, k: int, linear: bool, listed: bool) -> Plan | None:
    """For work in the dtype of `like`. None if the rule is too wide, and so quicker in cuBLAS."""
    real, piece, panel = dtype_of(like), X.shape[1], _PANELS[0]
    if linear and k * real.itemsize <= _PANEL_BYTES and piece * real.itemsize > _PIECE_BYTES:
        piece, panel = _PIECE_BYTES // real.itemsize, min(x for x in _PANELS if x >= k)
    for height in 128, 64:
        size = real.itemsize * ((piece + k) * panel + height * ((piece | 1) + (k | 1)))
        if size <= SHARED_BYTES:
            variant = Variant(dtype_of(X), real, is_row_major(X), listed, panel)
            return Plan(variant, height, piece, size)
    return None


def build(variant: Variant) -> tuple[Any, Any, int]:
    real, PANEL = numba.from_dtype(variant.real), variant.panel
    load = loader(
        real, 64 // variant.real.itemsize, variant.row_major, variant.listed, centred=True
    )

    @device_function
    def load_panel(matrix: Any, rows: Any, first: int, panel: Any) -> None:
        """These rows of the columns from `first` on. A column before the first is 0."""
        (me, threads), top = thread(), rows[0]
        j, column = me // PANEL, first + me % PANEL
        while j < rows[1] - top:
            entry = matrix[uint64(top + j), uint64(column)] if column >= 0 else real(0)
            panel[uint64(j * PANEL + me % PANEL)] = entry
            j += threads // PANEL

    @device_function
    def multiply(tile: Any, pitch: int, depth: int, panel: Any, z: Any) -> None:
        (me, threads), j = thread(), 0
        while j < depth:
            x, y = tile[uint64(me * pitch + j)], tile[uint64((me + threads) * pitch + j)]
            for i in range(PANEL):
                entry = panel[uint64(j * PANEL + i)]
                z[0, i] += x * entry
                z[1, i] += y * entry
            j += 1

    @device_function
    def add_panel(z: Any, first: int, points: Any, classes: Any, scores: Any, linear: bool) -> None:
        """Linear scores are z itself. Distances add |z - point|², for each of the `classes`."""
        if linear:
            for i in range(PANEL):
                if first + i >= 0:
                    scores[uint64(first + i)] = z[i]
            return
        c = 0
        while c < classes[1] - classes[0]:
            squares = real(0)
            for i in range(PANEL):
                gap = z[i] - points[uint64(c * PANEL + i)]
                squares += gap * gap
            scores[uint64(classes[0] + c)] += squares
            c += 1

    @device_function
    def finish(scores: Any, scale: Any, bias: Any, costs: Any, output: int) -> int:
        """Turn the sums into the output, and return the label: -1 if the row has no scores."""
        check = real(0)  # it stays 0 while the sums are finite
        for c in range(uint64(len(scores))):
            check += scores[c] * real(0)
        for c in range(uint64(len(scores))):
            scores[c] = scores[c] * scale + bias[c] + check
        if output == _LOG_ODDS:
            scores[0] = scores[1] - scores[0]
        if output in (_SCORES, _LOG_ODDS):
            return -1 if math.isnan(scores[0]) else 0
        label = subtract_largest(scores)
        if output != _LABEL or len(costs):
            normalize(scores, output == _LOG_POSTERIOR)
        return cheapest(scores, costs) if output == _LABEL and len(costs) and label >= 0 else label

    def score_rows(
        X: Any,
        rows: Any,
        bounds: Any,
        origins: Any,
        matrices: Any,
        points: Any,
        biases: Any,
        costs: Any,
        out: Any,
        labels: Any,
        unscored: Any,
        n: int,
        scale: Any,
        triangular: bool,
        output: int,
        piece: int,
    ) -> None:
        (parts, g, p, r), k = matrices.shape, biases.shape[1]
        (me, threads), linear = thread(), len(points) == 0
        # Blocks that start together score neighbouring rows, so they share the cache.
        place, part = block(parts)
        start, stop = rows_of_part(bounds, part, n)
        start += place * 2 * threads
        count, pitch, score_pitch = min(2 * threads, stop - start), piece | 1, k | 1
        if count <= 0:
            return
        panel = cuda.shared.array(0, real, alignment=16)
        own_points = panel[piece * PANEL :]
        tile = own_points[k * PANEL :]
        results = tile[2 * threads * pitch :]
        clear(results, 2 * threads * score_pitch)
        z = cuda.local.array((2, PANEL), real)
        leftmost = -(-r % PANEL)  # the short panel is the first, where a triangle has least rows

        for m in range(g):
            classes = (m, m + 1) if g > 1 else (0, k)
            for first in range(leftmost, r, PANEL):
                for i in range(PANEL):
                    z[0, i] = z[1, i] = 0
                depth = min(first + PANEL, p) if triangular else p
                j = 0
                while j < depth:
                    cuda.syncthreads()
                    if piece < p or (m == 0 and first == leftmost):
                        columns, shape = (
                            (X[0], X[1] + j * X[3], X[2], X[3]),
                            (count, min(piece, p - j)),
                        )
                        load(columns, rows, start, shape, origins[part][j:], tile, pitch)
                    load_panel(matrices[part, m], (j, min(j + piece, depth)), first, panel)
                    if not linear:
                        load_panel(points[part], classes, first, own_points)
                    cuda.syncthreads()
                    multiply(tile, pitch, min(piece, depth - j), panel, z)
                    j += piece
                for half in range(2):
                    scores = results[(me + half * threads) * score_pitch :]
                    add_panel(z[half], first, own_points, classes, scores, linear)

        i = me
        while i < count:
            scores = results[i * score_pitch : i * score_pitch + k]
            label = finish(scores, scale, biases[part], costs, output)
            if output == _LABEL:
                labels[start + i] = label
            if label < 0 and len(unscored):
                unscored[0] = 1
            i += threads
        cuda.syncthreads()
        if output != _LABEL:
            store(results, score_pitch, (count, 1 if output == _LOG_ODDS else k), out, start)

    model = (array(variant.real, ndim) for ndim in (2, 4, 3, 2, 2))
    rows = strided(variant.stored), array(np.int64, 1), array(np.int64, 1)
    results = strided(variant.real), array(np.int64, 1), array(np.int32, 1)
    scalars = numba.int64, real, numba.boolean, numba.int64, numba.int64
    return score_rows, (*rows, *model, *results, *scalars), 64


def score(
    queue: Queue,
    chosen: Plan,
    X: Any,
    parts: Any,
    out: Any,
    unscored: Any,
    origins: Any,
    matrices: Any,
    biases: Any,
    points: Any,
    scale: float,
    triangular: bool,
    costs: Any,
    output: str,
) -> None:
    """Fill `out` as the CPU's `Scorer` does, and set `unscored[0]` if a row has no scores.

    With `parts`, rule i scores `rows[bounds[i] : bounds[i + 1]]`, in the order of the results.
    The origins, matrices, biases and points have a first axis, with an entry for each part.
    """
    rows, bounds, longest = (
        (parts.rows, parts.bounds, parts.longest) if parts else (None, None, len(X))
    )
    blocks = -(-longest // chosen.height) * matrices.shape[0]
    results = (None, out) if output == "LABEL" else (out if out.ndim == 2 else out[:, None], None)
    queue.launch(
        build,
        chosen.variant,
        Grid(blocks, chosen.height // 2, chosen.shared_bytes),
        *(X, rows, bounds, origins, matrices, points, biases, costs, *results, unscored),
        *(
            longest,
            1.0 if points is None else scale,
            triangular,
            _OUTPUTS.index(output),
            chosen.piece,
        ),
    )
