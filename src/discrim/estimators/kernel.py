"""Discriminant analysis by kernel estimates of the class densities."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

from ..fitted.density import KernelFit
from ..nonparametric.densities import Densities
from ..runtime.arrays import Array
from .classifier import Classifier


@dataclass(eq=False, repr=False)
class KernelDA(Classifier[KernelFit]):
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

    record = KernelFit

    kernel: str = "normal"
    radius: float | None = None
    priors: Any = None
    costs: Any = None
    _: KW_ONLY
    metric: str = "mahalanobis"
    pooled: bool = True
    missing: str = "raise"

    @property
    def radii_(self) -> Array:
        rule = self._classifier.rule
        return cast(Densities, rule.estimate).radii(rule.setting) * rule.estimate.sample.metric.unit

    def log_density(self, X: Any) -> Array:
        """The logarithm of each class's estimated density, as rows x classes."""
        return self._by_class(self._classifier.rule.log_density, X)
