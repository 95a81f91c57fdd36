"""Discriminant analysis by nearest neighbours."""

from typing import Any

from ..fitted.density import NeighborsFit
from .classifier import Classifier


class NeighborsDA(Classifier[NeighborsFit]):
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

    record = NeighborsFit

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
