"""What a rule would say of its training rows if they were new, at about the cost of scoring them.

Leaving a row out changes its class's mean and takes a term of rank one from the covariance, so
Sherman and Morrison's formula gives the distances. With shrinkage or pooling they are approximate.
"""

from typing import NamedTuple

import numpy as np

from ..rows.class_means import divide
from ..runtime.arrays import Floats, Indices, numerical
from .rules import Rule
from .typicality import distance_distribution


class AsIfNew(NamedTuple):
    change: Floats  # of the log posteriors, up to a constant in each row
    typicality: Floats


@numerical
def as_if_new(rule: Rule, rows: Floats, codes: Indices, weights: Floats) -> AsIfNew:
    """For a dense rule on the host. A whole weight loses one unit, and any other all of itself."""
    model, s = rule.model, rule.model.covariance.dense_part.scatter
    removed = divide(weights if s.fractional else np.sign(weights), s.weights[codes])
    removed = np.minimum(removed, 0.5)[:, None]  # as a share of the class
    stretch, cases = 1 / (1 - removed), removed * s.sizes[codes, None]
    own, df = codes[:, None] == np.arange(s.n_classes), np.maximum(s.sizes - 1, 0)
    pooling = 1.0 if model.pooling is None else model.pooling
    parts = pooling / df.sum() + (1 - pooling) * divide(own, df)
    shares = np.minimum((1 - model.shrinkage) * cases * parts, 0.5)  # of each class's covariance
    distances, products, residuals = _products(rule, rows, codes)
    remaining = np.maximum(1 - shares * stretch * residuals, 1e-9)  # of the determinant
    left_out = (distances + shares * stretch * products**2 / remaining) * (1 - shares)
    left_out *= np.where(own, stretch**2, 1)
    volumes = np.log(remaining) - model.kept.sum() * np.log1p(-shares)
    tails = distance_distribution(model).tail(left_out)
    return AsIfNew((distances - left_out - volumes) / 2, np.where(model.present, tails, 0))


def _products(rule: Rule, rows: Floats, codes: Indices) -> tuple[Floats, Floats, Floats]:
    """With d = x - m_k and u = x - m_own: d'S⁻¹d, d'S⁻¹u and u'S⁻¹u, as rows x classes."""
    model, each = rule.model, []
    residuals = rows - model.origin - model.centres[codes]
    for g, whitener in enumerate(model.whiteners):
        u, centres = residuals @ whitener, model.centres @ whitener
        x = u + centres[codes]
        others = centres if model.pooling is None else centres[g : g + 1]
        squares = _dot(x, x) - 2 * x @ others.T + _dot(others, others).T
        each.append((np.maximum(squares, 0), _dot(x, u) - u @ others.T, _dot(u, u)))
    distances, products, lengths = map(np.hstack, zip(*each, strict=True))
    return distances, products, lengths


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray((a * b).sum(axis=1, keepdims=True))
