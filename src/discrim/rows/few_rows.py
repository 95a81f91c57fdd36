"""Scores for a few NumPy rows, where the time depends mostly on the number of calls."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .score_function import Output, ScoreFunction

_add, _greatest = np.add.reduce, np.maximum.reduce


@np.errstate(all="ignore")
def score_few(function: ScoreFunction, X: NDArray[Any], output: Output) -> NDArray[Any] | None:
    """What `score_block` gives; or None if a score is not finite, so that `score_rows` can say why.

    Scores are held as classes x rows, since NumPy is slow along a short last axis.
    """
    centred = (X - function.origin).T
    if function.points is None:
        scores = function.matrices[0].T.dot(centred)
    else:
        gaps = function.matrices.mT @ centred - function.points[:, :, None]
        scores = np.einsum("crn,crn->cn", gaps, gaps, order="C") * function.scale
    flat = scores.ravel()
    if not flat.dot(flat) < np.inf:
        return None
    scores += function.bias[:, None]
    if output is Output.LABEL and function.costs is None:
        return np.asarray(scores.argmax(axis=0))
    one = len(X) == 1 and len(flat) < 32  # Python reduces a short list faster than NumPy
    scores -= max(flat.tolist()) if one else _greatest(scores)
    odds = np.exp(scores)
    if output is Output.LABEL:
        return np.asarray((odds.T @ function.costs).argmin(axis=1))
    total = sum(odds.ravel().tolist()) if one else _add(odds)
    if output is Output.POSTERIOR:
        return np.ascontiguousarray((odds / total).T)
    return np.ascontiguousarray((scores - np.log(total)).T, X.dtype)
