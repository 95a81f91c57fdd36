"""Discriminant analysis with no model for the classes' shapes."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from ..data.inputs import source_of
from ..data.labelled import LabelledRows
from ..data.labels import as_list
from ..nonparametric.densities import Densities, Window
from ..nonparametric.neighbours import Neighbourhoods
from ..nonparametric.rule import DensityRule, Estimate
from ..nonparametric.training_rows import TrainingRows
from ..normal.decision import class_priors, cost_matrix
from ..rows.score_function import Output, from_scores
from ..runtime.arrays import Array, numerical
from ..runtime.errors import Checks, Names
from .classifier import Classifier
from .reader import row_by_row


class Nonparametric(Classifier):
    """Base of `NeighborsDA` and `KernelDA`, which keep a copy of the rows."""

    metric: str
    pooled: bool = True
    _estimate: type[Estimate]
    _rule: DensityRule

    def _setting(self) -> Any:
        raise NotImplementedError

    def _used_columns(self) -> list[int]:
        axes = self.rule_.estimate.sample.metric.axes
        return list(np.flatnonzero(axes.any(axis=(0, 2))).tolist())

    def _posterior_and_codes(self, table: Any) -> tuple[Array, Array]:
        scores, costs = self.rule_.apply(table, Output.SCORES), self.rule_.costs
        with np.errstate(invalid="ignore"):
            return from_scores(scores, Output.POSTERIOR), from_scores(scores, Output.LABEL, costs)

    def _sample_of(self, data: LabelledRows) -> TrainingRows:
        return TrainingRows.of(data, self.metric, not self.pooled)

    @numerical
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Keep the rows, and estimate the metric. Weights count as frequencies."""
        source = source_of(X, y, sample_weight, self._missing_policy())
        data = source.gathered()
        self._adopt(self._sample_of(data), data.classes, data.table.names, data.n_incomplete)
        self._conventions = source.conventions
        return self

    @numerical
    def _adopt(self, sample: TrainingRows, classes: Array, columns: Any, n_incomplete: int) -> Self:
        s, names = sample.scatter, Names(columns, as_list(classes))
        priors = class_priors(self.priors, s, names, Checks(s.status))
        costs = cost_matrix(self.costs, s, names, Checks(s.status))
        rule = DensityRule(self._estimate(sample), self._setting(), priors, costs)
        return self._store(rule, classes, columns, n_incomplete)

    def _store(self, rule: DensityRule, classes: Array, columns: Any, n_incomplete: int) -> Self:
        rule.estimate.check(rule.setting)
        self._rule = rule
        self._remember_columns(rule.estimate.sample.scatter.n_columns, columns)
        self._remember_settings()
        self.classes_, self.n_incomplete_ = classes, n_incomplete
        return self

    @property
    def rule_(self) -> DensityRule:
        if not hasattr(self, "_rule"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self._rule


class NeighborsDA(Nonparametric):
    """The k-nearest-neighbour rule of SAS: P(class | row) ∝ prior x votes / class size.

    With the default priors that is a plain vote. All the neighbours tied at the k-th distance
    count, and a tied vote goes to the first class.

    Parameters
    ----------
    n_neighbors
        k. A row of weight w counts as w neighbours.
    priors, costs, missing
        As in `LDA`.
    metric
        "mahalanobis", by the pooled covariance; "diagonal", by its variances; or "euclidean".
    """

    _estimate = Neighbourhoods

    def __init__(
        self,
        n_neighbors: int = 5,
        priors: Any = None,
        costs: Any = None,
        *,
        metric: str = "mahalanobis",
        missing: str = "raise",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.priors = priors
        self.costs = costs
        self.metric = metric
        self.missing = missing

    def _setting(self) -> int:
        return self.n_neighbors


class KernelDA(Nonparametric):
    """The Bayes rule on kernel estimates of the class densities, as in SAS.

    A row with no neighbour within the radius gets the priors as its posteriors. A tie goes to the
    first class.

    Parameters
    ----------
    kernel
        "normal", "uniform", "epanechnikov", "biweight" or "triweight".
    radius
        In the metric's units. By default each class gets the one that would be best if it were
        normal.
    priors, costs, missing
        As in `LDA`.
    metric
        As in `NeighborsDA`.
    pooled
        False measures distances to each class's rows by that class's own covariance.

    Attributes
    ----------
    radii_
        The radius for each class.
    """

    _estimate = Densities

    def __init__(
        self,
        kernel: str = "normal",
        radius: float | None = None,
        priors: Any = None,
        costs: Any = None,
        *,
        metric: str = "mahalanobis",
        pooled: bool = True,
        missing: str = "raise",
    ) -> None:
        self.kernel = kernel
        self.radius = radius
        self.priors = priors
        self.costs = costs
        self.metric = metric
        self.pooled = pooled
        self.missing = missing

    def _setting(self) -> Window:
        return Window(self.kernel, self.radius)

    @property
    def radii_(self) -> Array:
        densities: Any = self.rule_.estimate
        return densities.radii(self.rule_.setting) * densities.sample.metric.unit

    @row_by_row
    def log_density(self, X: Any) -> Array:
        """The logarithm of each class's estimated density, as rows x classes."""
        return self.rule_.log_density(self._read_as_fitted(X))
