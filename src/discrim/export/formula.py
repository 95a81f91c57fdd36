"""A normal rule and the steps before it as plain arithmetic, for other systems to run."""

import itertools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.columns import ColumnMatcher
from ..data.labels import as_list
from ..fitted.coder import CoderFit
from ..fitted.columnwise import ExpandingFit
from ..fitted.monotone import BoxCoxFit, Power
from ..fitted.pipeline import NarrowedModel
from ..fitted.prepare import PrepareFit
from ..rows.score_function import ScoreFunction
from ..rows.table import Ranges
from ..runtime.arrays import Floats
from ..runtime.errors import DiscrimError
from .derived import Computed, Derived, LookedUp, changed, derive
from .estimators import records_of
from .matching import Matching


class Block(NamedTuple):
    """Several columns of the rule that come from one column of categories.

    They need not be computed, since each level has its sum of coefficients times centred values.
    """

    source: int
    places: slice  # among the rule's columns
    values: Floats  # levels x those columns

    def sums(self, origin: Floats, coefficients: Floats) -> Floats:
        """For each level. `coefficients` has a row for each column of the rule."""
        own = coefficients[self.places].astype(float)
        return np.asarray(self.values @ own - origin[self.places] @ own)


class Formula(NamedTuple):
    """A source is a column of the user's table that the arithmetic reads."""

    inputs: ColumnMatcher  # the model's columns, and which of them are the sources
    name: str  # of the classifier
    labels: list[Any]
    scores: ScoreFunction  # these two as in `ExportedRule`, on the columns that the rule uses
    nearness: ScoreFunction | None
    columns: dict[int, Derived]  # by their places, the rule's columns that are in no block
    blocks: list[Block]
    matchings: dict[int, Matching]  # of the sources that hold categories
    maybe_boolean: set[int]  # the sources that may have held only 0 and 1
    is_raw: bool  # whether a step reads categories and gaps

    @classmethod
    def of(cls, model: Any, dtype: type | None = np.float64) -> "Formula":
        narrow = NarrowedModel.of(records_of(model), used_only=True)
        final, used, steps = narrow.classifier, list(narrow.used), narrow.transformers
        is_raw = any(isinstance(step, ExpandingFit) for step in steps)
        others = [x for x in steps if not isinstance(x, PrepareFit | CoderFit | BoxCoxFit)]
        if others or (rule := final.exported(dtype or (np.float64 if is_raw else None))) is None:
            raise DiscrimError(
                "Only LDA and QDA can be exported, alone or after Prepare, Coder, BoxCox and "
                f"Stepwise; this model has {[*others, final][0].kind.name}. "
                "Score with discrim itself."
            )
        scores = _on_columns(rule.scores, used)
        nearness = rule.nearness and _on_columns(rule.nearness, used)
        derived, matchings = derive(steps, narrow.inputs)
        each = zip(derived, rule.maybe_boolean[used], scores.origin, strict=True)
        booleans = {x.source for x, flag, origin in each if _maybe_boolean(x, flag, origin)}
        described = narrow.inputs, final.kind.name, as_list(final.classes)
        return cls(*described, scores, nearness, *_in_blocks(derived), matchings, booleans, is_raw)

    @property
    def missing_ranges(self) -> Ranges:
        """For each source, the values that mean "missing"."""
        return self.inputs.columns.subset(self.inputs.used).missing_ranges()

    @property
    def own_names(self) -> list[Any]:
        """Of all the model's columns."""
        columns = self.inputs.columns
        return list(columns.names or (f"x{j}" for j in range(columns.width)))

    @property
    def changes_columns(self) -> bool:
        """Whether the rule takes anything but the sources as they are."""
        changes = (isinstance(x, LookedUp) or x.changes for x in self.columns.values())
        return bool(self.blocks) or any(changes)


def _on_columns(function: ScoreFunction, columns: list[int]) -> ScoreFunction:
    if len(columns) == len(function.origin):
        return function
    origin, matrices = function.origin[columns], function.matrices[:, columns]
    return replace(function, origin=origin, matrices=matrices, triangular=False)


def _in_blocks(derived: list[Derived]) -> tuple[dict[int, Derived], list[Block]]:
    columns, blocks = dict(enumerate(derived)), []
    looked_up = [(j, x) for j, x in columns.items() if isinstance(x, LookedUp)]
    for source, group in itertools.groupby(looked_up, lambda pair: pair[1].source):
        if len(values := {j: x.values for j, x in group}) > 1:
            places = slice(min(values), max(values) + 1)
            blocks.append(Block(source, places, np.column_stack(list(values.values()))))
            columns = {j: x for j, x in columns.items() if j not in values}
    return columns, blocks


def _maybe_boolean(column: Derived, looks_boolean: bool, origin: float) -> bool:
    """A mean must lie between 0 and 1, or between what a power makes of them."""
    if not isinstance(column, Computed) or not column.changes:
        return looks_boolean
    if not isinstance(first := column.changes[0], Power):
        return 0 <= first.mean <= 1
    low, high = changed(np.array([-1e-4, 1 + 1e-4]), first)  # wider, as the origin is rounded
    return bool(low <= origin <= high)
