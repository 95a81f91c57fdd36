"""Principal axes whose derivative stays finite when eigenvalues are equal or zero."""

from ..runtime.arrays import Array, namespace, numerical
from ..runtime.tracing import differentiated_by, factorized


def principal_axes(matrix: Array) -> tuple[Array, ...]:
    """The squared singular values, largest first, and the right singular vectors as columns."""
    return differentiated_by(_decompose, _perturb, matrix)


def _decompose(matrix: Array) -> tuple[Array, Array]:
    _, spreads, directions = factorized(_thin_svd, matrix)
    return spreads**2, directions.mT


@numerical
def _perturb(M: Array, axes: tuple[Array, Array], dM: Array) -> tuple[Array, Array]:
    """First-order perturbation of M'M. Axes with equal eigenvalues are kept fixed."""
    xp, (squares, V) = namespace(M), axes
    limits = xp.finfo(M.dtype)

    def inverse(x: Array, least: Array) -> Array:
        clear = xp.abs(x) > least + limits.smallest_normal**0.5
        return xp.where(clear, 1 / xp.where(clear, x, 1.0), 0.0)

    pull = dM.mT @ (M @ V)
    inside = V.mT @ pull
    turn = inverse(squares - squares[:, None], 64 * limits.eps * (squares + squares[:, None]))
    dV = V @ (turn * (inside + inside.mT)) + (pull - V @ inside) * inverse(squares, 0)
    return 2 * xp.linalg.diagonal(inside), dV


def _thin_svd(matrix: Array) -> tuple[Array, ...]:
    return tuple(namespace(matrix).linalg.svd(matrix, full_matrices=False))
