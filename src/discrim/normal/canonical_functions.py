"""Fisher's canonical functions: the solutions of B a = λ W a."""

from typing import Any

import numpy as np

from ..rows.class_means import ClassMeans, divide
from ..rows.rounding import epsilon_of
from ..rows.score_function import Output, ScoreFunction
from ..rows.scoring import score_rows
from ..runtime.arrays import Array, namespace, numerical, record, total
from ..runtime.errors import warn
from ..runtime.tracing import detach, differentiated_by, factorized, is_traced
from .estimates import rows_per_df
from .model import NormalModel
from .move import from_any_gpu
from .rank import coarse_rounding, rounding_variance


@record
class Canonical:
    """The min(columns, classes - 1) canonical functions, in decreasing order of eigenvalue.

    Scores have grand mean 0 and pooled variance 1. Each function's standardized coefficients sum
    to a positive number. If the class means span fewer dimensions, the last functions are zero.

    Attributes
    ----------
    eigenvalues : (functions,)
        Between-class over within-class sum of squares of the scores.
    coefficients : (columns, functions)
        A, with A'SA = I.
    standardized : (columns, functions)
        The coefficients times the columns' pooled standard deviations.
    centroids : (classes, functions)
        The mean scores of each class.
    origin, centre : (columns,)
        Their sum is the grand mean.
    status
        A `Status` code; under `jit` it says why the results are NaN.
    """

    eigenvalues: Array
    coefficients: Array
    standardized: Array
    centroids: Array
    origin: Array
    centre: Array
    float32_resolves: Array
    status: Array

    @property
    def rank(self) -> Array:
        """How many dimensions the class means span."""
        return namespace(self.eigenvalues).count_nonzero(self.eigenvalues > 0, axis=-1)

    @property
    def shares(self) -> Array:
        """Each function's part of the between-class variance."""
        return divide(self.eigenvalues, total(self.eigenvalues))

    @property
    def correlations(self) -> Array:
        """The canonical correlations, √(λ / (1 + λ))."""
        return _root(self.eigenvalues / (1 + self.eigenvalues))

    @property
    def constants(self) -> Array:
        """What to add to `x @ coefficients` to get the scores."""
        mean = (self.origin + self.centre)[..., None]
        return -namespace(mean).sum(mean * self.coefficients, axis=-2)

    @from_any_gpu
    @numerical
    def transform(self, X: Any, n_components: int | None = None) -> Array:
        """The rows' scores on the first `n_components` functions, or on all."""
        axes = self.coefficients[:, :n_components]
        constants = -(self.centre @ axes)
        function = ScoreFunction(self.origin, self.float32_resolves, axes[None, ...], constants)
        return score_rows(function, X, Output.SCORES)


@numerical
def canonical_functions(s: ClassMeans, model: NormalModel, status: Array) -> Canonical:
    """The functions are the principal axes of the whitened class means."""
    xp = namespace(s.weights)
    whitener, shares = model.whiteners[0, ...], s.shares
    _, deviations = model.about_the_centre()
    squares, directions = _principal_axes(_contrasts(deviations @ whitener, _root(shares)))
    sds = _root(model.covariance.variances[0, ...])
    real = ~(squares <= _rounding_of_means(s, whitener, sds, deviations) ** 2)  # NaN must show
    coefficients = xp.where(real, whitener @ directions, 0.0)
    coefficients = coefficients * _signs(coefficients * sds[:, None])

    eigenvalues = xp.where(real, squares * (rows_per_df(s) if model.by_df else 1.0), 0.0)
    result = functions_with(model, eigenvalues, coefficients, status)
    if not is_traced(real):
        columns, classes = int(xp.count_nonzero(model.kept)), int(xp.count_nonzero(s.present))
        _warn_about_rank(int(result.rank), min(columns, classes - 1))
    return result


