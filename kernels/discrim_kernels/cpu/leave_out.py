"""A row's squared distances after it is left out of its class, from the distances before.

Each row has three constants: its weight in the covariance (`pull`), the factor on its squared
residual when the mean moves (`stretch`), and the change of the covariance's divisor (`scale`).
"""

import math
from typing import Any

from numba import types

from .jit import inlined, kernel, reads, writes
from .simd import address, lanes, load, load_first, store, where_greater, zeros

_VECTOR, _MATRIX, _CODES = reads(types.float64, 1), reads(types.float64, 2), reads(types.intp, 1)


@inlined
def _to_other_class(distance: Any, own: Any, apart: Any, gain: Any) -> Any:
    """Sherman-Morrison, with the inner product taken from the three sides of a triangle."""
    inner = (distance + own - apart) * 0.5
    return distance + gain * inner * inner


@kernel(lambda real: (writes(real, 2), _CODES, _MATRIX, _MATRIX, _CODES, types.intp, types.float64))
def downdate(
    distances: Any, codes: Any, constants: Any, apart: Any, places: Any, p: int, least: float
) -> None:
    """In place. `apart[places[i]]` is D² from the mean of row i's class to every mean.

    `apart` is empty if each class has its own covariance; then the change in the own class's log
    determinant is added in. A row that leaves less than `least` of the determinant becomes NaN.
    """
    for i in range(len(codes)):
        c, row = codes[i], distances[i]
        pull, stretch, scale, own = constants[0, i], constants[1, i], constants[2, i], row[c]
        left = 1 - pull * own
        if not left > least:
            for other in range(len(row)):
                row[other] = math.nan
        elif len(apart):
            place = places[i]
            for other in range(len(row)):
                if row[other] < math.inf:
                    row[other] = scale * _to_other_class(
                        row[other], own, apart[place, other], pull / left
                    )
            row[c] = scale * stretch * own / left
        else:
            row[c] = scale * stretch * own / left + math.log(left) - p * math.log(scale)


@kernel(
    lambda real: (
        *(reads(real, 2), reads(real, 2), _CODES, _VECTOR, _MATRIX, _MATRIX, _MATRIX, _VECTOR),
        *(_VECTOR, types.float64, writes(real, 1)),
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
    misses: Any,
) -> None:
    """Add up the rows that a linear rule misclassifies by leave-one-out, for each column change.

    Change j moves the distance to class c by `signs[j] * (residuals[:, j] - centroids[c, j])²`.
    Each lane of a vector is one change, so `misses` must be padded to whole registers.
    """
    k, changes = centroids.shape
    means, total = address(centroids), address(misses)
    zero = zeros(total, 1)
    for i in range(len(codes)):
        c, pull, stretch, scale = codes[i], constants[0, i], constants[1, i], constants[2, i]
        for j in range(0, changes, lanes(zero)):
            z = load_first(address(residuals), i * changes + j, changes - j)
            sign = load_first(address(signs), j, changes - j)
            mine = load_first(means, c * changes + j, changes - j)
            own = distances[i, c] + sign * (z - mine) * (z - mine)
            left = 1.0 - pull * own
            inverse = 1.0 / left
            bound = scale * stretch * own * inverse + penalties[c]
            missed = where_greater(left, least, zero, 1.0)
            for other in range(k):
                theirs = load_first(means, other * changes + j, changes - j)
                distance = distances[i, other] + sign * (z - theirs) * (z - theirs)
                gap = apart[c, other] + sign * (mine - theirs) * (mine - theirs)
                rival = (
                    scale * _to_other_class(distance, own, gap, pull * inverse) + penalties[other]
                )
                earlier = where_greater(rival, bound, missed, 1.0)  # the first class wins a tie
                later = where_greater(bound, rival, 1.0, missed)
                missed = earlier if other < c else later if other > c else missed
            store(total, j, load(total, j, zero) + missed * weights[i])
