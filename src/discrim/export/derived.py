"""How each column of a rule comes from one column of the user's table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.columns import ColumnMatcher
from ..fitted.coder import CoderFit
from ..fitted.columnwise import ColumnwiseFit, ExpandingFit
from ..fitted.monotone import Power
from ..preprocessing.box_cox import box_cox
from ..preprocessing.gaps import Filling
from ..runtime.arrays import Floats, numerical
from ..runtime.errors import DiscrimError, Names
from .matching import Matching


class Fill(NamedTuple):
    """A gap becomes this number."""

    mean: float


class MarkGap(NamedTuple):
    """A gap becomes 1, and a number 0."""

    mean: float  # of the fitted numbers


Change = Fill | MarkGap | Power  # a power gives a gap for a number that is not positive


class Computed(NamedTuple):
    """A column of numbers, after some changes."""

    source: int  # its place among the columns that are read
    changes: tuple[Change, ...] = ()

    def then(self, change: Change) -> "Computed":
        return self._replace(changes=(*self.changes, change))


class LookedUp(NamedTuple):
    """A number for each level of a column of categories. A level with NaN gets no result."""

    source: int
    values: Floats

    def then(self, change: Change) -> "LookedUp":
        return self._replace(values=changed(self.values, change))


Derived = Computed | LookedUp


@numerical
def changed(values: Floats, change: Change) -> Floats:
    if isinstance(change, Power):
        logs = np.log(np.where(values + change.shift > 0, values + change.shift, np.nan))
        return np.asarray(box_cox(logs - change.log_scale, change.power))
    gaps = np.isnan(values)
    return np.where(gaps, change.mean, values) if isinstance(change, Fill) else gaps.astype(float)


def derive(
    steps: Sequence[ColumnwiseFit], inputs: ColumnMatcher
) -> tuple[list[Derived], dict[int, Matching]]:
    """The outputs of the steps, and how to match each source that holds categories."""
    columns: list[Derived] = [Computed(i) for i in range(len(inputs.used))]
    matchings = {}
    for step in steps:
        outputs: list[Derived] = []
        for j, (column, found) in enumerate(zip(columns, step.each, strict=True)):
            if found is None:
                outputs.append(column)
            elif isinstance(found, Power):
                outputs.append(column.then(found))
            elif isinstance(found, Filling):
                parts = ((Fill if x == "value" else MarkGap)(found.mean) for x in found.parts)
                outputs += map(column.then, parts)
            elif isinstance(step, ExpandingFit) and _is_unchanged(column):
                matchings[column.source] = Matching.of(step, j)
                outputs += (LookedUp(column.source, values) for values in _numbers(step, j).T)
            else:
                name = Names(inputs.columns.names).column(inputs.used[column.source])
                raise DiscrimError(
                    f"{step.kind.name} takes {name} as categories after another step has changed "
                    "it, which cannot be exported. Code the categories first."
                )
        columns = outputs
    return columns, matchings


def _is_unchanged(column: Derived) -> bool:
    return isinstance(column, Computed) and not column.changes


def _numbers(step: ExpandingFit, j: int) -> Floats:
    """A row for each category, one for new categories, and one for gaps."""
    numbers: Floats = step.each[j].numbers()
    if not isinstance(step, CoderFit):
        return numbers
    refused = np.full_like(numbers[:1], np.nan)
    new = refused if step.settings["unseen"] == "raise" else numbers[-1:]
    return np.concatenate([numbers[:-1], new, refused])
