"""The folds of a table on a device, a block of consecutive rows at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...data.labelled import LabelledRows, RowLabels
from ...normal.rules import Rule
from ...rows.cuda_reducing import codes_for_kernel, weights_for_kernel
from ...rows.cuda_scoring import Parts, score_by_kernel
from ...rows.scatter import scatters_by_cell
from ...rows.score_function import Output
from ...rows.sums import Scatter
from ...rows.table import Table
from ...runtime.arrays import Array, Indices, indices, to_device, to_host
from ...runtime.cuda_kernels import cuda_kernel
from ..cuda_tally import count_by_kernel, labels_for_kernel, tallies_on_host
from ..tally import DecisionCounter, Subtotal, subtotal
from .fold_plans import ChunkParts, DealtParts

Sets = Mapping[int, Indices]  # sorted rows, by the number of their fold
ByFold = dict[int, Subtotal]


class TestBlock(NamedTuple):
    """Consecutive rows, and which of them each fold tests. `true` is in the order of the parts."""

    table: Table
    folds: Sequence[int]
    parts: Parts
    true: RowLabels


class Dealt(NamedTuple):
    """Stratified folds with each row's fold on the GPU. Listing the rows would take far longer."""

    chunk: LabelledRows  # with its labels on the GPU too
    folds: Array
    n_folds: int

    def scatters(self, pooled: bool) -> dict[int, Scatter] | None:
        (table, classes, codes, weights, *_), count = self.chunk, self.n_folds
        cells = self.folds * len(classes) + codes
        each = scatters_by_cell(table, cells, weights, len(classes), count, pooled)
        return dict(enumerate(each)) if each else None

    def blocks(self) -> Iterator[TestBlock]:
        xp = self.chunk.table.xp
        for span in _spans(self.chunk):
            block, folds = _span(self.chunk, span), self.folds[span]
            rows = xp.argsort(folds, stable=True)
            bounds = xp.searchsorted(
                folds[rows], to_device(indices(self.n_folds + 1, folds), folds)
            )
            parts = Parts(rows, bounds, to_host(bounds).tolist())
            yield TestBlock(block.table, range(self.n_folds), parts, block.labels().take(rows))


def deal_on_gpu(chunk: LabelledRows, parts: ChunkParts) -> Dealt | None:
    """None unless the kernels can take all the folds at once."""
    table, xp = chunk.table, chunk.table.xp
    if not isinstance(parts, DealtParts) or not _takes_kernels(table):
        return None
    count = parts.n_folds
    if parts.tests != slice(0, count) or count * len(chunk.classes) >= 2**15:
        return None
    parts.require_rows(table.n)
    codes = codes_for_kernel(chunk.codes, table.data)
    in_class_order = np.concatenate([parts.of_class(code) for code in sorted(parts.by_class)])
    folds = xp.empty_like(codes)
    folds[xp.argsort(codes, stable=True)] = codes_for_kernel(in_class_order, codes)
    moved = chunk._replace(codes=codes, weights=weights_for_kernel(chunk.weights, codes))
    return Dealt(moved, folds, count)


def listed_blocks(chunk: LabelledRows, sets: Sets) -> Iterator[TestBlock]:
    """Nothing, if the kernels cannot take this table."""
    for span in _spans(chunk) if _takes_kernels(chunk.table) else ():
        block, here = _within(chunk, sets, span)
        if rows := list(here.values()):
            true = labels_for_kernel(block.labels().take(np.concatenate(rows)), block.table.data)
            yield TestBlock(block.table, list(here), Parts.of(rows, block.table.data), true)


def gathered(chunk: LabelledRows, sets: Sets) -> Iterator[tuple[int, LabelledRows]]:
    """Each set's rows, in order and in pieces. One gather from a block serves all the sets."""
    for span in chunk.table.blocks():
        block, here = _within(chunk, sets, span)
        if not here:
            continue
        rows, start = block.subset(np.concatenate(list(here.values()))), 0
        for i, own in here.items():
            yield i, _span(rows, slice(start, start := start + len(own)))


def tallies_by_kernels(
    rules: Sequence[Sequence[Rule]], counter: DecisionCounter, blocks: Iterable[TestBlock]
) -> ByFold | None:
    """Each fold's rows under its own rules. One launch scores a block's rows for all the folds."""
    pieces = list[tuple[int, Subtotal]]()
    for table, folds, parts, true in blocks:
        single, counted = table.dtype == table.xp.float32, []
        host = np.empty(0, np.float32 if single else np.float64)
        for i, by_folds in enumerate(zip(*(rules[fold] for fold in folds), strict=True)):
            each = [rule.score_function(single).to_device(host, host.dtype) for rule in by_folds]
            scored = score_by_kernel(each, table.data, Output.SCORES, table.dtype, parts)
            if not (found := scored and count_by_kernel(counter, i, scored.results, true, parts)):
                return None
            counted.append(found)
        pieces += zip(folds, tallies_on_host(counted, parts.host_bounds), strict=True)
    return by_fold(pieces)


def by_fold(pieces: Iterable[tuple[int, Subtotal]]) -> ByFold:
    each: dict[int, list[Subtotal]] = {}
    for fold, tally in pieces:
        each.setdefault(fold, []).append(tally)
    return {fold: subtotal(tallies) for fold, tallies in each.items()}


def _takes_kernels(table: Table) -> bool:
    return table.holds_floats and cuda_kernel("tally", table.data) is not None


def _spans(chunk: LabelledRows) -> list[slice]:
    return chunk.table.spans(len(chunk.classes) + 4)  # a row's scores, its number and its labels


def _within(chunk: LabelledRows, sets: Sets, span: slice) -> tuple[LabelledRows, Sets]:
    """A block, and the sets that have rows in it, numbered from its first row."""
    cuts = {i: slice(*rows.searchsorted([span.start, span.stop])) for i, rows in sets.items()}
    here = {i: sets[i][cut] - span.start for i, cut in cuts.items() if cut.stop > cut.start}
    return _span(chunk, span), here


def _span(chunk: LabelledRows, rows: slice) -> LabelledRows:
    table = chunk.table.span(rows, chunk.table.dtype)
    return LabelledRows(table, chunk.classes, *chunk.labels().take(rows))
