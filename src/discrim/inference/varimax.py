"""Rotation of the canonical functions, so that each goes with few variables."""

import itertools
from typing import NamedTuple

import numpy as np

from ..rows.sums import Scatter
from ..runtime.arrays import Floats, numerical, to_host
from ..runtime.errors import NO_NAMES, DiscrimError
from .anova import anova
from .sample import sample_of
from .structure import structure

_SETTLED_RADIANS = 1e-13


class Varimax(NamedTuple):
    """Rotated functions, in falling order of their sums of squared loadings."""

    loadings: Floats
    rotation: Floats
    criterion: float
    coefficients: Floats
    centroids: Floats
    eigenvalues: Floats  # what each rotated function carries


@numerical
def varimax(s: Scatter, coefficients: Floats | None = None) -> Varimax:
    """Rotate the within-class structure matrix by varimax, with Kaiser's normalization.

    To rotate only the first few functions, give their coefficients.
    """
    sample = sample_of(s, NO_NAMES)
    A = sample.functions()[0].coefficients if coefficients is None else to_host(coefficients)
    A = A[:, A.any(axis=0)]
    if A.shape[1] < 2:
        raise DiscrimError("There is nothing to rotate with fewer than two functions.")
    loadings = structure(s, A).within
    unit = loadings / np.linalg.norm(loadings, axis=1, keepdims=True)
    unit = unit[A.any(axis=1) & np.isfinite(unit).all(axis=1)]
    if not len(unit):
        raise DiscrimError("With no spread within the classes there are no loadings to rotate.")
    rotation = _rotate(unit)
    rotated = np.nan_to_num(loadings) @ rotation
    signs = np.sign(rotated[np.abs(rotated).argmax(axis=0), range(A.shape[1])])
    rotation = (rotation * signs)[:, np.argsort(-(rotated**2).sum(axis=0))]
    scores = sample.s.projected(A @ rotation)
    tests = anova(scores)
    return Varimax(
        loadings @ rotation,
        rotation,
        float(((unit @ rotation) ** 2).var(axis=0).sum()),
        A @ rotation,
        scores.means,
        tests.ss_between / tests.ss_within,
    )


def _rotate(unit: Floats) -> Floats:
    """Kaiser's method: turn each pair of axes to its best angle, until none moves."""
    rows, count = unit.shape
    both = np.vstack([unit, np.eye(count)])  # the rotation gathers beneath the loadings
    for _ in range(1000):
        largest = 0.0
        for i, j in itertools.combinations(range(count), 2):
            plane = both[:, i] + 1j * both[:, j]
            squares = plane[:rows] ** 2
            angle = np.angle(squares @ squares - squares.sum() ** 2 / rows) / 4
            plane *= np.exp(-1j * angle)
            both[:, i], both[:, j], largest = plane.real, plane.imag, max(largest, abs(angle))
        if largest < _SETTLED_RADIANS:
            break
    return np.asarray(both[rows:])
