"""Leave-one-out where the closed form alone is not exact: shrinkage, pooling, few functions."""

from ...normal.left_out_covariances import dot
from ...normal.left_out_distances import LeftOutDistances
from ...runtime.arrays import Array, identity, namespace, total


class Regularized(LeftOutDistances):
    """Leave-one-out for any settings. The canonical functions are found again without each row."""

    def linear_distances(
        self, gaps: Array, solved: Array, inverses: Array | None, stretches: Array
    ) -> Array:
        if (count := self.spec.n_functions) is None:
            return super().linear_distances(gaps, solved, inverses, stretches)
        sizes = self.s.weights / stretches
        shares = sizes / total(sizes)
        if inverses is None:
            gram = (gaps @ solved.mT) * (stretches[:, :, None] * stretches[:, None, :])
            return _on_functions_by_classes(gram, shares, count)
        return _on_functions_by_columns(gaps * stretches[..., None], inverses, shares, count)


def _on_functions_by_columns(gaps: Array, inverses: Array, shares: Array, count: int) -> Array:
    """Squared distances on the first canonical functions, from each x - m_k and S⁻¹."""
    xp = namespace(gaps)
    whitened = gaps @ xp.linalg.cholesky(inverses)
    contrasts = xp.sqrt(shares)[..., None] * (whitened - shares[:, None, :] @ whitened)
    roots, axes = xp.linalg.eigh(contrasts.mT @ contrasts)
    real = roots[:, None, -count:] > 1e-12 * roots[:, None, -1:]
    scores = whitened @ xp.where(real, axes[:, :, -count:], 0.0)
    return dot(scores, scores)


def _on_functions_by_classes(gram: Array, shares: Array, count: int) -> Array:
    """Squared distances on the first canonical functions, from the inner products of x - m_k."""
    xp = namespace(gram)
    contrasts = xp.sqrt(shares)[..., None] * (shares[:, None, :] - identity(gram.shape[1], gram))
    across = contrasts @ gram  # √share (m_k - m) against each x - m_l
    between = across @ contrasts.mT
    roots, axes = xp.linalg.eigh(xp.where(xp.isfinite(between), between, 0.0))
    roots, axes = roots[:, -count:, None], axes[:, :, -count:]
    real = roots > 1e-12 * roots[:, -1:, :]
    return xp.sum((axes.mT @ across) ** 2 * xp.where(real, 1 / roots, 0.0), axis=1)
