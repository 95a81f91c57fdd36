"""Discriminant analysis by nearest neighbours."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from ..fitted.density import NeighborsFit
from .classifier import Classifier


@dataclass(eq=False, repr=False)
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

    n_neighbors: int = 5
    priors: Any = None
    costs: Any = None
    _: KW_ONLY
    metric: str = "mahalanobis"
    missing: str = "raise"
