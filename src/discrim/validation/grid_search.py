"""Choosing settings by validation."""

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from operator import attrgetter
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..runtime.arrays import Floats
from ..runtime.errors import DiscrimError, check_choice, warn
from ..runtime.placement import host_argument
from .assessment import Assessment
from .job import FoldResults, ValidationSettings
from .run import job_for, run_job, sizes_tested
from .steps import fit_steps

_SCORES: dict[str, Callable[[Assessment], float]] = {
    "accuracy": lambda result: result.accuracy,
    "neg_expected_cost": lambda result: -result.expected_cost,
    "neg_log_loss": lambda result: -result.log_loss,
}


def _delegated(name: str) -> Any:
    def method(self: "GridSearch", X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    method.__name__, method.__doc__ = name, f"`{name}` of the best estimator."
    return available_if(lambda self: hasattr(self.estimator, name))(method)


@dataclass(eq=False, repr=False)
class GridSearch(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Try every combination of settings, and refit the best on all the rows.

    For `LDA` and `QDA` the rows are read once to fit and once to score, however large the grid.
    The best score is optimistic: for an unbiased one, validate the search itself.

    Parameters
    ----------
    estimator, param_grid
        As in scikit-learn's `GridSearchCV`. The first of equally good settings wins.
    cv, random_state
        As in `cross_validate`; "loo" is leave-one-out.
    scoring
        "accuracy", "neg_expected_cost" or "neg_log_loss", averaged over the splits; larger is
        better. Cost is measured by the priors and costs of `estimator`, whatever the grid tries.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_, cv_results_, classes_
        As in `GridSearchCV`. Settings that have no fit in some fold score NaN, with a warning.
    """

    estimator: Any
    param_grid: Any
    cv: Any = 10
    scoring: str = "accuracy"
    _: KW_ONLY
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        check_choice("scoring", self.scoring, tuple(_SCORES))
        grid = _combinations(self.param_grid)
        if not grid:
            raise DiscrimError("param_grid holds no settings to try.")
        candidates = [clone(self.estimator).set_params(**clone(x, safe=False)) for x in grid]
        settings = ValidationSettings(self.cv, groups, self.random_state, keep_rows=False)
        settings = settings._replace(with_loss="loss" in self.scoring)
        job = job_for(candidates, X, y, sample_weight, settings)
        results = run_job(job)
        scores = self._scores(results, sizes_tested(job, results), grid)
        means = scores.mean(axis=1)
        if not np.isfinite(means).any():
            raise DiscrimError(
                f"No setting has a finite {self.scoring!r} in every fold. A class with prior 0, or "
                "with no training rows in some fold, makes the log loss infinite."
            )
        best = int(np.flatnonzero(means == np.nanmax(means))[0])
        if results.source is not None and len(job.pipelines[best]) == 1:
            X, y, sample_weight = results.source, None, None  # so that no row is read again
        self.best_estimator_ = fit_steps(candidates[best], X, y, sample_weight)
        self.best_index_, self.best_params_, self.best_score_ = best, grid[best], float(means[best])
        self.cv_results_ = _results(grid, scores)
        return self

    def _scores(self, results: FoldResults, sizes: Floats, grid: list[dict[str, Any]]) -> Floats:
        """Candidates x splits."""
        classes, decision = results.labels.classes, results.labels.held_decision(self.estimator)

        def score(confusion: Floats, loss: float) -> float:
            found = Assessment.of(classes, confusion, loss, sizes=sizes, **decision._asdict())
            return _SCORES[self.scoring](found)

        tallies = [fold.tally for fold in results.folds if fold.tally.confusion.any()]
        scores = np.array([list(map(score, x.confusion, x.loss)) for x in tallies]).T
        if errors := {i: error for fold in results.folds for i, error in fold.errors.items()}:
            scores[list(errors)] = np.nan
            index, error = next(iter(errors.items()))
            share = f"{len(errors)} of {len(grid)}"
            warn(f"{share} settings could not be fitted, such as {grid[index]}. {error}")
        return scores

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The hit rate of the best estimator."""
        check_is_fitted(self)
        return float(self.best_estimator_.score(X, y, sample_weight=sample_weight))

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    classes_ = property(attrgetter("best_estimator_.classes_"))
    n_features_in_ = property(attrgetter("best_estimator_.n_features_in_"))
    feature_names_in_ = property(attrgetter("best_estimator_.feature_names_in_"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = copy.deepcopy(get_tags(self.estimator).input_tags)
        return tags


def _combinations(grids: Any) -> list[dict[str, Any]]:
    """Of one grid or a list of them, whose values may be arrays on a device."""
    several = isinstance(grids, list | tuple)
    return list(ParameterGrid(list(map(host_argument, grids)) if several else host_argument(grids)))


def _results(grid: list[dict[str, Any]], scores: Any) -> dict[str, Any]:
    means = scores.mean(axis=1)
    results: dict[str, Any] = {"params": grid}
    for name in dict.fromkeys(name for settings in grid for name in settings):
        results[f"param_{name}"] = np.fromiter((x.get(name) for x in grid), object, len(grid))
    results |= {f"split{i}_test_score": column for i, column in enumerate(scores.T)}
    with np.errstate(invalid="ignore"):
        results |= {"mean_test_score": means, "std_test_score": scores.std(axis=1)}
    results["rank_test_score"] = rankdata(np.where(np.isnan(means), np.inf, -means), "min")
    return results
