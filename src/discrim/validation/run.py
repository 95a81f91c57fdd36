"""Several estimators through the same splits, by the quickest road that equals refitting."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut as LeaveOneOutSplitter

from ..data.frames import read_table
from ..data.inputs import is_streamed, source_of
from ..data.labelled import LabelledRows
from ..data.sources import are_whole
from ..estimators.base import Discriminant
from ..estimators.coder import Coder
from ..estimators.nonparametric import Nonparametric
from ..normal.estimates import Intensities
from ..normal.wide import is_wide
from ..rows.summation import sizes_for_tests
from ..runtime.arrays import is_foreign, to_host
from ..runtime.errors import DiscrimError, listing, quietly, warn
from ..runtime.progress import progress
from .copies import Copies, find_copies
from .results import (
    FoldResults,
    Settings,
    class_sizes,
    held_recipe,
    rounds_for,
    sizes_tested,
    trial_of,
)
from .splits import Round
from .strategies.by_scatters import from_scatters, from_stream, in_closed_form, scatters_suffice
from .strategies.folds import Fold
from .strategies.refits import Refitter, in_memory, inner_steps, labels_for, rows_of, steps_of
from .strategies.shared_search import SharedSearch


def run_trial(
    estimators: Sequence[Any], X: Any, y: Any, weights: Any, settings: Settings
) -> FoldResults:
    """Where the rule keeps its rows and we draw the splits, copies of a row stay together."""
    copies, drawn = settings.copies, is_leave_one_out(settings.cv) or isinstance(settings.cv, Real)
    keeps_rows = any(isinstance(inner_steps(each)[-1], Nonparametric) for each in estimators)
    if copies is None and keeps_rows and drawn and settings.groups is None:
        X, y, weights = in_memory(estimators[0], X, y, weights)
        copies = _copies_in(estimators[0], X, y, weights)
    if copies is None:
        return _run(estimators, X, y, weights, settings)
    return _run_on_cases(estimators, X, labels_for(estimators[0], X, y, weights), copies, settings)


def is_leave_one_out(cv: Any) -> bool:
    return isinstance(cv, LeaveOneOutSplitter) or (isinstance(cv, str) and cv == "loo")


def _copies_in(estimator: Any, X: Any, y: Any, weights: Any) -> Copies | None:
    data, first = labels_for(estimator, X, y, weights), inner_steps(estimator)[0]
    if isinstance(first, Coder):
        with quietly():
            X = clone(first).fit_transform(X, y)
    try:
        table = read_table(X, "drop")
    except (DiscrimError, TypeError):  # only a step of another library can read it
        return None
    return find_copies(data._replace(table=table))


def _run_on_cases(
    estimators: Sequence[Any], X: Any, data: LabelledRows, copies: Copies, settings: Settings
) -> FoldResults:
    """Each case is one row, with the weight of all its copies."""
    codes, settings = data.codes[copies.firsts], settings._replace(whole_rows=True)
    X, y = rows_of(X, copies.firsts), data.classes[codes]
    trial = _run(estimators, X, y, copies.weights, settings)
    labels = codes, copies.weights, len(data.classes)
    if is_leave_one_out(settings.cv):  # it tests every row, and may not list them
        tested = sizes_for_tests(*labels, sampled=True)
    else:
        tested = sizes_tested(trial.rounds, *labels, sampled=True)
    return trial._replace(tested=tested, labels=data.labels(), whole=None, copies=copies)


def _run(
    estimators: Sequence[Any], X: Any, y: Any, weights: Any, settings: Settings
) -> FoldResults:
    pipelines = [steps_of(estimator) for estimator in estimators]
    one_by_one = is_leave_one_out(settings.cv)
    if one_by_one and settings.groups is not None:
        raise DiscrimError("Leave-one-out ignores groups: use cv=LeaveOneGroupOut() instead.")
    ours = all(isinstance(s[-1], Discriminant) and not s[-1].robust for s in pipelines)
    ours = ours and not _quicker_by_refits(pipelines, X, y, one_by_one)
    alike = ours and len({(s[-1].missing, s[-1].decision) for s in pipelines}) == 1
    one_copy = one_by_one and weights is not None and not settings.whole_rows
    merged = alike and scatters_suffice(pipelines) and not one_copy
    if one_by_one and alike and all(len(steps) == 1 for steps in pipelines):
        trial = in_closed_form([steps[0] for steps in pipelines], X, y, weights, settings)
    elif all(len(s) == 1 and isinstance(s[0], Nonparametric) for s in pipelines):
        trial = _by_search([steps[0] for steps in pipelines], X, y, weights, settings, one_by_one)
    elif merged and is_streamed(X, y) and not one_by_one:
        source = source_of(X, y, weights, pipelines[0][0]._missing_policy())
        trial = from_stream(pipelines, source, settings)
    elif merged:
        data = source_of(X, y, weights, pipelines[0][0]._missing_policy()).gathered()
        X = data.table if is_streamed(X, y) else X
        trial = from_scatters(pipelines, data, rounds_for(X, data, settings, one_by_one), settings)
    else:
        X, y, weights = in_memory(estimators[0], X, y, weights)
        data = labels_for(estimators[0], X, y, weights)
        splits = rounds_for(X, data, settings, one_by_one)
        if one_by_one:
            estimators = [_with_intensity_held(each, X, y, weights) for each in estimators]
        trial = _by_refits(estimators, X, data, settings.groups, splits, one_copy)
    failed = [fold.errors[0] for fold in trial.folds if len(fold.errors) == len(estimators)]
    if len(failed) > (len(trial.folds) - 1 if one_by_one or settings.lenient else 0):
        raise DiscrimError(f"In a training fold: {failed[0]}", failed[0].status)
    _comment(trial)
    return trial


def _quicker_by_refits(
    pipelines: Sequence[Sequence[Any]], X: Any, y: Any, one_by_one: bool
) -> bool:
    """A wide table is fitted in O(n² p), and its scatter is factored in O(p³)."""
    if is_streamed(X, y) or is_foreign(X) or any(len(steps) > 1 for steps in pipelines):
        return False
    table = pipelines[0][0]._read(X)
    wide = all(is_wide(table, 2, steps[0].shrinkage) for steps in pipelines)
    return wide and (not one_by_one or table.p**2 > 2 * len(pipelines) * table.n**3)


def _with_intensity_held(estimator: Any, X: Any, y: Any, weights: Any) -> Any:
    """As the closed form holds it."""
    if not isinstance(estimator, Discriminant) or not isinstance(estimator.shrinkage, str):
        return estimator
    each = to_host(clone(estimator).fit(X, y, weights).rule_.model.shrinkage)
    return clone(estimator).set_params(shrinkage=Intensities(each))


def _by_search(
    models: Sequence[Nonparametric],
    X: Any,
    y: Any,
    weights: Any,
    settings: Settings,
    one_by_one: bool,
) -> FoldResults:
    data = source_of(X, y, weights, models[0]._missing_policy()).gathered()
    data.table.refuse_bad_cell(None if data.weights is None else data.weights > 0)
    n, sizes = data.table.n, class_sizes(data)
    specs = [held_recipe(model, sizes, data.names) for model in models]
    search = SharedSearch(models, specs, data, settings)
    if one_by_one:
        fold = search.leave_one_out()
        if len(fold.errors) == len(models):
            raise fold.errors[0]
        return trial_of([[fold]], data, sizes, None)
    results = [
        [search.fold(each.training_rows(test, n), test) for test in progress(each.tests, "folds")]
        for each in rounds_for(data.table if is_streamed(X, y) else X, data, settings, False)
    ]
    return trial_of(results, data, sizes, None)


def _by_refits(
    estimators: Sequence[Any],
    X: Any,
    data: LabelledRows,
    groups: Any,
    splits: Iterator[Round],
    one_copy: bool,
) -> FoldResults:
    n, weights, sizes = data.table.n, data.weights, class_sizes(data)
    refitter = Refitter(
        X, data, groups, estimators, [held_recipe(e, sizes, data.names) for e in estimators]
    )
    one_copy = one_copy and weights is not None and are_whole(weights)

    def fold(round_: Round, test: NDArray[Any]) -> Fold:
        if one_copy:
            return refitter.fold(np.arange(n), test, weights - 1.0 * (np.arange(n) == test[0]))
        return refitter.fold(round_.training_rows(test, n), test)

    results = [[fold(each, test) for test in progress(each.tests, "refits")] for each in splits]
    return trial_of(results, data, sizes, None)


def _comment(trial: FoldResults) -> None:
    folds = [fold for fold in trial.folds if fold.absent.any()]
    lost = np.any([fold.absent & fold.tally.confusion[0].any(axis=1) for fold in folds], axis=0)
    if lost.any():
        classes = listing(trial.names.of_class(int(code)) for code in np.flatnonzero(lost))
        warn(
            f"A training fold has no rows of {classes}. That fold gives it a posterior of 0, "
            "so its test rows count as errors."
        )
