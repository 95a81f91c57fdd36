"""The computations of a study. Each is done once, and raises if the data leave it undefined."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from ..data.labels import by_code
from ..data.sources import InMemory, Source
from ..estimators.base import estimator_of
from ..estimators.coder import Coder
from ..estimators.stepwise import Stepwise
from ..fitted.base import Fitted
from ..fitted.classifier import FittedClassifier
from ..fitted.normal import NormalFit
from ..fitted.selection import SelectionFit
from ..inference.anova import Anova, anova
from ..inference.box_m import BoxM, box_m
from ..inference.describe import Description, describe
from ..inference.normality import Mardia, Shape, mardia, shape
from ..inference.structure import Structure, structure
from ..normal.canonical_functions import Canonical, canonical_functions
from ..normal.decision import priors_and_costs
from ..normal.model import NormalModel, normal_model
from ..normal.rule_spec import RuleSpec
from ..normal.rules import Rule
from ..rows.summation import class_sizes
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Floats, Indices
from ..runtime.errors import DiscrimError, Names
from ..runtime.lazy import once
from ..validation.assessment import Assessment
from ..validation.copies import Copies, find_copies
from ..validation.job import ValidationSettings
from ..validation.ranking import Gains
from ..validation.run import job_on_cases
from ..validation.tally import cross_table
from ..validation.validate import validate
from .cases import Cases, Plotted
from .casewise import Casewise, casewise
from .dropped import Dropped
from .preparation import FEWEST_IN_A_CELL
from .settings import StudySettings

HOLDOUT_SHARE = 0.35
# Leave-one-out repeats a search, or a whole fit, for every row. With more rows, use ten folds.
MOST_SEARCHES, MOST_REFITS = 1000, 200
MARDIA_ROWS = 1000


class Analysis:
    def __init__(self, data: Any, settings: StudySettings) -> None:
        """A wrong setting raises here, so a table can be undefined only because of the data."""
        self.settings = settings
        self.cases = cases = Cases(data, settings)
        self.tree, self.prepared = cases.tree, cases.prepared
        self.group = settings.group if self.tree is None else "cluster"
        self.groups = list(cases.names.classes or ())
        self.variables = list(cases.names.columns or ())
        self.priors, self.costs = settings.priors, settings.costs
        self.source = InMemory(cases.fitted._replace(conventions=cases.conventions))
        self.source.known_sample = cases.training_sample()
        priors_and_costs(self.priors, self.costs, self.everything, cases.names)

    @once
    def everything(self) -> Scatter:
        """The scatter of all the variables."""
        try:
            return self.source.summary(pooled=False).scatter
        except DiscrimError:  # name the row by its number in the data
            self.cases.table.refuse_bad_cell(self.cases.used)
            raise

    @once
    def copies(self) -> Copies | None:
        return find_copies(self.cases.fitted._replace(table=self.cases.uncoded))

    @once
    def sizes(self) -> Floats:
        """Each group's effective sample size."""
        if self.copies is None:
            return np.asarray(self.everything.sizes)
        codes, k = self.cases.fitted.codes[self.copies.firsts], len(self.groups)
        return np.asarray(class_sizes(codes, self.copies.weights, k).effective_rows)

    def counting_copies_once(self, s: Scatter) -> Scatter:
        """A scatter of the rows used, with a row's copies as one row with a sampling weight."""
        if self.copies is None:
            return s
        return replace(s, effective_rows=self.sizes, fractional=np.ones(()))

    @once
    def dropped(self) -> Dropped:
        """With the copies of a row counted once."""
        found, n = self.cases.dropped, self.cases.fitted.table.n
        share = 1 if self.copies is None else len(self.copies.firsts) / n
        return Dropped(found.groups, found.left_out * share, found.kept * share)

    @once
    def plotted(self) -> Plotted:
        return self.cases.sample_to_plot(self.settings.random_state)

    @once
    def measured(self) -> list[int]:
        """The columns that are numbers with three or more values, in the plotted cases."""
        names = self.prepared.measured(self.plotted.rows, self.cases.categorical)
        return [
            self.prepared.first_columns[name] for name in names if name not in self.prepared.lost
        ]

    @property
    def may_be_robust(self) -> bool:
        return not (self.settings.fills and self.cases.categorical)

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
        """One test for each group. Its time is quadratic in the rows, so it uses a sample."""
        fitted, found = self.cases.fitted, []
        rng = np.random.default_rng(self.settings.random_state)
        for rows in by_code(fitted.codes):
            if len(rows) > MARDIA_ROWS:
                rows = np.sort(rng.choice(rows, MARDIA_ROWS, replace=False, shuffle=False))
            weights = np.ones(len(rows)) if fitted.weights is None else fitted.weights[rows]
            found.append(mardia(fitted.table.gather(rows, np.float64)[:, self.columns], weights))
        return found

    @once
    def search(self) -> SelectionFit | None:
        return SelectionFit.fit(self.cases.search, self.source) if self.cases.search else None

    @once
    def chosen(self) -> Source:
        """The rows used, on the variables of the analysis: all, or those selected."""
        return self.source if self.search is None else self.search.restrict(self.source)

    @once
    def s(self) -> Scatter:
        """The scatter of the selected variables."""
        return self.chosen.summary(pooled=False).scatter

    @once
    def columns(self) -> Indices:
        count = self.s.n_columns  # raises if nothing was selected
        return np.arange(count) if self.search is None else np.array(self.search.used_columns())

    @once
    def names(self) -> Names:
        return self.cases.names.of_columns(self.columns)

    @property
    def selected(self) -> list[Any]:
        return [self.variables[j] for j in self.columns]

    @once
    def box(self) -> BoxM:
        return box_m(self.s, names=self.names)

    @once
    def p_of_equal_covariances(self) -> float:
        """The p of Box's M, with the copies of a row counted once."""
        if self.copies is None:
            return self.box.p_F
        return box_m(self.counting_copies_once(self.s), names=self.names).p_F

    @once
    def pooled(self) -> NormalModel:
        return normal_model(self.s, RuleSpec(shrinkage=self.settings.shrinkage), self.names)

    @once
    def functions(self) -> Canonical:
        """The canonical functions whose eigenvalues are not zero."""
        found = canonical_functions(self.s, self.pooled, self.s.status)
        if not (rank := int(found.rank)):
            raise DiscrimError("The group means are equal, so there is no canonical function.")
        fields = "eigenvalues", "coefficients", "standardized", "centroids"
        return replace(found, **{name: getattr(found, name)[..., :rank] for name in fields})

    @property
    def function_names(self) -> list[str]:
        return [f"function {i + 1}" for i in range(len(self.functions.eigenvalues))]

    @once
    def coefficients(self) -> Floats:
        """The functions' coefficients on all the variables, with 0 for those not selected."""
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
    def has_sparse_indicators(self) -> bool:
        """Whether an indicator could be constant in some group of a training set."""
        s, prepared = self.everything, self.prepared
        shares = s.means[:, prepared.indicators]
        rarer = np.minimum(shares, 1 - shares) * s.weights[:, None]
        in_categories = any(x.is_sparse and not x.is_scored for x in prepared.nominal.values())
        return in_categories or bool((rarer.round(6) < FEWEST_IN_A_CELL).any())

    @once
    def quadratic(self) -> bool:
        if self.settings.rule != "auto":
            return bool(self.settings.rule == "quadratic")
        if self.has_sparse_indicators:
            return False
        try:
            return self.p_of_equal_covariances < self.settings.alpha
        except DiscrimError:  # then there is no quadratic rule either
            return False

    @property
    def rule_name(self) -> str:
        record, settings = self.settings.classifier(self.quadratic)
        return record.title(settings)

    @once
    def normal_fit(self) -> NormalFit:
        """The linear or quadratic fit. It gives the distances, whichever rule classifies."""
        record, settings = self.settings.normal_rule(self.quadratic)
        return record.fit(settings, self.chosen)

    @once
    def model(self) -> FittedClassifier:
        record, settings = self.settings.classifier(self.quadratic)
        return self.normal_fit if self.settings.is_normal else record.fit(settings, self.chosen)

    @property
    def steps(self) -> list[Fitted]:
        """The fitted coding, transformation and search, and then the classifier."""
        preparation = [step.fitted_ for step in self.prepared.steps]
        return [*preparation, *filter(None, [self.search]), self.model]

    @property
    def rule(self) -> Rule:
        return self.normal_fit.rule

    @once
    def casewise(self) -> Casewise:
        try:
            functions = self.functions
        except DiscrimError:
            functions = None
        columns = None if self.search is None else self.columns
        return casewise(self.cases, columns, self.rule, self.model, functions)

    @property
    def _decision(self) -> dict[str, Any]:
        return {"priors": self.rule.priors, "costs": self.rule.costs}

    @once
    def resubstitution(self) -> Assessment:
        fitted, labels = self.cases.fitted, self.casewise.predicted[self.cases.used]
        counts = cross_table(fitted.codes, labels, fitted.weights, len(self.groups))
        return Assessment.of(fitted.classes, counts, np.nan, sizes=self.s.sizes, **self._decision)

    @once
    def holdout(self) -> Assessment:
        return self._validate(HOLDOUT_SHARE, keep_rows=False)

    @once
    def by_folds(self) -> bool:
        """Whether ten folds replace leave-one-out."""
        n = self.cases.fitted.table.n if self.copies is None else len(self.copies.firsts)
        record, settings = self.settings.classifier(quadratic=False)
        if self.cases.search is None:
            has_shortcut = issubclass(record, NormalFit) or record.holds_estimates(settings)
        else:
            has_shortcut = self.settings.is_normal and n <= MOST_SEARCHES
        refits = bool(self.prepared.steps) or not has_shortcut
        return self.settings.robust or (refits and n > MOST_REFITS)

    @once
    def validation(self) -> Assessment:
        return self._validate(10 if self.by_folds else "loo", keep_rows=len(self.groups) == 2)

    def hit_rate(self, result: Assessment) -> float:
        """The hit rate among new cases, whose groups occur in the proportions of the priors."""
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
        """Of two groups, the one to find: the rarer by the priors, and then in the sample."""
        first, second = zip(self.rule.priors, self.everything.weights, strict=True)
        return self.groups[int(second <= first)]

    @once
    def gains(self) -> Gains:
        return self.validation.gains(self.target, np.arange(1, 101) / 100)

    def _validate(self, cv: float | str, keep_rows: bool) -> Assessment:
        steps = [clone(step) for step in self.prepared.steps]
        if isinstance(coder := next(iter(self.prepared.steps), None), Coder):
            codings = coder.codings_  # with fixed levels, every training set has the same columns
            steps[0].levels = {name: codings[name].categories for name in coder.blocks_}
        if self.cases.search is not None:
            steps.append(Stepwise(**self.cases.search).set_params(priors=self.rule.priors))
        X = copy.copy(self.prepared.raw)
        if steps and isinstance(X, Table):
            X.names = None  # the settings of the steps give columns by number
        steps.append(clone(estimator_of(self.model)).set_params(**self._decision))
        for step in steps[bool(self.prepared.filler) :]:
            step.set_params(missing="raise")
        pipeline = make_pipeline(*steps)
        seed = self.settings.random_state
        settings = ValidationSettings(cv, random_state=seed, keep_rows=keep_rows)
        return validate(job_on_cases([pipeline], X, self.cases.fitted, self.copies, settings))
