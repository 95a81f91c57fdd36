"""Fisher's criterion, as a loss for learning features."""

from typing import Any

from ..rows.sums import Scatter, traced_if_needed
from ..runtime.arrays import Array, namespace, numerical
from .estimates import rows_per_df
from .model import normal_model
from .rule_spec import RuleSpec, Target


@numerical
def fisher_criterion(
    s: Scatter, shrinkage: Any = None, *, shrinkage_target: Target = "diagonal"
) -> Array:
    """tr(W⁻¹B), the sum of the canonical eigenvalues: how well the columns separate the classes.

    Its negative is a loss for learning features. It needs no eigenvectors, so its gradient is
    finite with constant features, tied eigenvalues and empty classes. If a batch may have too few
    rows for its columns, or separate perfectly, give a `shrinkage`.
    """
    s = traced_if_needed(s, shrinkage)
    model = normal_model(s, RuleSpec(shrinkage=shrinkage, shrinkage_target=shrinkage_target))
    whitened = s.deviations() @ model.whiteners[0, ...]
    return namespace(whitened).sum(s.shares[:, None] * whitened**2) * rows_per_df(s)
