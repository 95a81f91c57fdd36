"""A row's squared distances once it has left its own class, from those it had while in it.

Each row comes with three constants: how hard it pulls on the covariance, by how much its residual
stretches when the mean moves away, and how the covariance's divisor changes.
"""

import math
from typing import Any

from numba import types

from .jit import inlined, kernel, reads, writes

_VECTOR, _MATRIX, _CODES = reads(types.float64, 1), reads(types.float64, 2), reads(types.intp, 1)


@inlined
def _to_other_class(distance: float, own: float, apart: float, gain: float) -> float:
    """Sherman-Morrison, with the inner product taken from the three sides of a triangle."""
    inner = (distance + own - apart) / 2
    return distance + gain * inner * inner


@kernel(lambda real: (writes(real, 2), _CODES, _MATRIX, _MATRIX, types.intp, types.float64))
def downdate(distances: Any, codes: Any, constants: Any, apart: Any, p: int, least: float) -> None:
    """In place. `apart` is D² between the means, or empty if each class has its own covariance;
    then the change in the own class's log determinant is added in. A row that leaves less than
    `least` of the determinant becomes NaN.
    """
    for i in range(len(codes)):
        c, row = codes[i], distances[i]
        pull, stretch, scale, own = constants[0, i], constants[1, i], constants[2, i], row[c]
        left = 1 - pull * own
        if not left > least:
            for other in range(len(row)):
                row[other] = math.nan
        elif len(apart):
            for other in range(len(row)):
                if row[other] < math.inf:
                    row[other] = scale * _to_other_class(
                        row[other], own, apart[c, other], pull / left
                    )
            row[c] = scale * stretch * own / left
        else:
            row[c] = scale * stretch * own / left + math.log(left) - p * math.log(scale)


@kernel(
    lambda real: (
        *(reads(real, 2), reads(real, 2), _CODES, _VECTOR, _MATRIX, _MATRIX, _MATRIX, _VECTOR),
        *(_VECTOR, types.float64, writes(real, 2), writes(real, 1)),
    )
)
def count_misses(
    distances: Any,
    residuals: Any,
    codes: Any,
    weights: Any,
    constants: Any,
    apart: Any,
    centroids: Any,
    signs: Any,
    penalties: Any,
    least: float,
    work: Any,
    misses: Any,
) -> None:
    """Add up the rows that a linear rule misses by leave-one-out, for each change of one column.

    Change j moves the distance to class c by `signs[j] * (residuals[:, j] - centroids[c, j])²`.
    The inner loops run over the changes, so they vectorize.
    """
    k, changes = centroids.shape
    own, gain, bar, missed = work[0], work[1], work[2], work[3]
    for i in range(len(codes)):
        c, z = codes[i], residuals[i]
        pull, stretch, scale = constants[0, i], constants[1, i], constants[2, i]
        mine, base, penalty = centroids[c], distances[i, c], penalties[c]
        for j in range(changes):
            own[j] = base + signs[j] * (z[j] - mine[j]) ** 2
            left = 1 - pull * own[j]
            gain[j] = pull / left
            bar[j] = scale * stretch * own[j] / left + penalty
            missed[j] = 0.0 if left > least else 1.0
        for other in range(k):
            if other == c:
                continue
            theirs, base, penalty = centroids[other], distances[i, other], penalties[other]
            between, wins_ties = apart[c, other], other < c
            for j in range(changes):
                distance = base + signs[j] * (z[j] - theirs[j]) ** 2
                gap = between + signs[j] * (mine[j] - theirs[j]) ** 2
                rival = scale * _to_other_class(distance, own[j], gap, gain[j]) + penalty
                beaten = (rival < bar[j]) | (wins_ties & (rival == bar[j]))
                missed[j] = 1.0 if beaten else missed[j]
        for j in range(changes):
            misses[j] += weights[i] * missed[j]
