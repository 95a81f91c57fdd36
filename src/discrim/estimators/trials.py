"""Several estimators through the same splits, by the quickest road that equals refitting."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut as LeaveOneOutSplitter

from ..core.backend import is_foreign, to_numpy
from ..core.covariance import Intensities, sample_size
from ..core.decision import class_priors, cost_matrix
from ..core.estimation import Recipe
from ..core.model import require_classes
from ..core.progress import progress
from ..core.reduction import scatter
from ..core.scatter import Scatter
from ..core.status import Checks, DiscrimError, Names, listing, warn
from ..core.table import Table
from ..core.wide import is_wide
from ..data.frames import NamedColumns
from ..data.labelled import Labelled
from ..data.sources import InMemory, Source, Survey, are_whole, survey
from ..data.streams import is_streamed, source_of
from ..validation.assessment import size_of
from ..validation.candidates import rules_for
from ..validation.folds import Fold, FoldJudge, FoldScatters
from ..validation.leave_one_out import LeaveOneOut
from ..validation.splits import Round, rounds
from ..validation.streamed_folds import (
    Census,
    are_stratified_folds,
    labels_by_row,
    plans,
    streamed_round,
)
from .base import Discriminant
from .classifier import Classifier
from .nonparametric import Nonparametric
from .refits import Refitter, fit_steps, in_memory, inner_steps, labels_for, steps_of
from .shared_search import SharedSearch
from .stepwise import Stepwise


class Trial(NamedTuple):
    """The folds' results, round by round, and what is needed to measure them."""

    rounds: list[list[Fold]]
    names: Names
    classes: NDArray[Any]
    sizes: Scatter  # for the classes' weights alone
    size: float
    labels: tuple[NDArray[Any], NDArray[Any] | None] | None  # each row's code and weight, if kept
    whole: Survey | None  # of all the rows, where the folds came from scatters

    @property
    def folds(self) -> list[Fold]:
        return [fold for folds in self.rounds for fold in folds]

    def fit(self, estimator: Any, X: Any, y: Any, weights: Any) -> Any:
        """Fit one of the estimators to all the rows: from their scatter, if that is at hand."""
        if self.whole is not None and isinstance(estimator, Discriminant):
            return estimator._adopt_survey(self.whole)
        return fit_steps(estimator, X, y, weights)

    def standards(self, estimator: Any) -> dict[str, Any]:
        """The priors and costs by which to weigh an estimator's errors."""
        recipe = _held(estimator, self.sizes, self.names)
        return {"priors": recipe.priors, "costs": recipe.costs}


class Settings(NamedTuple):
    cv: Any
    groups: Any = None
    seed: Any = 0
    with_loss: bool = True
    keep_rows: bool = True
    lenient: bool = False  # a fold with no fit flags its rows, as in leave-one-out


def run_trial(estimators: Sequence[Any], X: Any, y: Any, weights: Any, settings: Settings) -> Trial:
    pipelines = [steps_of(estimator) for estimator in estimators]
    one_by_one = isinstance(settings.cv, LeaveOneOutSplitter) or (
        isinstance(settings.cv, str) and settings.cv == "loo"
    )
    if one_by_one and settings.groups is not None:
        raise DiscrimError("Leave-one-out ignores groups: use cv=LeaveOneGroupOut() instead.")
    ours = all(isinstance(s[-1], Discriminant) and not s[-1].robust for s in pipelines)
    ours = ours and not _quicker_by_refits(pipelines, X, y, one_by_one)
    alike = ours and len({(s[-1].missing, s[-1].decision) for s in pipelines}) == 1
    merged = alike and _scatters_suffice(pipelines) and not (one_by_one and weights is not None)
    if one_by_one and alike and all(len(steps) == 1 for steps in pipelines):
        trial = _in_closed_form([steps[0] for steps in pipelines], X, y, weights, settings)
    elif all(len(s) == 1 and isinstance(s[0], Nonparametric) for s in pipelines):
        trial = _by_search([steps[0] for steps in pipelines], X, y, weights, settings, one_by_one)
    elif merged and is_streamed(X, y) and not one_by_one:
        source = source_of(X, y, weights, pipelines[0][0]._missing_policy())
        trial = _from_stream(pipelines, source, settings)
    elif merged:
        data = source_of(X, y, weights, pipelines[0][0]._missing_policy()).gathered()
        X = data.table if is_streamed(X, y) else X
        trial = _from_scatters(pipelines, data, _rounds(X, data, settings, one_by_one), settings)
    else:
        X, y, weights = in_memory(estimators[0], X, y, weights)
        data = labels_for(estimators[0], X, y, weights)
        splits = _rounds(X, data, settings, one_by_one)
        if one_by_one:
            estimators = [_with_intensity_held(each, X, y, weights) for each in estimators]
        trial = _by_refits(estimators, X, data, settings.groups, splits, one_by_one)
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


