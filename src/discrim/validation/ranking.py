"""Measures of how a score ranks one class against the rest."""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Flags, Floats, numerical
from ..runtime.errors import DiscrimError


class Gains(NamedTuple):
    fraction: Floats  # of the rows, from the top score down
    gain: Floats  # the share of all positives that they hold
    lift: Floats  # gain / fraction


class Calibration(NamedTuple):
    """One entry for each bin; an empty bin has NaN rates."""

    lower: Floats
    upper: Floats
    count: Floats  # type: ignore[assignment]
    predicted: Floats
    observed: Floats


class Cutoff(NamedTuple):
    cutoff: float  # infinite if choosing nobody is best
    profit: float
    fraction: float  # of the rows that are chosen


def _cumulative(scores: Floats, positive: Flags, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Infinity and each distinct score, with the rows and the positives at or above it."""
    values, place = np.unique(-scores, return_inverse=True)
    rows, found = (np.cumsum(np.bincount(place, w)) for w in (weights, weights * positive))
    return np.append(np.inf, -values), np.append(0.0, rows), np.append(0.0, found)


def gains(scores: Floats, positive: Flags, weights: Floats, fractions: Floats) -> Gains:
    """The curve runs straight through a block of tied scores, so row order never matters."""
    if not ((fractions > 0) & (fractions <= 1)).all():
        raise DiscrimError("fractions must lie above 0 and at most 1.")
    if not positive.any():
        raise DiscrimError("No tested row is of the positive class, so there are no gains.")
    _, rows, found = _cumulative(scores, positive, weights)
    gain = np.interp(fractions, rows / rows[-1], found / found[-1])
    return Gains(fractions, gain, gain / fractions)


@numerical
def calibration(scores: Floats, positive: Flags, weights: Floats, bins: int) -> Calibration:
    if not isinstance(bins, Integral) or bins < 1:
        raise DiscrimError(f"bins must be a whole number, 1 or more; got {bins!r}.")
    edges = np.linspace(0, 1, bins + 1)
    place = np.searchsorted(edges[1:-1], scores)
    sums = (np.bincount(place, weights * x, bins).astype(float) for x in (1, scores, positive))
    count, predicted, observed = sums
    return Calibration(edges[:-1], edges[1:], count, predicted / count, observed / count)


def best_cutoff(
    scores: Floats, positive: Flags, weights: Floats, cost: float, margin: float
) -> Cutoff:
    if not (0 <= cost < np.inf and 0 < margin < np.inf):
        raise DiscrimError(f"cost must be 0 or more, and margin above 0; got {cost} and {margin}.")
    cutoffs, rows, found = _cumulative(scores, positive, weights)
    profits = margin * found - cost * rows
    best = np.argmax(profits)
    return Cutoff(float(cutoffs[best]), float(profits[best]), float(rows[best] / rows[-1]))
