"""Classification rules. Making one does all the factoring; scoring is products and sums."""

from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from ..rows.score_function import Output, ScoreFunction, from_scores, score_few
from ..rows.scoring import Postprocess, score_rows
from ..rows.table import Table, as_table
from ..runtime.arrays import Array, is_foreign, namespace, numerical, record, to_device
from ..runtime.errors import check_choice
from ..runtime.kernels import is_small
from ..runtime.tracing import branch
from .boundary import Boundary, boundary
from .covariance import LowRankCovariance
from .decision import DecisionRule, log_priors
from .model import NormalModel
from .move import from_any_gpu
from .rank import whiten
from .typicality import ScaledF, chi2_tail, distance_distribution


@record
class Rule(DecisionRule):
    """What linear and quadratic rules share.

    Results come in the library, on the device and in the precision of X. With NumPy, a row that is
    not finite raises. Other libraries do not wait to check: the row gets NaN, or class -1.

    Attributes
    ----------
    model
        The class means and covariances, and which columns are `kept`.
    axes : (1 or classes, columns, width)
        Distances are Euclidean in `x @ axes`.
    centroids : (classes, width)
        The class means, minus the model's origin, in that space.
    priors : (classes,)
    costs : (classes, classes) or None
    status
        A `Status` code; under `jit` it says why the results are NaN.
    triangular, has_residual
        Whether the axes are upper triangles; and whether distances have a part outside the axes.
    near_zero
        True if the origin is known to be so small that subtracting it from rows saves no digits.
    """

    model: NormalModel
    axes: Array
    centroids: Array
    status: Array
    triangular: bool
    has_residual: bool
    near_zero: Array

    def posterior(self, X: Any) -> Array:
        """P(class | row), as rows x classes."""
        few = self._score_few(X, Output.POSTERIOR)
        return self.apply(X, Output.POSTERIOR) if few is None else few

    def log_posterior(self, X: Any) -> Array:
        """The logarithms of the posteriors, accurate even where the posteriors underflow."""
        few = self._score_few(X, Output.LOG_POSTERIOR)
        return self.apply(X, Output.LOG_POSTERIOR) if few is None else few

    def classify(self, X: Any, then: Postprocess = None) -> Array:
        """The code of the likeliest class, or of least expected cost. The first wins a tie."""
        if (few := self._score_few(X, Output.LABEL)) is None:
            return self.apply(X, Output.LABEL, then)
        return then(few) if then else few

    def _score_few(self, X: Any, output: Output) -> Array | None:
        X = X.data if type(X) is Table else X
        if type(X) is not np.ndarray or not is_small(X.size):
            return None
        function = self._functions_for_few.get(X.dtype)
        if function is None or X.shape[1:] != function.origin.shape:
            return None
        return score_few(function, X, output) if is_small(len(X) * function.width // 8) else None

    @cached_property
    def _functions_for_few(self) -> dict[Any, ScoreFunction]:
        if type(self.axes) is not np.ndarray or self.axes.ndim != 3 or self._needs_residual:
            return {}
        kinds = [np.float64, np.float32] if self.model.float32_resolves else [np.float64]
        with np.errstate(over="ignore"):
            return {
                np.dtype(t): self.score_function(t is np.float32).to_device(self.axes, t)
                for t in kinds
            }

    @from_any_gpu
    def mahalanobis(self, X: Any) -> Array:
        """Squared distances to the class means, as rows x classes."""
        return self._of_distances(X, None)

    @from_any_gpu
    def nearest(self, X: Any, then: Postprocess = None) -> Array:
        """The code of the nearest class by Mahalanobis distance; priors and costs play no part.

        With a covariance for each class this is not the Bayes rule: it leaves out ln|S_k|.
        """
        return self._score(self.distance_function(-1.0), X, Output.LABEL, then)

    @from_any_gpu
    def typicality(self, X: Any, distribution: str = "F") -> Array:
        """The chance that a new member of each class lies farther from its mean than the row does.

        "F" allows for the error in the estimates, and uses all the kept columns. "chi2" takes
        the estimates as true, as SPSS does, and uses the distances of `mahalanobis`.
        """
        check_choice("distribution", distribution, ("F", "chi2"))
        if distribution == "chi2":
            df = self.dimensions
            return self._of_distances(X, lambda distances: chi2_tail(distances, df))
        on_host = type(self.axes) is np.ndarray  # elsewhere, a cache could keep a tracer of jit
        found = self._distribution if on_host else distance_distribution(self.model)
        return self._on_all_columns()._of_distances(X, found.tail)

    def is_atypical(self, X: Any, level: float) -> Array:
        """Whether each NumPy row's typicality is below `level` for every class. This is quicker."""
        distances = self._on_all_columns()._of_distances(X, None)
        return (distances > self._distribution.limit(level)).all(axis=1)

    @cached_property
    def _distribution(self) -> ScaledF:
        return distance_distribution(self.model)

    def _of_distances(self, X: Any, then: Postprocess) -> Array:
        return self._score(self.distance_function(1.0), X, Output.SCORES, then)

    @numerical
    def _on_all_columns(self) -> "Rule":
        """For distances alone. A rule on the first canonical functions measures along those."""
        if self.axes.shape == self.model.whiteners.shape:
            return self
        axes = self.model.whiteners
        low_rank = not self.model.covariance.is_dense
        centroids = self.model.centres @ axes[0, ...]
        return replace(self, axes=axes, centroids=centroids, has_residual=low_rank)

    @property
    def dimensions(self) -> Array:
        """How many directions the distances span: the kept columns, or the functions in use."""
        xp = namespace(self.axes)
        used = self.model.kept if self.has_residual else xp.any(self.axes[0, ...] != 0, axis=0)
        return xp.count_nonzero(used)

    @numerical
    def boundary(self, first: int = 0, second: int = 1) -> Boundary:
        """Where the rule is undecided between two classes, and the cut-off that it uses."""
        return boundary(self.model, self.axes, self, first, second)

    @from_any_gpu
    def apply(self, X: Any, output: Output, then: Postprocess = None) -> Array:
        return self._score(self.score_function(single=False), X, output, then)

    def decision_function(self, X: Any) -> Array:
        """The discriminant scores; for two classes, the log odds of the second."""
        return self.apply(X, self._decision_output)

    @property
    def _decision_output(self) -> Output:
        return Output.LOG_ODDS if self.priors.shape[0] == 2 else Output.SCORES

    @property
    def _needs_residual(self) -> bool:
        """Whether decisions need the residual. With one covariance, it is equal for every class."""
        return self.has_residual and self.model.pooling is not None

    @numerical
    def without_residual(self) -> "Rule":
        """The same decisions from the axes alone, which may take a square matrix for each class."""
        if not self._needs_residual:
            return self
        axes, _ = whiten(self.model.covariances, self.model.kept)
        centroids = (self.model.centres[:, None, :] @ axes)[:, 0, :]
        return replace(self, axes=axes, centroids=centroids, triangular=True, has_residual=False)

    def _score(self, function: ScoreFunction, X: Any, output: Output, then: Postprocess) -> Array:
        if not self.has_residual or (output is Output.LABEL and not self._needs_residual):
            return score_rows(function, X, output, then)
        scores = cast(LowRankCovariance, self.model.covariance).span.scores(function, as_table(X))
        costs = None if function.costs is None else to_device(function.costs, scores)
        result = numerical(from_scores)(scores, output, costs)
        return then(result) if then else result

    def score_function(self, single: bool) -> ScoreFunction:
        """The discriminant scores as arithmetic, for float32 rows if `single`."""
        bias = log_priors(self.priors) - self.model.log_determinants / 2
        return replace(self.distance_function(-0.5), bias=bias, costs=self.costs)

    def distance_function(self, scale: float) -> ScoreFunction:
        """The squared distances along the axes, times `scale`."""
        xp = namespace(self.priors)
        bias = xp.where(self.model.present, xp.zeros_like(self.priors), scale * xp.inf)
        origin, resolves = self.model.origin, self.model.float32_resolves
        settings = scale, self.triangular, self._skips_centring
        return ScoreFunction(origin, resolves, self.axes, bias, self.centroids, None, *settings)

    @property
    def _skips_centring(self) -> bool:
        return self.near_zero is True  # an argument of jit is an array, of unknown value


@record
class QuadraticRule(Rule):
    """The Bayes rule for normal classes that each have their own covariance matrix."""


@record
class LinearRule(Rule):
    """The Bayes rule for normal classes that share a covariance matrix.

    Class k scores `(x - origin) @ slopes[:, k] + intercepts[k]`. Those terms grow with the square
    of the distance between classes, and if one class lies very far away their rounding hides the
    difference between two near ones. The rule then scores by distances; `far_in_float32` and
    `far_in_float64` say when.
    """

    slopes: Array
    intercepts: Array
    far_in_float32: Array
    far_in_float64: Array

    @numerical
    def classification_functions(self) -> tuple[Array, Array]:
        """Fisher's functions as SPSS prints them: columns x classes coefficients, and constants.

        They are m_k'S⁻¹x - m_k'S⁻¹m_k / 2 + ln π_k, and the class with the largest value wins.
        """
        xp, axes = namespace(self.axes), self.axes[0, ...]
        means = self.centroids + self.model.origin @ axes
        return axes @ means.mT, log_priors(self.priors) - xp.sum(means * means, axis=1) / 2

    @numerical
    def decision_coefficients(self) -> tuple[Array, Array]:
        """The scores as `x @ coefficients.T + constants`; with two classes, the log odds."""
        coefficients, constants = self.slopes.mT, self.intercepts - self.model.origin @ self.slopes
        if constants.shape[0] > 2:
            return coefficients, constants
        return coefficients[1:, :] - coefficients[:1, :], constants[1:] - constants[:1]

    @from_any_gpu
    def decision_function(self, X: Any) -> Array:
        """The function of `decision_coefficients`, even where a class is far."""
        return score_rows(self._linear(), X, self._decision_output)

    @from_any_gpu
    def apply(self, X: Any, output: Output, then: Postprocess = None) -> Array:
        table = as_table(X)
        single = table.dtype == table.xp.float32 or self.axes.dtype == namespace(self.axes).float32
        far = self.far_in_float32 if single else self.far_in_float64
        return branch(
            far,
            lambda: score_rows(self._by_distance(), table, output, then),
            lambda: score_rows(self._linear(), table, output, then),
        )

    def score_function(self, single: bool) -> ScoreFunction:
        far = self.far_in_float32 if single else self.far_in_float64
        return self._by_distance() if far else self._linear()

    def _linear(self) -> ScoreFunction:
        origin, resolves = self.model.origin, self.model.float32_resolves
        slopes, bias, skips = self.slopes[None, ...], self.intercepts, self._skips_centring
        return ScoreFunction(origin, resolves, slopes, bias, costs=self.costs, near_zero=skips)

    @numerical
    def _by_distance(self) -> ScoreFunction:
        """The same scores as distances, within the few directions that separate the classes."""
        bias = log_priors(self.priors)
        function = replace(self.distance_function(-0.5), bias=bias, costs=self.costs)
        k, width = self.centroids.shape
        if k >= width or is_foreign(self.axes):  # a device's QR could wait, or lack a derivative
            return function
        basis = namespace(self.axes).linalg.qr(self.centroids.mT).Q
        points = self.centroids @ basis
        return replace(function, matrices=self.axes @ basis, points=points, triangular=False)


def distances_apart(centroids: Array) -> Array:
    """D² between every two class means."""
    xp = namespace(centroids)
    squares = ((centroids - centroids[c, :]) ** 2 for c in range(centroids.shape[0]))
    return xp.stack([xp.sum(x, axis=1) for x in squares])
