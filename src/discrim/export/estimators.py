"""From estimators and pipelines to their fitted records, and back."""

from collections.abc import Sequence
from typing import Any

from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import check_is_fitted

from ..estimators.base import Estimator, estimator_of
from ..fitted.base import Fitted
from ..registry import is_own
from ..validation.grid_search import GridSearch
from ..validation.steps import steps_of


def own_steps(model: Any) -> list[Estimator[Any]]:
    """A pipeline's steps, or the model alone. A grid search stands for its best estimator."""
    *head, last = steps = steps_of(model) or [model]
    if isinstance(last, GridSearch):
        check_is_fitted(last)
        steps = [*head, *own_steps(last.best_estimator_)]
    for step in steps:
        if not is_own(step):
            raise TypeError(f"{type(step).__name__} is not one of discrim's own estimators.")
    return steps


def records_of(model: Any) -> list[Fitted]:
    return [step.fitted_ for step in own_steps(model)]


def model_of(records: Sequence[Fitted], names: Sequence[str] | None = None) -> Any:
    """One estimator; or a pipeline, if there are several steps or they have `names`."""
    steps = list(map(estimator_of, records))
    if names is None:
        return steps[0] if len(steps) == 1 else make_pipeline(*steps)
    return Pipeline(list(zip(map(str, names), steps, strict=True)))
