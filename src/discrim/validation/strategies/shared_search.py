"""Validation of neighbour and kernel rules: all those with one metric share a search."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.labelled import LabelledRows
from ...estimators.nonparametric import Nonparametric
from ...nonparametric.rule import DensityRule
from ...normal.rule_spec import RuleSpec
from ...rows.table import Table
from ...runtime.arrays import numerical
from ...runtime.errors import DiscrimError, Status, quietly
from ...runtime.progress import progress
from ..results import Settings
from ..splits import Rows
from ..tally import Tally, unanswered
from .density_tallies import tally_held_out, tally_left_out
from .folds import Fold


class SharedSearch:
    def __init__(
        self,
        models: Sequence[Nonparametric],
        specs: Sequence[RuleSpec],
        data: LabelledRows,
        settings: Settings,
    ) -> None:
        """`specs` hold each model's priors and costs at their full-sample values."""
        self.models, self.specs, self.data = models, specs, data
        self.wanted, self.whole_rows = (settings.with_loss, settings.keep_rows), settings.whole_rows
        self.families: dict[Any, list[int]] = {}
        for i, model in enumerate(models):
            self.families.setdefault((type(model), model.metric, model.pooled), []).append(i)

    def leave_one_out(self) -> Fold:
        data = self.data
        rows = np.arange(data.table.n) if data.weights is None else np.flatnonzero(data.weights)
        sizes = np.bincount(data.codes[rows], minlength=len(data.classes))
        return self._fold(data, rows, None, sizes == 1)

    def fold(self, train: Rows, test: Rows) -> Fold:
        fitted = self.data.subset(train)
        absent = np.bincount(fitted.codes, fitted.weights, len(fitted.classes)) == 0
        with quietly():
            return self._fold(fitted, test, self.data.subset(test), absent)

    @numerical
    def _fold(
        self, fitted: LabelledRows, rows: Rows, test: LabelledRows | None, absent: Any
    ) -> Fold:
        tested, k = self.data.subset(rows), len(absent)
        blank = unanswered(len(self.models), tested.codes, tested.weights, k)
        first, errors = blank, dict[int, DiscrimError]()
        for members in self.families.values():
            if not (rules := self._rules(members, fitted, errors)):
                continue
            if test is None:
                tally = self._left_out(rules, tested)
            else:
                tally = tally_held_out(list(rules.values()), test, *self.wanted)
            blank.confusion[list(rules)], blank.loss[list(rules)] = tally.confusion, tally.loss
            first = tally if 0 in rules else first
        by_row = (first.labels, first.posterior) if self.wanted[1] else ()
        return Fold(rows, Tally(blank.confusion, blank.loss, *by_row), absent, errors)

    def _left_out(self, rules: dict[int, DensityRule], data: LabelledRows) -> Tally:
        """Rows that bend the metric toward themselves get a refit without them."""
        model, sample = self.models[next(iter(rules))], next(iter(rules.values())).estimate.sample
        high_leverage = sample.high_leverage(model.metric)
        weights = (
            np.ones(len(high_leverage)) if data.weights is None else data.weights.astype(float)
        )
        tally = tally_left_out(list(rules.values()), weights * ~high_leverage, *self.wanted)
        removed_weights = sample.removed_weights()
        for row in progress(np.flatnonzero(high_leverage), "refits"):
            others = sample.weights - removed_weights * (np.arange(len(removed_weights)) == row)
            with quietly():
                without = model._sample_of(
                    LabelledRows(Table(sample.rows), data.classes, sample.codes, others)
                )
            estimate = model._estimate(without)
            refits = [rule.on_estimate(estimate) for rule in rules.values()]
            found = tally_held_out(refits, data.subset(np.array([row])), *self.wanted)
            tally.confusion[...] += found.confusion
            tally.loss[...] += found.loss
            if tally.labels is not None and tally.posterior is not None:
                tally.labels[[row]], tally.posterior[[row]] = (
                    np.asarray(found.labels),
                    found.posterior,
                )
        return tally

    def _rules(
        self, members: list[int], fitted: LabelledRows, errors: dict[int, DiscrimError]
    ) -> dict[int, DensityRule]:
        rules, estimate = {}, None
        for i in members:
            model, spec = self.models[i], self.specs[i]
            try:
                estimate = estimate or model._estimate(
                    model._sample_of(fitted)._replace(whole_rows=self.whole_rows)
                )
                estimate.check(model._setting())
            except DiscrimError as error:
                if error.status in (Status.BAD_PARAMETER, Status.NOT_FINITE):
                    raise
                errors[i] = error
                continue
            priors = spec.priors * (estimate.sample.sizes > 0)
            rules[i] = DensityRule(estimate, model._setting(), priors / priors.sum(), spec.costs)
        return rules
