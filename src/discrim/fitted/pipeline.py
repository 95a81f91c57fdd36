"""The fitted steps of a model, cut down to the columns that its rule uses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from ..data.columns import ColumnMatcher
from ..data.frames import read_table
from ..data.raw import RawReader, RawTable
from ..rows.table import Missing, Table
from ..runtime.errors import DiscrimError
from .base import Fitted
from .classifier import FittedClassifier
from .columnwise import ColumnwiseFit, ExpandingFit
from .incremental import PendingFit
from .selection import SelectionFit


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

    @property
    def coder(self) -> ExpandingFit | None:
        """The first step, if it is a `Prepare` or a `Coder`."""
        first = next(iter(self.transformers), None)
        return first if isinstance(first, ExpandingFit) else None

    @property
    def reader(self) -> RawReader:
        """It reads the used columns, as the user has them, into a `RawTable`."""
        known, used = self.coder.known_categories() if self.coder else {}, self.inputs.used
        return RawReader(self.inputs, {used[j]: categories for j, categories in known.items()})

    def outputs(self, raw: RawTable, missing: Missing = "drop") -> Table:
        """The classifier's `used` columns. A row that cannot be scored has a NaN, or raises."""
        steps, rows = self.transformers, cast(Any, raw.numbers)
        if first := self.coder:
            steps, rows = steps[1:], first.with_settings(missing=missing).table(raw)
        rows.missing = missing
        for step in steps:
            rows = step.with_settings(missing=missing).transform(rows)
        return read_table(rows, missing)

    def rows(self, raw: RawTable) -> Table:
        """The table that the classifier scores."""
        return self.classifier.matcher.padded(self.outputs(raw))


def _reading_as[F: Fitted](step: F, inputs: ColumnMatcher) -> F:
    """The step that now comes first takes the names and the conventions of the model's input."""
    return replace(step, columns=inputs.columns.subset(inputs.used))
