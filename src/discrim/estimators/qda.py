"""Quadratic and regularized discriminant analysis."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from ..fitted.normal import QuadraticFit
from ..normal.move import copied
from ..normal.rule_spec import Divisor, Target
from ..runtime.arrays import Array
from .discriminant import Discriminant


@dataclass(eq=False, repr=False)
class QDA(Discriminant[QuadraticFit]):
    """Quadratic discriminant analysis: a covariance matrix for each class.

    Parameters
    ----------
    priors, costs, shrinkage, shrinkage_target, robust, missing
        As in `LDA`. With "auto", each class gets its own intensity.
    pooling
        From 0 to 1: each class's matrix becomes (1 - pooling) S_g + pooling S before it is shrunk.
    divisor
        "df" divides a class's cross-products by n_g - 1; "n" by n_g, as scikit-learn does.
    decision
        "bayes", or "nearest" for `predict` to go by Mahalanobis distance alone. That leaves out
        the determinants as well as the priors, so it is not QDA with equal priors.

    Attributes
    ----------
    classes_, priors_, means_, support_, n_incomplete_, scatter_, rule_
        As in `LDA`.
    covariance_, shrinkage_, log_determinants_
        One for each class.
    """

    record = QuadraticFit

    priors: Any = None
    costs: Any = None
    shrinkage: float | str | None = None
    pooling: float = 0.0
    _: KW_ONLY
    shrinkage_target: Target = "diagonal"
    divisor: Divisor = "df"
    decision: str = "bayes"
    robust: bool = False
    missing: str = "raise"

    @property
    def covariance_(self) -> Array:
        return copied(self.rule_.model.covariances)

    @property
    def shrinkage_(self) -> Array:
        return copied(self.rule_.model.shrinkage)

    @property
    def log_determinants_(self) -> Array:
        return copied(self.rule_.model.log_determinants)
