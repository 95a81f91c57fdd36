"""A loss for learning features that separate all the classes."""

from typing import Any

from ..rows.sums import Scatter
from ..runtime.arrays import Array, identity, namespace, numerical
from ..runtime.errors import NO_NAMES
from ..runtime.tracing import detach, factorized, inverse_cholesky
from .move import fitted_on_host
from .rule_spec import Target
from .whitened_means import whitened_means


@numerical
def fisher_loss(
    s: Scatter, shrinkage: Any = None, *, shrinkage_target: Target = "diagonal"
) -> Array:
    """-Σ ln(1 + λ) over the canonical eigenvalues: a loss to minimize, for learning features.

    Without shrinkage it is the logarithm of Wilks' lambda. An axis that already separates well
    gains little from separating better, so every axis is rewarded. It needs no eigenvectors, so its
    gradient is finite with constant features, tied eigenvalues and empty classes.

    If a batch may have too few rows for its columns, or separate perfectly, give a `shrinkage`.
    That and `shrinkage_target` are as in `linear_rule`. Under `jit`, bad input gives NaN.
    """

    def loss(s: Scatter) -> Array:
        means = whitened_means(s, shrinkage, shrinkage_target)
        return -_log_determinant(means if s.n_columns <= s.n_classes else means.mT)

    return fitted_on_host(loss, s, NO_NAMES, shrinkage)


def _log_determinant(M: Array) -> Array:
    """ln|I + M'M|, without forming M'M, in which one huge eigenvalue would hide the others.

    I + M'M = A'A, where A is M on top of I. For any constant triangle T, the determinant is
    |(AT)'(AT)| / |T|². With A = QR and T = R⁻¹, which is the bottom of Q, AT is well conditioned.
    """
    xp, size = namespace(M), M.shape[1]
    A = xp.concat([M, identity(size, M)])
    T = xp.triu(factorized(_orthonormal_basis, detach(A))[-size:, :])
    balanced = A @ T
    inverse_factor = inverse_cholesky(balanced.mT @ balanced)
    return -2 * xp.sum(xp.log(xp.abs(xp.linalg.diagonal(inverse_factor) * xp.linalg.diagonal(T))))


def _orthonormal_basis(matrix: Array) -> Array:
    return namespace(matrix).linalg.qr(matrix)[0]
