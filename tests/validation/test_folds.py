"""Cross-validation and grid search against scikit-learn's refits."""

import io
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as splitters
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

import discrim
from discrim import LDA, QDA, DiscrimError, DiscrimWarning, GridSearch, Stepwise, cross_validate
from discrim.validation.splits import rounds
from textbook import close, posterior, random_table

X, Y = random_table(0, 240, 5)
PRIORS, GROUPS = np.bincount(Y) / 240, np.arange(240) % 12
both_models = pytest.mark.parametrize("Model", [LDA, QDA])
SPLITTERS = [
    splitters.KFold(4, shuffle=True, random_state=0),
    splitters.GroupKFold(3),
    splitters.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
    splitters.ShuffleSplit(3, test_size=0.2, random_state=0),
    splitters.ShuffleSplit(2, test_size=0.2, train_size=0.5, random_state=0),
    splitters.TimeSeriesSplit(2),
    splitters.PredefinedSplit(np.arange(240) % 3 - 1),
    [(np.r_[0:100, 0:100], np.arange(200, 240))],
]


def shuffled(count, seed=0):
    return splitters.StratifiedKFold(count, shuffle=True, random_state=seed)


def by_row(rows, posteriors):
    table = np.column_stack([rows, posteriors])
    return table[np.lexsort(table.round(6).T[::-1])]


@both_models
@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
def test_any_splitter_equals_refits(engine, Model, cv):
    groups = GROUPS if isinstance(cv, splitters.GroupKFold) else None
    splits = cv if isinstance(cv, list) else list(cv.split(X, Y, groups))
    expected = [posterior(X[a], Y[a], X[b], Model is QDA, PRIORS) for a, b in splits]
    result = cross_validate(Model(), X, Y, cv, groups=groups)
    tested = np.concatenate([test for _, test in splits])
    close(by_row(result.rows, result.posterior), by_row(tested, np.vstack(expected)))
    hits = [np.mean(p.argmax(axis=1) == Y[b]) for p, (_, b) in zip(expected, splits, strict=True)]
    close(result.fold_accuracies, hits)
    assert result.size == len(set(tested))


@pytest.mark.parametrize(("seed", "folds"), [(0, 2), (1, 7), (2, 10), (3, 23)])
def test_a_count_means_scikit_learns_shuffled_stratified_folds(seed, folds):
    rows, y = random_table(seed, 301, 3, 5)
    model = LDA(priors="equal")
    expected = splitters.cross_val_predict(
        model, rows, y, cv=shuffled(folds, seed), method="predict_proba"
    )
    close(cross_validate(model, rows, y, folds, random_state=seed).posterior, expected)
    chunks = [(rows[:70], y[:70]), (rows[70:], y[70:])]
    close(cross_validate(model, chunks, cv=folds, random_state=seed).posterior, expected)


