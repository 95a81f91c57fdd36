"""Far more columns than rows: the fit within the span of the rows equals the whole one."""

import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

import discrim
from discrim import LDA, QDA, DiscrimError, DiscrimWarning
from textbook import bayes, close, distances, estimates, random_table

X, Y = random_table(0, 24, 260)
NEW = random_table(0, 9, 260)[0]
MODELS = [
    LDA(shrinkage="auto", costs=[[0, 3, 1], [1, 0, 1], [1, 1, 0]]),
    LDA([0.5, 0.5, 0], shrinkage=0.2, shrinkage_target="identity", divisor="n"),
    LDA(shrinkage="auto", shrinkage_target="identity", n_functions=1),
    QDA(shrinkage="auto"),
    QDA(shrinkage="auto", shrinkage_target="identity", pooling=0.3, decision="nearest"),
]


@pytest.mark.parametrize("Model", [LDA, QDA])
def test_against_the_textbook(library, Model):
    sizes, means, separate, pooled = estimates(X, Y)
    shrunk = 0.1 * (pooled if Model is LDA else separate) + 0.9 * np.diag(np.diag(pooled))
    model = Model(shrinkage=0.9).fit(X, Y)
    close(library.host(model.predict_proba(library.array(NEW))), bayes(NEW, means, shrunk, sizes))
    close(library.host(model.mahalanobis(library.array(NEW))), distances(NEW, means, shrunk))
    close(model.covariance_, shrunk)


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_equals_the_fit_from_the_scatter(model, tmp_path):
    rows, weights = (X + 1e4) * np.logspace(-1, 1, 260), np.arange(24) % 4
    rows[:, 5], rows[:, 6] = 0.1, Y
    with pytest.warns(DiscrimWarning, match="column 5: constant"):
        wide, whole = (
            clone(model).fit(rows, Y, weights),
            clone(model).partial_fit(rows, Y, None, weights),
        )
    new = (NEW + 1e4) * np.logspace(-1, 1, 260)
    new[:, 6] = 1
    discrim.save(wide, tmp_path / "m", keep_rows=True)
    for found in wide, pickle.loads(pickle.dumps(wide)), discrim.load(tmp_path / "m"):
        for name in "predict", "predict_log_proba", "mahalanobis", "typicality", "transform":
            if hasattr(whole, name):
                close(getattr(found, name)(new), getattr(whole, name)(new), 1e-7)
        for name in (
            "shrinkage_",
            "means_",
            "coef_",
            "scalings_",
            "eigenvalues_",
            "log_determinants_",
        ):
            if hasattr(whole, name):
                close(getattr(found, name), getattr(whole, name), 1e-7)


@pytest.mark.parametrize("model", [LDA(shrinkage="auto"), QDA(shrinkage="auto")])
def test_validation(model):
    chunks = [(X[:10], Y[:10]), (X[10:], Y[10:])]  # which go by their scatter
    for cv in "loo", StratifiedKFold(3):
        found, expected = (discrim.cross_validate(model, *x, cv=cv) for x in ((X, Y), [chunks]))
        close(found.posterior, expected.posterior, 1e-7)


@pytest.mark.parametrize("Model", [LDA, QDA])
def test_a_hundred_thousand_columns(Model, tmp_path):
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(40, 100_000)), np.arange(40) % 2
    rows[:, :5000] += y[:, None]
    tracemalloc.start()
    model = Model(shrinkage=0.5).fit(rows[:20], y[:20])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * rows.nbytes
    discrim.save(model, tmp_path / "m")
    assert discrim.load(tmp_path / "m").score(rows[20:], y[20:]) == 1


def test_bad_cells_are_named():
    with pytest.raises(DiscrimError, match="row 0, column 7"):
        LDA(shrinkage="auto").fit(np.where(np.arange(260) == 7, np.nan, X), Y)
    with pytest.raises(DiscrimError, match="row 0, column 7"):
        QDA(shrinkage="auto").fit(X, Y).predict(np.where(np.arange(260) == 7, np.nan, X))


@pytest.mark.parametrize(("size", "dtype"), [(1.2e18, np.float32), (1e153, np.float64)])
def test_overflow_outside_the_span_of_the_rows_is_named(size, dtype):
    rows = (np.random.default_rng(0).normal(size=(2, 260)) * [[1], [size]]).astype(dtype)
    for use in QDA(shrinkage=0.5).fit(X, Y).predict, LDA(shrinkage=0.5).fit(X, Y).mahalanobis:
        with pytest.raises(DiscrimError, match="overflow: row 1"):
            use(rows)


@pytest.mark.parametrize("Model", [LDA, QDA])
def test_boundary_and_error_rates_equal_those_from_the_scatter(Model):
    rows, y = np.vstack([X, 1.03 * X + 0.05 * X[::-1]]), np.repeat([0, 1], len(X))
    model = Model(shrinkage=0.9, shrinkage_target="identity")
    wide, whole = clone(model).fit(rows, y), clone(model).partial_fit(rows, y)
    assert not wide.rule_.model.covariance.is_dense
    close(wide.boundary(0, 1).quadratic, whole.boundary(0, 1).quadratic, 1e-7)
    close(wide.boundary(0, 1).statistic(NEW), whole.boundary(0, 1).statistic(NEW), 1e-7)
    assert whole.error_rates().min() > 0.05
    close(wide.error_rates(), whole.error_rates(), 1e-6)
