"""Leave-one-out posteriors on any device."""

from typing import Any

from ..rows.score_function import Output, from_scores
from ..rows.sums import Scatter
from ..rows.table import as_table
from ..runtime.arrays import Array, numerical, to_device
from ..runtime.dtypes import to_indices
from .closed_form import ClosedForm, least_share, removal
from .decision import log_priors
from .fit_rule import fit_rule
from .rule_spec import RuleSpec


@numerical
def left_out_posterior(
    s: Scatter,
    X: Any,
    codes: Any,
    weights: Any = None,
    *,
    quadratic: bool = False,
    priors: Any = None,
) -> Array:
    """The posteriors of the scatter's own rows, each from the rule fitted without it.

    This is the closed form alone, for any array library and under `jit`. All of a row's weight is
    removed, the priors stay fixed, and a row whose fold is singular, or nearly, gets NaN.
    `leave_one_out` refits those, and also takes shrinkage.
    """
    table = as_table(X)
    s = s.to_device(table.like)
    rule = fit_rule(s, RuleSpec(pooled=not quadratic, priors=priors))
    codes = to_indices(codes, s.weights)
    weights = None if weights is None else to_device(weights, s.weights)
    removed = removal(s, codes, weights, one_copy=False, divisor="df")
    least = least_share(max(table.resolution()))
    deviances = ClosedForm(s, rule, least)(table, codes + 0, removed)  # a copy is contiguous
    posterior = from_scores(log_priors(rule.priors) - deviances / 2, Output.POSTERIOR)
    return table.xp.astype(posterior, table.dtype)
