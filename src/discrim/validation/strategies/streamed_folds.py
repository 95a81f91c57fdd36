"""Cross-validation over a source of chunks: one pass for the folds' scatters, one to test."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.labelled import LabelledRows
from ...data.labels import by_code, places_in
from ...data.sources import DataSummary, Source, join_labels
from ...rows.sums import Scatter, merge
from ...runtime.errors import DiscrimError
from ..splits import ClassFolds, check_fold_count, rounds, shuffled_folds
from ..tally import Decisions, Tally, subtotal
from .folds import Fitted, Fold, FoldJudge, in_one_pass, training_sets


class LabelCounts(NamedTuple):
    """A chunk's labels: in order of first appearance with their counts, and if wanted by row."""

    classes: NDArray[Any]
    order: list[int]
    counts: list[int]
    labels: tuple[NDArray[Any], NDArray[Any] | None] | None

    @classmethod
    def of(cls, by_row: bool, chunk: LabelledRows) -> "LabelCounts":
        members = sorted(by_code(chunk.codes), key=lambda rows: rows[0])
        order = [int(chunk.codes[rows[0]]) for rows in members]
        return cls(
            chunk.classes, order, list(map(len, members)), chunk.labels() if by_row else None
        )

    def places(self, classes: NDArray[Any]) -> NDArray[np.intp]:
        return places_in(classes, self.classes) if len(self.classes) else np.zeros(1, np.intp)


def labels_by_row(found: DataSummary) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Every row's code and weight, from a survey that took a `LabelCounts` by row."""
    small = np.min_scalar_type(len(found.classes))
    notes = found.notes.values()
    return join_labels(
        [(c.places(found.classes).astype(small)[c.labels[0]], c.labels[1]) for c in notes]
    )


def are_stratified_folds(cv: Any, groups: Any) -> bool:
    """These need only each chunk's class counts. Other splits need every row's label."""
    return isinstance(cv, Integral) and groups is None


class Plan(NamedTuple):
    """How a round cuts each chunk: into its test sets, and then the rows that are only fitted."""

    n_tests: int
    parts: dict[int, Any]  # for each chunk: `ChunkFolds`, or a list of the rows of each part
    complementary: bool = True  # whether each test set is fitted in the other folds


class ChunkFolds(NamedTuple):
    """Enough to give each row of a chunk its fold."""

    n_folds: int
    by_class: dict[int, ClassFolds]
    before: NDArray[np.intp]  # how many rows of each class the earlier chunks have
    here: NDArray[np.intp]


def plans(found: DataSummary, cv: Any, groups: Any, seed: Any) -> Iterator[Plan]:
    if are_stratified_folds(cv, groups):
        yield _stratified(found, int(cv), seed)
        return
    codes, starts = labels_by_row(found)[0], found.starts()
    for round_ in rounds(cv, np.empty((len(codes), 0)), codes, groups, seed):
        parts = [np.sort(rows) for rows in round_.parts(len(codes))]
        pieces = {
            key: [rows[slice(*rows.searchsorted([start, start + n]))] - start for rows in parts]
            for (key, n), start in zip(found.sizes.items(), starts.values(), strict=True)
        }
        yield Plan(len(round_.tests), pieces, round_.train is None)


def _stratified(found: DataSummary, count: int, seed: Any) -> Plan:
    """The folds that the rows would have in memory."""
    check_fold_count(count, found.n)
    counts, order = np.zeros((len(found.notes), len(found.classes)), np.intp), {}
    for row, label_counts in zip(counts, found.notes.values(), strict=True):
        codes = label_counts.places(found.classes)[label_counts.order]
        row[codes] = label_counts.counts
        order.update(dict.fromkeys(codes.tolist()))
    dealt = shuffled_folds(counts.sum(axis=0)[list(order)].tolist(), count, seed)
    by_class, before = dict(zip(order, dealt, strict=True)), counts.cumsum(axis=0) - counts
    chunks = (ChunkFolds(count, by_class, *each) for each in zip(before, counts, strict=True))
    return Plan(count, dict(zip(found.notes, chunks, strict=True)))


def _rows_of_parts(chunk: LabelledRows, part: Any) -> list[NDArray[np.intp]]:
    if isinstance(part, list):
        return part
    if part.here.sum() != chunk.table.n:
        raise DiscrimError("The source gave other chunks when it was read again.")
    folds = np.empty(chunk.table.n, np.min_scalar_type(part.n_folds))
    for rows in by_code(chunk.codes):
        code = int(chunk.codes[rows[0]])
        start = int(part.before[code])
        folds[rows] = part.by_class[code].of_rows(start, start + int(part.here[code]))
    return [np.flatnonzero(folds == fold) for fold in range(part.n_folds + 1)]


def _scatters(
    classes: NDArray[Any], pooled: bool, chunk: LabelledRows, part: Any
) -> dict[int, Scatter]:
    """Those of the parts that have rows here, which of many folds are few."""
    chunk = chunk.among(classes)
    parts = {i: rows for i, rows in enumerate(_rows_of_parts(chunk, part)) if len(rows)}
    each = in_one_pass(chunk, list(parts.values()), pooled) if parts else None
    each = each or [chunk.covering(rows)[0].scatter(pooled) for rows in parts.values()]
    return dict(zip(parts, each, strict=True))


def _merge_each(these: dict[int, Scatter], those: dict[int, Scatter]) -> dict[int, Scatter]:
    return these | {i: these[i] + s if i in these else s for i, s in those.items()}


def _test(
    classes: NDArray[Any], counter: FoldJudge, fits: list[Fitted], chunk: LabelledRows, part: Any
) -> list[tuple[NDArray[np.intp], Tally | Decisions] | None]:
    chunk = chunk.among(classes)
    listed = counter.keep_rows or isinstance(part, list)  # else memory must not grow with the rows
    return [
        (rows if listed else rows[:0].copy(), counter.test(chunk, fit, rows).tally)
        if len(rows)
        else None
        for fit, rows in zip(fits, _rows_of_parts(chunk, part), strict=False)
    ]


def streamed_round(
    source: Source, found: DataSummary, counter: FoldJudge, plan: Plan
) -> list[Fold]:
    s = found.scatter
    work = functools.partial(_scatters, found.classes, s.is_pooled)
    each = source.reduce(work, _merge_each, plan.parts)
    nothing = replace(s, **{x: 0 * getattr(s, x) for x in ("weights", "rows", "products")})
    *tests, spare = (each.get(i, nothing) for i in range(plan.n_tests + 1))
    merged = lambda start, stop, outside: merge([*tests[start:stop], outside])  # noqa: E731
    training = training_sets(merged, 0, plan.n_tests, spare) if plan.complementary else [spare]
    fits = list(map(counter.fit, training))
    results = source.map(functools.partial(_test, found.classes, counter, fits), plan.parts)
    rows: list[list[Any]] = [[] for _ in fits]
    tallies: list[list[Tally | Decisions]] = [[] for _ in fits]
    for start, chunk in zip(found.starts().values(), results, strict=True):
        for fold, tested in enumerate(chunk):
            if tested is not None:
                rows[fold].append(start + tested[0])
                tallies[fold].append(tested[1])
    return [
        Fold(np.concatenate(mine), subtotal(parts), fit.absent, fit.errors)
        for mine, parts, fit in zip(rows, tallies, fits, strict=True)
    ]
