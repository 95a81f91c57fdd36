"""Validation of any classifier or pipeline, by fitting it again on every training set."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _num_samples, has_fit_parameter

from ...data.frames import NamedColumns, read_table
from ...data.inputs import is_streamed, source_of
from ...data.labelled import LabelledRows, label
from ...data.labels import encode, places_in
from ...estimators.classifier import Classifier
from ...estimators.coder import Coder
from ...estimators.nonparametric import NeighborsDA
from ...estimators.reader import TableReader
from ...estimators.stepwise import Stepwise
from ...normal.estimates import Intensities
from ...normal.rule_spec import RuleSpec
from ...rows.table import Table, placeholder
from ...runtime.arrays import numerical, to_host
from ...runtime.errors import DiscrimError, Status, quietly
from ..splits import Rows
from ..tally import Tally, cross_table, log_loss_sum, unanswered
from .folds import Fold, by_priors


class NothingSelected(DiscrimError):
    """A step of a pipeline passed on no column."""


def steps_of(estimator: Any) -> list[Any]:
    """A pipeline's steps, however nested; or the estimator alone."""
    if not isinstance(estimator, Pipeline):
        return [] if estimator is None or isinstance(estimator, str) else [estimator]
    return [part for _, step in estimator.steps for part in steps_of(step)]


def inner_steps(estimator: Any) -> list[Any]:
    """The same, looking inside a grid search too."""
    *head, last = steps_of(estimator)
    return [*head, *(inner_steps(last.estimator) if hasattr(last, "param_grid") else [last])]


def rows_of(X: Any, rows: Rows) -> Any:
    return X.subset(rows) if isinstance(X, Table | NamedColumns) else _safe_indexing(X, rows)


def _weights_for(step: Any, weights: Any, required: bool) -> dict[str, Any]:
    if weights is not None and has_fit_parameter(step, "sample_weight"):
        return {"sample_weight": weights}
    if weights is not None and required and (np.asarray(weights) != 1).any():
        raise TypeError(f"{type(step).__name__} cannot be fitted with sample weights.")
    return {}


def _fit_transformers(steps: Sequence[Any], X: Any, y: Any, weights: Any) -> Any:
    for step in steps:
        X = step.fit_transform(X, y, **_weights_for(step, weights, required=False))
        if X.shape[1] == 0:
            raise NothingSelected(f"{type(step).__name__} selected no column.", Status.NO_SPREAD)
    return X


def fit_steps(estimator: Any, X: Any, y: Any, weights: Any) -> Any:
    """Fit an estimator or pipeline, giving the weights to every step that takes them."""
    *transformers, final = steps_of(estimator)
    X = _fit_transformers(transformers, X, y, weights)
    final.fit(X, y, **_weights_for(final, weights, required=True))
    return estimator


