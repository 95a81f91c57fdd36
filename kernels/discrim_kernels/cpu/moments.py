"""Sums of third and fourth powers about the class means."""

from typing import Any

from numba import types

from .jit import kernel, reads, writes


@kernel(
    lambda real: (
        *(reads(real, 2), reads(types.intp, 1), reads(real, 1), reads(real, 2), reads(real, 2)),
        *(writes(real, 2), writes(real, 2)),
    )
)
def add_powers(
    X: Any, codes: Any, weights: Any, means: Any, scales: Any, cubes: Any, fourths: Any
) -> None:
    for i in range(len(X)):
        c, w = codes[i], weights[i]
        for j in range(X.shape[1]):
            z = (X[i, j] - means[c, j]) * scales[c, j]
            cube = w * z * z * z
            cubes[c, j] += cube
            fourths[c, j] += cube * z
