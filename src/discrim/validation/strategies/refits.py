"""Validation of any classifier or pipeline, by fitting it again on every training set.

This defines the results of the other strategies.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ...data.frames import read_table
from ...data.inputs import take_rows
from ...data.labelled import LabelledRows, weights_without
from ...data.labels import encode, places_in
from ...data.raw_choice import RawChoice, choose_raw
from ...data.sources import InMemory
from ...estimators.base import estimator_of
from ...estimators.classifier import Classifier
from ...estimators.coder import Coder
from ...estimators.lda import LDA
from ...estimators.prepare import Prepare
from ...estimators.stepwise import Stepwise
from ...fitted.base import Fitted
from ...fitted.classifier import FittedClassifier
from ...normal.decision import PriorsAndCosts
from ...registry import is_own
from ...rows.class_means import divide
from ...rows.summation import class_sizes
from ...rows.table import Table
from ...runtime.arrays import Flags, Floats, Indices, numerical, to_host
from ...runtime.errors import DiscrimError, quietly
from ...runtime.placement import host_argument
from ..job import Fold, FoldResults, Job, Labels, attempt, by_priors, in_memory, labels_for
from ..splits import Round
from ..steps import NothingSelected, fit_transformers, inner_steps, steps_of, weights_for
from ..tally import Tally, cross_table, log_loss_sum, side_by_side


def by_refits(job: Job) -> FoldResults:
    X, y, weights = in_memory(job.candidates[0], job.X, job.y, job.weights)
    data = labels_for(job.candidates[0], X, y, weights)
    refits, results = _Refits(job, X, data), []
    for round_ in job.rounds(data.codes):
        folds = (refits.fold(round_, test) for test in round_.tests)
        results.append(job.collected(folds, len(round_.tests)))
    return FoldResults(results, refits.labels)


class _Training(NamedTuple):
    rows: Indices
    weights: Floats | None
    sizes: Floats  # of the classes


class _Refits:
    def __init__(self, job: Job, X: Any, data: LabelledRows) -> None:
        self.job, self.X, self.data, self.labels = job, X, data, Labels.of(data)
        self.decisions = list(map(self.labels.held_decision, job.candidates))
        self.one_copy = job.takes_one_copy(self.labels.sizes)
        self._choices = list(map(self._choose_columns, job.candidates))
        self._whole_fits: dict[int, tuple[FittedClassifier, LabelledRows]] = {}

    def fold(self, round_: Round, test: Indices) -> Fold:
        training, tested = self._training_set(round_, test), self.data.subset(test)
        absent, tallies, errors = training.sizes == 0, dict[tuple[int, ...], Tally](), {}
        for i, decision in enumerate(self.decisions):
            with quietly():
                found = attempt(self._fit_and_tally, i, training, test)
            if isinstance(found, NothingSelected):
                tallies[(i,)] = by_priors([decision], absent, tested.labels())
            elif isinstance(found, DiscrimError):
                errors[i] = found
            else:
                tallies[(i,)] = found
        shape, keep_rows = (len(self.decisions), len(absent)), self.job.settings.keep_rows
        return Fold(test, side_by_side(tallies, tested.labels(), *shape, keep_rows), absent, errors)

    def _training_set(self, round_: Round, test: Indices) -> _Training:
        data, weights = self.data, self.data.weights
        if self.job.settings.is_leave_one_out and weights is not None:
            rows, weights = np.arange(data.table.n), weights_without(data, test[0], self.one_copy)
        else:
            rows = round_.training_rows(test, data.table.n)
            weights = None if weights is None else weights[rows]
        if weights is not None:
            rows, weights = rows[weights > 0], weights[weights > 0]
        sizes = class_sizes(data.codes[rows], weights, len(data.classes))
        return _Training(rows, weights, sizes.weights)

    def _fit_and_tally(self, index: int, training: _Training, test: Indices) -> Tally:
        estimator, settings = clone(self.job.candidates[index]), self.job.settings
        *transformers, final = steps_of(estimator)
        self._hold_columns(index, inner_steps(estimator)[0])
        self._adjust(inner_steps(estimator)[:-1], training.sizes > 0)
        y = self.data.classes[self.data.codes[training.rows]]
        X = fit_transformers(transformers, take_rows(self.X, training.rows), y, training.weights)
        X_test = take_rows(self.X, test)
        for step in transformers:
            X_test = step.transform(X_test)
        if type(final) is LDA:
            final.n_components = None  # it has no effect on classification
            if transformers and final.n_functions:
                final.n_functions = min(final.n_functions, X.shape[1])
        if settings.is_leave_one_out and _holds_estimates(final):
            table = self._joined(X, training.rows, X_test, test) if transformers else None
            final = estimator_of(self._without_row(index, final, table, test[0]))
        else:
            if not isinstance(final, Pipeline):  # one with its own fit may resample the classes
                self._hold_decision(inner_steps(final)[-1], self.decisions[index], training.sizes)
            extras = weights_for(final, training.weights, required=True)
            if settings.groups is not None and hasattr(final, "param_grid"):
                extras["groups"] = np.asarray(host_argument(settings.groups))[training.rows]
            final.fit(X, y, **extras)
        return _tally(final, X_test, self.data.subset(test))

    def _choose_columns(self, estimator: Any) -> RawChoice | None:
        if not isinstance(step := inner_steps(estimator)[0], Prepare):
            return None
        return choose_raw(self.X, (), None, step.variables, step.categorical)

    def _hold_columns(self, index: int, first: Any) -> None:
        """What a column holds is decided once: part of an id may not look like one."""
        if choice := self._choices[index]:
            names = choice.columns.names or range(choice.columns.width)  # names may be numbers
            first.variables = [names[j] for j in choice.used]
            first.categorical = [names[j] for j in choice.categorical]

    def _adjust(self, transformers: Sequence[Any], present: Flags) -> None:
        for step in transformers:
            if isinstance(step, Stepwise) and step.priors is None:
                sizes = self.labels.sizes.weights[present]
                step.priors = sizes / sizes.sum()
            if isinstance(step, Coder) and step.unseen == "mean":
                step.unseen = "allow"  # a small test set may be mostly rare categories

    def _hold_decision(self, model: Any, decision: PriorsAndCosts, sizes: Floats) -> None:
        if not isinstance(model, Classifier):
            return
        (priors, costs), present = decision, sizes > 0
        if self.job.settings.is_leave_one_out and model.record.counts_votes(vars(model)):
            priors = priors * divide(sizes, self.labels.sizes.weights)
        model.priors = priors[present] / priors[present].sum()
        model.costs = None if costs is None else costs[np.ix_(present, present)]
        if type(model) is LDA and model.n_functions in range(present.sum(), len(sizes)):
            model.n_functions = int(present.sum()) - 1  # each absent class takes one function away

    def _joined(self, X: Any, rows: Indices, X_test: Any, test: Indices) -> Table:
        """The transformed training and test rows, each in its own place."""
        parts = [read_table(part, "drop") for part in (X, X_test)]
        X, X_test = (to_host(part.read_all()) for part in parts)
        joined = np.zeros((self.data.table.n, X.shape[1]), X.dtype)
        joined[rows], joined[test] = X, X_test
        return Table(joined)

    def _without_row(self, index: int, model: Any, table: Table | None, row: int) -> Fitted:
        """The last step is fitted to all rows, and then loses one. `table` is X, if transformed."""
        if table is not None or index not in self._whole_fits:
            data = self.data._replace(table=table or read_table(self.X, model.missing))
            settings = model.get_params(deep=False) | self.decisions[index]._asdict()
            self._whole_fits[index] = model.record.fit(settings, InMemory(data)), data
        whole, data = self._whole_fits[index]
        has_weight = data.weights is None or data.weights[row] > 0
        return whole.without_row(data, row, self.one_copy) if has_weight else whole


def _holds_estimates(model: Any) -> bool:
    """Never for a subclass with its own fit, which might learn from the row that is left out."""
    return is_own(model) and model.record.holds_estimates(vars(model))


@numerical
def _tally(model: Any, X: Any, tested: LabelledRows) -> Tally:
    classes, (codes, weights) = tested.classes, tested.labels()
    predicted = encode(model.predict(X))
    labels = np.append(places_in(classes, predicted.classes), -1).take(to_host(predicted.codes))
    confusion = cross_table(codes, labels, weights, len(classes))[None]
    if not hasattr(model, "predict_proba"):
        return Tally(confusion, np.array([np.nan]), labels)
    ours = isinstance(inner_steps(model)[-1], Classifier)  # whose logs never underflow
    known = host_argument(model.predict_log_proba(X) if ours else model.predict_proba(X))
    known = np.asarray(known) if ours else np.log(known)
    logs = np.full((len(codes), len(classes)), -np.inf, known.dtype)
    logs[:, places_in(classes, model.classes_)] = known
    logs[np.isnan(known[:, 0])] = np.nan
    return Tally(confusion, np.array([log_loss_sum(logs, codes, weights)]), labels, np.exp(logs))
