"""The class means in the units of the within-class spread, which Fisher's criteria measure."""

from typing import Any

from ..rows.sums import Scatter, traced_if_needed
from ..runtime.arrays import Array, namespace
from .estimates import rows_per_df
from .model import normal_model
from .rule_spec import RuleSpec, Target


def whitened_means(s: Scatter, shrinkage: Any, target: Target) -> Array:
    """M, classes x columns, such that M'M has the eigenvalues of W⁻¹B."""
    s = traced_if_needed(s, shrinkage)
    model = normal_model(s, RuleSpec(shrinkage=shrinkage, shrinkage_target=target))
    xp = namespace(s.weights)
    # An empty class has no deviation, and the root of its share would have no derivative.
    roots = xp.sqrt(xp.where(s.present, s.shares, 1.0) * rows_per_df(s))
    return roots[:, None] * (s.deviations() @ model.whiteners[0, ...])