def _scatters_suffice(pipelines: Sequence[Sequence[Any]]) -> bool:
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


def _rounds(X: Any, data: Labelled, settings: Settings, one_by_one: bool) -> Iterator[Round]:
    if one_by_one:
        return iter([Round(list(np.arange(data.table.n)[:, None]))])
    X = np.empty((data.table.n, 0)) if isinstance(X, Table | NamedColumns) else X
    return rounds(settings.cv, X, data.codes, settings.groups, settings.seed)


def _held(estimator: Any, sizes: Scatter, names: Names) -> Recipe:
    """The estimator's recipe, with priors and costs as they are for the whole sample."""
    final = inner_steps(estimator)[-1]
    recipe = (
        Recipe(False, final.priors, final.costs) if isinstance(final, Classifier) else Recipe(False)
    )
    recipe = final._recipe() if isinstance(final, Discriminant) else recipe
    checks = Checks(sizes.status)
    require_classes(sizes, names, checks)
    costs = cost_matrix(recipe.costs, sizes, names, checks)
    priors = to_numpy(class_priors(recipe.priors, sizes, names, checks))
    return recipe._replace(priors=priors, costs=None if costs is None else to_numpy(costs))


def _in_closed_form(
    models: Sequence[Discriminant], X: Any, y: Any, weights: Any, settings: Settings
) -> Trial:
    source = source_of(X, y, weights, models[0]._missing_policy())
    noted = settings.keep_rows and not isinstance(source, InMemory)
    note = functools.partial(Census.of, True) if noted else None
    found = survey(source, all(model._pooled for model in models), note)
    recipes, s = [model._recipe() for model in models], found.scatter
    rules, errors = rules_for(recipes, s, found.names)
    if not rules:
        raise errors[0]
    first = next(recipe for i, recipe in enumerate(recipes) if i not in errors)
    recipes = [first if i in errors else recipe for i, recipe in enumerate(recipes)]
    validation = LeaveOneOut(found, recipes, rules, models[0]._by_distance_alone())
    tally = validation.tally(source, settings.with_loss, settings.keep_rows)
    sizes, rows = to_numpy(s.weights), to_numpy(s.rows)
    alone = (rows == 1) & ((sizes == 1) | (not found.one_copy))
    fold = Fold(np.arange(found.n if settings.keep_rows else 0), tally, alone, errors)
    size = float(sample_size(sizes.sum(), rows.sum()))
    labels = source.data.labels() if isinstance(source, InMemory) else None
    labels = labels_by_row(found) if noted else labels
    return Trial([[fold]], found.names, found.classes, s, size, labels, found)


def _judge(pipelines: Sequence[Sequence[Any]], whole: Survey, settings: Settings) -> FoldJudge:
    s, names = whole.scatter, whole.names
    recipes = [_held(steps[-1], s, names) for steps in pipelines]
    select = functools.partial(_selected, pipelines[0][0], names) if pipelines[0][1:] else None
    if select is None:
        rules_for(recipes[:1], s, names)  # for its warnings, given once
    return FoldJudge(names, recipes, select, settings.with_loss, settings.keep_rows)


def _selected(search: Stepwise, names: Names, s: Scatter) -> Sequence[int]:
    return search._search(s, names).selected


def _from_scatters(
    pipelines: Sequence[Sequence[Any]], data: Labelled, splits: Iterator[Round], settings: Settings
) -> Trial:
    results, judge = [], None
    for round_ in splits:
        scatters = FoldScatters(data, round_, pooled=all(s[-1]._pooled for s in pipelines))
        if judge is None:
            whole = Survey.of(data, scatters.whole())
            judge = _judge(pipelines, whole, settings)
        results.append(list(progress(judge.round(scatters), "folds", len(round_.tests))))
    return _trial(results, data, whole.scatter, whole)


