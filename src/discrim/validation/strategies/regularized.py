"""Leave-one-out where the closed form alone is not exact: shrinkage, pooling, few functions.

Without a row, class g's covariance is proportional to A - D - β u u'. A is the same for all rows of
a class. D is diagonal: it is what the shrinkage target loses. With many rows D is tiny, so A⁻¹
solves with A - D in a few rounds, and a short series gives the determinant. Where the series'
bound is too large, that row's matrix is factored. The Sherman-Morrison formula takes out u u'.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...normal.closed_form import Removal
from ...normal.estimates import per_cross_product, pooled_divisor, target_variances
from ...normal.model import NormalModel
from ...normal.rank import whiten
from ...normal.rule_spec import RuleSpec
from ...rows.sums import Scatter
from ...runtime.arrays import Flags, Floats, numerical
from ...runtime.parallel import blocks

_ACCURACY = 1e-12
_FACTORED_CELLS = 2**20


class Regularized:
    """Leave-one-out for any settings, on the host. An automatic intensity is held."""

    def __init__(self, s: Scatter, model: NormalModel, spec: RuleSpec, least: float) -> None:
        self.kept = np.flatnonzero(model.kept)
        self.origin, self.centres = model.origin[self.kept], model.centres[:, self.kept]
        self.s = s = s.with_columns(self.kept)
        self.spec, self.least, self.gammas = spec, least, model.shrinkage
        self.pooling = 1.0 if spec.pooled else float(spec.pooling)
        self.within = s.within
        factor, df = pooled_divisor(s, spec.divisor)
        self.target = target_variances(s, self.within.diagonal()[None] * factor, df)[0] / factor
        self.own_factors = per_cross_product(s.weights, s.rows, 1, spec.divisor)
        self._inverses: dict[tuple[int, float], tuple[Floats, float]] = {}

    @numerical
    def __call__(self, X: Floats, codes: NDArray[Any], removed: Removal) -> tuple[Floats, Floats]:
        """d² and ln|S| for each row and class, without that row. NaN asks for a refit."""
        s, centred = self.s, X[:, self.kept] - self.origin
        distances, volumes = np.full((len(X), s.n_classes), np.nan), np.zeros((len(X), s.n_classes))
        usable = np.isfinite(removed.loss) & np.isfinite(centred).all(axis=1)
        # A row that holds nearly all of a column's spread leaves it constant, and so dropped.
        share = removed.loss[:, None] * (centred - self.centres[codes]) ** 2 / self.target
        usable &= share.max(axis=1) < 1 - self.least
        if not self.spec.pooled:
            usable &= s.rows[codes] > 2  # otherwise its own covariance would vanish
        if len(rows := np.flatnonzero(usable)):
            arguments = centred[rows], codes[rows], _of_rows(removed, rows)
            if not self.spec.pooled:
                distances[rows], volumes[rows] = self._quadratic(*arguments)
            else:
                distances[rows] = self._linear(*arguments)
        distances[:, ~s.present] += np.inf
        return distances, volumes

    def cells_per_row(self) -> int:
        """The size of the largest array that a call holds for each row."""
        k, p = self.s.n_classes, len(self.kept)
        if not self.spec.pooled:
            # A call loops over the classes, so with many classes it must still get many rows.
            return max(2 * p, min(k, 256))
        return (k + 1) * p

    def _quadratic(self, x: Floats, codes: NDArray[Any], removed: Removal) -> tuple[Floats, Floats]:
        u = x - self.centres[codes]
        distances, volumes = np.empty((2, len(self.centres), len(x)))
        for g, centre in enumerate(self.centres):
            for members in False, True:
                if not len(rows := np.flatnonzero((codes == g) == members)):
                    continue
                own, part = u.take(rows, 0), _of_rows(removed, rows)
                gaps = own * part.stretch[:, None] if members else x.take(rows, 0) - centre
                solved, volumes[g, rows] = self._solve(gaps[:, None], own, g, members, part)
                distances[g, rows] = np.vecdot(solved[:, 0], gaps)
        return distances.T, volumes.T

    def _linear(self, x: Floats, codes: NDArray[Any], removed: Removal) -> Floats:
        (k, p), own, count = self.centres.shape, (np.arange(len(x)), codes), self.spec.n_functions
        gaps = x[:, None, :] - self.centres
        u = gaps[own]
        gaps[own] *= removed.stretch[:, None]
        if k > p:  # then the inverse takes fewer solutions than the gaps do
            identities = np.broadcast_to(np.eye(p), (len(x), p, p))
            inverses = self._solve(identities, u, 0, False, removed)[0]
            solved = gaps @ inverses
        else:
            solved = self._solve(gaps, u, 0, False, removed)[0]
        if count is None:
            return np.asarray(np.einsum("ikj,ikj->ik", gaps, solved))
        sizes = np.tile(self.s.weights, (len(x), 1))
        sizes[own] /= removed.stretch
        shares = sizes / sizes.sum(axis=1, keepdims=True)
        if k > p:
            return _on_functions_by_columns(gaps, inverses, shares, count)
        return _on_functions_by_classes(gaps @ solved.mT, shares, count)

    def _solve(
        self, v: Floats, u: Floats, g: int, members: bool, removed: Removal
    ) -> tuple[Floats, Floats]:
        """S⁻¹v for rows x vectors x columns, and ln|S|, where S is matrix g without each row.

        `members` says whether the rows belong to class g.
        """
        gamma, p = self.gammas[g], u.shape[1]
        # In units of the pooled cross-products, S is a mix of own * W_g and pooling * W.
        own_factor = removed.own_after if members else self.own_factors[g]
        own = (1 - self.pooling) * own_factor / removed.pooled_after * self.s.present[g]
        downdate = removed.loss * (self.pooling + own if members else self.pooling)
        target_loss = self._target_loss(u, g, own, downdate, removed.loss)
        bound = target_loss.max(axis=1)  # bounds the eigenvalues of A⁻¹D
        D = gamma * target_loss * self._target(g, own)

        vectors = np.concatenate([v, u[:, None]], axis=1)
        solved, volume, done = self._iterate(vectors, D, g, own, bound)
        regular = bound < 1 - self.least
        for piece in _pieces(np.flatnonzero(regular & ~done), p):
            matrices = self._base(g, own[piece]) - D[piece, None, :] * np.eye(p)
            scale = 1 / np.sqrt(np.linalg.diagonal(matrices))[:, None, :]
            matrices *= scale * scale.mT
            solved[piece] = np.linalg.solve(matrices, (vectors[piece] * scale).mT).mT * scale
            volume[piece] = np.linalg.slogdet(matrices)[1] - 2 * np.log(scale).sum(axis=(1, 2))

        beta, along = (1 - gamma) * downdate, np.vecdot(solved, u[:, None])
        left = 1 - beta * along[:, -1]
        left[~(regular & (left > self.least))] = np.nan
        steps = (beta / left)[:, None] * along[:, :-1]
        solved = solved[:, :-1] + steps[..., None] * solved[:, -1:]
        factor = removed.pooled_after
        return solved / factor[:, None, None], volume + np.log(left) + p * np.log(factor)

    def _iterate(
        self, vectors: Floats, D: Floats, g: int, own: Floats, bound: Floats
    ) -> tuple[Floats, Floats, Flags]:
        """(A - D)⁻¹ vectors and ln|A - D|, and the rows for which those are accurate."""
        inverse, volume = self._inverse(g, float(own[0]))
        done, volumes = (own == own[0]) & (bound < 0.6), np.zeros(len(D))
        if not self.spec.pooled:
            D_each = np.broadcast_to(D, (len(D), len(inverse)))
            second = np.vecdot(D_each @ inverse**2, D_each)  # tr (A⁻¹D)²
            volumes = volume - D_each @ inverse.diagonal() - second / 2
            done &= bound * second < 100 * _ACCURACY
        flat = (-1, vectors.shape[-1])
        solved = (vectors.reshape(flat) @ inverse).reshape(vectors.shape)
        worst = bound[done].max(initial=0)
        for _ in range(math.ceil(math.log(_ACCURACY) / math.log(worst)) - 1 if worst > 0 else 0):
            solved *= D[:, None]
            solved += vectors
            solved = (solved.reshape(flat) @ inverse).reshape(vectors.shape)
        return solved, volumes, done

    def _inverse(self, g: int, own: float) -> tuple[Floats, float]:
        if (known := self._inverses.get((g, own))) is None:
            matrix = self._base(g, np.array([own]))
            whiteners, volumes = whiten(matrix, np.ones(len(self.kept), bool))
            known = whiteners[0] @ whiteners[0].T, float(volumes[0])
            if len(self._inverses) < 4 * len(self.gammas):  # weights can make every row differ
                self._inverses[g, own] = known
        return known

    def _base(self, g: int, own: Floats) -> Floats:
        """A, for each value of `own`."""
        pooling = self.pooling if self.s.present[g] or self.spec.pooled else 1.0
        mixed = own[:, None, None] * self.s.products[g] + pooling * self.within
        target = self._target(g, own)[:, None, :] * np.eye(len(self.kept))
        return np.asarray((1 - self.gammas[g]) * mixed + self.gammas[g] * target)

    def _trace(self, g: int, own: Floats) -> Floats:
        return np.asarray(own * np.trace(self.s.products[g]) + self.pooling * np.trace(self.within))

    def _target(self, g: int, own: Floats) -> Floats:
        if self.spec.shrinkage_target == "diagonal":
            return np.asarray(self.target[None, :])
        trace = self._trace(g, own)
        return np.where(trace > 0, trace, self.target.sum())[:, None] / len(self.kept)

    def _target_loss(self, u: Floats, g: int, own: Floats, factor: Floats, loss: Floats) -> Floats:
        """The share of each target variance that goes with the row."""
        if not self.gammas[g]:
            return np.zeros((len(u), 1))
        if self.spec.shrinkage_target == "diagonal":
            return np.asarray(loss[:, None] * u**2 / self.target)
        trace = self._trace(g, own)
        share = np.where(trace > 0, factor / trace, loss / self.target.sum())
        return np.asarray(share * np.vecdot(u, u))[:, None]


def _of_rows(removed: Removal, rows: NDArray[Any]) -> Removal:
    return Removal(*(values[rows] for values in removed))


def _pieces(rows: NDArray[Any], p: int) -> list[NDArray[Any]]:
    return [rows[cut] for cut in blocks(slice(0, len(rows)), _FACTORED_CELLS // p**2) if len(rows)]


def _on_functions_by_columns(gaps: Floats, inverses: Floats, shares: Floats, count: int) -> Floats:
    """Squared distances on the first canonical functions, from each x - m_k and S⁻¹."""
    failed = np.isnan(inverses).any(axis=(1, 2), keepdims=True)
    whitened = gaps @ np.linalg.cholesky(np.where(failed, np.eye(gaps.shape[2]), inverses))
    contrasts = np.sqrt(shares)[..., None] * (whitened - shares[:, None, :] @ whitened)
    roots, axes = np.linalg.eigh(contrasts.mT @ contrasts)
    real = roots[:, None, -count:] > 1e-12 * roots[:, None, -1:]
    scores = whitened @ np.where(failed, np.nan, axes[:, :, -count:] * real)
    return np.asarray(np.einsum("ikj,ikj->ik", scores, scores))


def _on_functions_by_classes(gram: Floats, shares: Floats, count: int) -> Floats:
    """Squared distances on the first canonical functions, from the inner products of x - m_k."""
    contrasts = np.sqrt(shares)[..., None] * (shares[:, None, :] - np.eye(shares.shape[1]))
    across = contrasts @ gram  # √share (m_k - m) against each x - m_l
    roots, axes = np.linalg.eigh(np.nan_to_num(across @ contrasts.mT))
    roots, axes = roots[:, -count:, None], axes[:, :, -count:]
    real = roots > 1e-12 * roots[:, -1:]
    return np.asarray(((axes.mT @ across) ** 2 * np.where(real, 1 / roots, 0)).sum(axis=1))
