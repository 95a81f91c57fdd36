"""The value of each criterion after each variable is toggled: put in, or taken out."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..runtime.arrays import Floats
from .blocks import SweptBlocks


class Criterion(NamedTuple):
    after_toggling: Callable[[SweptBlocks], Floats]
    sign: int  # 1 if larger is better, -1 if smaller is


def _signs(state: SweptBlocks) -> Floats:
    return np.where(state.chosen, -1.0, 1.0)


def _wilks(state: SweptBlocks) -> Floats:
    factors = state.w / state.t
    for move in state.moves:
        factors[move.block.columns] = np.exp(move.log_factor)
    return np.asarray(np.exp(state.log_wilks) * factors)


def _pairs(state: SweptBlocks) -> Iterator[tuple[Floats, Floats]]:
    """For each class, against the later ones: n_k n_l / (n_k + n_l), and D² after each toggle."""
    apart, scores, n = state.distances_apart(), state.mean_scores(), state.sizes
    for c in range(state.k - 1):
        gaps = _signs(state) * state.sum_blocks((scores[c + 1 :] - scores[c]) ** 2)
        yield (n[c] * n / (n[c] + n))[c + 1 :, None], apart[c, c + 1 :, None] + gaps


def _unexplained(state: SweptBlocks) -> Floats:
    return np.asarray(sum((4 / (4 + D2)).sum(axis=0) for _, D2 in _pairs(state)))


def _mahalanobis(state: SweptBlocks) -> Floats:
    return np.asarray(np.min([D2.min(axis=0) for _, D2 in _pairs(state)], axis=0))


def _smallest_f(state: SweptBlocks) -> Floats:
    q = state.used_degrees + _signs(state) * state.degrees
    smallest = np.min([(size * D2).min(axis=0) for size, D2 in _pairs(state)], axis=0)
    return np.asarray((state.df - q + 1) / (q * state.df) * smallest)


def raos_v(state: SweptBlocks) -> float:
    return float(state.sizes @ state.mean_products().diagonal())


def _rao(state: SweptBlocks) -> Floats:
    gains = state.sum_blocks(state.sizes @ state.mean_scores() ** 2)
    return np.asarray(raos_v(state) + _signs(state) * gains)


CRITERIA = {
    "wilks": Criterion(_wilks, -1),
    "unexplained": Criterion(_unexplained, -1),
    "mahalanobis": Criterion(_mahalanobis, 1),
    "smallest_f": Criterion(_smallest_f, 1),
    "rao": Criterion(_rao, 1),
}
