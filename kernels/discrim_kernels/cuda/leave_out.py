"""A row's squared distances after it is left out of its class, as the CPU's kernel gives them.

Expected bound: memory, at twice the size of the distances.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float64

from .launch import SHARED_BYTES, Grid, Queue, array, cuda, dtype_of, strided
from .tiles import block, loader, store, thread

_THREADS = 64


class Plan(NamedTuple):
    variant: np.dtype[Any]
    shared_bytes: int


def plan(distances: Any) -> Plan | None:
    """None if there are too many classes for shared memory."""
    real, size = dtype_of(distances), 8 * _THREADS * (distances.shape[1] | 1)
    return Plan(real, size) if real == np.float64 and size <= SHARED_BYTES else None


def build(dtype: np.dtype[Any]) -> tuple[Any, Any, int]:
    load = loader(float64, 4)

    def downdate_rows(
        distances: Any,
        codes: Any,
        constants: Any,
        apart: Any,
        by_class: bool,
        p: int,
        least: float,
        k: int,
    ) -> None:
        n, me, start = len(codes), thread()[0], block(1)[0] * _THREADS
        count, pitch = min(_THREADS, n - start), k | 1
        if count <= 0:
            return
        tile = cuda.shared.array(0, float64)
        load(distances, codes, start, (count, k), tile, tile, pitch)
        cuda.syncthreads()
        if me < count:
            c, row = codes[start + me], tile[me * pitch :]
            place, own = c if by_class else start + me, row[c]
            pull, stretch, scale = constants[0, place], constants[1, place], constants[2, place]
            left = 1 - pull * own
            to_own, gain = scale * stretch * own / left, pull / left
            for other in range(k):
                if not left > least:
                    row[other] = math.nan
                elif other == c and not len(apart):
                    row[c] = to_own + math.log(left) - p * math.log(scale)
                elif other == c:
                    row[c] = to_own
                elif len(apart) and row[other] < math.inf:
                    inner = (row[other] + own - apart[c, other]) / 2
                    row[other] = scale * (row[other] + gain * inner * inner)
        cuda.syncthreads()
        store(tile, pitch, (count, k), distances, start)

    matrix = array(dtype, 2)
    scalars = numba.boolean, numba.int64, float64, numba.int64
    return downdate_rows, (strided(dtype), array(np.int16, 1), matrix, matrix, *scalars), _THREADS


def downdate(queue: Queue, chosen: Plan, distances: Any, *others: Any) -> None:
    """In place. The `constants` have a column for each row or, `by_class`, for each class."""
    grid = Grid(-(-distances.shape[0] // _THREADS), _THREADS, chosen.shared_bytes)
    queue.launch(build, chosen.variant, grid, distances, *others, distances.shape[1])
