"""What a validation is asked to do, and what it finds, by whichever road."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.frames import NamedColumns
from ..data.labelled import LabelledRows
from ..data.sources import DataSummary
from ..estimators.base import Discriminant
from ..estimators.classifier import Classifier
from ..normal.decision import class_priors, cost_matrix
from ..normal.model import require_classes
from ..normal.rule_spec import RuleSpec
from ..rows.scatter import scatter
from ..rows.summation import sizes_for_tests
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import to_host
from ..runtime.errors import Checks, Names
from .copies import Copies
from .splits import Round, rounds
from .strategies.folds import Fold
from .strategies.refits import fit_steps, inner_steps


class FoldResults(NamedTuple):
    """The folds' results, round by round, and what is needed to measure them."""

    rounds: list[list[Fold]]
    names: Names
    classes: NDArray[Any]
    sizes: Scatter  # for the classes' weights alone
    tested: NDArray[np.float64]  # each class's sample size for tests
    labels: tuple[NDArray[Any], NDArray[Any] | None] | None  # each row's code and weight, if kept
    whole: DataSummary | None  # of all the rows, where the folds came from scatters
    copies: Copies | None = None  # if so, the folds' rows are these cases

    @property
    def folds(self) -> list[Fold]:
        return [fold for folds in self.rounds for fold in folds]

    def fit(self, estimator: Any, X: Any, y: Any, weights: Any) -> Any:
        """Fit one of the estimators to all the rows: from their scatter, if that is at hand."""
        if self.whole is not None and isinstance(estimator, Discriminant):
            return estimator._adopt_survey(self.whole)
        return fit_steps(estimator, X, y, weights)

    def standards(self, estimator: Any) -> dict[str, Any]:
        """The priors and costs by which to weigh an estimator's errors."""
        spec = held_recipe(estimator, self.sizes, self.names)
        return {"priors": spec.priors, "costs": spec.costs}


class Settings(NamedTuple):
    cv: Any
    groups: Any = None
    seed: Any = 0
    with_loss: bool = True
    keep_rows: bool = True
    lenient: bool = False  # a fold with no fit flags its rows, as in leave-one-out
    copies: Copies | None = None  # to keep on one side of each split
    whole_rows: bool = False  # leave-one-out takes all of a row's weight, even if that is whole


def rounds_for(X: Any, data: LabelledRows, settings: Settings, one_by_one: bool) -> Iterator[Round]:
    if one_by_one:
        return iter([Round(list(np.arange(data.table.n)[:, None]))])
    X = np.empty((data.table.n, 0)) if isinstance(X, Table | NamedColumns) else X
    return rounds(settings.cv, X, data.codes, settings.groups, settings.seed)


def held_recipe(estimator: Any, sizes: Scatter, names: Names) -> RuleSpec:
    """The estimator's recipe, with priors and costs as they are for the whole sample."""
    final = inner_steps(estimator)[-1]
    spec = (
        RuleSpec(False, final.priors, final.costs)
        if isinstance(final, Classifier)
        else RuleSpec(False)
    )
    spec = final._spec() if isinstance(final, Discriminant) else spec
    checks = Checks(sizes.status)
    require_classes(sizes, names, checks)
    costs = cost_matrix(spec.costs, sizes, names, checks)
    priors = to_host(class_priors(spec.priors, sizes, names, checks))
    return spec._replace(priors=priors, costs=None if costs is None else to_host(costs))


def class_sizes(data: LabelledRows) -> Scatter:
    return scatter(np.zeros((data.table.n, 1)), data.codes, len(data.classes), data.weights)


def trial_of(
    results: list[list[Fold]], data: LabelledRows, sizes: Scatter, whole: DataSummary | None
) -> FoldResults:
    size = sizes_tested(results, *data.labels(), len(data.classes))
    return FoldResults(results, data.names, data.classes, sizes, size, data.labels(), whole)


def sizes_tested(
    results: list[list[Fold]], codes: NDArray[Any], weights: Any, k: int, sampled: bool = False
) -> Any:
    tested = np.zeros(len(codes), bool)
    for folds in results:
        for fold in folds:
            tested[fold.rows] = True
    rows = slice(None) if tested.all() else tested
    return sizes_for_tests(codes[rows], None if weights is None else weights[rows], k, sampled)
