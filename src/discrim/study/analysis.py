"""The computations of a study. Each is done once, and raises if the data leave it undefined."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from ..core.canonical import Canonical, canonical_functions
from ..core.decision import class_priors, cost_matrix
from ..core.estimation import Recipe
from ..core.model import NormalModel
from ..core.rules import Rule
from ..core.scatter import Scatter
from ..core.status import Checks, DiscrimError, Names, Status
from ..estimators.base import Discriminant
from ..estimators.lda import LDA
from ..estimators.qda import QDA
from ..estimators.stepwise import Stepwise
from ..estimators.validate import cross_validate
from ..inference.covariances import BoxM, box_m
from ..inference.loadings import Structure, structure
from ..inference.multivariate import DimensionTests, dimension_tests
from ..inference.sample import Floats
from ..inference.univariate import Anova, Description, anova, describe
from ..validation.assessment import Assessment, size_of
from ..validation.ranking import Gains
from ..validation.tally import cross_table
from .cases import Cases, Plotted, sample_to_plot
from .casewise import Casewise, casewise

HOLDOUT_SHARE = 0.35
MOST_SEARCHES = 1000  # with selection, leave-one-out repeats the search for every row


T = TypeVar("T")


class once(Generic[T]):
    """A cached property that remembers a failure too, which would else be met for each table."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.key = compute, f"_{compute.__name__}"

    def __get__(self, owner: Any, kind: type | None = None) -> T:
        known = vars(owner)
        if self.key not in known:
            try:
                known[self.key] = self.compute(owner)
            except DiscrimError as error:
                known[self.key] = error
        if isinstance(known[self.key], DiscrimError):
            raise known[self.key].with_traceback(None)
        return cast(T, known[self.key])


