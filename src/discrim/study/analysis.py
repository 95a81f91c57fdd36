"""The computations of a study. Each is done once, and raises if the data leave it undefined."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from ..clustering.tree import Tree
from ..data.labelled import LabelledRows
from ..data.labels import by_code
from ..data.sources import DataSummary, InMemory
from ..estimators.base import Discriminant
from ..estimators.classifier import Classifier
from ..estimators.lda import LDA
from ..estimators.nonparametric import Nonparametric
from ..estimators.qda import QDA
from ..estimators.stepwise import Stepwise
from ..inference.covariances import BoxM, box_m
from ..inference.loadings import Structure, structure
from ..inference.multivariate import DimensionTests, dimension_tests
from ..inference.normality import Mardia, Shape, mardia, shape
from ..inference.robust import robust_scatter
from ..inference.univariate import Anova, Description, anova, describe
from ..normal.canonical import Canonical, canonical_functions
from ..normal.decision import class_priors, cost_matrix
from ..normal.model import NormalModel
from ..normal.rule_spec import RuleSpec
from ..normal.rules import Rule
from ..rows.summation import sizes_for_tests
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Floats
from ..runtime.errors import Checks, DiscrimError, Names, Status
from ..runtime.lazy import once
from ..validation.assessment import Assessment
from ..validation.copies import Copies, find_copies
from ..validation.ranking import Gains
from ..validation.results import Settings
from ..validation.tally import cross_table
from ..validation.validate import validate
from .cases import Cases, Plotted, sample_to_plot
from .casewise import Casewise, casewise

HOLDOUT_SHARE = 0.35
# Leave-one-out repeats a search, or a whole fit, for every row. Past these, ten folds stand in.
MOST_SEARCHES, MOST_REFITS = 1000, 200
MARDIA_ROWS = 1000


@dataclass(eq=False)
class Analysis:
    cases: Cases
    group: Any
    priors: Any
    costs: Any
    wanted_rule: str | Nonparametric
    shrinkage: Any
    robust: bool
    stepwise: Stepwise | None
    alpha: float
    seed: Any
    tree: Tree | None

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
    def copies(self) -> Copies | None:
        return find_copies(self.cases.fitted._replace(table=self.cases.uncoded))

    @once
    def sizes(self) -> Floats:
        """How many independent cases each group counts for."""
        if self.copies is None:
            return np.asarray(self.everything.sizes)
        codes, k = self.cases.fitted.codes[self.copies.firsts], len(self.groups)
        return np.asarray(sizes_for_tests(codes, self.copies.weights, k, sampled=True))

    def counting_copies_once(self, s: Scatter) -> Scatter:
        """A scatter of the rows used, with a row's copies as one row with a sampling weight."""
        if self.copies is None:
            return s
        return replace(s, effective_rows=self.sizes, fractional=np.ones(()))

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
    def shape(self) -> Shape:
        return shape(self.cases.fitted, self.everything)

    @once
    def mardia(self) -> list[Mardia]:
        """For each group. Its time grows with the square of the rows, hence the sample."""
        fitted, rng, found = self.cases.fitted, np.random.default_rng(self.seed), []
        for rows in by_code(fitted.codes):
            if len(rows) > MARDIA_ROWS:
                rows = np.sort(rng.choice(rows, MARDIA_ROWS, replace=False, shuffle=False))
            weights = np.ones(len(rows)) if fitted.weights is None else fitted.weights[rows]
            found.append(mardia(fitted.table.gather(rows, np.float64)[:, self.columns], weights))
        return found

    @once
    def search(self) -> Any:
        if self.stepwise is None:
            return None
        fitted, s = self.cases.fitted, self.everything
        return self.stepwise._search(
            s, self.cases.names, (InMemory(fitted), DataSummary.of(fitted, s))
        )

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
    def p_of_equal_covariances(self) -> float:
        """As in the table of Box's M, unless there are copies."""
        if self.copies is None:
            return self.box.p_F
        return box_m(self.counting_copies_once(self.s), names=self.names).p_F

    @once
    def dimensions(self) -> DimensionTests:
        return dimension_tests(self.s, names=self.names)

    @once
    def pooled(self) -> NormalModel:
        return RuleSpec(False, shrinkage=self.shrinkage).model(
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
        if any(x.is_sparse and not x.is_scored for x in self.cases.nominal.values()):
            return False
        try:
            return self.p_of_equal_covariances < self.alpha
        except DiscrimError:  # then there is no quadratic rule either
            return False

    @property
    def nonparametric(self) -> bool:
        return isinstance(self.wanted_rule, Nonparametric)

    @property
    def scored_by_groups(self) -> bool:
        return any(nominal.is_scored for nominal in self.cases.nominal.values())

    @property
    def rule_name(self) -> str:
        if isinstance(rule := self.wanted_rule, Nonparametric):
            count = getattr(rule, "n_neighbors", None)
            return f"{count}-nearest-neighbour" if count else f"{rule._setting().kernel}-kernel"
        return "robust " * self.robust + ("quadratic" if self.quadratic else "linear")

    @property
    def chosen(self) -> LabelledRows:
        """The rows used, on the variables of the analysis."""
        fitted = self.cases.fitted
        return fitted._replace(table=fitted.table.subset(columns=self.columns))

    @once
    def normal_model(self) -> Discriminant:
        """The rule; or, beside a nonparametric one, the yardstick for distances."""
        settings = self.priors, self.costs, self.shrinkage
        unfitted = (QDA if self.quadratic else LDA)(*settings, robust=self.robust)
        if self.robust:
            s = robust_scatter(self.chosen, unfitted._pooled)
        else:
            s = self.s if self.quadratic else self.s.pooled()
        return unfitted._adopt(
            s, self.cases.fitted.classes, self.selected, n_incomplete_=self.unused
        )

    @property
    def unused(self) -> int:
        return int(np.count_nonzero(~self.cases.complete | (self.cases.codes < 0)))

    @once
    def model(self) -> Classifier:
        if not isinstance(rule := self.wanted_rule, Nonparametric):
            return self.normal_model
        data = self.chosen
        return rule._adopt(rule._sample_of(data), data.classes, self.selected, self.unused)

    @once
    def pipeline(self) -> Any:
        """The model after the steps that lead to it, which take all the variables as they came."""
        steps = list(self.cases.preparation)
        if self.stepwise is not None:
            steps.append(clone(self.stepwise)._adopt(self.search, self.cases.names))
        # A search passes a file on as it is, so the model after it reads the file too.
        for reader in self.cases.preparation[:1] or [*steps, self.model]:
            reader._conventions = self.cases.conventions
        return make_pipeline(*steps, self.model) if steps else self.model

    @property
    def rule(self) -> Rule:
        return self.normal_model.rule_

    @once
    def casewise(self) -> Casewise:
        try:
            functions = self.functions
        except DiscrimError:
            functions = None
        columns = None if self.search is None else self.columns
        return casewise(self.cases, columns, self.rule, self.model.rule_, functions)

    @once
    def resubstitution(self) -> Assessment:
        fitted, rule = self.cases.fitted, self.rule
        labels = self.casewise.predicted[self.cases.used]
        counts = cross_table(fitted.codes, labels, fitted.weights, len(self.groups))
        return Assessment.of(
            fitted.classes, counts, np.nan, priors=rule.priors, costs=rule.costs, sizes=self.s.sizes
        )

    @once
    def holdout(self) -> Assessment:
        return self._validate(HOLDOUT_SHARE, keep_rows=False)

    @property
    def by_folds(self) -> bool:
        """Whether ten folds stand in for leave-one-out."""
        n = self.cases.fitted.table.n if self.copies is None else len(self.copies.firsts)
        searched = self.stepwise is not None
        refitted = bool(self.cases.preparation) or (searched and self.nonparametric)
        return self.robust or (searched and n > MOST_SEARCHES) or (refitted and n > MOST_REFITS)

    @once
    def validation(self) -> Assessment:
        return self._validate(10 if self.by_folds else "loo", keep_rows=len(self.groups) == 2)

    def hit_rate(self, result: Assessment) -> float:
        """Among new cases, whose groups have the priors' shares."""
        return result.accuracy if self.priors is None else 1 - result.error_rate

    @property
    def chance_rate(self) -> float:
        """The hit rate of a random rule that assigns as many cases to each group."""
        result = self.validation
        return float(result.priors @ (result.confusion / result.counts[:, None]) @ result.priors)

    @property
    def validation_name(self) -> str:
        return "10-fold cross-validation" if self.by_folds else "leave-one-out"

    @property
    def target(self) -> Any:
        """Of two groups, the one to find: the rarer by the priors, or else in the sample."""
        first, second = zip(self.rule.priors, self.everything.weights, strict=True)
        return self.groups[int(second <= first)]

    @once
    def gains(self) -> Gains:
        return self.validation.gains(self.target, np.arange(1, 101) / 100)

    def _validate(self, cv: Any, keep_rows: bool) -> Assessment:
        fitted, rule = self.cases.fitted, self.rule
        steps, X = [clone(step) for step in self.cases.preparation], copy.copy(self.cases.raw)
        if self.cases.categorical:  # with the levels fixed, every training set has the same columns
            coder = self.cases.preparation[0]
            codings = coder.codings_
            steps[0].levels = {name: codings[name].categories for name in coder.blocks_}
        if self.stepwise is not None:
            search = clone(self.stepwise)
            steps.append(search.set_params(priors=rule.priors))
        if steps and isinstance(X, Table):
            X.names = None  # columns now go by number
        estimator = clone(self.model).set_params(priors=rule.priors, costs=rule.costs)
        estimator = make_pipeline(*steps, estimator) if steps else estimator
        settings = Settings(cv, seed=self.seed, keep_rows=keep_rows, copies=self.copies)
        result = validate(estimator, X, fitted.codes, fitted.weights, settings)
        return replace(result, classes=fitted.classes)
