"""Rotation of the canonical functions, so that each correlates with few variables."""

import itertools
from typing import NamedTuple

import numpy as np

from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical, to_host
from ..runtime.errors import DiscrimError
from .anova import anova
from .structure import structure
from .within_between import WithinBetween

_TOLERANCE_RADIANS = 1e-13


class Varimax(NamedTuple):
    """Rotated functions, in decreasing order of their sums of squared loadings."""

    loadings: Floats
    rotation: Floats
    criterion: float
    coefficients: Floats
    centroids: Floats
    eigenvalues: Floats  # between over within sum of squares, for each rotated function


@numerical
def varimax(s: Scatter, coefficients: Floats | None = None) -> Varimax:
    """Rotate the within-class structure matrix by varimax, with Kaiser's normalization.

    To rotate only the first few functions, give their coefficients.
    """
    parts = WithinBetween.of(s)
    A = parts.functions()[0].coefficients if coefficients is None else to_host(coefficients)
    A = A[:, A.any(axis=0)]
    if A.shape[1] < 2:
        raise DiscrimError("There is nothing to rotate with fewer than two functions.")
    loadings = structure(s, A).within
    unit = loadings / np.linalg.norm(loadings, axis=1, keepdims=True)
    unit = unit[A.any(axis=1) & np.isfinite(unit).all(axis=1)]
    if not len(unit):
        raise DiscrimError("There are no loadings to rotate: nothing varies within the classes.")
    rotation = _rotate(unit)
    rotated = np.nan_to_num(loadings) @ rotation
    signs = np.sign(rotated[np.abs(rotated).argmax(axis=0), range(A.shape[1])])
    rotation = (rotation * signs)[:, np.argsort(-(rotated**2).sum(axis=0))]
    scores = parts.s.projected(A @ rotation)
    tests = anova(scores)
    criterion = float(((unit @ rotation) ** 2).var(axis=0).sum())
    ratios = tests.ss_between / tests.ss_within
    return Varimax(loadings @ rotation, rotation, criterion, A @ rotation, scores.means, ratios)


def _rotate(unit: Floats) -> Floats:
    """Kaiser's method: rotate each pair of axes by its best angle, until none moves."""
    rows, count = unit.shape
    both = np.vstack([unit, np.eye(count)])  # the lower rows become the rotation matrix
    for _ in range(1000):
        largest = 0.0
        for i, j in itertools.combinations(range(count), 2):
            plane = both[:, i] + 1j * both[:, j]
            squares = plane[:rows] ** 2
            angle = np.angle(squares @ squares - squares.sum() ** 2 / rows) / 4
            plane *= np.exp(-1j * angle)
            both[:, i], both[:, j], largest = plane.real, plane.imag, max(largest, abs(angle))
        if largest < _TOLERANCE_RADIANS:
            break
    return np.asarray(both[rows:])
