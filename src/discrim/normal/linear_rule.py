"""The linear rule of a scatter."""

from typing import Any, cast

from ..rows.sums import Scatter
from ..runtime.errors import NO_NAMES, Names
from .fit_rule import fit_rule
from .move import fitted_on_host
from .rule_spec import Divisor, RuleSpec, Target
from .rules import LinearRule


def linear_rule(
    s: Scatter,
    priors: Any = None,
    shrinkage: Any = None,
    *,
    costs: Any = None,
    n_functions: int | None = None,
    shrinkage_target: Target = "diagonal",
    divisor: Divisor = "df",
    names: Names = NO_NAMES,
) -> LinearRule:
    """The Bayes rule for normal classes with a common covariance matrix (LDA).

    The parameters are those of `LDA`. `names` says what to call the columns and the classes, in
    messages and in mappings.
    """
    spec = RuleSpec(True, priors, costs, shrinkage, 1, n_functions, shrinkage_target, divisor)
    return cast(LinearRule, fitted_on_host(lambda s: fit_rule(s, spec, names), s, names, spec))
