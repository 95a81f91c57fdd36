"""Folds of LDA and QDA, alone or after a stepwise search, from one scatter for each fold.

A training scatter is merged from the other folds. It is never the total less a fold, as one outlier
in that fold would cancel every digit.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, cast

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
from ...rows.class_means import ClassSizes
from ...rows.design import Design
from ...rows.indicator_table import IndicatorTable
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
    if not are_functions_of_a_scatter(job, job.pipelines):
        return None
    if job.bare_models and is_quicker_by_refits(job):
        return None
    source, settings = job.source, job.settings
    if settings.is_leave_one_out:
        source = InMemory(source.gathered())
        if leaves_copies_in_training(job, source.in_memory.sizes()):
            return None
    on_gpu = source.in_memory is not None and cuda_kernel("reduce", source.in_memory.table.data)
    on_host = source.in_memory is not None and not on_gpu  # where lists of rows are quickest
    by_row = on_host or settings.keep_rows or not settings.are_stratified_folds
    return MergedFolds(job, source, source.label_counts(by_row)).results()._replace(source=source)


def leaves_copies_in_training(job: Job, sizes: ClassSizes) -> bool:
    """For leave-one-out: whether a row with a whole weight leaves the rest of it behind."""
    return job.takes_one_copy(sizes) and bool((sizes.weights > sizes.rows).any())


def are_functions_of_a_scatter(job: Job, pipelines: list[list[Any]]) -> bool:
    """Any stepwise search must be the same for all candidates, and must need no rows."""
    if not are_plain_normal_rules(job) or pipelines[0][-1].decision == "nearest":
        return False
    return all(len(steps) == 1 for steps in pipelines) or all(
        len(steps) == 2
        and type(steps[0]) is Stepwise
        and steps[0].criterion != "loo_error"
        and steps[0].missing == steps[1].missing == "raise"
        and repr(vars(steps[0])) == repr(vars(pipelines[0][0]))
        for steps in pipelines
    )


class FoldFit(NamedTuple):
    """The candidates, fitted to one training set."""

    absent: Flags
    columns: Indices | None  # those selected, or None for all
    rules: dict[int, Rule]
    errors: dict[int, DiscrimError]
    design: Design | None = None  # if the training set has its own preparation


class MergedFolds:
    def __init__(self, job: Job, source: Source, counts: LabelCounts) -> None:
        self.job, self.source, self.counts, self.by_row = job, source, counts, counts.by_row()
        self.pooled = all(steps[-1].record.pooled for steps in job.pipelines)
        self.search = next((step for step in job.pipelines[0] if type(step) is Stepwise), None)

    @property
    def width(self) -> int:
        return self.counts.columns.width

    def results(self) -> FoldResults:
        plans = plans_for(self.job, self.counts, self.by_row)
        rounds = [self.job.collected(self.of_round(plan), plan.n_tests) for plan in plans]
        return FoldResults(rounds, self.labels)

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
        if self.job.bare_models:
            rules_for(specs[:1], self.whole.scatter, self.whole.names)  # for its warnings
        return specs

    def of_round(self, plan: FoldPlan) -> Iterator[Fold]:
        p = self.width
        matrix_bytes = 8 * p * p * (1 if self.pooled else len(self.counts.classes))
        rule_bytes = 2 * matrix_bytes * len(self.job.candidates)
        for batch in blocks(slice(0, plan.n_tests), max(_MOST_BYTES // matrix_bytes, 2)):
            fits = map(self.fit, range(plan.n_tests)[batch], self._training_scatters(plan, batch))
            for tests in blocks(batch, _MOST_BYTES // rule_bytes):
                yield from self._test(plan, tests, list(islice(fits, tests.stop - tests.start)))

    def _training_scatters(self, plan: FoldPlan, tests: slice) -> Iterator[Scatter]:
        work = functools.partial(_scatters_of_chunk, self.counts.classes, self.pooled)
        each = self.source.reduce(work, merge_each, plan.to_reduce(tests))
        scatters = [each[i] for i in sorted(each)]
        if plan.training is not None:
            return iter(scatters)
        if self.source.known_summary is None:
            self.source.known_summary = self.counts.with_scatter(merge(scatters))
        count = tests.stop - tests.start
        return training_sets(scatters[:count], scatters[count:], merge)

    def fit(self, test: int, s: Scatter) -> FoldFit:
        """From the training scatter of the test set with this number."""
        return self.fit_to(s, self.whole)

    def fit_to(self, s: Scatter, whole: DataSummary) -> FoldFit:
        """`whole` is the summary of all the rows, on the same columns."""
        specs, names, absent, columns = self.specs, whole.names, ~to_host(s.present), None
        with quietly():
            if self.search is not None:
                training = whole._replace(scatter=s)
                found = attempt(SelectionFit.from_summary, vars(self.search), training)
                if isinstance(found, DiscrimError):
                    return self.failed(s, found)
                if not len(columns := np.array(found.used_columns(), np.intp)):
                    return FoldFit(absent, columns, {}, {})
                s, names = s.with_columns(columns), names.of_columns(columns)
            if not self.job.bare_models:
                kept = np.arange(s.n_columns) if columns is None else columns
                specs = [self._on_columns(spec, whole.scatter, kept) for spec in specs]
            return FoldFit(absent, columns, *rules_for(specs, s, names))

    def failed(self, s: Scatter, error: DiscrimError) -> FoldFit:
        return FoldFit(~to_host(s.present), None, {}, dict.fromkeys(range(len(self.specs)), error))

    def holds_intensity(self, spec: RuleSpec) -> bool:
        return self.job.settings.is_leave_one_out and isinstance(spec.shrinkage, str)

    def _on_columns(self, spec: RuleSpec, whole: Scatter, columns: Indices) -> RuleSpec:
        if self.holds_intensity(spec):
            model = attempt(normal_model, whole.with_columns(columns), spec)
            if isinstance(model, NormalModel):
                spec = spec._replace(shrinkage=Intensities(model.shrinkage))
        return spec._replace(n_functions=spec.n_functions and min(spec.n_functions, len(columns)))

    def _test(self, plan: FoldPlan, tests: slice, fits: list[FoldFit]) -> Iterator[Fold]:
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


def training_sets[T](tests: list[T], others: list[T], merge: Callable[[list[T]], T]) -> Iterator[T]:
    """For each of the test sets, the sum of all the rest. Halving takes n log n merges, not n²."""
    if len(tests) == 1:
        yield merge(others)
        return
    first, second = tests[: len(tests) // 2], tests[len(tests) // 2 :]
    yield from training_sets(first, [merge(second + others)], merge)
    yield from training_sets(second, [merge(first + others)], merge)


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
            return functools.reduce(merge_each, pieces, {})
    except DiscrimError:  # raise it again, with the whole table's names and row numbers
        chunk.scatter(pooled)
        raise


def merge_each(these: dict[int, Any], those: dict[int, Any]) -> dict[int, Any]:
    return these | {i: these[i] + s if i in these else s for i, s in those.items()}


class _Tester(NamedTuple):
    classes: NDArray[Any]
    decisions: Sequence[PriorsAndCosts]
    settings: ValidationSettings
    n: int
    lists_rows: bool  # if not, memory must not grow with the rows

    def of_chunk(
        self, fits: list[FoldFit], chunk: LabelledRows, parts: ChunkParts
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

    def _on_host(self, fits: list[FoldFit], chunk: LabelledRows, tests: Sets) -> ByFold:
        def test(i: int) -> Subtotal:
            return self._tally(fits[i], chunk, tests[i])

        worth_threads = len(next(iter(tests.values()), ())) * chunk.table.p > 2**17
        with engine_of_whole_table(self.n, chunk.table.p, chunk.table.like):
            results = (in_order if worth_threads else map)(test, list(tests))
            return dict(zip(tests, results, strict=True))

    def _on_device(self, fits: list[FoldFit], chunk: LabelledRows, tests: Sets) -> ByFold:
        each = gathered(chunk, tests)
        pieces = ((i, self._tally(fits[i], rows, np.arange(rows.table.n))) for i, rows in each)
        return self._by_kernels(fits, listed_blocks(chunk, tests)) or by_fold(pieces)

    def _by_kernels(self, fits: list[FoldFit], pieces: Iterable[TestBlock]) -> ByFold | None:
        if any(fit.columns is not None or fit.errors for fit in fits):
            return None
        counter = DecisionCounter.of(
            self.decisions, self.settings.with_loss, self.settings.keep_rows
        )
        return tallies_by_kernels([list(fit.rules.values()) for fit in fits], counter, pieces)

    def _tally(self, fit: FoldFit, chunk: LabelledRows, rows: Indices) -> Subtotal:
        count, k, keep_rows = len(self.decisions), len(self.classes), self.settings.keep_rows
        if len(fit.rules) == count:
            return self._by_rules(fit, chunk, rows)
        labels, found = chunk.labels().take(rows), {}
        if fit.rules:
            found[tuple(fit.rules)] = add_tallies([self._by_rules(fit, chunk, rows)])
        elif not fit.errors:
            found[tuple(range(count))] = by_priors(self.decisions, fit.absent, labels)
        return side_by_side(found, labels, count, k, keep_rows)

    def _by_rules(self, fit: FoldFit, chunk: LabelledRows, rows: Indices) -> Subtotal:
        if fit.design is not None:
            chunk = chunk._replace(table=cast(IndicatorTable, chunk.table).with_design(fit.design))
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
