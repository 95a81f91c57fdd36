"""What scoring computes: the portable code that defines the answer of every scoring kernel."""

import enum
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import Array, Namespace, device, indices, namespace, record, to_device
from ..runtime.dtypes import widest_integer
from ..runtime.errors import DiscrimError, Status
from ..runtime.special_functions import in_one_pass, squared_distances
from ..runtime.tracing import compiles, detach

_add, _greatest = np.add.reduce, np.maximum.reduce


class Output(enum.Enum):
    SCORES = enum.auto()
    POSTERIOR = enum.auto()
    LOG_POSTERIOR = enum.auto()
    LABEL = enum.auto()
    LOG_ODDS = enum.auto()  # of the second class against the first


@record
class ScoreFunction:
    """Scores as a function of a row. Every rule, distance and projection is one of these.

    With z = (x - origin) @ matrix, class c scores `z[c] + bias[c]` if there are no points, and
    otherwise `scale * |z - points[c]|² + bias[c]`, with one matrix or one for each class.
    """

    origin: Array  # (columns,)
    float32_resolves: Array  # whether float32 rows can show the spread around the origin
    matrices: Array  # (1 or classes, columns, width)
    bias: Array  # (classes,)
    points: Array | None = None  # (classes, width)
    costs: Array | None = None  # if given, a label is the class of least expected cost
    scale: float = 1.0
    triangular: bool = False  # whether the matrices are zero below the diagonal
    near_zero: bool = False  # whether the origin is so small that rows need not be centred

    @property
    def width(self) -> int:
        """How many numbers the portable code holds for each row."""
        return int(math.prod((self.bias if self.points is None else self.points).shape))

    def to_device(self, like: Array, dtype: Any) -> "ScoreFunction":
        """In the library, on the device and in the precision of some rows."""
        xp = namespace(like)
        origin, matrices, bias, points, costs = (
            None if field is None else to_device(field, like, dtype)
            for field in (self.origin, self.matrices, self.bias, self.points, self.costs)
        )
        if dtype == xp.float32 and compiles(self.float32_resolves) and compiles(like):
            origin = xp.where(self.float32_resolves, origin, xp.nan)
        elif dtype == xp.float32 and not self.float32_resolves:
            raise DiscrimError(
                "These rows are float32, which is too coarse for this rule: a column's spread is "
                "below float32's rounding at its mean. Use float64, or centre before fitting.",
                Status.OUT_OF_RANGE,
            )
        settings = self.scale, self.triangular, self.near_zero
        return ScoreFunction(origin, True, matrices, bias, points, costs, *settings)

    def for_kernel(self, output: Output) -> tuple[Any, ...]:
        arrays = self.origin, self.matrices, self.bias, self.points
        return *arrays, float(self.scale), self.triangular, self.costs, output.name


def blank_output(n: int, function: ScoreFunction, output: Output, like: Array) -> Array:
    """Room for the results of n rows, on the device of `like`. Floats have its dtype."""
    shape = (n,) if output in (Output.LABEL, Output.LOG_ODDS) else (n, function.bias.shape[0])
    dtype = widest_integer(like) if output is Output.LABEL else like.dtype
    return namespace(like).empty(shape, dtype=dtype, device=device(like))


def score_block(function: ScoreFunction, X: Array, output: Output) -> Array:
    """The definition of every output. A row whose scores are not finite gets NaN, or label -1."""
    origin, matrices = function.origin, function.matrices
    bias, points = function.bias, function.points
    if not function.near_zero:
        X = X - origin
    elif points is None:
        bias = bias - origin @ matrices[0, ...]
    else:
        points = points + origin @ matrices
    if points is None:
        scores = X @ matrices[0, ...]
    else:
        scores = function.scale * squared_distances(X, matrices, points)
    return from_scores(in_one_pass(_biased, scores, bias), output, function.costs)


def _biased(_: Namespace, scores: Array, bias: Array) -> Array:
    """Adding scores - scores turns infinity into NaN, in a way that XLA can fuse."""
    return scores + bias + (scores - scores)


def from_scores(scores: Array, output: Output, costs: Array | None = None) -> Array:
    xp = namespace(scores)
    if output is Output.SCORES:
        return scores
    if output is Output.LOG_ODDS:
        return scores[:, 1] - scores[:, 0]
    greatest = _row_maximum(scores)
    if output is Output.LABEL and costs is None:
        return _first_zero(scores - greatest)
    odds = in_one_pass(_odds, scores, greatest)
    if output is Output.LABEL:
        gains = -(odds @ costs)
        return _first_zero(gains - _row_maximum(gains))
    total = xp.sum(odds, axis=1, keepdims=True)
    return odds / total if output is Output.POSTERIOR else (scores - greatest) - xp.log(total)


def _odds(xp: Namespace, scores: Array, greatest: Array) -> Array:
    return xp.exp(scores - greatest)


def _row_maximum(scores: Array) -> Array:
    """It is NaN if any score is, which then spreads to the whole row."""
    return detach(namespace(scores).max(scores, axis=1, keepdims=True))


def _first_zero(shifted: Array) -> Array:
    """The argmax, or -1 for a row of NaN. XLA can fuse this with the product, unlike argmax."""
    xp, k = namespace(shifted), shifted.shape[1]
    first = xp.min(xp.where(shifted == 0, indices(k, shifted), k), axis=1)
    return xp.where(first < k, first, -1)


@np.errstate(all="ignore")
def score_few(function: ScoreFunction, X: NDArray[Any], output: Output) -> NDArray[Any] | None:
    """`score_block` for a few NumPy rows, in as few calls as possible. None if one is not finite.

    Scores are stored as classes x rows, since NumPy is slow along a short last axis.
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
