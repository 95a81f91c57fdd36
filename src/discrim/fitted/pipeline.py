"""The fitted steps of a model, cut down to the columns that its rule uses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from ..data.columns import ColumnMatcher
from ..runtime.errors import DiscrimError
from .base import Fitted
from .classifier import FittedClassifier
from .columnwise import ColumnwiseFit
from .incremental import PendingFit
from .selection import SelectionFit

F = TypeVar("F", bound=Fitted)


class NarrowedModel(NamedTuple):
    """The transformers and then the classifier, with no step that selects."""

    transformers: list[ColumnwiseFit]
    classifier: FittedClassifier
    inputs: ColumnMatcher  # the columns that the whole model takes, and those that it uses
    used: Sequence[int]  # the classifier's columns that the transformers give

    @classmethod
    def of(cls, steps: Sequence[Fitted], *, used_only: bool) -> "NarrowedModel":
        """`used_only` also leaves out columns that the rule dropped as constant or redundant."""
        *head, final = steps
        if isinstance(final, PendingFit):
            raise DiscrimError(f"No rule can be fitted to the rows seen so far. {final.cause}")
        misplaced = "The model must end in a classifier, after nothing but transformers."
        if not isinstance(final, FittedClassifier):
            raise DiscrimError(misplaced)
        used = final.used_columns() if used_only else range(final.columns.width)
        places, transformers = np.array(used), list[ColumnwiseFit]()
        for step in reversed(head):
            if isinstance(step, SelectionFit):
                places = np.array(step.used_columns())[places]
            elif isinstance(step, ColumnwiseFit):
                transformers.insert(0, step.narrowed(places.tolist()))
                places = np.unique(step.inputs()[places])
            else:
                raise DiscrimError(misplaced)
        inputs = steps[0].matching(places.tolist())
        if transformers:
            transformers[0] = _reading_as(transformers[0], inputs)
        elif head and not used_only:
            final = _reading_as(final, inputs)
        return cls(transformers, final, inputs, used)


def _reading_as(step: F, inputs: ColumnMatcher) -> F:
    """The step that now comes first takes the names and the conventions of the model's input."""
    return replace(step, columns=inputs.columns.subset(inputs.used))