@dataclass(eq=False)
class Analysis:
    cases: Cases
    group: Any
    priors: Any
    costs: Any
    wanted_rule: str
    shrinkage: Any
    stepwise: Stepwise | None
    alpha: float
    seed: Any

    @once
    def everything(self) -> Scatter:
        """The scatter of all the variables."""
        try:
            return self.cases.fitted.scatter(pooled=False)
        except DiscrimError:  # name the row by its number in the data
            self.cases.table.refuse_bad_cell(self.cases.used)
            raise

    def check_settings(self) -> None:
        """A mistaken setting raises; only the data may leave a table undefined."""
        s, names = self.everything, self.cases.names
        class_priors(self.priors, s, names, Checks(s.status))
        cost_matrix(self.costs, s, names, Checks(s.status))

    @once
    def plotted(self) -> Plotted:
        return sample_to_plot(self.cases, self.seed)

    @once
    def description(self) -> Description:
        return describe(self.everything)

    @once
    def anova(self) -> Anova:
        return anova(self.everything)

    @once
    def search(self) -> Any:
        if self.stepwise is None:
            return None
        return self.stepwise._search(self.everything, self.cases.names, self.cases.fitted)

    @once
    def columns(self) -> NDArray[np.intp]:
        """The variables of the analysis: all, or those selected."""
        if self.search is None:
            return np.arange(self.cases.table.p)
        if not self.search.selected:
            raise DiscrimError(
                "No variable met the limits of the stepwise search.", Status.NO_SPREAD
            )
        return np.sort(self.search.selected)

    @once
    def s(self) -> Scatter:
        return self.everything.with_columns(self.columns)

    @once
    def names(self) -> Names:
        return self.cases.names.of_columns(self.columns)

    @property
    def groups(self) -> list[Any]:
        return list(self.cases.names.classes or ())

    @property
    def variables(self) -> list[Any]:
        return list(self.cases.names.columns or ())

    @property
    def selected(self) -> list[Any]:
        return [self.variables[j] for j in self.columns]

    @once
    def box(self) -> BoxM:
        return box_m(self.s, names=self.names)

    @once
    def dimensions(self) -> DimensionTests:
        return dimension_tests(self.s, names=self.names)

    @once
    def pooled(self) -> NormalModel:
        return Recipe(False, shrinkage=self.shrinkage).model(
            self.s, self.names, Checks(self.s.status)
        )

    @once
    def functions(self) -> Canonical:
        """Those that are not zero."""
        found = canonical_functions(self.s, self.pooled, "df", self.s.status)
        if not (rank := int(found.rank)):
            raise DiscrimError("The group means are equal, so there is no canonical function.")
        fields = "eigenvalues", "coefficients", "standardized", "centroids"
        return replace(found, **{name: getattr(found, name)[..., :rank] for name in fields})

    @property
    def function_names(self) -> list[str]:
        return [f"function {i + 1}" for i in range(len(self.functions.eigenvalues))]

    @once
    def coefficients(self) -> Floats:
        """Of the functions, on all the variables: 0 for those not selected."""
        padded = np.zeros((self.cases.table.p, len(self.function_names)))
        padded[self.columns] = self.functions.coefficients
        return padded

    @once
    def structure(self) -> Structure:
        return structure(self.everything, self.coefficients)

    @once
    def scores(self) -> Scatter:
        return self.s.projected(self.functions.coefficients)

    @once
    def quadratic(self) -> bool:
        if self.wanted_rule != "auto":
            return self.wanted_rule == "quadratic"
        try:
            return self.box.p_F < self.alpha
        except DiscrimError:  # then there is no quadratic rule either
            return False

    @once
    def model(self) -> Discriminant:
        unfitted = (QDA if self.quadratic else LDA)(self.priors, self.costs, self.shrinkage)
        s = self.s if self.quadratic else self.s.pooled()
        return unfitted._adopt(s, self.cases.fitted.classes, self.selected, n_incomplete_=0)

    @property
    def rule(self) -> Rule:
        return self.model.rule_

    @once
    def casewise(self) -> Casewise:
        try:
            functions = self.functions
        except DiscrimError:
            functions = None
        columns = None if self.search is None else self.columns
        return casewise(self.cases, columns, self.rule, functions)

    @once
    def resubstitution(self) -> Assessment:
        fitted, rule = self.cases.fitted, self.rule
        labels = self.casewise.predicted[self.cases.used]
        counts = cross_table(fitted.codes, labels, fitted.weights, len(self.groups))
        size = size_of(fitted.weights, len(labels))
        return Assessment.of(
            fitted.classes, counts, np.nan, priors=rule.priors, costs=rule.costs, size=size
        )

    @once
    def holdout(self) -> Assessment:
        return self._validate(HOLDOUT_SHARE, keep_rows=False)

    @property
    def by_folds(self) -> bool:
        """Whether ten folds stand in for leave-one-out."""
        return self.stepwise is not None and self.cases.fitted.table.n > MOST_SEARCHES

    @once
    def validation(self) -> Assessment:
        return self._validate(10 if self.by_folds else "loo", keep_rows=len(self.groups) == 2)

    @property
    def validation_name(self) -> str:
        return "10-fold cross-validation" if self.by_folds else "leave-one-out"

    @property
    def target(self) -> Any:
        """Of two groups, the one to find: the rarer, or else the second."""
        return self.groups[int(self.everything.weights[1] <= self.everything.weights[0])]

    @once
    def gains(self) -> Gains:
        return self.validation.gains(self.target, np.arange(1, 101) / 100)

    def _validate(self, cv: Any, keep_rows: bool) -> Assessment:
        fitted, rule = self.cases.fitted, self.rule
        estimator, X = (
            clone(self.model).set_params(priors=rule.priors, costs=rule.costs),
            fitted.table,
        )
        if self.stepwise is not None:
            search = clone(self.stepwise).set_params(
                forced=self.search.plan.forced, priors=rule.priors
            )
            estimator, X = make_pipeline(search, estimator), copy.copy(X)
            X.names = None  # the forced columns now go by number
        result = cross_validate(
            estimator,
            X,
            fitted.codes,
            cv,
            fitted.weights,
            random_state=self.seed,
            keep_rows=keep_rows,
        )
        return replace(result, classes=fitted.classes)

    @property
    def supported(self) -> str:
        """Which hit rate the group sizes support, by the rule of Salvador Figueras (2000)."""
        smallest, p = np.maximum(self.s.weights, self.s.rows).min(), self.cases.table.p
        if smallest > 5 * p and self.stepwise is None:
            return "resubstitution"
        return "holdout" if smallest > 3 * p else self.validation_name
