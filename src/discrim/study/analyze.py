"""The whole study in one call."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import clone

from ..core.backend import numerical
from ..core.status import DiscrimError, Status, check_choice, quietly, warn
from ..estimators.stepwise import Stepwise
from .analysis import Analysis
from .cases import read_cases
from .study import Study


@numerical
def analyze(
    data: Any,
    group: Any,
    variables: Sequence[Any] | None = None,
    priors: Any = None,
    *,
    costs: Any = None,
    weights: Any = None,
    ids: Any = None,
    rule: str = "linear",
    shrinkage: float | str | None = None,
    stepwise: bool | Stepwise = False,
    alpha: float = 0.05,
    random_state: Any = 0,
) -> Study:
    """A discriminant analysis with every table of SPSS and SAS, a summary in words, and plots.

    Incomplete rows are left out and counted. Rows with no group are classified, not fitted.

    Parameters
    ----------
    data
        A pandas, Polars or Arrow frame, or a dict of columns.
    group, weights, ids
        The names of the columns that hold the group, the frequencies and the cases' labels.
    variables
        The columns to use. By default, every other numeric one.
    priors, costs, shrinkage
        As in `LDA`. The tests are never shrunk.
    rule
        "linear", "quadratic", or "auto" for the quadratic rule if Box's M rejects at `alpha`.
    stepwise
        True, or a `Stepwise` with your settings. The rest of the study then uses the variables that
        it selects, and validation repeats the search.
    alpha
        The level of the tests.
    random_state
        Seeds the holdout sample, and the sample of cases in plots.
    """
    check_choice("rule", rule, ("linear", "quadratic", "auto"))
    if not 0 < alpha < 1:
        raise DiscrimError(f"alpha must lie between 0 and 1; got {alpha!r}.")
    search = stepwise if isinstance(stepwise, Stepwise) else Stepwise() if stepwise else None
    search = None if search is None else clone(search).set_params(priors=priors)
    cases = read_cases(data, group, variables, weights, ids)
    analysis = Analysis(cases, group, priors, costs, rule, shrinkage, search, alpha, random_state)
    analysis.check_settings()
    try:
        _ = analysis.model  # its warnings are given once, here
    except DiscrimError as error:
        if error.status in (Status.BAD_PARAMETER, Status.OUT_OF_RANGE):
            raise
        warn(f"The study has no classification rule. {error}")
    with quietly():
        _ = analysis.plotted  # now, so that later changes to the data cannot reach the plots
        return Study(analysis)
