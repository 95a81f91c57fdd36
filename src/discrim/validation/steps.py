"""The steps of an estimator or a pipeline, and how they are fitted one after another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from ..registry import behaves_as
from ..runtime.errors import DiscrimError, Status
from ..runtime.placement import host_argument


class NothingSelected(DiscrimError):
    """A step of a pipeline passed on no column."""


def steps_of(estimator: Any) -> list[Any]:
    """A pipeline's steps, however nested. A subclass with its own fit is one step."""
    if not behaves_as(estimator, Pipeline):
        return [] if estimator is None or isinstance(estimator, str) else [estimator]
    return [part for _, step in estimator.steps for part in steps_of(step)]


def inner_steps(estimator: Any) -> list[Any]:
    """The same, looking inside such a subclass and a grid search too."""
    if isinstance(estimator, Pipeline):
        return [part for _, step in estimator.steps for part in inner_steps(step)]
    is_grid = hasattr(estimator, "param_grid")
    return inner_steps(estimator.estimator) if is_grid else steps_of(estimator)


def weights_for(step: Any, weights: Any, required: bool) -> dict[str, Any]:
    if isinstance(step, Pipeline):
        each = {name: weights_for(x, weights, required and x is step[-1]) for name, x in step.steps}
        return {f"{name}__{key}": weights for name in each for key in each[name]}
    if weights is not None and has_fit_parameter(step, "sample_weight"):
        return {"sample_weight": weights}
    if weights is not None and required and (np.asarray(host_argument(weights)) != 1).any():
        raise TypeError(f"{type(step).__name__} cannot be fitted with sample weights.")
    return {}


def fit_transformers(steps: Sequence[Any], X: Any, y: Any, weights: Any) -> Any:
    """Gives the transformed X."""
    for step in steps:
        X = step.fit_transform(X, y, **weights_for(step, weights, required=False))
        if getattr(X, "shape", ())[1:] == (0,):
            raise NothingSelected(f"{type(step).__name__} selected no column.", Status.NO_SPREAD)
    return X


def fit_steps(estimator: Any, X: Any, y: Any, weights: Any) -> Any:
    """Fit an estimator or a pipeline, giving the weights to every step that takes them."""
    *transformers, final = steps_of(estimator)
    X = fit_transformers(transformers, X, y, weights)
    final.fit(X, y, **weights_for(final, weights, required=True))
    return estimator
