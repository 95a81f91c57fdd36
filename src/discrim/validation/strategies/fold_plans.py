"""How the splits of a round cut each chunk of a source."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.labelled import LabelledRows, RowLabels, codes_among
from ...data.labels import by_code
from ...data.summary import LabelCounts, first_rows
from ...runtime.arrays import Indices
from ...runtime.errors import DiscrimError
from ..job import Job
from ..splits import ClassFolds, check_fold_count, rows_outside, shuffled_folds


class ListedParts(NamedTuple):
    """Some sets of one chunk's rows."""

    sets: list[Indices]
    with_rest: bool = False  # whether the rows in none of them form a last set

    def choose(self, tests: slice, with_rest: bool) -> "ListedParts":
        return ListedParts(self.sets[tests], with_rest)

    def rows_in(self, chunk: LabelledRows) -> dict[int, Indices]:
        """The sets that have rows in this chunk, by their numbers."""
        sets = [*self.sets, rows_outside(self.sets, chunk.table.n)] if self.with_rest else self.sets
        return {i: rows for i, rows in enumerate(sets) if len(rows)}


class DealtParts(NamedTuple):
    """The same for stratified folds, from class counts alone, so that no row is listed."""

    n_folds: int
    by_class: dict[int, ClassFolds]
    before: Indices  # how many rows of each class the earlier chunks have
    here: Indices
    tests: slice | None = None
    with_rest: bool = False

    def choose(self, tests: slice, with_rest: bool) -> "DealtParts":
        return self._replace(tests=tests, with_rest=with_rest)

    def of_class(self, code: int) -> NDArray[Any]:
        """The fold of each of the class's rows in this chunk."""
        start = int(self.before[code])
        return self.by_class[code].of_rows(start, start + int(self.here[code]))

    def require_rows(self, n: int) -> None:
        if self.here.sum() != n:
            raise DiscrimError("The source gave different chunks when it was read again.")

    def rows_in(self, chunk: LabelledRows) -> dict[int, Indices]:
        self.require_rows(chunk.table.n)
        folds = np.empty(chunk.table.n, np.min_scalar_type(self.n_folds))
        for rows in by_code(chunk.codes):
            folds[rows] = self.of_class(int(chunk.codes[rows[0]]))
        chosen = range(self.n_folds)[self.tests or slice(None)]
        sets = [np.flatnonzero(folds == fold) for fold in chosen]
        return ListedParts(sets, self.with_rest).rows_in(chunk)


ChunkParts = ListedParts | DealtParts


class FoldPlan(NamedTuple):
    """One round. The mappings have an entry for each chunk, by its key."""

    n_tests: int
    tests: Mapping[int, ChunkParts]
    training: Mapping[int, ListedParts] | None = None  # by default, all rows outside each test set

    def to_test(self, tests: slice) -> Mapping[int, ChunkParts]:
        return {key: parts.choose(tests, with_rest=False) for key, parts in self.tests.items()}

    def to_reduce(self, tests: slice) -> Mapping[int, ChunkParts]:
        """The sets from which the training sets of these tests can be merged."""
        if self.training is not None:
            return self.training
        return {key: parts.choose(tests, with_rest=True) for key, parts in self.tests.items()}


def plans_for(job: Job, counts: LabelCounts, by_row: RowLabels | None) -> Iterator[FoldPlan]:
    if by_row is None:
        yield _stratified(counts, int(job.settings.cv), job.settings.random_state)
        return
    for round_ in job.rounds(by_row.codes):
        training = None if round_.train is None else _by_chunk([np.sort(round_.train)], counts)
        yield FoldPlan(len(round_.tests), _by_chunk(round_.tests, counts), training)


def _by_chunk(sets: list[Indices], counts: LabelCounts) -> dict[int, ListedParts]:
    """From sorted rows of the whole source."""
    if len(sizes := counts.chunk_rows) == 1:
        return dict.fromkeys(sizes, ListedParts(sets))
    parts = {}
    for key, start in first_rows(sizes).items():
        bounds = start, start + sizes[key]
        parts[key] = ListedParts([x[slice(*x.searchsorted(bounds))] - start for x in sets])
    return parts


def _stratified(counts: LabelCounts, n_folds: int, seed: Any) -> FoldPlan:
    """The folds that the rows would have in memory."""
    check_fold_count(n_folds, sum(counts.chunk_rows.values()))
    here, order = np.zeros((len(counts.chunks), len(counts.classes)), np.intp), {}
    for row, chunk in zip(here, counts.chunks.values(), strict=True):
        codes = codes_among(counts.classes, chunk.classes, np.array(list(chunk.counts)))
        np.add.at(row, codes, list(chunk.counts.values()))
        order.update(dict.fromkeys(codes.tolist()))
    dealt = shuffled_folds(here.sum(axis=0)[list(order)].tolist(), n_folds, seed)
    by_class, before = dict(zip(order, dealt, strict=True)), here.cumsum(axis=0) - here
    parts = (DealtParts(n_folds, by_class, *each) for each in zip(before, here, strict=True))
    return FoldPlan(n_folds, dict(zip(counts.chunks, parts, strict=True)))
