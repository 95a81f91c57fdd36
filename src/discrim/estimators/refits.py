"""Validation of any classifier or pipeline, by fitting it again on every training set."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from ..core.backend import numerical, to_numpy
from ..core.estimation import Recipe
from ..core.status import DiscrimError, quietly
from ..data.labelled import Labelled
from ..data.labels import encode, places_in
from ..validation.folds import Fold, by_priors
from ..validation.splits import Rows
from ..validation.tally import Tally, cross_table, log_loss_sum
from .base import Discriminant


def steps_of(estimator: Any) -> list[Any]:
    """A pipeline's steps, however nested; or the estimator alone."""
    if not isinstance(estimator, Pipeline):
        return [] if estimator is None or isinstance(estimator, str) else [estimator]
    return [part for _, step in estimator.steps for part in steps_of(step)]


def _weights_for(step: Any, weights: Any, required: bool) -> dict[str, Any]:
    if weights is not None and has_fit_parameter(step, "sample_weight"):
        return {"sample_weight": weights}
    if weights is not None and required and (np.asarray(weights) != 1).any():
        raise TypeError(f"{type(step).__name__} cannot be fitted with sample weights.")
    return {}


def _fit_transformers(steps: Sequence[Any], X: Any, y: Any, weights: Any) -> Any:
    for step in steps:
        X = step.fit_transform(X, y, **_weights_for(step, weights, required=False))
    return X


def fit_steps(estimator: Any, X: Any, y: Any, weights: Any) -> Any:
    """Fit an estimator or pipeline, giving the weights to every step that takes them."""
    *transformers, final = steps_of(estimator)
    X = _fit_transformers(transformers, X, y, weights)
    final.fit(X, y, **_weights_for(final, weights, required=True))
    return estimator


class Refitter(NamedTuple):
    X: Any
    data: Labelled
    estimators: Sequence[Any]
    recipes: Sequence[Recipe]  # for their priors and costs, held at the full-sample values

    def fold(self, train: Rows, test: Rows, training_weights: NDArray[Any] | None = None) -> Fold:
        data, k = self.data, len(self.data.classes)
        if training_weights is None and data.weights is not None:
            training_weights = data.weights[train]
        if training_weights is not None:
            train, training_weights = (x[training_weights > 0] for x in (train, training_weights))
        absent = np.bincount(data.codes[train], minlength=k) == 0
        tallies, errors = [], {}
        for index, (estimator, recipe) in enumerate(
            zip(self.estimators, self.recipes, strict=True)
        ):
            try:
                with quietly():
                    answers = self._refit(estimator, recipe, train, training_weights, test, absent)
            except DiscrimError as error:
                errors[index] = error
                answers = np.full(len(test), -1), np.full((len(test), k), np.nan)
            tallies.append(self._tally(test, *answers))
        if len(errors) == len(tallies):
            raise DiscrimError(f"In a training fold: {errors[0]}", errors[0].status)
        confusion, loss = (np.concatenate([tally[i] for tally in tallies]) for i in (0, 1))
        return Fold(test, tallies[0]._replace(confusion=confusion, loss=loss), absent, errors)

    def _refit(
        self, estimator: Any, recipe: Recipe, train: Rows, weights: Any, test: Rows, absent: Any
    ) -> tuple[Any, NDArray[Any] | None]:
        """The test rows' class codes, and their posteriors if the classifier has any."""
        *transformers, final = steps_of(clone(estimator))
        classes = self.data.classes
        y, rows = classes[self.data.codes[train]], _safe_indexing(self.X, test)
        X = _fit_transformers(transformers, _safe_indexing(self.X, train), y, weights)
        for step in transformers:
            rows = step.transform(rows)
        if isinstance(final, Discriminant):
            if X.shape[1] == 0:
                return by_priors([recipe], absent, self.data.subset(test))[2:]
            priors = recipe.priors[~absent]
            costs = None if recipe.costs is None else recipe.costs[np.ix_(~absent, ~absent)]
            final.set_params(priors=priors / priors.sum(), costs=costs)
        fit_steps(final, X, y, weights)

        predicted = encode(final.predict(rows))
        labels = np.append(places_in(classes, predicted.classes), -1).take(
            to_numpy(predicted.codes)
        )
        if not hasattr(final, "predict_proba"):
            return labels, None
        chances = to_numpy(final.predict_proba(rows))
        posterior = np.zeros((len(test), len(classes)), chances.dtype)
        posterior[:, places_in(classes, final.classes_)] = chances
        return labels, posterior

    @numerical
    def _tally(self, test: Rows, labels: NDArray[Any], posterior: NDArray[Any] | None) -> Tally:
        codes = self.data.codes[test]
        weights = None if self.data.weights is None else self.data.weights[test]
        loss = np.nan if posterior is None else log_loss_sum(np.log(posterior), codes, weights)
        table = cross_table(codes, labels, weights, len(self.data.classes))
        return Tally(table[None], np.array([loss]), labels, posterior)
