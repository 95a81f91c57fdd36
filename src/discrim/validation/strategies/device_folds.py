"""The folds of a table on a device, a block of consecutive rows at a time."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...data.labelled import LabelledRows
from ...normal.rules import Rule
from ...rows.cuda_scoring import Parts, score_by_kernel
from ...rows.score_function import Output
from ...runtime.arrays import Indices
from ...runtime.cuda_kernels import cuda_kernel
from ..cuda_tally import count_by_kernel, labels_for_kernel, tallies_on_host
from ..tally import DecisionCounter, Tally

Sets = Mapping[int, Indices]  # sorted rows, by the number of their fold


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
    rules: Mapping[int, Sequence[Rule]], counter: DecisionCounter, chunk: LabelledRows, sets: Sets
) -> list[tuple[int, Tally]] | None:
    """The tallies of each set's rows under its own rules, in order and in pieces.

    One launch scores all the sets. None if the kernels do not apply.
    """
    table, results = chunk.table, list[tuple[int, Tally]]()
    if not table.holds_floats or not cuda_kernel("tally", table.data):
        return None
    single = table.dtype == table.xp.float32
    host = np.empty(0, np.float32 if single else np.float64)
    functions = {
        i: [rule.score_function(single).to_device(host, host.dtype) for rule in rules[i]]
        for i in sets
    }
    for span in table.spans(2 * len(chunk.classes) + 3):
        block, here = _within(chunk, sets, span)
        if not here:
            continue
        X, counted = block.table.data, []
        parts = Parts.of(list(here.values()), X)
        true = labels_for_kernel(block.labels().take(np.concatenate(list(here.values()))), X)
        for rule, each in enumerate(zip(*(functions[i] for i in here), strict=True)):
            scored = score_by_kernel(each, X, Output.SCORES, table.dtype, parts)
            if not (
                found := scored and count_by_kernel(counter, rule, scored.results, true, parts)
            ):
                return None
            counted.append(found)
        results += zip(here, tallies_on_host(counted, parts.host_bounds), strict=True)
    return results


def _within(chunk: LabelledRows, sets: Sets, span: slice) -> tuple[LabelledRows, Sets]:
    """A block, and the sets that have rows in it, numbered from its first row."""
    cuts = {i: slice(*rows.searchsorted([span.start, span.stop])) for i, rows in sets.items()}
    here = {i: sets[i][cut] - span.start for i, cut in cuts.items() if cut.stop > cut.start}
    return _span(chunk, span), here


def _span(chunk: LabelledRows, rows: slice) -> LabelledRows:
    table = chunk.table.span(rows, chunk.table.dtype)
    return LabelledRows(table, chunk.classes, *chunk.labels().take(rows))
