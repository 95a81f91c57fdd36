"""Scores to decisions, posteriors and their tally, in one read and one write of the scores.

Each thread decides one row. Then thread c goes through the tile's rows of class c in order, and
adds them to row c of the block's confusion matrix.

Expected bound: memory, at twice the size of the scores; in float64, the exponentials.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float64, uint64

from .decide import cheapest, normalize, subtract_largest
from .launch import SHARED_BYTES, Grid, Queue, array, cuda, dtype_of, strided
from .tiles import block, clear, loader, rows_of_part, store, thread

_THREADS = 64
_MOST_BLOCKS = 4096


class Plan(NamedTuple):
    variant: np.dtype[Any]
    blocks: int  # for each part
    shared_bytes: int


def plan(scores: Any, parts: int, longest: int) -> Plan | None:
    """None if there are too many classes for shared memory."""
    real, k = dtype_of(scores), scores.shape[1]
    size = 8 * k * (k + 2) + real.itemsize * _THREADS * (k | 1)
    if size + 24 * _THREADS > SHARED_BYTES:  # so there is also a thread for each class
        return None
    # A block's rows must outweigh its own confusion matrix.
    return Plan(real, max(min(longest // max(512, 16 * k), _MOST_BLOCKS // parts), 1), size)


def build(dtype: np.dtype[Any]) -> tuple[Any, Any, int]:
    real = numba.from_dtype(dtype)
    load, cells_per_count = loader(real, 4), 8 // dtype.itemsize

    def tally_rows(
        scores: Any, bounds: Any, codes: Any, weights: Any, costs: Any, labels: Any, counts: Any
    ) -> None:
        (parts, blocks, k), me = counts.shape[:3], thread()[0]
        part, place = block(blocks)
        if part >= parts:
            return
        own = cuda.shared.array(0, float64)
        tile, pitch = cuda.shared.array(0, real)[k * (k + 2) * cells_per_count :], k | 1
        cells = cuda.shared.array((2, _THREADS), numba.int32)  # true and assigned
        amounts = cuda.shared.array((2, _THREADS), float64)  # weights and losses
        clear(own, k * (k + 2))
        first, stop = rows_of_part(bounds, part, len(codes))

        for start in range(first + place * _THREADS, stop, blocks * _THREADS):
            count = min(_THREADS, stop - start)
            load(scores, bounds, start, (count, k), tile, tile, pitch)
            cuda.syncthreads()
            if me < count:
                row, true = tile[me * pitch : me * pitch + k], codes[start + me]
                weight = weights[start + me] if len(weights) else 1.0
                label = subtract_largest(row)
                loss = -row[true] + normalize(row, False)
                if len(costs) and label >= 0:
                    label = cheapest(row, costs)
                if len(labels):
                    labels[start + me] = label
                cells[0, me], cells[1, me] = true, label if label >= 0 else k
                amounts[0, me] = weight
                amounts[1, me] = 0 if weight == 0 else weight * loss if label >= 0 else math.inf
            cuda.syncthreads()
            if len(labels):
                store(tile, pitch, (count, k), scores, start)
            for i in range(uint64(count if me < k else 0)):
                if cells[0, i] == me:
                    own[uint64(me * (k + 2) + cells[1, i])] += amounts[0, i]
                    own[uint64(me * (k + 2) + k + 1)] += amounts[1, i]
            cuda.syncthreads()

        cuda.syncthreads()
        for cell in range(me, k * (k + 2), _THREADS):
            counts[part, place, cell // (k + 2), cell % (k + 2)] = own[cell]

    rows = strided(dtype), array(np.int64, 1), array(np.int16, 1), array(np.float64, 1)
    return tally_rows, (*rows, array(dtype, 2), array(np.int8, 1), array(np.float64, 4)), _THREADS


def tally(
    queue: Queue,
    chosen: Plan,
    scores: Any,
    bounds: Any,
    codes: Any,
    weights: Any,
    costs: Any,
    labels: Any,
    counts: Any,
) -> None:
    """Fill `counts`: parts x blocks x true x (assigned, then no answer, then the log loss).

    If there are `labels` to fill, the scores become posteriors.
    """
    grid = Grid(counts.shape[0] * chosen.blocks, _THREADS, chosen.shared_bytes)
    queue.launch(build, chosen.variant, grid, scores, bounds, codes, weights, costs, labels, counts)
