"""Reducing by the CPU kernel, on several threads."""

import functools
from typing import Any

import numpy as np

from ..runtime.arrays import Array
from ..runtime.errors import Checks
from ..runtime.parallel import blocks, even_ranges, in_order
from .class_means import effective_size
from .rounding import survives_float32
from .row_values import check_codes_and_weights
from .sums import Scatter, Sums, merge, split_parts
from .table import Table

_RANGE_WORK = 6e7  # multiply-adds, or equivalent work, that justify a thread for a range
_MERGED_MEAN_CELLS = 2**19  # the ranges' means stay in memory until they merge


def reduce_with_cpu_kernel(
    kernel: Any, table: Table, codes: Array, weights: Array, classes: int, pooled: bool, parts: int
) -> list[Scatter]:
    n, p, k = table.n, table.p, parts * classes
    resolution, matrices = table.resolution(), parts if pooled else k

    def reduce(dtype: np.dtype[Any], rows: slice) -> Scatter:
        sums = kernel.Reduction(k, p, dtype, matrices)
        pieces = blocks(rows, 2**17) if table.reads_in_place(dtype) else table.blocks(rows)
        for piece in pieces:
            if not sums.add(
                table.read(piece, dtype),
                np.require(codes[piece], np.intp, ["C", "A"]),
                None if weights is None else np.require(weights[piece], np.float64, ["C", "A"]),
                last=piece is pieces[-1],
            ):
                check_codes_and_weights(codes, weights, k, Checks.starting_on(table.like))
        totals, counts, anchors, offsets, products = (np.asarray(x, float) for x in sums.result())
        squared_shares, fractional = sums.of_weights()
        effective = totals if weights is None else effective_size(squared_shares)
        fields = Sums(totals, counts, anchors, offsets, products, effective, fractional)
        return fields.scatter(resolution, pooled)

    # The ranges depend on the shape alone, so the bits do not depend on the threads.
    most = min(
        n * (p * p / 2 + 30 * p + 200) / _RANGE_WORK,
        n / (4096 * matrices),  # the rows must cost more than making and merging the matrices
        max(_MERGED_MEAN_CELLS / (k * p), 2),
        256,
    )

    def reduce_all(dtype: np.dtype[Any]) -> list[Scatter]:
        kernel.compiled(dtype)
        whole = merge(in_order(functools.partial(reduce, dtype), even_ranges(n, most)))
        return split_parts(whole, parts)

    result = reduce_all(np.dtype(table.dtype))
    if table.dtype == np.float32 and not all(map(survives_float32, result)):
        return reduce_all(np.dtype(np.float64))
    return result
