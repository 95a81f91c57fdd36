"""The whole study in one call."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..estimators.classifier import Classifier
from ..estimators.monotone import Monotone
from ..estimators.stepwise import Stepwise
from ..runtime.arrays import numerical
from ..runtime.errors import DiscrimError, Status, quietly, warn
from .analysis import Analysis
from .settings import StudySettings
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
    categorical: Any = (),
    ordered: Mapping[Any, Any] | None = None,
    nominal: str | None = None,
    missing: str = "drop",
    transform: str | Monotone | None = None,
    rule: str | Classifier[Any] = "linear",
    shrinkage: float | str | None = None,
    robust: bool = False,
    stepwise: bool | Stepwise = False,
    n_clusters: int | None = None,
    alpha: float = 0.05,
    random_state: Any = 0,
) -> Study:
    """A discriminant analysis with every table of SPSS and SAS, a summary in words, and plots.

    Rows with no group are classified, not fitted.

    Parameters
    ----------
    data
        A pandas, Polars or Arrow frame, a dict of columns, or a file.
    group, weights, ids
        The names of the columns that hold the group, the weights and the cases' labels. Whole
        weights are frequencies, and others are sampling weights. `group` may be a `Tree` of these
        cases instead; the study then leaves out the significance tests.
    variables
        The columns to use. By default, every other numeric one that does not number the rows. A
        column of text that is named here is coded.
    categorical, ordered
        More columns to use and to code, as in `Coder`. Alone or in the list, "auto" stands for all
        the columns of text that hold categories, unless a column has that name.
    nominal
        "indicators" or Lancaster-Fisher "scores", for three or more categories with no order. By
        default they are indicators, unless the rule could not be fitted to those.
    missing
        "drop" leaves out incomplete rows, and counts them. "fill" puts the variables through
        `Prepare`, so that every row is fitted and scored. Categories are then always indicators.
    transform
        "box_cox" or "ranks" for every numeric variable; or your own `BoxCox` or `Ranks`.
        Validation learns the coding and the transformation again in every training set.
    priors, costs, shrinkage, robust
        As in `LDA`. The tests are never shrunk, and `robust` changes only the classification.
    rule
        "linear", "quadratic", or "auto" for the quadratic rule if Box's M rejects at `alpha`;
        "neighbors" or "kernel"; or any classifier of discrim, with your settings.
    n_clusters
        Where to cut the tree. By default, at the largest jump.
    stepwise
        True, or a `Stepwise` with your settings. The rest of the study then uses the variables that
        it selects, and validation repeats the search.
    alpha
        The level of the tests.
    random_state
        Seeds the folds, the holdout sample, and the sample of cases in plots.
    """
    settings = StudySettings(
        group=group, variables=variables, priors=priors, costs=costs, weights=weights, ids=ids,
        categorical=categorical, ordered=ordered, nominal=nominal, transform=transform, rule=rule,
        shrinkage=shrinkage, robust=robust, stepwise=stepwise, n_clusters=n_clusters, alpha=alpha,
        random_state=random_state, missing=missing,
    )  # fmt: skip
    analysis = Analysis(data, settings)
    try:
        _ = analysis.model  # its warnings are given once, here
    except DiscrimError as error:
        if error.status in (Status.BAD_PARAMETER, Status.OUT_OF_RANGE):
            raise
        warn(f"The study has no classification rule. {error}")
    with quietly():
        # Now, so that later changes to the data cannot reach the plots.
        _ = analysis.plotted, analysis.measured
        return Study(analysis)