def in_memory(estimator: Any, X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
    """A streamed table, gathered for an estimator that needs all its rows at once."""
    if not is_streamed(X, y):
        return X, y, weights
    first = inner_steps(estimator)[0]
    ours = isinstance(first, TableReader)
    data = source_of(X, y, weights, first._missing_policy() if ours else "raise").gathered()
    return data.table if ours else data.table.data, data.classes[data.codes], data.weights


def labels_for(estimator: Any, X: Any, y: Any, weights: Any) -> LabelledRows:
    """Labels and weights for an X that only the estimator can read. Rows it drops get weight 0."""
    if y is None:
        raise DiscrimError("This requires y to be passed, but the target y is None.")
    steps = inner_steps(estimator)
    ours = [i for i, step in enumerate(steps) if isinstance(step, TableReader)]
    if not ours or steps[ours[0]].missing != "drop":
        n = _num_samples(X.data if isinstance(X, Table) else X)
        return label(Table(placeholder((n, 1), float)), y, weights).to_host()
    # An earlier step may fill the gaps. Only where they remain is learned from this fit.
    fillers = steps[: ours[0] + isinstance(steps[ours[0]], Coder)]
    X = _fit_transformers(list(map(clone, fillers)), X, y, None)
    return label(read_table(X, "drop"), y, weights).to_host()


class Refitter(NamedTuple):
    X: Any
    data: LabelledRows
    groups: Any
    estimators: Sequence[Any]
    specs: Sequence[RuleSpec]  # for their priors and costs, held at the full-sample values

    def fold(self, train: Rows, test: Rows, weights: NDArray[Any] | None = None) -> Fold:
        """`weights` replace those of the training rows."""
        data = self.data
        if weights is None and data.weights is not None:
            weights = data.weights[train]
        if weights is not None:
            train, weights = train[weights > 0], weights[weights > 0]
        absent = np.bincount(data.codes[train], minlength=len(data.classes)) == 0
        tallies, errors, tested = [], {}, data.subset(test)
        for index, (estimator, spec) in enumerate(zip(self.estimators, self.specs, strict=True)):
            try:
                with quietly():
                    fitted = self._refit(
                        clone(estimator), spec, train, weights, absent, len(test) == 1
                    )
                    tallies.append(self._tally(fitted, test, tested))
            except NothingSelected:
                tallies.append(by_priors([spec], absent, tested))
            except DiscrimError as error:
                if error.status in (Status.BAD_PARAMETER, Status.NOT_FINITE):
                    raise
                errors[index] = error
                tallies.append(unanswered(1, tested.codes, tested.weights, len(absent)))
        confusion, loss = (np.concatenate([tally[i] for tally in tallies]) for i in (0, 1))
        return Fold(test, tallies[0]._replace(confusion=confusion, loss=loss), absent, errors)

    def _refit(
        self, estimator: Any, spec: RuleSpec, train: Rows, weights: Any, absent: Any, single: bool
    ) -> Any:
        *transformers, final = steps_of(estimator)
        y = self.data.classes[self.data.codes[train]]
        for step in inner_steps(estimator):
            if isinstance(step, Stepwise) and step.priors is None:
                sizes = self._sizes()[~absent]
                step.set_params(priors=sizes / sizes.sum())
            if isinstance(step, Coder) and step.unseen == "mean":
                step.set_params(unseen="allow")  # a small test set may be mostly rare categories
        X = _fit_transformers(transformers, rows_of(self.X, train), y, weights)
        if isinstance(rule := inner_steps(final)[-1], Classifier):
            priors = spec.priors[~absent]
            if single and (
                isinstance(rule, NeighborsDA) or getattr(rule, "kernel", "") == "uniform"
            ):
                # Votes keep their weight, or the missing row's class would win every tie.
                left = np.bincount(self.data.codes[train], weights, len(absent))
                priors = priors * left[~absent] / self._sizes()[~absent]
            costs = None if spec.costs is None else spec.costs[np.ix_(~absent, ~absent)]
            rule.set_params(priors=priors / priors.sum(), costs=costs)
            if (
                isinstance(held := getattr(rule, "shrinkage", None), Intensities)
                and held.each[1:].size
            ):
                rule.set_params(shrinkage=Intensities(held.each[~absent]))
        if transformers and rule is final and spec.n_functions:
            rule.set_params(n_functions=min(spec.n_functions, X.shape[1]))
        extras = _weights_for(final, weights, required=True)
        if self.groups is not None and hasattr(final, "param_grid"):
            extras["groups"] = np.asarray(self.groups)[train]
        final.fit(X, y, **extras)
        return estimator

    def _sizes(self) -> NDArray[Any]:
        return np.bincount(self.data.codes, self.data.weights, len(self.data.classes))

    @numerical
    def _tally(self, estimator: Any, test: Rows, tested: LabelledRows) -> Tally:
        *transformers, final = steps_of(estimator)
        X, (_, classes, codes, weights, _) = rows_of(self.X, test), tested
        for step in transformers:
            X = step.transform(X)
        predicted = encode(final.predict(X))
        labels = np.append(places_in(classes, predicted.classes), -1).take(to_host(predicted.codes))
        table = cross_table(codes, labels, weights, len(classes))[None]
        if not hasattr(final, "predict_proba"):
            return Tally(table, np.array([np.nan]), labels)
        ours = isinstance(inner_steps(final)[-1], Classifier)  # whose logs never underflow
        known = to_host(final.predict_log_proba(X)) if ours else np.log(final.predict_proba(X))
        logs = np.full((len(test), len(classes)), -np.inf, known.dtype)
        logs[:, places_in(classes, final.classes_)] = known
        return Tally(table, np.array([log_loss_sum(logs, codes, weights)]), labels, np.exp(logs))
