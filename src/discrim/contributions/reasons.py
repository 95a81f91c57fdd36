"""The leading reasons for each row's decision: its largest contributions, in words."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.raw import RawTable
from ..fitted.pipeline import NarrowedModel
from ..rows.table import Table
from ..runtime.arrays import Flags, Floats, Indices
from ..runtime.errors import DiscrimError
from .pairs import PairChoice
from .phrases import Phrases
from .shapley import Shapley

MOST_REASONS = 100
# In log odds. A gap that was filled with the mean contributes 0, but for rounding.
_LEAST_CONTRIBUTION = 1e-6


class Reasons:
    def __init__(self, model: NarrowedModel, names: Sequence[Any], count: Any, target: Any) -> None:
        """`names` are those of the used columns. With no `target`, it is the assigned class."""
        if not isinstance(count, Integral) or not 1 <= int(count) <= MOST_REASONS:
            raise DiscrimError(
                f"reasons must be a whole number, 1 to {MOST_REASONS}; got {count!r}."
            )
        self._count, self._final, self._shapley = int(count), model.classifier, Shapley(model)
        self._choice = PairChoice.of(self._final, reasons_for=target)
        self._phrases = Phrases(model, self._shapley, names)
        self.texts = self._phrases.texts

    def of(self, raw: RawTable, outputs: Table, assigned: Indices) -> NDArray[np.int32]:
        """Reasons x rows, as places in `texts`. A row with fewer reasons has -1 for the rest."""
        pairs = self._choice.pairs(self._final, self._final.matcher.padded(outputs), assigned)
        contributions, levels = self._shapley.on(outputs), self._phrases.levels(raw)
        reasons = np.full((self._count, raw.n), -1, np.int32)
        for rows in contributions.blocks():
            found = contributions.of(rows, pairs.of_rows(rows))
            columns, favours = _largest(found.by_column, self._count)
            places = self._phrases.places(raw, levels, rows, found, columns)
            reasons[: len(columns), rows] = np.where(favours & (assigned[rows] >= 0), places, -1)
        return reasons


def _largest(by_column: Floats, count: int) -> tuple[Indices, Flags]:
    """Each row's leading columns, and whether they favour the target. The first wins a tie."""
    width, n = by_column.shape
    left, starts = np.array(by_column.T, order="C"), np.arange(n) * width
    columns, favours = np.empty((min(count, width), n), np.intp), []
    for chosen in columns:
        cells = starts + left.argmax(axis=1, out=chosen)
        favours.append(left.take(cells) > _LEAST_CONTRIBUTION)
        left.put(cells, -np.inf)
    return columns, np.array(favours)
