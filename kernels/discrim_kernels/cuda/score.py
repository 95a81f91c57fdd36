"""Rows to scores, posteriors or labels on a GPU, in one read of X.

A block copies one centred row for each of its threads into shared memory. Neighbouring threads
read neighbouring addresses. Each thread then scores its own row, eight columns of the product at
a time in registers, and the results are written through shared memory in the same way. The sizes
are compile-time constants, so the compiler unrolls the loops and simplifies the divisions.
"""

import functools
import math
from typing import Any

import numba
import numpy as np

from .launch import SHARED_BYTES, cuda, launch

PANEL = 8


@functools.cache
def build(
    dtype: np.dtype[Any],
    shape: tuple[int, int, int],
    k: int,
    linear: bool,
    triangular: bool,
    output: str,
    by_cost: bool,
    row_major: bool,
    threads: int,
) -> Any:
    """The kernel for one kind of job. `shape` is that of the matrices."""
    real = numba.from_dtype(dtype)
    matrices_count, p, r = shape
    x_pitch, score_pitch = p | 1, k | 1  # odd, so that a warp's rows fall in different banks
    labels, log_odds, logs = output == "LABEL", output == "LOG_ODDS", output == "LOG_POSTERIOR"
    normalized = logs or by_cost or output == "POSTERIOR"
    wide = 1 if labels or log_odds else k

    def add_scores(x: Any, matrices: Any, points: Any, scores: Any) -> None:
        z = cuda.local.array(PANEL, real)
        for m in range(matrices_count):
            for first in range(0, r, PANEL):
                for i in range(PANEL):
                    z[i] = 0
                for j in range(min(first + PANEL, p) if triangular else p):
                    for i in range(PANEL):
                        if first + i < r:
                            z[i] += x[j] * matrices[m, j, first + i]
                for i in range(PANEL):
                    if first + i < r and linear:
                        scores[first + i] = z[i]
                    elif first + i < r:
                        for c in range(m, m + 1 if matrices_count > 1 else k):
                            gap = z[i] - points[c, first + i]
                            scores[c] += gap * gap

    def normalize(scores: Any) -> None:
        top, total = scores[0], real(0)
        for c in range(k):
            top = scores[c] if scores[c] > top else top
        for c in range(k):
            odds = math.exp(scores[c] - top)
            total += odds
            scores[c] = scores[c] - top if logs else odds
        for c in range(k):
            scores[c] = scores[c] - math.log(total) if logs else scores[c] / total

    def choose(scores: Any, costs: Any) -> int:
        best, choice = real(-math.inf), 0
        for c in range(k):
            value = scores[c]
            if by_cost:
                value = real(0)
                for true in range(k):
                    value -= scores[true] * costs[true, c]
            if value > best:
                best, choice = value, c
        return choice

    add_scores, normalize, choose = map(cuda.jit(device=True), (add_scores, normalize, choose))

    def score_rows(
        X: Any, origin: Any, matrices: Any, points: Any, scale: Any, bias: Any, costs: Any, out: Any
    ) -> None:
        tile = cuda.shared.array((threads, x_pitch), real)
        results = cuda.shared.array((threads, score_pitch), real)
        me = cuda.threadIdx.x
        start = numba.int64(cuda.blockIdx.x) * threads
        count = min(threads, X.shape[0] - start)
        for step in range(p):
            cell = step * threads + me
            i, j = (cell // p, cell % p) if row_major else (cell % threads, cell // threads)
            if i < count:
                tile[i, j] = X[start + i, j] - origin[j]
        cuda.syncthreads()

        if me < count:
            scores, check = results[me], real(0)  # `check` stays 0 while scores are finite
            for c in range(k):
                scores[c] = 0
            add_scores(tile[me], matrices, points, scores)
            for c in range(k):
                check += scores[c] * real(0)
            for c in range(k):
                scores[c] = scores[c] * real(scale) + bias[c] + check
            if normalized:
                normalize(scores)
            if labels:
                scores[0] = choose(scores, costs) if check == real(0) else -1
            elif log_odds:
                scores[0] = scores[1] - scores[0]
        cuda.syncthreads()

        for step in range(wide):
            cell = step * threads + me
            if cell < count * wide:
                out[start * wide + cell] = results[cell // wide, cell % wide]

    return cuda.jit(score_rows)


def score(
    X: Any,
    out: Any,
    origin: Any,
    matrices: Any,
    bias: Any,
    points: Any,
    scale: float,
    triangular: bool,
    costs: Any,
    output: str,
) -> bool:
    """Fill `out` as the CPU's `Scorer` does. False if the rows do not fit in shared memory."""
    (n, p), k = X.shape, len(bias)
    row_bytes = ((p | 1) + (k | 1)) * X.dtype.itemsize
    threads = next((t for t in (128, 64, 32) if t * row_bytes <= SHARED_BYTES), 0)
    if threads and n:
        by_cost = costs is not None and output == "LABEL"
        row_major = abs(X.strides[1]) <= abs(X.strides[0])
        job = points is None, triangular, output, by_cost, row_major, threads
        # Copies are row-major. An argument that is not used must still be some matrix.
        points, costs = ((bias[None] if x is None else x).copy() for x in (points, costs))
        launch(
            build(X.dtype, matrices.shape, k, *job),
            -(-n // threads),
            threads,
            *(X, origin, matrices.copy(), points, X.dtype.type(scale), bias.copy(), costs),
            out.reshape(-1),
        )
    return bool(threads)
