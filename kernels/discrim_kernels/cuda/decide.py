"""One row's scores, in shared memory, to its label and its posteriors."""

import math
from typing import Any

from numba import int64, uint64

from .launch import device_function


@device_function
def subtract_largest(scores: Any) -> int:
    """Returns the first class with the largest score, or -1 if any difference is NaN."""
    top, choice = scores[0], 0
    for c in range(uint64(len(scores))):
        if scores[c] > top:
            top, choice = scores[c], int64(c)
    for c in range(uint64(len(scores))):
        scores[c] -= top
        if math.isnan(scores[c]):
            choice = -1
    return choice


@device_function
def normalize(shifted: Any, logs: bool) -> Any:
    """To posteriors, or their `logs`. Returns ln Σ exp(shifted)."""
    total = shifted.dtype.type(0)
    for c in range(uint64(len(shifted))):
        odds = math.exp(shifted[c])
        total += odds
        shifted[c] = shifted[c] if logs else odds
    log_total, inverse = math.log(total), shifted.dtype.type(1) / total
    for c in range(uint64(len(shifted))):
        shifted[c] = shifted[c] - log_total if logs else shifted[c] * inverse
    return log_total


@device_function
def cheapest(posterior: Any, costs: Any) -> int:
    choice, least = 0, posterior.dtype.type(math.inf)
    for c in range(len(posterior)):
        risk = posterior.dtype.type(0)
        for true in range(len(posterior)):
            risk += posterior[true] * costs[true, c]
        if risk < least:
            choice, least = c, risk
    return choice
