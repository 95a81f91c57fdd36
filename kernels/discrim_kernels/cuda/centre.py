"""Class means and centred rows on a GPU; cuBLAS then forms the cross-products.

Each block adds up a range of rows (a slab) in shared memory, with one thread for each column. The
slabs' sums are added afterwards. There are no atomic additions, so every run gives the same bits.
"""

import functools
from typing import Any

import numba

from .launch import SHARED_BYTES, cuda, launch

SLAB_ROWS = 256
THREADS = 64


@functools.cache
def build_sums(k: int, p: int, weighted: bool) -> Any:
    wide = p + 2

    def sum_slabs(X: Any, codes: Any, weights: Any, anchors: Any, out: Any) -> None:
        """`out[slab, c]` is Σ w (x - anchors[c]), then Σ w, then the count of rows with w > 0."""
        sums = cuda.shared.array((k, wide), numba.float64)
        start = numba.int64(cuda.blockIdx.x) * SLAB_ROWS
        for j in range(cuda.threadIdx.x, wide, THREADS):
            for c in range(k):
                sums[c, j] = 0.0
            for row in range(start, min(start + SLAB_ROWS, X.shape[0])):
                c, weight = codes[row], weights[row] if weighted else 1.0
                if weight > 0 and j < p:
                    sums[c, j] += weight * (X[row, j] - anchors[c, j])
                elif weight > 0:
                    sums[c, j] += weight if j == p else 1.0
            for c in range(k):
                out[cuda.blockIdx.x, c, j] = sums[c, j]

    return cuda.jit(sum_slabs)


@functools.cache
def build_centring(p: int, weighted: bool) -> Any:
    def centre(X: Any, codes: Any, weights: Any, anchors: Any, offsets: Any, out: Any) -> None:
        cell = numba.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        row, j = cell // p, cell % p
        if row < X.shape[0]:
            used = weights[row] > 0 if weighted else True
            c = codes[row]
            out[row, j] = (X[row, j] - anchors[c, j]) - offsets[c, j] if used else 0.0

    return cuda.jit(centre)


def centre_by_class(X: Any, codes: Any, weights: Any, k: int, xp: Any) -> tuple[Any, ...] | None:
    """Weights, row counts, anchors, offsets and centred rows, in float64, as arrays of `xp`.

    None if the class means do not fit in shared memory. The codes must be in range.
    """
    n, p = X.shape
    if n == 0 or 8 * k * (p + 2) > SHARED_BYTES:
        return None
    weighted, slabs = weights is not None, -(-n // SLAB_ROWS)
    rows = X, codes, weights if weighted else codes

    def new(*shape: int) -> Any:
        return xp.empty(shape, dtype=xp.float64, device=X.device)

    def means_from(anchors: Any) -> tuple[Any, Any, Any]:
        partial = new(slabs, k, p + 2)
        launch(build_sums(k, p, weighted), slabs, THREADS, *rows, anchors, partial)
        sums = xp.sum(partial, axis=0)
        totals = sums[:, p]
        return sums[:, :p] / xp.where(totals > 0, totals, 1.0)[:, None], totals, sums[:, p + 1]

    anchors, totals, counts = means_from(xp.zeros_like(new(k, p)))
    offsets, centred = means_from(anchors)[0], new(n, p)
    launch(build_centring(p, weighted), -(-n * p // 256), 256, *rows, anchors, offsets, centred)
    return totals, counts, anchors, offsets, centred
