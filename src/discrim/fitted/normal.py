"""The fitted records of LDA and QDA."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from ..data.labelled import LabelledRows, weights_without
from ..data.sample import Piece, Sample
from ..data.sources import InMemory, Source
from ..data.summary import DataSummary
from ..inference.robust import robust_scatter
from ..normal.as_if_new import as_if_new
from ..normal.canonical_functions import Canonical, canonical_functions, is_clearly_of_full_rank
from ..normal.covariance import DenseCovariance, Unavailable, rows_not_kept
from ..normal.diagnosis import refuse_too_few_rows
from ..normal.estimates import Intensities
from ..normal.fit_rule import assemble_rule, check_function_count, fit_rule, rule_on_model
from ..normal.move import move, require_range_of
from ..normal.rule_spec import RuleSpec
from ..normal.rules import LinearRule, Rule
from ..normal.wide import is_wide, wide_model
from ..rows.class_means import ClassMeans
from ..rows.scatter import refuse_oversize, scatter
from ..rows.scoring import Postprocess
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Array, Flags, is_foreign, to_host
from ..runtime.errors import DiscrimError, check_choice
from ..runtime.tracing import is_traced
from ..runtime.transfers import is_concrete
from .base import SCORING_SETTINGS, Settings, State, Stored, WeightedRows
from .classifier import ExportedRule, FittedClassifier
from .normal_state import model_state, stored_functions, stored_model
from .training import Sampled, Scores, Training


def rule_spec(pooled: bool, settings: Settings) -> RuleSpec:
    decision = settings.get("decision", "bayes")
    check_choice("decision", decision, SCORING_SETTINGS["decision"])
    if decision == "nearest" and settings.get("costs") is not None:
        raise DiscrimError('decision="nearest" uses distance alone, so it takes no costs.')
    return RuleSpec.of(pooled, settings)


@dataclass(frozen=True, eq=False, repr=False)
class NormalFit(FittedClassifier):
    pooled: ClassVar[bool]

    rule: Rule
    means: ClassMeans  # a whole `Scatter`, unless the table was wide
    wide_rows: WeightedRows | None = None  # the rows of a wide table, unless saved without them
    is_population: bool = False  # made from known parameters, and not from rows

    @classmethod
    def fit(cls, settings: Settings, source: Source) -> Self:
        if settings.get("robust"):
            cls._refuse_too_few_rows(settings, rows := source.gathered())
            s = robust_scatter(rows, cls.pooled)
            found = DataSummary(s, rows.classes, rows.columns, rows.n_incomplete, {})
            return cls.from_summary(settings, found, source.sample())
        if (data := source.in_memory) is not None and source.known_summary is None:
            cls._refuse_too_few_rows(settings, data)
            wide = is_wide(data.table, data.classes.shape[0], settings.get("shrinkage"))
            if wide and (fitted := cls._wide(settings, source.gathered())):
                return fitted
        return cls.from_summary(settings, source.summary(cls.pooled), source.sample())

    @classmethod
    def _refuse_too_few_rows(cls, settings: Settings, data: LabelledRows) -> None:
        """Refuse quickly, before a scatter of all the columns is made."""

        def scatter_of_first(count: int) -> Scatter:
            first_columns = data.table.subset(columns=np.arange(count))
            return data._replace(table=first_columns).scatter(pooled=True)

        if data.table.p > data.table.n and RuleSpec.of(cls.pooled, settings).is_unshrunk:
            refuse_oversize(1, data.table.p)
            refuse_too_few_rows(scatter_of_first, data.table.n, data.table.p)

    @classmethod
    def from_summary(
        cls, settings: Settings, found: DataSummary, sample: Sample | None = None
    ) -> Self:
        s, like, spec = found.scatter, found.like, rule_spec(cls.pooled, settings)
        names = found._replace(classes=(labels := to_host(found.classes))).names
        if like is not None and not is_concrete(spec):  # a derivative must reach the settings
            s = s.to_device(like)
        if returns := like is not None and not is_foreign(s.weights):
            require_range_of(like, s, names)
        rule = fit_rule(s, spec, names)
        seen = found.columns, settings, found.classes, found.n_incomplete
        fitted = cls(*seen, rule, s, training=training_of(sample, rule, labels)).checked()
        fitted = fitted.to_device(like) if returns else fitted
        vars(fitted)["host_classes"] = labels
        return fitted

    @classmethod
    def _wide(cls, settings: Settings, data: LabelledRows) -> Self | None:
        table, columns, spec = data.table, data.columns, rule_spec(cls.pooled, settings)
        weights = np.ones(table.n) if data.weights is None else data.weights.astype(float)
        if (found := wide_model(table, data.codes, weights, spec, data.names)) is None:
            return None
        model, means = found
        rule = rule_on_model(model, means, spec, data.names)
        rows = WeightedRows(np.array(table.read_all()), data.codes.copy(), weights)
        seen = columns, settings, data.classes, data.n_incomplete
        kept = Piece(rows.rows, data.classes, rows.codes, weights)  # so they need no second copy
        training = Sampled(Sample((kept,), table.n, 1.0, table.n))
        return cls(*seen, rule, means, rows, training=training).checked()

    def checked(self) -> Self:
        """Give the errors and warnings that depend on the finished rule."""
        return self

    @property
    def scatter(self) -> Scatter:
        if isinstance(self.means, Scatter):
            return self.means
        if self.wide_rows is None:
            raise rows_not_kept()
        (X, codes, weights), k = self.wide_rows, self.means.n_classes
        refuse_oversize(1 if self.pooled else k, self.columns.width, Unavailable)
        return scatter(X, codes, k, weights, pooled=self.pooled)

    def used_columns(self) -> list[int]:
        if is_traced(kept := self.rule.model.kept):
            return list(range(self.columns.width))
        return list(np.flatnonzero(to_host(kept)).tolist())

    def codes(self, table: Table, postprocess: Postprocess = None) -> Array:
        nearest = self.settings.get("decision") == "nearest"
        return (self.rule.nearest if nearest else self.rule.classify)(table, postprocess)

    def to_device(self, like: Array) -> Self:
        if self.wide_rows is not None:
            return self
        moved = replace(self, **self._parts_on(like))
        vars(moved)["matcher"] = self.matcher  # finding the used columns again would be a wait
        return moved

    def _parts_on(self, like: Array) -> dict[str, Any]:
        rule = move(self.rule, like)
        if isinstance(covariance := rule.model.covariance, DenseCovariance):
            return {"rule": rule, "means": covariance.scatter}
        return {"rule": rule, "means": self.means.to_device(like)}

    @classmethod
    def title(cls, settings: Settings) -> str:
        title = super().title(settings)
        return f"robust {title}" if settings.get("robust") else title

    @classmethod
    def holds_estimates(cls, settings: Settings) -> bool:
        return isinstance(settings.get("shrinkage"), str)

    def without_row(self, data: LabelledRows, row: int, one_copy: bool) -> Self:
        """An "auto" shrinkage intensity is held."""
        held = {**self.settings, "shrinkage": Intensities(to_host(self.rule.model.shrinkage))}
        source = InMemory(data._replace(weights=weights_without(data, row, one_copy)))
        source.missing = "raise"  # the row's class must keep its place, even with no other row
        return self.fit(held, source)

    def exported(self, dtype: Any) -> ExportedRule:
        if dtype is None:
            dtype = np.float32 if (to_host(self.means.resolution) > 1e-10).all() else np.float64
        like = np.empty(0)
        rule, nearness = move(self.rule, like).without_residual(), None
        if self.settings.get("decision") == "nearest":
            nearness = rule.distance_function(-1.0).to_device(like, dtype)
        scores = rule.score_function(single=dtype == np.float32).to_device(like, dtype)
        return ExportedRule(scores, nearness, _maybe_boolean(self.means.to_host()))

    def state(self, keep_rows: bool) -> State:
        """A wide QDA needs its rows for its posteriors, so it always keeps them."""
        model, rows = self.rule.model, self.wide_rows if keep_rows or not self.pooled else None
        if keep_rows and rows is None and not model.covariance.is_dense:
            raise rows_not_kept()
        own = {"from_parameters": self.is_population, **model_state(model, self.means, rows)}
        return super().state(keep_rows) | own

    @classmethod
    def from_state(cls, stored: Stored) -> Self:
        state, spec = stored.state, RuleSpec.of(cls.pooled, stored.settings)
        (model, means, rows), axes = stored_model(stored, spec), None
        if spec.n_functions is not None:
            check_function_count("n_functions", spec.n_functions, means)
            axes = stored_functions(state, model).coefficients[:, : spec.n_functions]
        rule = assemble_rule(model, axes, stored.decision(), means.status)
        is_population = bool(state["from_parameters"])
        return cls.with_rule(stored, means.n_columns, rule, means, rows, is_population)


def training_of(sample: Sample | None, rule: Rule, classes: Any) -> Training | None:
    """A rule that is traced, as by its priors, keeps none."""
    if sample is None or (is_foreign(rule.priors) and not is_concrete([rule.axes, rule.priors])):
        return None
    return Sampled(sample, partial(_scores, rule, classes))


def _scores(rule: Rule, classes: Any, sample: Sample) -> Scores | None:
    (rows, weights, fitted), rule = sample.to_host(), move(rule, np.empty(0))
    rows = np.where(rule.model.kept, rows, rule.model.origin)
    if not (scored := (weights > 0) & np.isfinite(rows).all(axis=1)).any():
        return None
    left_out = as_if_new(rule, rows[scored], sample.codes(classes)[scored], fitted[scored])
    own = rule.log_posterior(rows[scored])
    return Scores([own, own + left_out.change], left_out.typicality, weights[scored], sample.rate)


def _maybe_boolean(s: ClassMeans) -> Flags:
    """Which columns have the class means and the spread of a column of zeros and ones."""
    slack = 1e-4  # for the rounding of float32
    possible = ~((s.means < -slack) | (s.means > 1 + slack)).any(axis=0)
    if isinstance(s, Scatter):
        expected = s.shares @ np.nan_to_num(s.means * (1 - s.means))
        # A column taken for boolean by mistake is only read more slowly, so the test is wide.
        possible &= np.abs(s.within.diagonal() / s.weights.sum() - expected) <= expected / 2 + slack
    return np.asarray(possible)


class QuadraticFit(NormalFit):
    pooled = False


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(NormalFit):
    pooled = True

    rule: LinearRule
    loaded_functions: Canonical | None = None

    @cached_property
    def functions(self) -> Canonical:
        """Computed on first use, as many fits never need them."""
        rule = self.rule
        return self.loaded_functions or canonical_functions(self.means, rule.model, rule.status)

    @property
    def n_components(self) -> int:
        most = min(len(self.matcher.used), self.means.n_classes - 1)
        return int(self.settings.get("n_components") or most)

    def checked(self) -> Self:
        if (count := self.settings.get("n_components")) is not None:
            check_function_count("n_components", count, self.means)
        if not self.loaded_functions and not is_clearly_of_full_rank(self.means, self.rule.model):
            _ = self.functions  # now, for its warnings
        return self

    def canonical_scores(self, table: Table) -> Array:
        return self.functions.transform(table, self.n_components)

    def _parts_on(self, like: Array) -> dict[str, Any]:
        return super()._parts_on(like) | {"loaded_functions": move(self.functions, like)}

    def state(self, keep_rows: bool) -> State:
        found = self.functions
        own = {"eigenvalues": found.eigenvalues, "coefficients": found.coefficients}
        return super().state(keep_rows) | own

    @classmethod
    def from_state(cls, stored: Stored) -> Self:
        fitted = super().from_state(stored)
        functions = stored_functions(stored.state, fitted.rule.model)
        return replace(fitted, loaded_functions=functions).checked()
