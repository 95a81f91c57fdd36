"""The canonical functions of a scatter."""

from typing import Any

from ..rows.sums import Scatter, traced_if_needed
from ..runtime.arrays import numerical
from ..runtime.errors import NO_NAMES, Checks, Names
from .canonical_functions import Canonical, canonical_functions
from .model import normal_model
from .move import fitted_on_host
from .rule_spec import Divisor, RuleSpec, Target


@numerical
def canonical(
    s: Scatter,
    shrinkage: Any = None,
    *,
    shrinkage_target: Target = "diagonal",
    divisor: Divisor = "df",
    names: Names = NO_NAMES,
) -> Canonical:
    """Fisher's canonical functions. Classes count by their size; priors play no part.

    The other parameters are those of `linear_rule`.
    """
    spec = RuleSpec(shrinkage=shrinkage, shrinkage_target=shrinkage_target, divisor=divisor)

    def fit(s: Scatter) -> Canonical:
        checks = Checks(s.status)
        return canonical_functions(s, normal_model(s, spec, names, checks), checks.status)

    return fitted_on_host(fit, traced_if_needed(s, shrinkage), names, shrinkage)
