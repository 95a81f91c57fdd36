"""Validation and selection beside scikit-learn and R. R is optional: see docs/speed.md."""

import tracemalloc

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict

import discrim
from peers import in_r
from shapes import close, same_labels, simulate

X, Y = simulate(200_000, 50, 5)
TEN_FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)


@pytest.mark.parametrize(("kind", "target"), [("LDA", 100), ("QDA", 35)])
def test_leave_one_out(race, tmp_path, kind, target):
    mass = in_r("MASS", f"{kind.lower()}(X, y, CV = TRUE)", "t(fit$posterior)", X, Y, tmp_path)
    race(
        f"{kind} leave-one-out",
        lambda: discrim.leave_one_out(getattr(discrim, kind)(), X, Y),
        {"R MASS": mass},
        lambda ours, theirs: close(1e-9)(ours.posterior.ravel(), theirs.numbers),
        target,
        rounds=3,
    )


@pytest.mark.parametrize("kind", ["LDA", "QDA"])
def test_leave_one_out_beside_a_fit(race, kind):
    model = getattr(discrim, kind)()

    def agree(ours, distances):
        assert np.mean(ours.predicted == model.predict(X)) > 0.9

    race(
        f"{kind} leave-one-out",
        lambda: discrim.leave_one_out(model, X, Y),
        {"our fit and distances": lambda: model.fit(X, Y).mahalanobis(X)},
        agree,
        1 / 3,
    )


def test_ten_folds(race):
    race(
        "10-fold LDA",
        lambda: discrim.cross_validate(discrim.LDA(), X, Y, 10).predicted,
        {"scikit-learn": lambda: cross_val_predict(TheirLDA("lsqr"), X, Y, cv=TEN_FOLDS)},
        same_labels,
        50,
        rounds=5,
    )


def test_grid(race):
    grid = {"shrinkage": np.linspace(0, 0.95, 20)}
    ours = discrim.GridSearch(discrim.LDA(shrinkage_target="identity"), grid, cv=10)
    theirs = GridSearchCV(TheirLDA("lsqr"), grid, cv=TEN_FOLDS)
    race(
        "10 folds x 20 shrinkages",
        lambda: ours.fit(X, Y).cv_results_["mean_test_score"],
        {"scikit-learn": lambda: theirs.fit(X, Y).cv_results_["mean_test_score"]},
        close(1e-4),
        300,
    )


def test_wilks_selection(race, tmp_path):
    rows, y = X[:20_000], Y[:20_000]
    answer = 'sub("x", "", fit$results$vars)'
    klar = in_r("klaR", "greedy.wilks(X, y, niveau = 0.05)", answer, rows, y, tmp_path)
    race(
        "forward Wilks selection, 20,000 rows",
        lambda: discrim.Stepwise("forward").fit(rows, y).selected_,
        {"R klaR": klar},
        lambda ours, theirs: close(0)(ours + 1, theirs.numbers),
        5000,
    )


def test_wide_selection_beside_a_fit(race):
    rows, y = simulate(1_000_000, 200, 5)
    race(
        "Wilks stepwise, 1,000,000 x 200",
        lambda: discrim.Stepwise().fit(rows, y),
        {"our fit": lambda: discrim.LDA().fit(rows, y)},
        lambda ours, fit: close(1e-3)(ours.steps_[-1].wilks, np.prod(1 / (1 + fit.eigenvalues_))),
        1 / 1.3,
        rounds=5,
    )


def test_selection_by_validated_error(race):
    rows, y = X[:20_000], Y[:20_000]
    ours = discrim.Stepwise("forward", "loo_error", max_features=10)
    theirs = SequentialFeatureSelector(TheirLDA("lsqr"), n_features_to_select=10)

    def agree(*masks):
        """One goes by leave-one-out and the other by five folds, so compare what they achieve."""
        assert masks[0].sum() == 10
        close(0.01)(*(discrim.leave_one_out(discrim.LDA(), rows[:, m], y).accuracy for m in masks))

    race(
        "10 columns by validated error, 20,000 rows",
        lambda: ours.fit(rows, y).get_support(),
        {"scikit-learn": lambda: theirs.fit(rows, y).get_support()},
        agree,
        100,
    )


def test_twenty_million_rows_from_a_file(race, tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (20_000_000, 50))
    rows.reshape(100, *X.shape)[:] = X
    y, model = np.tile(Y, 100), discrim.LDA()

    def validate():
        return discrim.leave_one_out(model, rows, y, keep_rows=False).accuracy

    validate()
    tracemalloc.start()
    validate()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6
    job = f"LDA leave-one-out, 20,000,000 mapped rows, in {peak / 1e6:.0f} MB"
    peer = {"our fit and labels": lambda: np.mean(model.fit(rows, y).predict(rows) == y)}
    race(job, validate, peer, close(1e-4), rounds=1)
    (tmp_path / "X.npy").unlink()
