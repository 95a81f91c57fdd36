"""What one pass over the rows finds. The results of two chunks add up to that of both."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..rows.sums import Scatter
from ..runtime.arrays import Array, Flags
from ..runtime.errors import Names
from .columns import Columns
from .labelled import LabelledRows, RowLabels, codes_among, join_labels, merge_by_label
from .labels import as_list, count_codes


class DataSummary(NamedTuple):
    """All that a normal rule needs to know about the data."""

    scatter: Scatter
    classes: Array
    columns: Columns
    n_incomplete: int
    chunk_rows: dict[int, int]  # by the chunks' keys
    like: Array = None  # see `LabelledRows.like`

    @classmethod
    def of(cls, pooled: bool, chunk: LabelledRows, key: int) -> "DataSummary":
        s, rows = chunk.scatter(pooled), {key: chunk.table.n}
        return cls(s, chunk.classes, chunk.columns, chunk.n_incomplete, rows, chunk.like)

    def merged(self, other: "DataSummary") -> "DataSummary":
        columns = self.columns.merged(other.columns)
        parts = [(x.classes, x.scatter) for x in (self, other) if x.classes.shape[0]]
        classes, s = merge_by_label(parts) if parts else (self.classes, self.scatter)
        incomplete = self.n_incomplete + other.n_incomplete
        rows = self.chunk_rows | other.chunk_rows
        return DataSummary(s, classes, columns, incomplete, rows, self.like)

    @property
    def names(self) -> Names:
        return Names(self.columns.names, as_list(self.classes))

    @property
    def n(self) -> int:
        return sum(self.chunk_rows.values())


class ChunkLabels(NamedTuple):
    """What splitting needs to know about one chunk. Its codes are places in its own `classes`."""

    classes: NDArray[Any]
    present: Flags  # which of them have a row to fit
    columns: Columns
    n: int
    n_incomplete: int
    counts: dict[int, int]  # the rows of each code, in order of first appearance
    by_row: RowLabels | None  # these take the place of the counts, if they were asked for
    like: Array

    @classmethod
    def of(cls, by_row: bool, chunk: LabelledRows, key: int) -> dict[int, "ChunkLabels"]:
        counts = {} if by_row else count_codes(chunk.codes)
        whole = chunk.classes, chunk.present(), chunk.columns, chunk.table.n, chunk.n_incomplete
        return {key: cls(*whole, counts, chunk.labels() if by_row else None, chunk.like)}


class LabelCounts(NamedTuple):
    """The labels of a whole source, with no look at its variables."""

    classes: NDArray[Any]
    chunks: dict[int, ChunkLabels]

    @property
    def chunk_rows(self) -> dict[int, int]:
        return {key: chunk.n for key, chunk in self.chunks.items()}

    def by_row(self) -> RowLabels | None:
        parts = [(x.classes, x.by_row) for x in self.chunks.values() if x.by_row is not None]
        recoded = [x._replace(codes=codes_among(self.classes, own, x.codes)) for own, x in parts]
        return join_labels(recoded) if recoded else None

    @property
    def columns(self) -> Columns:
        return functools.reduce(Columns.merged, (x.columns for x in self.chunks.values()))

    def with_scatter(self, s: Scatter) -> DataSummary:
        incomplete = sum(chunk.n_incomplete for chunk in self.chunks.values())
        like = next(iter(self.chunks.values())).like
        return DataSummary(s, self.classes, self.columns, incomplete, self.chunk_rows, like)


def first_rows(chunk_rows: dict[int, int]) -> dict[int, int]:
    """The number of each chunk's first row."""
    return dict(zip(chunk_rows, np.cumsum([0, *chunk_rows.values()]).tolist(), strict=False))