@numerical
def functions_with(
    model: NormalModel, eigenvalues: Array, coefficients: Array, status: Array
) -> Canonical:
    """All that follows from the eigenvalues and the coefficients."""
    centre, deviations = model.about_the_centre()
    return Canonical(
        eigenvalues=eigenvalues,
        coefficients=coefficients,
        standardized=coefficients * _root(model.covariance.variances[0, ...])[:, None],
        centroids=deviations @ coefficients,
        origin=model.origin,
        centre=centre,
        float32_resolves=model.float32_resolves,
        status=status,
    )


def is_clearly_of_full_rank(s: ClassMeans, model: NormalModel) -> bool:
    """Whether a NumPy model's functions are all far from zero, so that no warning is needed."""
    if namespace(s.weights) is not np:
        return False
    shares, whitener = s.shares, model.whiteners[0]
    points = _contrasts((model.centres - shares @ model.centres) @ whitener, np.sqrt(shares))
    gram = points @ points.T if len(points) <= points.shape[1] else points.T @ points
    squares = np.linalg.eigvalsh(gram)
    noise = coarse_rounding(s, whitener, np.sqrt(model.covariance.variances[0]))
    return bool(squares[0] > noise + 1e-10 * squares[-1])


def _root(x: Array) -> Array:
    """√x, with a gradient of 0 at 0."""
    xp = namespace(x)
    return xp.where(x == 0, 0.0, xp.sqrt(xp.where(x == 0, 1.0, x)))


def _contrasts(points: Array, roots: Array) -> Array:
    """k - 1 rows with the same cross-products as the k centred points, weighted by roots².

    The weighted points are orthogonal to `roots`; a reflection turns that into a first row of 0.
    """
    weighted = points * roots[:, None]
    return weighted[1:, :] - roots[1:, None] * weighted[:1, :] / (1 + roots[0])


def _rounding_of_means(s: ClassMeans, whitener: Array, sds: Array, deviations: Array) -> Array:
    """How far apart rounding alone can put the class means, in standard deviations.

    It is never compared with the first function: one far class would hide the others.
    """
    xp = namespace(whitener)
    eps = s.precision
    size, spread = xp.max(xp.abs(s.means), axis=0), xp.max(xp.abs(deviations), axis=0)
    # The rows' own rounding averages out in a mean; that of the arithmetic does not.
    stored = rounding_variance(s, sds[None, :] ** 2)[0, :] * divide(s.n_classes, xp.sum(s.rows))
    arithmetic = 16 * eps * (sds + spread) + 2.0**-53 * size
    errors = 2 * xp.sqrt(stored) + arithmetic + xp.where(s.resolution > eps, 2.0**-21 * sds, 0.0)
    return xp.linalg.vector_norm(detach(errors[:, None] * whitener))


def _signs(standardized: Array) -> Array:
    """±1 to make each column's sum positive; or its first large entry, if the sum is about 0."""
    xp = namespace(standardized)
    standardized = detach(standardized)
    sums, sizes = xp.sum(standardized, axis=0), xp.abs(standardized)
    largest = xp.max(sizes, axis=0)
    place = xp.argmax(xp.astype(sizes > largest / 2, xp.int8), axis=0, keepdims=True)
    leading = xp.take_along_axis(standardized, place, axis=0)[0, :]
    clear = xp.abs(sums) > largest * epsilon_of(sums) ** 0.5
    return xp.sign(xp.where(clear, sums, leading))


def _warn_about_rank(rank: int, possible: int) -> None:
    if rank == 0:
        warn("The class means are equal (rank 0): every canonical function is zero.")
    elif rank < possible:
        warn(
            f"The class means span only {rank} of {possible} dimensions (rank {rank}): "
            "the later canonical functions are zero."
        )


def _principal_axes(matrix: Array) -> tuple[Array, ...]:
    """The squared singular values, largest first, and the right singular vectors as columns.

    Their derivative stays finite when eigenvalues are equal or zero.
    """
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
