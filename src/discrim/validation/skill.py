"""A test of whether a rule's decisions have anything to do with the true classes."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..runtime.arrays import Floats


class Skill(NamedTuple):
    """One entry for each class, then one for the total."""

    hits: Floats
    expected: Floats  # if the decisions were shuffled among the rows
    p: Floats  # one-sided


def skill(hits: Floats, true: Floats, assigned: Floats, cross_validated: bool) -> Skill:
    """The normal test of Cohen's kappa, with the exact variance under shuffling.

    In cross-validation each pair of rows meets twice, as each trains the rule that tests the other.
    That can double the variance.
    """
    n, products = true.sum(), true * assigned
    each = products * (n - true) * (n - assigned) / n**2
    overall = products.sum() - products @ (true + assigned) / n + (products.sum() / n) ** 2
    variances = np.append(each, overall) / (n - 1) * (2 if cross_validated else 1)
    hits, expected = (np.append(x, x.sum()) for x in (hits, products / n))
    # With two classes, the total moves in steps of two hits.
    continuity = np.append(np.full(len(true), 0.5), 1.0)
    z = np.where(variances > 0, (hits - expected - continuity) / np.sqrt(variances), -np.inf)
    return Skill(hits, expected, ndtr(-z))
