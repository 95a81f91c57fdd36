"""Scores to decisions, posteriors and their tallies, for several rules at once."""

import math
from typing import Any

from numba import types

from .exp import exp
from .jit import inlined, kernel, reads, writes
from .simd import Pointer, address, at, element_bytes, lanes, load, store, zeros


@inlined
def _exponentiate(values: Pointer, count: int) -> None:
    zero = zeros(values, 2)
    whole = count - count % lanes(zero)
    for i in range(0, whole, lanes(zero)):
        store(values, i, exp(load(values, i, zero), element_bytes(values) == 4))
    for i in range(whole, count):
        values[i] = math.exp(values[i])


@inlined
def _cheapest(posterior: Pointer, costs: Pointer, k: int) -> int:
    choice, least = 0, math.inf
    for c in range(k):
        risk = 0.0
        for true in range(k):
            risk += posterior[true] * costs[true * k + c]
        choice, least = (c, risk) if risk < least else (choice, least)
    return choice


@kernel(
    lambda real: (
        *(writes(real, 3), reads(types.intp, 1), reads(types.float64, 1)),
        *(reads(types.float64, 3), types.boolean),
        *(writes(types.intp, 2), writes(types.float64, 3), writes(types.float64, 1)),
    )
)
def tally(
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

    A row of NaN gets label -1 and counts in the last column of `confusion`. If `confusion` is
    empty, nothing is counted.
    """
    n, rules, k = scores.shape
    normalized = softmax or len(costs) > 0
    for i in range(n):
        true, weight = codes[i], weights[i] if len(weights) else 1.0
        for rule in range(rules):
            row = scores[i, rule]
            top, choice, check = row[0], 0, row[0]
            for c in range(1, k):
                choice = c if row[c] > top else choice
                top = row[c] if row[c] > top else top
                check += row[c]
            labels[i, rule] = -1 if math.isnan(check) else choice
            if softmax and weight > 0:
                loss[rule] += math.inf if math.isnan(check) else weight * (top - row[true])
            for c in range(k if normalized else 0):
                row[c] -= top
    if normalized:
        _exponentiate(address(scores), scores.size)
    for i in range(n):
        true, weight = codes[i], weights[i] if len(weights) else 1.0
        for rule in range(rules):
            if normalized:
                row, total = at(address(scores), (i * rules + rule) * k), 0.0
                for c in range(k):
                    total += row[c]
                inverse = math.nan if labels[i, rule] < 0 else 1 / total
                for c in range(k):
                    row[c] *= inverse
                if labels[i, rule] >= 0 and softmax:
                    loss[rule] += weight * math.log(total)
                if labels[i, rule] >= 0 and len(costs):
                    labels[i, rule] = _cheapest(row, at(address(costs), rule * k * k), k)
            if len(confusion):
                confusion[rule, true, labels[i, rule]] += weight
