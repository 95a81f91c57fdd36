"""LDA and QDA among scikit-learn's other tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import discriminant_analysis as theirs
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import discrim
from discrim import LDA, QDA, DiscrimError
from textbook import close, posterior, random_table

X, Y = random_table(0)
both_models = pytest.mark.parametrize("Model", [LDA, QDA])

# These fit tables on which the unshrunk model has no answer, so it must refuse them.
NEED_SHRINKAGE = {
    "check_sample_weights_shape": "a column separates the classes perfectly",
    "check_sample_weights_not_overwritten": "a column separates the classes perfectly",
    "check_sample_weight_equivalence_on_dense_data": "15 rows for 30 columns",
}


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
@estimator_checks.parametrize_with_checks(
    [LDA(), QDA(), LDA(shrinkage="auto"), QDA(shrinkage="auto", missing="drop")]
)
def test_estimator_checks(estimator, check):
    if estimator.shrinkage is None and check.func.__name__ in NEED_SHRINKAGE:
        with pytest.raises(DiscrimError, match='shrinkage="auto"'):
            check(estimator)
    else:
        check(estimator)


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_checks_on_frames(check):
    getattr(estimator_checks, check)("LDA", LDA())


@pytest.mark.parametrize("k", [2, 3, 5])
def test_divisor_n_matches_scikit_learn(engine, k):
    X, y = random_table(k, n=200, k=k)
    ours, peer = LDA(divisor="n").fit(X, y), theirs.LinearDiscriminantAnalysis("lsqr").fit(X, y)
    close(ours.predict_proba(X), peer.predict_proba(X))
    for name in "covariance_", "means_", "priors_":
        close(getattr(ours, name), getattr(peer, name))
    close(ours.decision_function(X), (X @ ours.coef_.T + ours.intercept_).squeeze())
    peer = theirs.LinearDiscriminantAnalysis("eigen").fit(X, y)
    close(ours.explained_variance_ratio_, peer.explained_variance_ratio_)
    peer = theirs.QuadraticDiscriminantAnalysis().fit(X, y)
    close(QDA(divisor="n").fit(X, y).predict_proba(X), peer.predict_proba(X))


@both_models
def test_grid_search_over_a_pipeline(Model):
    pipeline, key = make_pipeline(StandardScaler(), Model()), f"{Model.__name__.lower()}__shrinkage"
    search = GridSearchCV(pipeline, {key: [None, 0.5, "auto"]}, cv=3).fit(X, Y)
    hits = [
        np.mean(posterior(X[fit], Y[fit], X[test], Model is QDA).argmax(axis=1) == Y[test])
        for fit, test in StratifiedKFold(3).split(X, Y)
    ]
    close(search.cv_results_["mean_test_score"][0], np.mean(hits))


@both_models
def test_boosting_fits_each_round_to_its_weights(Model):
    first, second = AdaBoostClassifier(Model(), n_estimators=2).fit(X, Y).estimators_
    close(first.predict_proba(X), posterior(X, Y, quadratic=Model is QDA))
    wrong = first.predict(X) != Y
    weights = np.where(wrong, 2 * (1 - wrong.mean()) / wrong.mean(), 1)  # SAMME, for 3 classes
    close(second.priors_, np.bincount(Y, weights) / weights.sum())
    close(second.means_[1], np.average(X[Y == 1], axis=0, weights=weights[Y == 1]))


def test_width_and_names_agree_when_a_function_is_empty(engine):
    flat = X - np.array([X[c == Y].mean(axis=0) for c in range(3)])[Y] + np.outer(Y, [1, 2, 0, 0])
    with pytest.warns(discrim.DiscrimWarning, match="rank 1"):
        scores = LDA(n_components=2).set_output(transform="pandas").fit_transform(flat, Y)
    assert scores.columns.tolist() == ["lda0", "lda1"]
    assert not scores["lda1"].any()


@both_models
def test_pickled_model_goes_on_learning(Model):
    model = pickle.loads(pickle.dumps(Model().fit(X[:60], Y[:60]))).partial_fit(X[60:], Y[60:])
    close(model.predict_proba(X), posterior(X, Y, quadratic=Model is QDA))


@both_models
def test_partial_fit_waits_for_enough_rows(engine, Model):
    model = Model(priors={"a": 0.2, "bb": 0.3, "ccc": 0.5})
    labels = np.array(["a", "bb", "ccc"])[Y]
    for code in 2, 0:
        model.partial_fit(X[code == Y], labels[code == Y].tolist())
        with pytest.raises(NotFittedError, match="so far"):
            model.predict(X)
    model.partial_fit(X[Y == 1], labels[Y == 1].tolist())
    assert model.classes_.tolist() == ["a", "bb", "ccc"]
    close(model.predict_proba(X), posterior(X, Y, None, Model is QDA, [0.2, 0.3, 0.5]))


def test_declared_class_has_a_column_before_it_has_rows():
    model = LDA().partial_fit(X, Y, classes=[0, 1, 2, 9])
    close(model.predict_proba(X), np.c_[posterior(X, Y), Y * 0])


@both_models
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "arguments",
    [
        {"X": np.where(X > 2, np.nan, X), "y": Y + 1},
        {"X": X, "y": Y + 1, "sample_weight": -Y},
        {"X": X, "y": Y[:-1]},
        {"X": X * 1e160, "y": Y},
        {"X": X, "y": np.arange(90) % 2 * 7},  # the priors no longer fit the classes
    ],
)
def test_failure_leaves_the_model_as_it_was(engine, Model, method, arguments):
    model = Model(priors=[0.2, 0.3, 0.5]).fit(pd.DataFrame(X, columns=list("abcd")), Y)
    before = pickle.dumps(model)
    with pytest.raises(DiscrimError):
        getattr(model, method)(**arguments)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ((X[:, :3], Y), "3 features"),
        ((X, Y.astype(str)), "mixed types"),
        ((X, Y + 1, [0, 1, 2]), r"not in classes: \[3\]"),
    ],
)
def test_chunk_that_does_not_belong(arguments, match):
    with pytest.raises(DiscrimError, match=match):
        LDA().partial_fit(X, Y).partial_fit(*arguments)


def test_model_keeps_no_hold_on_its_inputs():
    rows, priors, costs = X.copy(), np.array([0.2, 0.3, 0.5]), np.ones((3, 3)) - np.eye(3)
    model = LDA(priors, costs).fit(rows, Y)
    expected = clone(model).fit(X, Y).predict(X)
    rows[:], priors[:], costs[:] = 0, 0, 0
    assert (model.predict(X) == expected).all()
