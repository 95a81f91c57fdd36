"""A normal rule as plain arithmetic, for other systems to run."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.columns import ColumnMatcher
from ..data.labels import as_list
from ..fitted.pipeline import NarrowedModel
from ..rows.score_function import ScoreFunction
from ..rows.table import Ranges
from ..runtime.arrays import Flags
from ..runtime.errors import DiscrimError
from .estimators import records_of


class Formula(NamedTuple):
    inputs: ColumnMatcher  # the model's columns, and which of them the arithmetic reads
    name: str  # of the classifier
    labels: list[Any]
    scores: ScoreFunction  # these three as in `ExportedRule`, on the columns that are read
    nearness: ScoreFunction | None
    maybe_boolean: Flags

    @classmethod
    def of(cls, model: Any, dtype: type | None = np.float64) -> "Formula":
        narrow = NarrowedModel.of(records_of(model), used_only=True)
        final, used = narrow.classifier, list(narrow.used)
        if narrow.transformers or (rule := final.exported(dtype)) is None:
            raise DiscrimError(
                "Only LDA and QDA can be exported, alone or after Stepwise; this model has "
                f"{[*narrow.transformers, final][0].kind.name}. Score with discrim itself."
            )
        scores = _on_columns(rule.scores, used)
        nearness = rule.nearness and _on_columns(rule.nearness, used)
        labels, booleans = as_list(final.classes), rule.maybe_boolean[used]
        return cls(narrow.inputs, final.kind.name, labels, scores, nearness, booleans)

    @property
    def missing_ranges(self) -> Ranges:
        """The values that mean "missing"."""
        return self.inputs.columns.subset(self.inputs.used).missing_ranges()


def _on_columns(function: ScoreFunction, columns: list[int]) -> ScoreFunction:
    if len(columns) == len(function.origin):
        return function
    origin, matrices = function.origin[columns], function.matrices[:, columns]
    return replace(function, origin=origin, matrices=matrices, triangular=False)
