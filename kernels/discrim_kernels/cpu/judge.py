"""Scores to decisions, posteriors and their tallies, for several rules at once."""

import math
from typing import Any

from numba import types

from .jit import kernel, reads, writes


@kernel(
    lambda real: (
        *(writes(real, 3), reads(types.intp, 1), reads(types.float64, 1)),
        *(reads(types.float64, 3), types.boolean),
        *(writes(types.intp, 2), writes(types.float64, 3), writes(types.float64, 1)),
    )
)
def judge(
    scores: Any,
    codes: Any,
    weights: Any,
    costs: Any,
    softmax: bool,
    labels: Any,
    confusion: Any,
    loss: Any,
) -> None:
    """Scores are rows x rules x classes; with `softmax` or costs they become posteriors.

    A row of NaN gets label -1 and counts in the last column of `confusion`.
    """
    n, rules, k = scores.shape
    for i in range(n):
        true, weight = codes[i], weights[i] if len(weights) else 1.0
        for rule in range(rules):
            row = scores[i, rule]
            top, choice, check = row[0], 0, row[0]
            for c in range(1, k):
                choice = c if row[c] > top else choice
                top = row[c] if row[c] > top else top
                check += row[c]
            surprise = math.inf
            if math.isnan(check):
                choice = -1
            elif softmax or len(costs):
                surprise, total = top - row[true], 0.0
                for c in range(k):
                    row[c] = math.exp(row[c] - top)
                    total += row[c]
                surprise += math.log(total)
                for c in range(k):
                    row[c] /= total
                least = math.inf
                for c in range(k if len(costs) else 0):
                    risk = 0.0
                    for other in range(k):
                        risk += row[other] * costs[rule, other, c]
                    choice, least = (c, risk) if risk < least else (choice, least)
            labels[i, rule] = choice
            confusion[rule, true, choice] += weight
            if softmax and weight > 0:
                loss[rule] += weight * surprise
