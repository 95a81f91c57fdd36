"""Several estimators through the same splits, by the quickest road that equals refitting."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import LeaveOneOut as LeaveOneOutSplitter

from ..core.backend import to_numpy
from ..core.covariance import sample_size
from ..core.decision import class_priors, cost_matrix
from ..core.estimation import Recipe
from ..core.model import require_classes
from ..core.progress import progress
from ..core.reduction import scatter
from ..core.scatter import Scatter
from ..core.status import Checks, DiscrimError, Names, listing, warn
from ..core.table import Table
from ..data.labelled import Labelled, Source, label
from ..validation.assessment import size_of
from ..validation.candidates import rules_for
from ..validation.folds import Fold, FoldJudge, FoldScatters, Select
from ..validation.leave_one_out import LeaveOneOut, are_whole, survey
from ..validation.splits import Round, rounds
from .base import Discriminant
from .refits import Refitter, fit_steps, inner_steps, labels_for, steps_of
from .stepwise import Stepwise


class Trial(NamedTuple):
    """The folds' results, round by round, and what is needed to measure them."""

    rounds: list[list[Fold]]
    names: Names
    classes: NDArray[Any]
    sizes: Scatter  # of the whole sample; after refits, only its weights mean anything
    size: float
    data: Labelled | None  # None for a source of chunks
    has_scatter: bool = True

    @property
    def folds(self) -> list[Fold]:
        return [fold for folds in self.rounds for fold in folds]

    def fit(self, estimator: Any, X: Any, y: Any, weights: Any) -> Any:
        """Fit one of the estimators to all the rows: from their scatter, if that is at hand."""
        data = self.data
        if not (self.has_scatter and isinstance(estimator, Discriminant) and data is not None):
            return fit_steps(estimator, X, y, weights)
        incomplete = data.n_incomplete
        return estimator._adopt(
            self.sizes, data.classes, data.table.names, n_incomplete_=incomplete
        )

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
    ours = all(isinstance(steps[-1], Discriminant) for steps in pipelines)
    alike = ours and len({(s[-1].missing, s[-1].decision) for s in pipelines}) == 1
    if one_by_one and alike and all(len(steps) == 1 for steps in pipelines):
        trial = _in_closed_form([steps[0] for steps in pipelines], X, y, weights, settings)
    elif alike and _scatters_suffice(pipelines) and not (one_by_one and weights is not None):
        data = label(pipelines[0][0]._read(X), y, weights).on_host()
        trial = _from_scatters(pipelines, data, _rounds(X, data, settings, one_by_one), settings)
    else:
        data = labels_for(estimators[0], X, y, weights)
        splits = _rounds(X, data, settings, one_by_one)
        trial = _by_refits(estimators, X, data, settings.groups, splits, one_by_one)
    failed = [fold.errors[0] for fold in trial.folds if len(fold.errors) == len(estimators)]
    if len(failed) > (len(trial.folds) - 1 if one_by_one or settings.lenient else 0):
        raise DiscrimError(f"In a training fold: {failed[0]}", failed[0].status)
    _comment(trial)
    return trial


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
    X = X.data if isinstance(X, Table) else X
    return rounds(settings.cv, X, data.codes, settings.groups, settings.seed)


def _held(estimator: Any, sizes: Scatter, names: Names) -> Recipe:
    """The estimator's recipe, with priors and costs as they are for the whole sample."""
    final = inner_steps(estimator)[-1]
    recipe = final._recipe() if isinstance(final, Discriminant) else Recipe(False)
    checks = Checks(sizes.status)
    require_classes(sizes, names, checks)
    costs = cost_matrix(recipe.costs, sizes, names, checks)
    priors = to_numpy(class_priors(recipe.priors, sizes, names, checks))
    return recipe._replace(priors=priors, costs=None if costs is None else to_numpy(costs))


def _in_closed_form(
    models: Sequence[Discriminant], X: Any, y: Any, weights: Any, settings: Settings
) -> Trial:
    source = Source(X, y, weights, models[0]._missing_policy())
    found = survey(source, pooled=all(model._pooled for model in models))
    recipes, s = [model._recipe() for model in models], found.scatter
    rules, errors = rules_for(recipes, s, found.names)
    if not rules:
        raise errors[0]
    first = next(recipe for i, recipe in enumerate(recipes) if i not in errors)
    recipes = [first if i in errors else recipe for i, recipe in enumerate(recipes)]
    validation = LeaveOneOut(source, found, recipes, rules, models[0]._by_distance_alone())
    tally = validation.tally(settings.with_loss, settings.keep_rows)
    sizes, rows = to_numpy(s.weights), to_numpy(s.rows)
    alone = (rows == 1) & ((sizes == 1) | (not found.one_copy))
    fold = Fold(np.arange(found.n if settings.keep_rows else 0), tally, alone, errors)
    size = float(sample_size(sizes.sum(), rows.sum()))
    return Trial([[fold]], found.names, found.classes, s, size, source.whole)


def _from_scatters(
    pipelines: Sequence[Sequence[Any]], data: Labelled, splits: Iterator[Round], settings: Settings
) -> Trial:
    models, results, judge = [steps[-1] for steps in pipelines], [], None
    select: Select | None = None
    if len(pipelines[0]) == 2:
        select = lambda s: pipelines[0][0]._search(s, data.names).selected  # noqa: E731
    for round_ in splits:
        scatters = FoldScatters(data, round_, pooled=all(model._pooled for model in models))
        if judge is None:
            whole = scatters.whole()
            recipes = [_held(model, whole, data.names) for model in models]
            judge = FoldJudge(data, recipes, select, settings.with_loss, settings.keep_rows)
            if select is None:
                rules_for(recipes[:1], whole, data.names)  # for its warnings, given once
        results.append(list(progress(judge.round(scatters), "folds", len(round_.tests))))
    return _trial(results, data, whole)


def _by_refits(
    estimators: Sequence[Any],
    X: Any,
    data: Labelled,
    groups: Any,
    splits: Iterator[Round],
    one_by_one: bool,
) -> Trial:
    n, k, weights = data.table.n, len(data.classes), data.weights
    sizes = scatter(np.zeros((n, 1)), data.codes, k, weights, pooled=True)
    refitter = Refitter(
        X, data, groups, estimators, [_held(e, sizes, data.names) for e in estimators]
    )
    one_copy = one_by_one and weights is not None and are_whole(weights)

    def fold(round_: Round, test: NDArray[Any]) -> Fold:
        if one_copy:
            return refitter.fold(np.arange(n), test, weights - 1.0 * (np.arange(n) == test[0]))
        return refitter.fold(round_.training_rows(test, n), test)

    results = [[fold(each, test) for test in progress(each.tests, "refits")] for each in splits]
    return _trial(results, data, sizes)._replace(has_scatter=False)


def _trial(results: list[list[Fold]], data: Labelled, sizes: Scatter) -> Trial:
    tested = np.zeros(data.table.n, bool)
    for folds in results:
        for fold in folds:
            tested[fold.rows] = True
    size = size_of(None if data.weights is None else data.weights[tested], int(tested.sum()))
    return Trial(results, data.names, data.classes, sizes, size, data)


def _comment(trial: Trial) -> None:
    folds = trial.folds
    lost = np.any([fold.absent & fold.tally.confusion[0].any(axis=1) for fold in folds], axis=0)
    if lost.any():
        classes = listing(trial.names.of_class(int(code)) for code in np.flatnonzero(lost))
        warn(
            f"A training fold has no rows of {classes}. That fold gives it a posterior of 0, "
            "so its test rows count as errors."
        )
