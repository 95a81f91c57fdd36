"""The linear rule of a scatter."""

from typing import Any, cast

from ..rows.sums import Scatter
from ..runtime.errors import NO_NAMES, Names
from .fit_rule import fit_rule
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

    Parameters
    ----------
    priors
        The classes' shares by default; or "equal", a sequence, or a mapping by class.
    shrinkage
        γ from 0 to 1 in (1 - γ) S + γ T, or "auto" to estimate it.
    costs
        `costs[true][assigned]`, or a mapping by class. They change `classify` only.
    n_functions
        Classify on this many canonical functions. By default nothing is left out.
    shrinkage_target
        T: the "diagonal" of the pooled covariance, or the "identity" times the mean variance.
    divisor
        "df" divides cross-products by n - k, as SPSS and SAS do; "n" as scikit-learn does.
    names
        What to call the columns and classes, in messages and in mappings.
    """
    spec = RuleSpec(True, priors, costs, shrinkage, 1, n_functions, shrinkage_target, divisor)
    return cast(LinearRule, fit_rule(s, spec, names))
