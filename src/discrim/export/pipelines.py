"""A fitted pipeline of our own steps, cut down to the columns that its rule uses."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

from ..data.conventions import Conventions
from ..estimators.classifier import Classifier
from ..estimators.columnwise import Columnwise
from ..estimators.stepwise import Stepwise
from ..runtime.errors import DiscrimError
from ..validation.grid_search import GridSearch
from ..validation.strategies.refits import steps_of


def fitted_steps(model: Any) -> list[Any]:
    """A pipeline's steps, or the model alone. A grid search stands for its best estimator."""
    *head, last = steps = steps_of(model) or [model]
    for step in steps:
        if not isinstance(step, Classifier | Columnwise | Stepwise | GridSearch):
            raise TypeError(f"{type(step).__name__} is not one of discrim's estimators.")
    if not isinstance(last, GridSearch):
        return steps
    check_is_fitted(last)
    return [*head, *fitted_steps(last.best_estimator_)]


class Parts(NamedTuple):
    """The transformers, and then the rule, with no step that selects."""

    transformers: list[Columnwise]
    classifier: Classifier
    places: list[int]  # of the columns that they take, in the table that the whole model takes
    names: Sequence[Any] | None
    width: int  # of that table
    used: list[int]  # the rule's columns that the transformers give
    conventions: Conventions | None

    @classmethod
    def of(cls, model: Any, missing: str | None = None, *, used_only: bool = False) -> "Parts":
        """Copies of the model's steps, with their `missing` setting changed if one is given.

        `used_only` also leaves out the columns that the rule dropped as constant or redundant.
        """
        *head, final = steps = [copy.copy(step) for step in fitted_steps(model)]
        if not isinstance(final, Classifier) or any(isinstance(s, Classifier) for s in head):
            raise DiscrimError(
                "The model must end in a classifier, after nothing but transformers."
            )
        if isinstance(lacking := getattr(final, "_rule", None), DiscrimError):
            raise DiscrimError(f"The rows that this model has seen make no rule yet. {lacking}")
        for step in steps:
            check_is_fitted(step)
            step.missing = missing or step.missing
        used = final._used_columns() if used_only else list(range(final.n_features_in_))
        places, transformers = np.array(used), list[Columnwise]()
        for step in reversed(head):
            if isinstance(step, Stepwise):
                places = np.sort(step.selected_)[places]
            else:
                transformers.insert(0, step._narrowed(places.tolist()))
                places = np.unique(step._inputs()[places])
        first = steps[0]
        [*transformers, final][0]._conventions = first._conventions
        names = first._columns and [first._columns[j] for j in places]
        columns = places.tolist(), names, first.n_features_in_
        return cls(transformers, final, *columns, used, first._conventions)

    def joined(self) -> Any:
        steps = [*self.transformers, self.classifier]
        return make_pipeline(*steps) if self.transformers else self.classifier
