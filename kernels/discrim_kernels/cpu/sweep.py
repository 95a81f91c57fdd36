"""The sweep operator, in place."""

from typing import Any

from numba import types

from .jit import kernel, writes


@kernel(lambda real: (writes(real, 2), types.intp, types.float64))
def sweep(matrix: Any, pivot: int, sign: float) -> None:
    """Sweep a symmetric matrix on one pivot (sign 1), or undo that (sign -1)."""
    row, divisor = matrix[pivot], matrix[pivot, pivot]
    for i in range(len(matrix)):
        if i != pivot:
            target, factor = matrix[i], matrix[i, pivot] / divisor
            for j in range(len(row)):
                target[j] -= factor * row[j]
            target[pivot] = sign * factor
    for j in range(len(row)):
        row[j] *= sign / divisor
    row[pivot] = -1 / divisor
