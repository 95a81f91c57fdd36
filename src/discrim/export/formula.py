"""A normal rule as plain arithmetic, for other systems to run."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.labels import as_list
from ..estimators.base import Discriminant
from ..normal.move import move
from ..rows.score_function import ScoreFunction
from ..rows.table import Ranges
from ..runtime.errors import DiscrimError
from .pipelines import Parts


class Formula(NamedTuple):
    parts: Parts
    labels: list[Any]
    scores: ScoreFunction  # the log posteriors, up to a constant
    nearness: ScoreFunction | None  # what decides instead, for a rule that goes by distance alone
    gaps: Ranges  # the values that mean "missing"

    @classmethod
    def of(cls, model: Any, dtype: Any = np.float64) -> "Formula":
        parts = Parts.of(model, used_only=True)
        final = parts.classifier
        if parts.transformers or not isinstance(final, Discriminant):
            step = [*parts.transformers, final][0]
            raise DiscrimError(
                "Only LDA and QDA can be exported, alone or after Stepwise; this model has "
                f"{type(step).__name__}. Score with discrim itself."
            )
        like = np.empty(0)
        rule = move(final._rule_with_axes(), like)
        nearness = (
            rule._distances(-1.0).to_device(like, dtype) if final.decision == "nearest" else None
        )
        scores = rule.score_function(single=dtype == np.float32).to_device(like, dtype)
        scores, nearness = (
            _on_columns(scores, parts.used),
            nearness and _on_columns(nearness, parts.used),
        )
        ranges = final._gaps()
        gaps = {i: ranges[j] for i, j in enumerate(parts.used) if j in ranges}
        return cls(parts, as_list(final.classes_), scores, nearness, gaps)


def _on_columns(function: ScoreFunction, columns: list[int]) -> ScoreFunction:
    if len(columns) == len(function.origin):
        return function
    origin, matrices = function.origin[columns], function.matrices[:, columns]
    return replace(function, origin=origin, matrices=matrices, triangular=False)
