"""Validation of LDA and QDA, alone or after a stepwise search, with no refit from the rows."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...data.inputs import source_of
from ...data.labelled import LabelledRows
from ...data.sources import DataSummary, InMemory, Source, survey
from ...estimators.base import Discriminant
from ...estimators.stepwise import Stepwise
from ...rows.sums import Scatter
from ...runtime.arrays import to_host
from ...runtime.errors import Names
from ...runtime.progress import progress
from ..results import FoldResults, Settings, held_recipe, sizes_tested, trial_of
from ..splits import Round
from .candidates import rules_for
from .closed_form import LeaveOneOut
from .folds import Fold, FoldJudge, FoldScatters
from .streamed_folds import LabelCounts, are_stratified_folds, labels_by_row, plans, streamed_round


def scatters_suffice(pipelines: Sequence[Sequence[Any]]) -> bool:
    """Our rule alone, or after one and the same stepwise search that needs no rows."""
    *head, final = pipelines[0]
    if final._by_distance_alone() or any(len(steps) != len(head) + 1 for steps in pipelines):
        return False
    return not head or all(
        len(steps) == 2
        and type(steps[0]) is Stepwise
        and steps[0].criterion != "loo_error"
        and steps[0].missing == final.missing == "raise"
        and repr(steps[0].get_params()) == repr(head[0].get_params())
        for steps in pipelines
    )


def in_closed_form(
    models: Sequence[Discriminant], X: Any, y: Any, weights: Any, settings: Settings
) -> FoldResults:
    source = source_of(X, y, weights, models[0]._missing_policy())
    noted = settings.keep_rows and not isinstance(source, InMemory)
    note = functools.partial(LabelCounts.of, True) if noted else None
    found = survey(source, all(model._pooled for model in models), note)
    found = found._replace(one_copy=found.one_copy and not settings.whole_rows)
    specs, s = [model._spec() for model in models], found.scatter
    rules, errors = rules_for(specs, s, found.names)
    if not rules:
        raise errors[0]
    first = next(spec for i, spec in enumerate(specs) if i not in errors)
    specs = [first if i in errors else spec for i, spec in enumerate(specs)]
    validation = LeaveOneOut(found, specs, rules, models[0]._by_distance_alone())
    tally = validation.tally(source, settings.with_loss, settings.keep_rows)
    sizes, rows = to_host(s.weights), to_host(s.rows)
    alone = (rows == 1) & ((sizes == 1) | (not found.one_copy))
    fold = Fold(np.arange(found.n if settings.keep_rows else 0), tally, alone, errors)
    labels = source.data.labels() if isinstance(source, InMemory) else None
    labels = labels_by_row(found) if noted else labels
    return FoldResults([[fold]], found.names, found.classes, s, to_host(s.sizes), labels, found)


def from_scatters(
    pipelines: Sequence[Sequence[Any]],
    data: LabelledRows,
    splits: Iterator[Round],
    settings: Settings,
) -> FoldResults:
    results, counter = [], None
    for round_ in splits:
        scatters = FoldScatters(data, round_, pooled=all(s[-1]._pooled for s in pipelines))
        if counter is None:
            whole = DataSummary.of(data, scatters.whole())
            counter = _judge(pipelines, whole, settings)
        results.append(list(progress(counter.round(scatters), "folds", len(round_.tests))))
    return trial_of(results, data, whole.scatter, whole)


def from_stream(
    pipelines: Sequence[Sequence[Any]], source: Source, settings: Settings
) -> FoldResults:
    partition = are_stratified_folds(settings.cv, settings.groups)
    by_row = settings.keep_rows or not partition
    pooled = all(steps[-1]._pooled for steps in pipelines)
    found = survey(source, pooled, functools.partial(LabelCounts.of, by_row))
    counter, s = _judge(pipelines, found, settings), found.scatter
    each = plans(found, settings.cv, settings.groups, settings.seed)
    results = [streamed_round(source, found, counter, plan) for plan in each]
    if not by_row:
        return FoldResults(results, found.names, found.classes, s, to_host(s.sizes), None, found)
    labels = labels_by_row(found)
    size = sizes_tested(results, *labels, len(found.classes))
    return FoldResults(results, found.names, found.classes, s, size, labels, found)


def _judge(pipelines: Sequence[Sequence[Any]], whole: DataSummary, settings: Settings) -> FoldJudge:
    s, names = whole.scatter, whole.names
    specs = [held_recipe(steps[-1], s, names) for steps in pipelines]
    select = functools.partial(_selected, pipelines[0][0], names) if pipelines[0][1:] else None
    if select is None:
        rules_for(specs[:1], s, names)  # for its warnings, given once
    return FoldJudge(names, specs, select, settings.with_loss, settings.keep_rows)


def _selected(search: Stepwise, names: Names, s: Scatter) -> Sequence[int]:
    return search._search(s, names).selected
