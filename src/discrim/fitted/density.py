"""The fitted records of the neighbour and kernel rules, which keep a copy of the rows."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np

from ..data.labelled import LabelledRows
from ..data.sample import FEWEST_ROWS, Sample, spread_rows
from ..data.sources import Source
from ..nonparametric.densities import Densities, Window
from ..nonparametric.neighbours import Neighbourhoods
from ..nonparametric.rule import DensityEstimate, DensityRule
from ..nonparametric.training_rows import METRICS, Metric, TrainingRows
from ..normal.decision import PriorsAndCosts, priors_and_costs
from ..rows.class_means import divide
from ..rows.score_function import Output, from_scores
from ..rows.table import Table
from ..runtime.arrays import Array, numerical
from ..runtime.errors import check_choice
from .base import Settings, State, Stored, WeightedRows, floats, require
from .classifier import FittedClassifier
from .training import Sampled, Scores


@dataclass(frozen=True, eq=False, repr=False)
class DensityFit(FittedClassifier):
    keeps_rows = True
    estimate_type: ClassVar[type[DensityEstimate]]

    rule: DensityRule

    @classmethod
    @abstractmethod
    def smoothing(cls, settings: Settings) -> int | Window:
        """The number of neighbours, or the kernel with its radius."""

    @classmethod
    def training_rows(cls, settings: Settings, data: LabelledRows) -> TrainingRows:
        return TrainingRows.of(data, settings["metric"], settings.get("pooled", True))

    @classmethod
    def rule_on(cls, estimate: Any, settings: Settings, decision: PriorsAndCosts) -> DensityRule:
        estimate.check(cls.smoothing(settings))
        return DensityRule(*decision, estimate, cls.smoothing(settings))

    @classmethod
    @numerical
    def fit(cls, settings: Settings, source: Source) -> Self:
        data = source.gathered()
        estimate = cls.estimate_type(cls.training_rows(settings, data))
        decision = priors_and_costs(settings["priors"], settings["costs"], data.sizes(), data.names)
        rule = cls.rule_on(estimate, settings, decision)
        scorer = partial(_scores, rule, settings["metric"])
        training = (sample := source.sample()) and Sampled(sample, scorer)
        return cls(data.columns, settings, data.classes, data.n_incomplete, rule, training=training)

    def used_columns(self) -> list[int]:
        axes = self.rule.estimate.sample.metric.axes
        return list(np.flatnonzero(axes.any(axis=(0, 2))).tolist())

    @numerical
    def posterior_and_codes(self, table: Table) -> tuple[Array, Array]:
        scores, costs = self.rule.apply(table, Output.SCORES), self.rule.costs
        return from_scores(scores, Output.POSTERIOR), from_scores(scores, Output.LABEL, costs)

    @classmethod
    def holds_estimates(cls, settings: Settings) -> bool:
        return True

    @numerical
    def without_row(self, data: LabelledRows, row: int, one_copy: bool) -> Self:
        """The metric and the radii are held, unless the row has high leverage."""
        sample = self.rule.estimate.sample._replace(one_copy=one_copy)
        place = row if data.weights is None else int(np.count_nonzero(data.weights[:row]))
        refitted = sample.high_leverage(metric := self.settings["metric"])[place]
        others = self.estimate_type(sample.without(place, metric if refitted else None))
        return replace(self, rule=self.rule_without_row(self.rule, others, self.settings))

    @classmethod
    def rule_without_row(
        cls, rule: DensityRule, others: DensityEstimate, settings: Settings
    ) -> DensityRule:
        """The rule on a sample that lacks a row, with the priors that leave-one-out gives it."""
        remaining = divide(others.sample.sizes, rule.estimate.sample.sizes)
        priors = rule.priors * (remaining if cls.counts_votes(settings) else remaining > 0)
        return replace(rule, estimate=others, priors=priors / priors.sum())

    def state(self, keep_rows: bool) -> State:
        sample = self.rule.estimate.sample
        rows = WeightedRows(sample.rows, sample.codes, sample.weights)
        return super().state(keep_rows) | rows._asdict() | sample.metric._asdict()

    @classmethod
    def from_state(cls, stored: Stored) -> Self:
        state, settings = stored.state, stored.settings
        (rows, codes, weights), classes = stored.rows(), stored.classes()
        require(np.isfinite(rows).all() and (weights > 0).all(), "the arrays")
        check_choice("metric", settings["metric"], METRICS)
        one_metric = settings.get("pooled", True) or settings["metric"] == "euclidean"
        g, p = 1 if one_metric else len(classes), rows.shape[1]
        metric = Metric(
            floats(state["origin"], p),
            floats(state["axes"], g, p, state["axes"].shape[2]),
            floats(state["log_volumes"], g),
            *floats([state["unit"], state["spread"]], 2).tolist(),
        )
        sizes = np.bincount(codes := codes.astype(np.intp), weights, len(classes)).astype(float)
        estimate = cls.estimate_type(TrainingRows(rows, codes, weights, metric, sizes))
        return cls.with_rule(stored, p, cls.rule_on(estimate, settings, stored.decision()))


def _scores(rule: DensityRule, metric: str, sample: Sample) -> Scores | None:
    """None if leaving a row out would change the metric much."""
    kept = rule.estimate.sample
    if kept.high_leverage(metric).any():
        return None
    rows = spread_rows(len(kept.codes), min(len(kept.codes), sample.size, FEWEST_ROWS))
    return Scores(
        [rule.left_out_scores(rows)], None, kept.weights[rows], len(rows) / len(kept.codes)
    )


class NeighborsFit(DensityFit):
    estimate_type = Neighbourhoods

    @classmethod
    def smoothing(cls, settings: Settings) -> int:
        return cast(int, settings["n_neighbors"])

    @classmethod
    def counts_votes(cls, settings: Settings) -> bool:
        return True

    @classmethod
    def title(cls, settings: Settings) -> str:
        return f"{settings['n_neighbors']}-nearest-neighbour"


class KernelFit(DensityFit):
    estimate_type = Densities

    @classmethod
    def smoothing(cls, settings: Settings) -> Window:
        return Window(settings["kernel"], settings["radius"])

    @classmethod
    def counts_votes(cls, settings: Settings) -> bool:
        return bool(settings["kernel"] == "uniform")

    @classmethod
    def title(cls, settings: Settings) -> str:
        return f"{settings['kernel']}-kernel"
