"""The whole study in one call."""

import functools
import inspect
from collections.abc import Mapping, Sequence
from numbers import Integral
from types import SimpleNamespace
from typing import Any

from sklearn.base import clone

from ..clustering.tree import Tree
from ..estimators.columnwise import Monotone
from ..estimators.nonparametric import KernelDA, NeighborsDA, Nonparametric
from ..estimators.stepwise import Stepwise
from ..estimators.transformers import BoxCox, Ranks
from ..runtime.arrays import numerical
from ..runtime.errors import DiscrimError, Status, check_choice, quietly, warn
from .analysis import Analysis
from .cases import Cases, Columns, read_cases
from .preparation import Wanted, first_column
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
    transform: str | Monotone | None = None,
    rule: str | Nonparametric = "linear",
    shrinkage: float | str | None = None,
    robust: bool = False,
    stepwise: bool | Stepwise = False,
    n_clusters: int | None = None,
    alpha: float = 0.05,
    random_state: Any = 0,
) -> Study:
    """A discriminant analysis with every table of SPSS and SAS, a summary in words, and plots.

    Incomplete rows are left out and counted. Rows with no group are classified, not fitted.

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
        More columns to use and to code, as in `Coder`.
    nominal
        "indicators" or Lancaster-Fisher "scores", for three or more categories with no order. By
        default they are indicators, unless the rule would have no fit on those.
    transform
        "box_cox" or "ranks" for every numeric variable; or your own `BoxCox` or `Ranks`.
        Validation learns the coding and the transformation afresh in every training set.
    priors, costs, shrinkage, robust
        As in `LDA`. The tests are never shrunk, and `robust` changes the classification alone.
    rule
        "linear", "quadratic", or "auto" for the quadratic rule if Box's M rejects at `alpha`;
        "neighbors" or "kernel", or a `NeighborsDA` or `KernelDA` with your settings.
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
    analysis = analysis_of(**locals())
    try:
        _ = analysis.model  # its warnings are given once, here
    except DiscrimError as error:
        if error.status in (Status.BAD_PARAMETER, Status.OUT_OF_RANGE):
            raise
        warn(f"The study has no classification rule. {error}")
    with quietly():
        _ = analysis.plotted  # now, so that later changes to the data cannot reach the plots
        return Study(analysis)


_RULES = {"neighbors": NeighborsDA, "kernel": KernelDA}
_TRANSFORMS = {"box_cox": BoxCox, "ranks": Ranks}


def analysis_of(*arguments: Any, **settings: Any) -> Analysis:
    """The computations behind `analyze` with these arguments, of which none is done yet."""
    bound = inspect.signature(analyze).bind(*arguments, **settings)
    bound.apply_defaults()
    given = SimpleNamespace(**bound.arguments)
    if not 0 < given.alpha < 1:
        raise DiscrimError(f"alpha must lie between 0 and 1; got {given.alpha!r}.")
    tree = given.group if isinstance(given.group, Tree) else None
    if tree is None and given.n_clusters is not None:
        raise DiscrimError("n_clusters needs a tree for the group.")
    rule, search = _rule(given), None
    if given.stepwise:
        search = clone(given.stepwise) if isinstance(given.stepwise, Stepwise) else Stepwise()
        search.set_params(priors=given.priors, missing="raise")
    transformer = given.transform
    if not isinstance(transformer, Monotone | None):
        check_choice("transform", transformer, tuple(_TRANSFORMS))
        transformer = _TRANSFORMS[transformer]()
    names = given.group, given.variables, given.weights, given.ids, given.categorical
    if given.nominal is not None:
        check_choice("nominal", given.nominal, ("indicators", "scores"))
    wanted = Wanted(
        given.ordered or {}, given.nominal, transformer, rule == "quadratic", given.robust
    )
    cases = read_cases(given.data, Columns(*names, wanted, given.n_clusters))
    search = search and _on_columns(search, cases)
    method = given.priors, given.costs, rule, given.shrinkage, given.robust, search
    group = given.group if tree is None else "cluster"
    analysis = Analysis(cases, group, *method, given.alpha, given.random_state, tree)
    analysis.check_settings()
    return analysis


def _on_columns(search: Stepwise, cases: Cases) -> Stepwise:
    """The search with columns by their numbers after coding, and nominal variables as blocks."""
    column = functools.partial(first_column, cases.variables, cases.first_columns)
    forced = [search.forced] if isinstance(search.forced, str | Integral) else search.forced
    blocks = {
        name: [column(variable, "blocks") for variable in variables]
        for name, variables in (search.blocks or {}).items()
    }
    degrees = {column(name, "degrees"): count for name, count in (search.degrees or {}).items()}
    for name, nominal in cases.nominal.items():
        if nominal.is_scored:
            degrees[nominal.columns[0]] = len(nominal.counts) - 1
        else:
            blocks[name] = nominal.columns
    search.forced = [column(variable, "forced") for variable in forced]
    search.blocks, search.degrees = blocks or None, degrees or None
    return search


def _rule(given: SimpleNamespace) -> str | Nonparametric:
    """A nonparametric rule takes the study's priors and costs, or else lends it its own."""
    rule = given.rule
    if not isinstance(rule, Nonparametric):
        check_choice("rule", rule, ("linear", "quadratic", "auto", *_RULES))
        if rule not in _RULES:
            return str(rule)
        rule = _RULES[rule]()
    if given.robust:
        raise DiscrimError("robust applies to the linear and quadratic rules only.")
    given.priors = rule.priors if given.priors is None else given.priors
    given.costs = rule.costs if given.costs is None else given.costs
    made: Nonparametric = clone(rule)
    return made.set_params(priors=given.priors, costs=given.costs, missing="raise")  # type: ignore[no-any-return]
