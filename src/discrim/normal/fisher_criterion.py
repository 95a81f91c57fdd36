"""Fisher's criterion: the sum of the canonical eigenvalues."""

from typing import Any

from ..rows.sums import Scatter
from ..runtime.arrays import Array, namespace, numerical
from ..runtime.errors import NO_NAMES
from .move import fitted_on_host
from .rule_spec import Target
from .whitened_means import whitened_means


@numerical
def fisher_criterion(
    s: Scatter, shrinkage: Any = None, *, shrinkage_target: Target = "diagonal"
) -> Array:
    """tr(W⁻¹B), the sum of the canonical eigenvalues: how well the columns separate the classes.

    To learn features, minimize `fisher_loss` instead. This sum can grow without limit along one
    axis, while most of the classes still overlap. The parameters are those of `fisher_loss`.
    """

    def criterion(s: Scatter) -> Array:
        return namespace(s.weights).sum(whitened_means(s, shrinkage, shrinkage_target) ** 2)

    return fitted_on_host(criterion, s, NO_NAMES, shrinkage)
