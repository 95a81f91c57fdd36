"""Validation of neighbour and kernel rules: all those with one metric share one search."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...data.labelled import LabelledRows, RowLabels
from ...estimators.kernel import KernelDA
from ...estimators.neighbors import NeighborsDA
from ...nonparametric.rule import DensityRule, map_sums, scores_of
from ...nonparametric.training_rows import TrainingRows
from ...rows.table import Table
from ...runtime.arrays import Floats, Indices, numerical, to_device
from ...runtime.errors import DiscrimError, quietly
from ...runtime.kernels import engine_of_whole_table
from ...runtime.placement import stays_on_device
from ...runtime.terminal import progress
from ..job import Fold, FoldResults, Job, Labels, as_one_fold, attempt
from ..tally import DecisionCounter, Tally, add_tallies, only_rows, side_by_side


def by_shared_search(job: Job) -> FoldResults | None:
    models = job.bare_models
    if not models or any(type(x) not in (NeighborsDA, KernelDA) for x in models):
        return None
    if len({model.missing for model in models}) > 1:
        return None
    data = job.source.gathered()
    data.table.refuse_bad_cell(None if data.weights is None else data.weights > 0)
    search, n = _SharedSearch(job, data), data.table.n
    if job.settings.is_leave_one_out:
        return FoldResults([[search.leave_one_out()]], search.labels)
    results = []
    for round_ in job.rounds(data.codes):
        folds = (search.fold(round_.training_rows(test, n), test) for test in round_.tests)
        results.append(job.collected(folds, len(round_.tests)))
    return FoldResults(results, search.labels)


class _SharedSearch:
    def __init__(self, job: Job, data: LabelledRows) -> None:
        self.job, self.models, self.data, self.labels = job, job.bare_models, data, Labels.of(data)
        self.decisions = list(map(self.labels.held_decision, self.models))
        self.settings, self.one_copy = job.settings, job.takes_one_copy(self.labels.sizes)
        self.families: dict[Any, list[int]] = {}
        for i, model in enumerate(self.models):
            key = type(model), model.metric, getattr(model, "pooled", True)
            self.families.setdefault(key, []).append(i)

    @numerical
    def fold(self, train: Indices, test: Indices) -> Fold:
        training, errors = self.data.subset(train), dict[int, DiscrimError]()
        with quietly():
            tallies = {tuple(x): self._held_out(x, test) for x in self._rules(training, errors)}
        return Fold(test, self._combined(tallies, test), ~training.sizes().present, errors)

    @numerical
    def leave_one_out(self) -> Fold:
        errors: dict[int, DiscrimError] = {}
        folds = {tuple(x): as_one_fold(self._left_out(x)) for x in self._rules(self.data, errors)}
        rows = next((fold.rows for fold in folds.values()), np.arange(self.data.table.n))
        tally = self._combined({key: add_tallies([x.tally]) for key, x in folds.items()}, rows)
        return Fold(rows, tally, self.job.classes_with_one_row(self.labels.sizes), errors)

    def _combined(self, tallies: dict[tuple[int, ...], Tally], rows: Indices) -> Tally:
        shape = len(self.models), len(self.labels.classes)
        return side_by_side(tallies, self.data.labels().take(rows), *shape, self.settings.keep_rows)

    def _rules(
        self, training: LabelledRows, errors: dict[int, DiscrimError]
    ) -> Iterator[dict[int, DensityRule]]:
        """The rules of each family, by their candidates' numbers. Failures go into `errors`."""
        for members in self.families.values():
            model = self.models[members[0]]
            sample = attempt(model.record.training_rows, vars(model), training)
            if isinstance(sample, DiscrimError):
                errors.update(dict.fromkeys(members, sample))
                continue
            estimate = model.record.estimate_type(sample._replace(one_copy=self.one_copy))
            rules = {}
            for i in members:
                priors = self.decisions[i].priors * (sample.sizes > 0)
                decision = self.decisions[i]._replace(priors=priors / priors.sum())
                rule = attempt(model.record.rule_on, estimate, vars(self.models[i]), decision)
                if isinstance(rule, DiscrimError):
                    errors[i] = rule
                else:
                    rules[i] = rule
            if rules:
                yield rules

    def _tally(
        self, rules: Sequence[DensityRule], table: Table, labels: RowLabels, scores: Any, own: bool
    ) -> Tally:
        """`scores(rows, logs)` turns the logs of a block's sums into its scores."""
        counter = DecisionCounter.of(rules, self.settings.with_loss, self.settings.keep_rows)

        def finish(rows: slice, logs: Floats) -> Tally:
            return counter(scores(rows, logs), *labels.take(rows))

        settings = [rule.setting for rule in rules]
        with engine_of_whole_table(table.n, len(rules) * len(self.labels.classes), table.like):
            return add_tallies(map_sums(rules[0].estimate, settings, table, finish, own))

    def _held_out(self, by_number: dict[int, DensityRule], rows: Indices) -> Tally:
        rules, table = list(by_number.values()), self.data.table.subset(rows)
        table.missing = "drop"  # only a row of weight 0 can be incomplete here
        labels = self.data.labels().take(rows)
        return self._tally(rules, table, labels, lambda _, logs: scores_of(rules, logs), own=False)

    def _left_out(self, rules: dict[int, DensityRule]) -> Iterator[Fold]:
        """Most rows by one search. Each row of high leverage needs a metric without it."""
        model, sample = self.models[next(iter(rules))], next(iter(rules.values())).estimate.sample
        weights = np.ones(self.data.table.n) if self.data.weights is None else self.data.weights
        rows, high = np.flatnonzero(weights), sample.high_leverage(model.metric)
        nobody = np.zeros(sample.n_classes, bool)
        if not high.all():
            tally = self._by_the_others(rules, sample, weights[rows] * ~high)
            yield Fold(rows[~high], only_rows(tally, np.flatnonzero(~high)), nobody, {})
        for place in progress(np.flatnonzero(high), "refits"):
            others = attempt(sample.without, place, model.metric)
            if isinstance(others, DiscrimError):
                labels = self.data.labels().take(rows[[place]])
                tally = side_by_side({}, labels, len(rules), len(nobody), self.settings.keep_rows)
            else:
                estimate = model.record.estimate_type(others)
                without = model.record.rule_without_row
                refits = {i: without(x, estimate, vars(self.models[i])) for i, x in rules.items()}
                tally = self._held_out(refits, rows[[place]])
            yield Fold(rows[[place]], tally, nobody, {})
        if len(unfitted := np.flatnonzero(weights == 0)):
            yield Fold(unfitted, self._held_out(rules, unfitted), nobody, {})

    def _by_the_others(
        self, by_number: dict[int, DensityRule], sample: TrainingRows, weights: Floats
    ) -> Tally:
        """Each of the sample's rows, by the others. The metric, the radius and the priors are held.

        Held priors would give each vote of the row's class more weight, as that class is one
        smaller. That alone gives an AUC of 0.6 on noise, so rules that count votes hold
        the weight of a vote.
        """
        rules, models = list(by_number.values()), [self.models[i] for i in by_number]
        remaining = 1 - sample.removed_weights() / sample.sizes[sample.codes]
        alone = remaining < 1e-12
        smooth = np.array([not model.record.counts_votes(vars(model)) for model in models])

        def scores(rows: slice, logs: Floats) -> Floats:
            codes = sample.codes[rows]
            if smooth.any():
                shares = np.where(alone[rows], 1, remaining[rows])
                logs[np.arange(len(logs)), :, codes] -= np.outer(np.log(shares), smooth)
            return scores_of(rules, logs, np.where(alone[rows], codes, -1))

        labels, queries, given = RowLabels(sample.codes, weights), sample.rows, self.data.table
        if stays_on_device(given.like):  # the search runs where its queries are
            queries = to_device(queries, given.like, given.dtype)
        return self._tally(rules, Table(queries), labels, scores, own=True)
