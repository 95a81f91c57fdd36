"""Folds of `Prepare` before LDA or QDA, and perhaps a stepwise search, from merged scatters.

One pass counts each fold, which gives every training set's preparation. Their outputs are all
linear in one set of base columns: each number with a fixed fill, its gaps, and each level that some
training set keeps. A second pass gives each fold's scatter of those columns.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data.columns import Columns
from ...data.labelled import LabelledRows
from ...data.sources import Changed, Source
from ...data.summary import LabelCounts
from ...estimators.prepare import Prepare
from ...fitted.prepare import PrepareFit, RawData, design_of
from ...normal.wide import is_wide
from ...preprocessing.gaps import PARTS, Filling
from ...preprocessing.levels import NEW, Levels
from ...preprocessing.raw_counts import RawCounts, total
from ...rows.design import Design
from ...rows.indicator_table import IndicatorTable
from ...rows.summation import class_sizes
from ...rows.sums import Scatter
from ...runtime.arrays import Flags, Floats
from ...runtime.errors import DiscrimError, quietly
from ...runtime.parallel import in_order
from ..job import Fold, FoldResults, Job, attempt
from .fold_plans import ChunkParts, FoldPlan
from .merged_scatters import (
    FoldFit,
    MergedFolds,
    are_functions_of_a_scatter,
    leaves_copies_in_training,
    merge_each,
    training_sets,
)


def by_prepared_scatters(job: Job) -> FoldResults | None:
    firsts, settings = [steps[0] for steps in job.pipelines], job.settings
    if any(type(x) is not Prepare or repr(vars(x)) != repr(vars(firsts[0])) for x in firsts):
        return None
    if not are_functions_of_a_scatter(job, [steps[1:] for steps in job.pipelines]):
        return None
    data = RawData.of(vars(firsts[0]), job.X, job.y, job.weights)
    source = data.source(data.reader, job.pipelines[0][-1].missing)
    if (in_memory := source.in_memory is not None) and _is_wide(source.gathered(), job):
        return None
    counts = source.label_counts(
        in_memory or settings.keep_rows or not settings.are_stratified_folds
    )
    folds = _PreparedFolds(job, source, counts, data)
    sizes = (
        class_sizes(*folds.by_row, len(counts.classes))
        if folds.by_row and settings.is_leave_one_out
        else None
    )
    if sizes is not None and leaves_copies_in_training(job, sizes):
        return None
    return folds.results()


def _is_wide(data: LabelledRows, job: Job) -> bool:
    """Refitting a wide table takes O(n² p), and a scatter O(p³)."""
    return all(is_wide(data.table, 2, steps[-1].shrinkage) for steps in job.pipelines)


class _Learned(NamedTuple):
    """The preparation of one training set."""

    fitted: PrepareFit
    constant: Flags  # which columns of numbers have one value there


class _PreparedFolds(MergedFolds):
    def __init__(self, job: Job, raw: Source, counts: LabelCounts, data: RawData) -> None:
        super().__init__(job, raw, counts)
        self.raw, self.data, self.settings = raw, data, vars(job.pipelines[0][0])

    @property
    def width(self) -> int:
        return len(self.base.design.outputs)

    def of_round(self, plan: FoldPlan) -> Iterator[Fold]:
        work = functools.partial(_counts_of_chunk, self.counts.classes)
        each = self.raw.reduce(work, merge_each, plan.to_reduce(slice(0, plan.n_tests)))
        parts = [each[i] for i in sorted(each)]
        training = training_sets(parts[: plan.n_tests], parts[plan.n_tests :], total)
        with quietly():
            self.learned = [attempt(self._learn, x) for x in (parts if plan.training else training)]
        if not (fits := [x.fitted for x in self.learned if isinstance(x, _Learned)]):
            raise DiscrimError(f"In a training fold: {self.learned[0]}")
        self.base = _Base(self.data, fits)
        self.source = Changed(self.raw, self.base.table)
        vars(self).pop("whole", None)  # that of the last round was on other base columns
        return super().of_round(plan)

    def _learn(self, counts: RawCounts) -> _Learned:
        fitted = PrepareFit.from_counts(self.settings, self.data, counts)
        return _Learned(fitted, counts.numbers.lowest == counts.numbers.highest)

    def fit(self, test: int, s: Scatter) -> FoldFit:
        if isinstance(learned := self.learned[test], DiscrimError):
            return self.failed(s, learned)
        design, names = self.base.design_for(learned.fitted), learned.fitted.names
        dense = self.base.to_dense(design, learned.constant)
        whole = self.whole._replace(columns=Columns(len(names), names))
        if any(map(self.holds_intensity, self.specs)):
            exact = self.base.to_dense(design, np.zeros_like(learned.constant))
            whole = whole._replace(scatter=design.scatter(whole.scatter, exact))
        return self.fit_to(design.scatter(s, dense), whole)._replace(design=design)


def _counts_of_chunk(
    classes: NDArray[Any], chunk: LabelledRows, parts: ChunkParts
) -> dict[int, RawCounts]:
    rows = parts.rows_in(chunk := chunk.with_classes(classes))
    each = in_order if chunk.table.n > 2**12 * len(rows) else map
    return dict(zip(rows, each(functools.partial(RawCounts.of, chunk), rows.values()), strict=True))


class _Base:
    """The base columns of some fits: the dense ones, and then one for each level."""

    def __init__(self, data: RawData, fits: Sequence[PrepareFit]) -> None:
        self.numeric, self.categorical = data.reader.numeric, data.reader.categorical
        each = list(fits[0].each)
        for j in self.numeric:
            each[j] = _base_filling([fit.each[j] for fit in fits])
        for j in self.categorical:
            each[j] = _base_levels([fit.each[j] for fit in fits])
        self._fitted = replace(fits[0], each=each)
        self.design = replace(self._fitted.design, outputs=np.sort(self._fitted.design.outputs))

    def table(self, raw: Any) -> IndicatorTable:
        return self._fitted.table(raw).with_design(self.design)

    def design_for(self, fit: PrepareFit) -> Design:
        """The fit's outputs, from the base levels."""

        def lookup(base: Any, own: Any) -> Floats:
            places = np.append(own.places(base.categories, {}), NEW)
            return np.asarray(own.numbers()[own.levels_at(places)])

        lookups = [lookup(self._fitted.each[j], fit.each[j]) for j in self.categorical]
        return replace(design_of(fit.each, self.numeric, self.categorical), lookups=lookups)

    def to_dense(self, design: Design, constant: Flags) -> Floats:
        """The matrix from the dense base columns to those of a design.

        A column with another fill is the base column plus a multiple of its gaps. One that is
        `constant` is made 0, as that sum would leave it some rounding errors for a spread.
        """
        m, shifts = len(design.fills), design.fills - self.design.fills
        every = np.block([[np.eye(m), np.zeros((m, m))], [np.diag(shifts), np.eye(m)]])
        every[:, np.flatnonzero(constant)] = 0
        return every[np.ix_(self.design.outputs[self.design.dense], design.outputs[design.dense])]


def _base_filling(fillings: Sequence[Any]) -> Filling:
    """The fill nearest to zero is that of a training set without the outlier, if there is one."""
    mean = min((x.mean for x in fillings if x.parts), key=abs, default=0.0)
    return Filling(mean, 0.0, list(PARTS if any(x.gap_share for x in fillings) else PARTS[:1]))


def _base_levels(each: Sequence[Any]) -> Levels:
    categories = sorted({category for levels in each for category in levels.categories})
    count = len(categories) + 2  # with a rare one that is not listed, no category seems new
    return Levels(categories, np.ones(count), list(range(count)), each[0].is_text, [], n_rare=1)