@pytest.mark.parametrize("groups", [None, np.arange(600) // 3])
def test_folds_do_not_depend_on_how_the_rows_are_sorted(groups):
    """Contiguous folds of rows that are sorted by a variable test where no training row lies."""
    x = np.sort(np.random.default_rng(0).uniform(0, 10, 600))[:, None]
    y = x[:, 0].astype(int) % 2
    model = discrim.NeighborsDA()
    results = [cross_validate(model, x, y, 5, groups=groups, random_state=i) for i in (0, 0, 1)]
    assert (
        results[0].accuracy
        > 0.9
        > 0.6
        > cross_validate(model, x, y, splitters.StratifiedKFold(5)).accuracy
    )
    assert (results[0].posterior == results[1].posterior).all()
    assert (results[0].posterior != results[2].posterior).any()


def test_folds_of_a_large_class_are_stratified_and_the_same_in_chunks():
    rows, y = random_table(0, 300_001, 1, 2)
    (round_,) = rounds(7, rows, y, None, 0)
    sizes = np.array([np.bincount(y[test]) for test in round_.tests])
    assert np.ptp(sizes, axis=0).max() <= 1
    for test in round_.tests:  # every tenth of the table has its share of every fold
        close(np.bincount(test // 30_001) / len(test), [0.1] * 10, 0.01)
    chunks = [(rows[part], y[part]) for part in np.split(np.arange(len(y)), [5, 170_000, 290_000])]
    close(
        cross_validate(LDA(), chunks, cv=7).posterior, cross_validate(LDA(), rows, y, 7).posterior
    )


@both_models
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shuffled_folds_in_one_pass_equal_refits(Model, dtype):
    rows, y = random_table(0, 60_000, 6)
    rows, weights = rows.astype(dtype), np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = Model("equal")
    expected = splitters.cross_val_predict(
        model, rows, y, cv=shuffled(5), method="predict_proba", params={"sample_weight": weights}
    )
    found = cross_validate(model, rows, y, 5, weights).posterior
    close(found, expected, 1e-4 if dtype is np.float32 else 1e-9)


def test_holdout_share():
    result = cross_validate(LDA(), X, Y, 0.35)
    train = np.setdiff1d(np.arange(240), result.rows)
    close(result.posterior, posterior(X[train], Y[train], X[result.rows], priors=PRIORS))
    assert abs(result.counts - 0.35 * 240 * PRIORS).max() < 1


@pytest.mark.parametrize("cv", [4, 0.3])
def test_groups_never_straddle_a_split(cv):
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(40), 10)  # the columns tell the group, and nothing of the class
    rows, y = rng.normal(size=(40, 60))[group] + rng.normal(size=(400, 60)) / 10, group % 2
    assert (
        cross_validate(LDA(), rows, y, splitters.KFold(4, shuffle=True, random_state=0)).accuracy
        == 1
    )
    assert cross_validate(LDA(), rows, y, cv, groups=group).accuracy < 0.8


def test_outlier_in_one_fold_does_not_touch_its_own_training_set(engine):
    rows = X.copy()
    rows[0, 0] = 999999999
    found = cross_validate(LDA(), rows, Y, splitters.KFold(4)).posterior[1:60]
    close(found, posterior(X[60:], Y[60:], X[1:60], priors=PRIORS))


def test_too_many_folds_to_hold(monkeypatch):
    expected = cross_validate(QDA(), X, Y, 7).posterior
    monkeypatch.setattr("discrim.validation.strategies.merged_scatters._MOST_BYTES", 0)
    close(cross_validate(QDA(), X, Y, 7).posterior, expected)


@pytest.mark.parametrize(
    "model",
    [LDA(costs={"a": {"b": 5}}, shrinkage="auto"), QDA(pooling=0.3), LDA(decision="nearest")],
    ids=repr,
)
def test_weights_costs_and_text_labels(engine, model):
    y, weights = np.array(["a", "b", "c"])[Y], np.arange(240) % 4
    held = clone(model).set_params(priors=np.bincount(Y, weights) / weights.sum())
    labels = splitters.cross_val_predict(
        held, X, y, cv=shuffled(5), params={"sample_weight": weights}
    )
    for estimator in model, make_pipeline(StandardScaler(), model):
        result = cross_validate(estimator, X, y, 5, weights)
        assert (result.predicted == labels).all()
        close(result.accuracy, np.average(labels == y, weights=weights))


def test_other_libraries(library):
    expected = cross_validate(LDA(), X, Y, 3).posterior
    close(cross_validate(LDA(), library.array(X), Y, 3).posterior, expected)


def test_frames():
    import polars as pl  # here, as the GPU check reads this file and may not have it

    expected = cross_validate(LDA(), X, Y, 3).posterior
    chunked = pl.concat([pl.DataFrame(X[:99]), pl.DataFrame(X[99:])], rechunk=False)
    for table in pd.DataFrame(X).convert_dtypes(), chunked:
        close(cross_validate(LDA(), table, Y, 3).posterior, expected)


def test_foreign_classifiers():
    model = make_pipeline(StandardScaler(), LogisticRegression())
    expected = splitters.cross_val_predict(model, X, Y, cv=shuffled(4), method="predict_proba")
    close(cross_validate(model, pd.DataFrame(X), Y, 4).posterior, expected)
    result = cross_validate(LinearSVC(), X, Y, 4)
    assert result.posterior is None
    assert (
        result.predicted == splitters.cross_val_predict(LinearSVC(), X, Y, cv=shuffled(4))
    ).all()


@pytest.mark.parametrize("model", [LDA(), make_pipeline(StandardScaler(), LDA())], ids=repr)
def test_class_missing_from_a_training_fold(model):
    order = np.argsort(Y)
    with pytest.warns(DiscrimWarning, match="training fold has no rows of class 2"):
        result = cross_validate(model, X[order], Y[order], splitters.KFold(3))
    assert result.hit_rates[2] == 0


def test_errors_name_the_row_of_the_whole_table():
    rows = X.copy()
    rows[201, 3] = np.nan
    with pytest.raises(DiscrimError, match="row 201, column 3"):
        cross_validate(LDA(), rows, Y)
    with pytest.raises(DiscrimError, match="row 201 has"):
        cross_validate(LDA(), X, Y, 10, 1 - 2.0 * (np.arange(240) == 201))
    with pytest.raises(DiscrimError, match=r"training fold: .*singular"):
        cross_validate(QDA(), X[:30], Y[:30], 2)


@pytest.mark.parametrize("cv", [1, 999, 1.5, "ten", [], [([0, 1], [500])]])
def test_bad_cv(cv):
    with pytest.raises(DiscrimError, match=r"cv|share|split"):
        cross_validate(LDA(), X, Y, cv)


GRIDS = [
    (LDA(PRIORS), {"shrinkage": [None, 0.01, 0.2, 0.6, 1.0, "auto"], "n_functions": [1, None]}),
    (LDA(PRIORS, shrinkage_target="identity"), {"shrinkage": [0.1, 0.5, 0.9]}),
    (QDA(PRIORS), {"shrinkage": [None, 0.3], "pooling": [0, 0.5], "priors": [PRIORS, "equal"]}),
    (make_pipeline(Stepwise(), LDA(PRIORS)), {"lda__shrinkage": [0.1, 0.5, 0.9]}),
    (make_pipeline(Stepwise(), LDA(PRIORS)), {"stepwise__max_features": [1, 3]}),
]


@pytest.mark.parametrize(("model", "grid"), GRIDS)
@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss"])
def test_grid_equals_scikit_learns(engine, model, grid, scoring):
    ours = GridSearch(model, grid, 4, scoring).fit(X, Y)
    theirs = splitters.GridSearchCV(model, grid, cv=shuffled(4), scoring=scoring).fit(X, Y)
    for key in "mean_test_score", "std_test_score", "split2_test_score":
        close(ours.cv_results_[key], theirs.cv_results_[key])
    close(ours.best_score_, theirs.best_score_)
    assert ours.best_index_ == theirs.best_index_
    close(ours.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.parametrize(("model", "grid"), GRIDS[:3])
def test_grid_by_leave_one_out(engine, model, grid):
    search = GridSearch(model, grid, "loo", "neg_log_loss").fit(X, Y)
    each = [clone(model).set_params(**settings) for settings in search.cv_results_["params"]]
    losses = [discrim.leave_one_out(candidate, X, Y).log_loss for candidate in each]
    close(-search.cv_results_["mean_test_score"], losses)


def test_least_risk_is_judged_by_the_estimators_own_priors_and_costs():
    costs, grid = (
        np.array([[0, 1, 1], [9, 0, 1], [1, 1, 0]]),
        {"priors": [[0.8, 0.1, 0.1], "equal"]},
    )
    search = GridSearch(LDA(costs=costs), grid, "loo", "neg_expected_cost").fit(X, Y)
    labels = [discrim.leave_one_out(LDA(p, costs), X, Y).predicted for p in grid["priors"]]
    close(-search.cv_results_["mean_test_score"], [costs[Y, each].mean() for each in labels])


@pytest.mark.parametrize("cv", [3, "loo"])
def test_setting_with_no_fit_scores_nan(cv):
    rows, y = random_table(0, 30, 40)
    with pytest.warns(DiscrimWarning, match="1 of 2 settings could not be fitted.*Too few rows"):
        search = GridSearch(LDA(), {"shrinkage": [None, 0.5]}, cv).fit(rows, y)
    assert search.best_params_ == {"shrinkage": 0.5}
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]


def test_grid_search_nests():
    inner = GridSearch(LDA(), {"shrinkage": [0.0, 0.5, 1.0]}, 3)
    expected = splitters.cross_val_predict(inner, X, Y, cv=shuffled(4), method="predict_proba")
    close(cross_validate(inner, X, Y, 4).posterior, expected)


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
@estimator_checks.parametrize_with_checks([GridSearch(LDA(), {"shrinkage": ["auto", 1.0]}, 2)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr("discrim.runtime.terminal._DELAY_SECONDS", 0)
    cross_validate(LDA(), X, Y)
    assert ("folds" in screen.getvalue()) == terminal


def with_a_scaler(*steps):
    return make_pipeline(StandardScaler(), *steps)


@pytest.mark.parametrize("cv", [5, "loo"])
def test_dropped_rows_are_not_errors_in_a_pipeline(cv):
    rows = X[:60].copy()
    rows[::7, 1] = np.nan
    bare = cross_validate(LDA(missing="drop"), rows, Y[:60], cv)
    piped = cross_validate(with_a_scaler(LDA(missing="drop")), rows, Y[:60], cv)
    close([piped.accuracy, piped.log_loss, piped.size], [bare.accuracy, bare.log_loss, 51])


def test_nested_search_keeps_priors_costs_and_groups():
    model = LDA(costs=[[0, 1, 1], [10, 0, 10], [1, 1, 0]])
    search = GridSearch(model, {"shrinkage": [None]}, splitters.GroupKFold(3))
    bare, nested = (cross_validate(each, X, Y, 4, groups=GROUPS) for each in (model, search))
    close(nested.posterior, bare.posterior)
    close(nested.expected_cost, bare.expected_cost)


def test_grid_with_no_finite_score_is_refused():
    with pytest.raises(DiscrimError, match="log loss infinite"):
        GridSearch(LDA([0.5, 0.5, 0]), {"shrinkage": [0.1, 0.5]}, 3, "neg_log_loss").fit(X, Y)


@pytest.mark.parametrize("first", [StandardScaler(), Stepwise(forced=range(5))], ids=repr)
def test_singular_fold_of_a_pipeline_is_flagged(first):
    rows = np.r_[np.flatnonzero(Y < 2)[:40], np.flatnonzero(Y == 2)[:6]]
    with pytest.warns(DiscrimWarning, match="6 rows have no answer"):
        result = discrim.leave_one_out(make_pipeline(first, QDA()), X[rows], Y[rows])
    assert result.unclassified.tolist() == [0, 0, 6]


def test_few_or_no_columns_selected():
    nothing = make_pipeline(Stepwise(p_enter=1e-99), StandardScaler(), LDA())
    for model in nothing, GridSearch(nothing, {"lda__shrinkage": [None]}, 2):
        close(cross_validate(model, X, Y, 3).posterior, np.tile(PRIORS, (240, 1)))
    expected = cross_validate(make_pipeline(Stepwise(max_features=1), LDA()), X, Y, 3).posterior
    for build in make_pipeline, with_a_scaler:
        model = build(Stepwise(max_features=1), LDA(n_functions=2))
        close(cross_validate(model, X, Y, 3).posterior, expected)


def test_log_loss_of_a_pipeline_does_not_underflow():
    rows = X.astype("f4")
    rows[0] = 60
    close(*(cross_validate(m, rows, Y).log_loss for m in (with_a_scaler(QDA()), QDA())), 1e-3)


def test_overlapping_split_is_pointed_out():
    with pytest.warns(DiscrimWarning, match="own training rows"):
        cross_validate(LDA(), X, Y, [(np.arange(200), np.arange(150, 240))])
