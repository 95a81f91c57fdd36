"""The covariances without each row, where shrinkage or pooling make the closed form inexact.

Without a row, class g's covariance is proportional to A - D - β u u'. A is the same for all rows of
a class. D is diagonal: it is what the shrinkage target loses. With many rows D is tiny, so A⁻¹
solves with A - D in a few rounds, and a short series gives the determinant. Where the series'
bound is too large, that row's matrix is factored. The Sherman-Morrison formula takes out u u'.
"""

import functools
import math
from typing import Any

import numpy as np

from ..rows.class_means import divide
from ..rows.rounding import epsilon_of
from ..rows.sums import Scatter
from ..runtime.arrays import Array, identity, namespace
from ..runtime.loops import Arrays, on_rows
from ..runtime.tracing import compiles, detach
from .closed_form import Removal
from .estimates import per_cross_product, pooled_divisor, target_variances
from .rank import whiten
from .rule_spec import RuleSpec

_FACTORED_CELLS = 2**20
_COMPILED_ROUNDS = 5  # compiled code cannot choose their number from the rows


class LeftOutCovariances:
    """Solves with the covariances of the `kept` columns. The intensities `gammas` are held.

    Vectors must be 0 in the other columns. Without `series`, every row's matrix is factored.
    """

    def __init__(
        self, s: Scatter, kept: Array, gammas: Array, spec: RuleSpec, least: Any, series: bool
    ) -> None:
        xp = self.xp = namespace(kept)
        self.kept, self.gammas, self.spec = kept, gammas, spec
        self.least, self.series = least, series
        self.pooling = 1.0 if spec.pooled else float(spec.pooling)
        self.products, self.within = s.products, s.within
        self.present, self.live = (xp.astype(x, gammas.dtype) for x in (s.present, kept))
        self.p = xp.sum(self.live)
        self.traces = xp.linalg.diagonal(s.products) @ self.live
        self.pooled_trace = xp.sum(self.traces)
        factor, df = pooled_divisor(s, spec.divisor)
        variances = xp.linalg.diagonal(self.within)[None, :] * factor
        self.target = xp.where(kept, target_variances(s, variances, df)[0, :] / factor, 1.0)
        self.target_trace = xp.sum(self.target * self.live)
        self.own_factors = per_cross_product(s.weights, s.rows, 1, spec.divisor)
        self.accuracy = max(1e-12, epsilon_of(gammas) / 16)
        self._inverses: dict[tuple[int, float], Arrays] = {}

    def solve(self, v: Array, u: Array, g: Any, members: Any, removed: Removal) -> Arrays:
        """S⁻¹v for rows x vectors x columns, and ln|S|, where S is matrix g without each row.

        `members` says whether the rows belong to class g. A last array says which rows' matrices
        are far enough from singular. The others get finite results with no meaning.
        """
        xp, gamma = self.xp, self.gammas[g]
        # In units of the pooled cross-products, S is a mix of own * W_g and pooling * W.
        own_factor = _either(members, removed.own_after, self.own_factors[g])
        own = (1 - self.pooling) * self.present[g] * own_factor / removed.pooled_after
        downdate = removed.loss * (self.pooling + _either(members, own, 0.0))
        target_loss = self._target_loss(u, g, own, downdate, removed.loss)
        bound = xp.max(detach(target_loss), axis=1)  # bounds the eigenvalues of A⁻¹D
        D = gamma * target_loss * self._target(g, own)
        regular = bound < 1 - self.least

        vectors = xp.concat([v, u[:, None, :]], axis=1)
        solved, volume, done = vectors, xp.zeros_like(own), xp.zeros_like(regular)
        if self.series:
            solved, volume, done = self._iterate(vectors, D, g, own, bound)
        factor, most = functools.partial(self._factor, g), _FACTORED_CELLS // u.shape[1] ** 2
        solved, volume = on_rows(regular & ~done, factor, (vectors, D, own), (solved, volume), most)

        beta, along = (1 - gamma) * downdate, dot(solved, u[:, None, :])
        left = 1 - beta * along[:, -1]
        regular = regular & (left > self.least)
        left = xp.where(regular, left, 1.0)
        steps = (beta / left)[:, None] * along[:, :-1]
        solved = solved[:, :-1, :] + steps[..., None] * solved[:, -1:, :]
        scale = removed.pooled_after
        volume = volume + xp.log(left) + self.p * xp.log(scale)
        return solved / scale[:, None, None], volume, regular

    def _iterate(self, vectors: Array, D: Array, g: Any, own: Array, bound: Array) -> Arrays:
        """(A - D)⁻¹ vectors and ln|A - D|, and the rows for which those are accurate."""
        xp, (inverse, volume) = self.xp, self._inverse(g, own[:1])
        largest = self.accuracy ** (1 / (_COMPILED_ROUNDS + 1)) if compiles(own) else 0.6
        done, volumes = (own == own[0]) & (bound < largest), xp.zeros_like(own)
        if not self.spec.pooled:
            D_each = xp.broadcast_to(D, (D.shape[0], inverse.shape[0]))
            second = dot(D_each @ inverse**2, D_each)  # tr (A⁻¹D)²
            volumes = volume - D_each @ xp.linalg.diagonal(inverse) - second / 2
            done = done & (bound * second < 100 * self.accuracy)

        def times_inverse(x: Array) -> Array:
            return xp.reshape(xp.reshape(x, (-1, x.shape[-1])) @ inverse, x.shape)

        solved = times_inverse(vectors)
        for _ in range(self._rounds(xp.where(done, bound, 0.0))):
            solved = times_inverse(_multiply_add(solved, D[:, None, :], vectors))
        return solved, volumes, done

    def _rounds(self, bounds: Array) -> int:
        """Each round multiplies a row's error by its bound, or by less."""
        if compiles(bounds):
            return _COMPILED_ROUNDS
        worst = float(self.xp.max(bounds))
        return math.ceil(math.log(self.accuracy) / math.log(worst)) - 1 if worst > 0 else 0

    def _factor(self, g: Any, vectors: Array, D: Array, own: Array) -> Arrays:
        """(A - D)⁻¹ vectors and ln|A - D|, from each row's own matrix."""
        xp, matrices = self.xp, self._matrices(g, own, D)
        if compiles(own):  # this factorization has a derivative, and cannot deadlock
            whiteners, volumes = whiten(matrices, self.kept)
            return (vectors @ whiteners) @ whiteners.mT, volumes
        scale = detach(1 / xp.sqrt(xp.linalg.diagonal(matrices)))[:, None, :]
        matrices = matrices * (scale * scale.mT)
        solved = xp.linalg.solve(matrices, (vectors * scale).mT).mT * scale
        return solved, xp.linalg.slogdet(matrices)[1] - 2 * xp.sum(xp.log(scale), axis=(1, 2))

    def _inverse(self, g: Any, own: Array) -> Arrays:
        """A⁻¹ and ln|A|, for one value of `own`."""
        # Only NumPy's are kept: another library's may belong to one trace or one gradient.
        key = (g, float(own[0])) if self.xp is np else None
        if key in self._inverses:
            return self._inverses[key]
        whiteners, volumes = whiten(self._matrices(g, own, 0.0), self.kept)
        found = whiteners[0, ...] @ whiteners[0, ...].mT, volumes[0]
        if key and len(self._inverses) < 4 * len(self.gammas):  # weights can make every row differ
            self._inverses[key] = found
        return found

    def _matrices(self, g: Any, own: Array, D: Array) -> Array:
        """A - D, for each value of `own`. An empty class has the pooled matrix."""
        gamma, pooling = self.gammas[g], self.pooling + (1 - self.pooling) * (1 - self.present[g])
        unshrunk = own[:, None, None] * self.products[g, ...] + pooling * self.within
        diagonal = (gamma * self._target(g, own) - D)[:, None, :]
        return (1 - gamma) * unshrunk + diagonal * identity(self.kept.shape[0], own)

    def _trace(self, g: Any, own: Array) -> Array:
        return own * self.traces[g] + self.pooling * self.pooled_trace

    def _target(self, g: Any, own: Array) -> Array:
        if self.spec.shrinkage_target == "diagonal":
            return self.target[None, :]
        trace = self._trace(g, own)
        return self.xp.where(trace > 0, trace, self.target_trace)[:, None] / self.p

    def _target_loss(self, u: Array, g: Any, own: Array, factor: Array, loss: Array) -> Array:
        """The share of each target variance that goes with the row."""
        if self.xp is np and not self.gammas[g]:  # elsewhere, the derivative at 0 needs it
            return np.zeros((len(u), 1))
        if self.spec.shrinkage_target == "diagonal":
            return loss[:, None] * u**2 / self.target
        trace = self._trace(g, own)
        share = self.xp.where(trace > 0, divide(factor, trace), loss / self.target_trace)
        return (share * dot(u, u))[:, None]


def dot(a: Array, b: Array) -> Array:
    """Along the last axis. `vecdot` is slow if that is short, as it makes many tiny products."""
    if type(a) is np.ndarray:
        return np.einsum("...j,...j->...", a, b)
    return namespace(a).sum(a * b, axis=-1)


def _either(flag: Any, if_true: Array, if_false: Array) -> Array:
    if isinstance(flag, bool):
        return if_true if flag else if_false
    return namespace(flag).where(flag, if_true, if_false)


def _multiply_add(x: Array, factors: Array, terms: Array) -> Array:
    """x * factors + terms. In NumPy, where no gradient needs x, this overwrites it."""
    if type(x) is np.ndarray:
        return np.add(np.multiply(x, factors, out=x), terms, out=x)
    return x * factors + terms