def _from_stream(pipelines: Sequence[Sequence[Any]], source: Source, settings: Settings) -> Trial:
    partition = are_stratified_folds(settings.cv, settings.groups)
    by_row = settings.keep_rows or not partition
    pooled = all(steps[-1]._pooled for steps in pipelines)
    found = survey(source, pooled, functools.partial(Census.of, by_row))
    judge, s = _judge(pipelines, found, settings), found.scatter
    each = plans(found, settings.cv, settings.groups, settings.seed)
    results = [streamed_round(source, found, judge, plan) for plan in each]
    if not by_row:
        size = float(sample_size(s.weights.sum(), s.rows.sum()))
        return Trial(results, found.names, found.classes, s, size, None, found)
    labels = labels_by_row(found)
    size = _size_tested(results, *labels)
    return Trial(results, found.names, found.classes, s, size, labels, found)


def _with_intensity_held(estimator: Any, X: Any, y: Any, weights: Any) -> Any:
    """As the closed form holds it."""
    if not isinstance(estimator, Discriminant) or not isinstance(estimator.shrinkage, str):
        return estimator
    each = to_numpy(clone(estimator).fit(X, y, weights).rule_.model.shrinkage)
    return clone(estimator).set_params(shrinkage=Intensities(each))


def _class_sizes(data: Labelled) -> Scatter:
    return scatter(np.zeros((data.table.n, 1)), data.codes, len(data.classes), data.weights)


def _by_search(
    models: Sequence[Nonparametric],
    X: Any,
    y: Any,
    weights: Any,
    settings: Settings,
    one_by_one: bool,
) -> Trial:
    data = source_of(X, y, weights, models[0]._missing_policy()).gathered()
    data.table.refuse_bad_cell(None if data.weights is None else data.weights > 0)
    n, sizes = data.table.n, _class_sizes(data)
    recipes = [_held(model, sizes, data.names) for model in models]
    search = SharedSearch(models, recipes, data, settings.with_loss, settings.keep_rows)
    if one_by_one:
        fold = search.leave_one_out()
        if len(fold.errors) == len(models):
            raise fold.errors[0]
        return _trial([[fold]], data, sizes, None)
    results = [
        [search.fold(each.training_rows(test, n), test) for test in progress(each.tests, "folds")]
        for each in _rounds(data.table if is_streamed(X, y) else X, data, settings, False)
    ]
    return _trial(results, data, sizes, None)


def _by_refits(
    estimators: Sequence[Any],
    X: Any,
    data: Labelled,
    groups: Any,
    splits: Iterator[Round],
    one_by_one: bool,
) -> Trial:
    n, weights, sizes = data.table.n, data.weights, _class_sizes(data)
    refitter = Refitter(
        X, data, groups, estimators, [_held(e, sizes, data.names) for e in estimators]
    )
    one_copy = one_by_one and weights is not None and are_whole(weights)

    def fold(round_: Round, test: NDArray[Any]) -> Fold:
        if one_copy:
            return refitter.fold(np.arange(n), test, weights - 1.0 * (np.arange(n) == test[0]))
        return refitter.fold(round_.training_rows(test, n), test)

    results = [[fold(each, test) for test in progress(each.tests, "refits")] for each in splits]
    return _trial(results, data, sizes, None)


def _trial(
    results: list[list[Fold]], data: Labelled, sizes: Scatter, whole: Survey | None
) -> Trial:
    size = _size_tested(results, *data.labels())
    return Trial(results, data.names, data.classes, sizes, size, data.labels(), whole)


def _size_tested(results: list[list[Fold]], codes: NDArray[Any], weights: Any) -> float:
    tested = np.zeros(len(codes), bool)
    for folds in results:
        for fold in folds:
            tested[fold.rows] = True
    return size_of(None if weights is None else weights[tested], int(tested.sum()))


def _comment(trial: Trial) -> None:
    folds = trial.folds
    lost = np.any([fold.absent & fold.tally.confusion[0].any(axis=1) for fold in folds], axis=0)
    if lost.any():
        classes = listing(trial.names.of_class(int(code)) for code in np.flatnonzero(lost))
        warn(
            f"A training fold has no rows of {classes}. That fold gives it a posterior of 0, "
            "so its test rows count as errors."
        )
