"""The quadratic rule of a scatter."""

from typing import Any, cast

from ..rows.sums import Scatter
from ..runtime.errors import NO_NAMES, Names
from .fit_rule import fit_rule
from .move import fitted_on_host
from .rule_spec import Divisor, RuleSpec, Target
from .rules import QuadraticRule


def quadratic_rule(
    s: Scatter,
    priors: Any = None,
    shrinkage: Any = None,
    pooling: Any = 0.0,
    *,
    costs: Any = None,
    shrinkage_target: Target = "diagonal",
    divisor: Divisor = "df",
    names: Names = NO_NAMES,
) -> QuadraticRule:
    """The Bayes rule for normal classes with a covariance matrix each (QDA, or regularized DA).

    Each class's matrix becomes (1 - `pooling`) S_g + `pooling` S, and is then shrunk. The other
    parameters are those of `linear_rule`; the "df" divisor of a class is n_g - 1.
    """
    spec = RuleSpec(False, priors, costs, shrinkage, pooling, None, shrinkage_target, divisor)
    return cast(QuadraticRule, fitted_on_host(lambda s: fit_rule(s, spec, names), s, names, spec))
