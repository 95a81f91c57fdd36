"""Scores for a handful of NumPy rows, where the cost is all in the number of calls."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .form import Form, Output

MOST_CELLS = 2**12
_add, _greatest = np.add.reduce, np.maximum.reduce


@np.errstate(all="ignore")
def score_few(form: Form, X: NDArray[Any], output: Output) -> NDArray[Any] | None:
    """What `score_block` gives; or None if a score is not finite, for the long road to say why."""
    if form.points is None:
        scores = (X - form.origin).dot(form.matrices[0])
    else:
        gaps = ((X - form.origin) @ form.matrices).swapaxes(0, 1) - form.points
        scores = np.ascontiguousarray(np.vecdot(gaps, gaps) * form.scale)
    flat = scores.ravel()
    if not flat.dot(flat) < np.inf:
        return None
    scores += form.bias
    if output is Output.LABEL and form.costs is None:
        return np.asarray(scores.argmax(axis=1))
    one = len(scores) == 1 and len(flat) < 32  # Python reduces a short list sooner than NumPy
    scores -= max(flat.tolist()) if one else _greatest(scores, 1, keepdims=True)
    np.exp(scores, out=scores)
    if output is Output.LABEL:
        return np.asarray((scores @ form.costs).argmin(axis=1))
    scores /= sum(flat.tolist()) if one else _add(scores, 1, keepdims=True)
    return np.asarray(scores)
