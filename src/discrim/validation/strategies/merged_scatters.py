"""Folds of LDA and QDA, alone or after a stepwise search, from one scatter for each fold.

A training scatter is merged from the other folds. It is never the total less a fold, as one outlier
in that fold would cancel every digit.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.labelled import LabelledRows
from ...data.sources import InMemory, Source
from ...data.summary import DataSummary, LabelCounts, first_rows
from ...estimators.stepwise import Stepwise
from ...fitted.selection import SelectionFit
from ...normal.decision import PriorsAndCosts
from ...normal.estimates import Intensities
from ...normal.model import NormalModel, normal_model
from ...normal.rule_spec import RuleSpec
from ...normal.rules import Rule
from ...rows.scatter import scatters_by_part
from ...rows.sums import Scatter, merge
from ...runtime.arrays import Flags, Indices, to_host
from ...runtime.cuda_kernels import cuda_kernel
from ...runtime.errors import DiscrimError, quietly
from ...runtime.kernels import engine_of_whole_table
from ...runtime.parallel import blocks, in_order
from ..cuda_tally import tally_block
from ..job import Fold, FoldResults, Job, Labels, ValidationSettings, attempt, by_priors
from ..tally import DecisionCounter, Subtotal, add_tallies, join, only_rows, side_by_side, subtotal
from .candidates import are_plain_normal_rules, is_quicker_by_refits, rules_for, scorer, spec_of
from .device_folds import (
    ByFold,
    Sets,
    TestBlock,
    by_fold,
    deal_on_gpu,
    gathered,
    listed_blocks,
    tallies_by_kernels,
)
from .fold_plans import ChunkParts, FoldPlan, plans_for

_MOST_BYTES = 2**28  # for the folds' scatters, and again for their rules; more take more passes


def by_merged_scatters(job: Job) -> FoldResults | None:
    if not _applies(job):
        return None
    source, settings = job.source, job.settings
    if settings.is_leave_one_out:
        source = InMemory(source.gathered())
        sizes = source.in_memory.sizes()
        if job.takes_one_copy(sizes) and (sizes.weights > sizes.rows).any():
            return None  # a row's other copies stay in its training set
    on_gpu = source.in_memory is not None and cuda_kernel("reduce", source.in_memory.table.data)
    on_host = source.in_memory is not None and not on_gpu  # where lists of rows are quickest
    by_row = on_host or settings.keep_rows or not settings.are_stratified_folds
    folds = _Folds(job, source, source.label_counts(by_row))
    plans = plans_for(job, folds.counts, folds.by_row)
    results = [job.collected(folds.of_round(plan), plan.n_tests) for plan in plans]
    return FoldResults(results, folds.labels, source)


def _applies(job: Job) -> bool:
    """Any stepwise search must be the same for all candidates, and must need no rows."""
    if not are_plain_normal_rules(job) or job.pipelines[0][-1].decision == "nearest":
        return False
    if job.bare_models:
        return not is_quicker_by_refits(job)
    return all(
        len(steps) == 2
        and type(steps[0]) is Stepwise
        and steps[0].criterion != "loo_error"
        and steps[0].missing == steps[1].missing == "raise"
        and repr(vars(steps[0])) == repr(vars(job.pipelines[0][0]))
        for steps in job.pipelines
    )


class _FoldFit(NamedTuple):
    """The candidates, fitted to one training set."""

    absent: Flags
    columns: Indices | None  # those selected, or None for all
    rules: dict[int, Rule]
    errors: dict[int, DiscrimError]


class _Folds:
    def __init__(self, job: Job, source: Source, counts: LabelCounts) -> None:
        self.job, self.source, self.counts, self.by_row = job, source, counts, counts.by_row()
        self.pooled = all(steps[-1].record.pooled for steps in job.pipelines)
        self.search = job.pipelines[0][0] if len(job.pipelines[0]) > 1 else None

    @cached_property
    def whole(self) -> DataSummary:
        with quietly():  # counting the labels gave the warnings
            return self.source.summary(self.pooled)

    @cached_property
    def labels(self) -> Labels:
        return Labels(self.counts.classes, self.whole.names, self.whole.scatter, self.by_row)

    @cached_property
    def specs(self) -> list[RuleSpec]:
        finals = [steps[-1] for steps in self.job.pipelines]
        specs = [spec_of(x)._replace(**self.labels.held_decision(x)._asdict()) for x in finals]
        if self.search is None:
            rules_for(specs[:1], self.whole.scatter, self.whole.names)  # for its warnings
        return specs

    def of_round(self, plan: FoldPlan) -> Iterator[Fold]:
        p = self.counts.columns.width
        matrix_bytes = 8 * p * p * (1 if self.pooled else len(self.counts.classes))
        rule_bytes = 2 * matrix_bytes * len(self.job.candidates)
        for batch in blocks(slice(0, plan.n_tests), max(_MOST_BYTES // matrix_bytes, 2)):
            fits = map(self._fit, self._training_scatters(plan, batch))
            for tests in blocks(batch, _MOST_BYTES // rule_bytes):
                yield from self._test(plan, tests, list(islice(fits, tests.stop - tests.start)))

    def _training_scatters(self, plan: FoldPlan, tests: slice) -> Iterator[Scatter]:
        work = functools.partial(_scatters_of_chunk, self.counts.classes, self.pooled)
        each = self.source.reduce(work, _merge_each, plan.to_reduce(tests))
        scatters = [each[i] for i in sorted(each)]
        if plan.training is not None:
            return iter(scatters)
        if self.source.known_summary is None:
            self.source.known_summary = self.counts.with_scatter(merge(scatters))
        count = tests.stop - tests.start
        return _training_sets(scatters[:count], scatters[count:])

    def _fit(self, s: Scatter) -> _FoldFit:
        specs, names, absent, columns = self.specs, self.whole.names, ~to_host(s.present), None
        with quietly():
            if self.search is not None:
                training = self.whole._replace(scatter=s)
                found = attempt(SelectionFit.from_summary, vars(self.search), training)
                if isinstance(found, DiscrimError):
                    return _FoldFit(absent, None, {}, dict.fromkeys(range(len(specs)), found))
                if not len(columns := np.array(found.used_columns(), np.intp)):
                    return _FoldFit(absent, columns, {}, {})
                s, names = s.with_columns(columns), names.of_columns(columns)
                specs = [self._on_columns(spec, columns) for spec in specs]
            return _FoldFit(absent, columns, *rules_for(specs, s, names))

    def _on_columns(self, spec: RuleSpec, columns: Indices) -> RuleSpec:
        if self.job.settings.is_leave_one_out and isinstance(spec.shrinkage, str):
            model = attempt(normal_model, self.whole.scatter.with_columns(columns), spec)
            if isinstance(model, NormalModel):
                spec = spec._replace(shrinkage=Intensities(model.shrinkage))
        return spec._replace(n_functions=spec.n_functions and min(spec.n_functions, len(columns)))

    def _test(self, plan: FoldPlan, tests: slice, fits: list[_FoldFit]) -> Iterator[Fold]:
        decisions = [PriorsAndCosts(spec.priors, spec.costs) for spec in self.specs]
        settings = self.job.settings._replace(cv=None, groups=None)  # workers need no splits
        listed = self.by_row is not None
        tester = _Tester(self.counts.classes, decisions, settings, self.whole.n, listed)
        chunks = self.source.map(functools.partial(tester.of_chunk, fits), plan.to_test(tests))
        rows: list[list[Indices]] = [[] for _ in fits]
        tallies: list[list[Subtotal]] = [[] for _ in fits]
        for start, chunk in zip(first_rows(self.counts.chunk_rows).values(), chunks, strict=True):
            for i, (tested, tally) in chunk.items():
                rows[i].append(tested + start if start else tested)
                tallies[i].append(tally)
        for i, fit in enumerate(fits):
            yield Fold(join(rows[i]), subtotal(tallies[i]), fit.absent, fit.errors)


def _training_sets(tests: list[Scatter], others: list[Scatter]) -> Iterator[Scatter]:
    """For each of the test sets, the sum of all the rest. Halving takes n log n merges, not n²."""
    if len(tests) == 1:
        yield merge(others)
        return
    first, second = tests[: len(tests) // 2], tests[len(tests) // 2 :]
    yield from _training_sets(first, [merge(second + others)])
    yield from _training_sets(second, [merge(first + others)])


def _scatters_of_chunk(
    classes: NDArray[Any], pooled: bool, chunk: LabelledRows, parts: ChunkParts
) -> dict[int, Scatter]:
    """Those of the parts that have rows in this chunk, by their numbers."""
    table = (chunk := chunk.to_validate(classes)).table

    def of_rows(rows: Indices) -> Scatter:
        return chunk.weighted_range(rows)[0].scatter(pooled)

    try:
        if (dealt := deal_on_gpu(chunk, parts)) and (found := dealt.scatters(pooled)):
            return found
        rows = parts.rows_in(chunk)
        with engine_of_whole_table(table.n, table.p, table.like):
            sets = list(rows.values())
            each = scatters_by_part(table, *chunk.labels(), len(classes), sets, pooled)
            if each or table.xp is np:
                return dict(zip(rows, each or in_order(of_rows, sets), strict=True))
            pieces = ({i: piece.scatter(pooled)} for i, piece in gathered(chunk, rows))
            return functools.reduce(_merge_each, pieces, {})
    except DiscrimError:  # raise it again, with the whole table's names and row numbers
        chunk.scatter(pooled)
        raise


def _merge_each(these: dict[int, Scatter], those: dict[int, Scatter]) -> dict[int, Scatter]:
    return these | {i: these[i] + s if i in these else s for i, s in those.items()}


class _Tester(NamedTuple):
    classes: NDArray[Any]
    decisions: Sequence[PriorsAndCosts]
    settings: ValidationSettings
    n: int
    lists_rows: bool  # if not, memory must not grow with the rows

    def of_chunk(
        self, fits: list[_FoldFit], chunk: LabelledRows, parts: ChunkParts
    ) -> dict[int, tuple[Indices, Subtotal]]:
        table = (chunk := chunk.to_validate(self.classes)).table
        unlisted = np.empty(0, np.intp)
        if (dealt := deal_on_gpu(chunk, parts)) and (
            found := self._by_kernels(fits, dealt.blocks())
        ):
            return {i: (unlisted, tally) for i, tally in found.items()}
        tests = parts.rows_in(chunk)
        tallies = (self._on_host if table.xp is np else self._on_device)(fits, chunk, tests)
        return {i: (x if self.lists_rows else unlisted, tallies[i]) for i, x in tests.items()}

    def _on_host(self, fits: list[_FoldFit], chunk: LabelledRows, tests: Sets) -> ByFold:
        def test(i: int) -> Subtotal:
            return self._tally(fits[i], chunk, tests[i])

        worth_threads = len(next(iter(tests.values()), ())) * chunk.table.p > 2**17
        with engine_of_whole_table(self.n, chunk.table.p, chunk.table.like):
            results = (in_order if worth_threads else map)(test, list(tests))
            return dict(zip(tests, results, strict=True))

    def _on_device(self, fits: list[_FoldFit], chunk: LabelledRows, tests: Sets) -> ByFold:
        each = gathered(chunk, tests)
        pieces = ((i, self._tally(fits[i], rows, np.arange(rows.table.n))) for i, rows in each)
        return self._by_kernels(fits, listed_blocks(chunk, tests)) or by_fold(pieces)

    def _by_kernels(self, fits: list[_FoldFit], pieces: Iterable[TestBlock]) -> ByFold | None:
        if any(fit.columns is not None or fit.errors for fit in fits):
            return None
        counter = DecisionCounter.of(
            self.decisions, self.settings.with_loss, self.settings.keep_rows
        )
        return tallies_by_kernels([list(fit.rules.values()) for fit in fits], counter, pieces)

    def _tally(self, fit: _FoldFit, chunk: LabelledRows, rows: Indices) -> Subtotal:
        count, k, keep_rows = len(self.decisions), len(self.classes), self.settings.keep_rows
        if len(fit.rules) == count:
            return self._by_rules(fit, chunk, rows)
        labels, found = chunk.labels().take(rows), {}
        if fit.rules:
            found[tuple(fit.rules)] = add_tallies([self._by_rules(fit, chunk, rows)])
        elif not fit.errors:
            found[tuple(range(count))] = by_priors(self.decisions, fit.absent, labels)
        return side_by_side(found, labels, count, k, keep_rows)

    def _by_rules(self, fit: _FoldFit, chunk: LabelledRows, rows: Indices) -> Subtotal:
        if fit.columns is None:
            test, places = chunk.weighted_range(rows)
        else:
            test, places = chunk.subset(rows, fit.columns), None
        rules, table, labels = list(fit.rules.values()), test.table, test.labels()
        counter = DecisionCounter.of(rules, self.settings.with_loss, self.settings.keep_rows)
        score = scorer(rules, single=table.dtype == table.xp.float32)

        def block(rows: slice) -> Subtotal:
            return tally_block(counter, score(table.span(rows, table.dtype)), labels.take(rows))

        tally = subtotal(map(block, table.spans(len(rules) * len(self.classes))))
        return tally if places is None else only_rows(tally, places)
