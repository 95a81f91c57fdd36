"""How numbers with gaps, and the levels of categories, become the columns of a table."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..runtime.arrays import Floats, Indices
from .sums import Scatter


@dataclass(frozen=True, eq=False)
class Design:
    """The possible columns are numbered in this order: each column of numbers with its gaps filled,
    each one's indicator of gaps, and then the columns of each lookup. The first two are "dense".
    """

    fills: Floats  # for each column of numbers
    lookups: list[Floats]  # for each column of categories: a row of numbers for each level
    outputs: Indices  # which of the possible columns the table has

    def keeping(self, columns: Indices) -> "Design":
        return replace(self, outputs=self.outputs[columns])

    @cached_property
    def dense(self) -> Indices:
        """The places of the outputs that come from numbers."""
        return np.flatnonzero(self.outputs < 2 * len(self.fills))

    @cached_property
    def first_levels(self) -> Indices:
        """Where each lookup starts when all levels are numbered in turn; then their count."""
        return np.cumsum([0, *map(len, self.lookups)])

    @cached_property
    def looked_up(self) -> list[tuple[Indices, Floats]]:
        """For each lookup, the places of its outputs, and its columns for those."""
        found, start = [], 2 * len(self.fills)
        for lookup in self.lookups:
            own = self.outputs - start
            places = np.flatnonzero((own >= 0) & (own < lookup.shape[1]))
            found.append((places, lookup[:, own[places]]))
            start += lookup.shape[1]
        return found

    def of_levels(self, by_output: Floats) -> Floats:
        """What each level adds to the product of its row with a matrix."""
        parts = [lookup @ by_output[places] for places, lookup in self.looked_up]
        return np.concatenate([by_output[:0], *parts])

    def scatter(self, base: Scatter, dense: Floats) -> Scatter:
        """The scatter of the outputs, from that of some dense columns and a column for each level.

        `dense` makes the dense outputs from those dense columns.
        """
        d, p = len(dense), len(self.outputs)

        def times_matrix(values: Floats) -> Floats:
            result = np.empty((*values.shape[:-1], p))
            result[..., self.dense] = values[..., :d] @ dense
            by_column = np.split(values[..., d:], self.first_levels[1:], axis=-1)
            for (places, lookup), part in zip(self.looked_up, by_column, strict=False):
                result[..., places] = part @ lookup
            return result

        resolution = np.full(p, np.finfo(float).eps)
        inherited = np.where(dense != 0, base.resolution[:d, None], np.finfo(float).eps)
        resolution[self.dense] = inherited.max(axis=0, initial=0)
        return replace(
            base,
            anchors=times_matrix(base.anchors),
            offsets=times_matrix(base.offsets),
            products=times_matrix(times_matrix(base.products).mT),
            resolution=resolution,
        )
