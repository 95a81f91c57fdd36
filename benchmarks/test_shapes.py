"""Inputs that nothing was tuned to, beside scikit-learn; and growth with the rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import discrim
from shapes import close, same_labels, same_posteriors, simulate


def changed(change):
    return lambda: change(*simulate(400_000, 30, 4))


def mixed_frame(X, y):
    columns = {f"x{j}": x.astype("f4" if j % 2 else "f8") for j, x in enumerate(X.T)}
    return pd.DataFrame(columns), pd.Series(pd.Categorical.from_codes(y, list("abcd")))


SIZES = [(2000, 12, 3), (5000, 100, 10), (40_000_000, 2, 2), (100_000, 30, 1000), (16_000, 4000, 3)]
TABLES = {
    "{:,} x {:,} x {:,}".format(*size): lambda size=size: simulate(*size) for size in SIZES
} | {
    "400,000 x 30 x 4, sorted by class": changed(lambda X, y: (X[y.argsort()], np.sort(y))),
    "the same, 99% in one class": changed(lambda X, y: (X, y * (np.arange(len(y)) % 100 == 0))),
    "every other row and column": changed(lambda X, y: (X[::2, ::2], y[::2])),
    "mixed frame, categorical labels": changed(mixed_frame),
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("job", ["fit", "posteriors"])
def test_lda(race, job, name):
    X, y = TABLES[name]()
    ours, theirs = discrim.LDA(divisor="n"), TheirLDA("lsqr")
    timing = {"rounds": 3, "repeat": 20 if X.size < 1e6 else 1}
    if job == "fit":

        def agree(a, b):
            close(1e-6)(a.predict_proba(X[:99]), b.predict_proba(X[:99]))

        race(
            f"LDA fit, {name}",
            lambda: ours.fit(X, y),
            {"scikit-learn": lambda: theirs.fit(X, y)},
            agree,
            **timing,
        )
        return
    theirs.classes_, theirs.coef_, theirs.intercept_ = (
        ours.fit(X, y).classes_,
        ours.coef_,
        ours.intercept_,
    )
    theirs.__dict__.update({key: x for key, x in vars(ours).items() if key.endswith("_in_")})
    peers = {"scikit-learn": lambda: theirs.predict_proba(X)}
    race(
        f"LDA posteriors, {name}",
        lambda: ours.predict_proba(X),
        peers,
        lambda a, b: close(1e-8)(a[:9999], b[:9999]),
        **timing,
    )


def test_weights(race):
    X, y = simulate(400_000, 30, 4)
    weights = np.arange(len(y)) % 3
    repeated = X.repeat(weights, 0), y.repeat(weights)
    peers = {"scikit-learn on repeated rows": lambda: TheirLDA("lsqr").fit(*repeated)}
    race(
        "LDA fit with weights, 400,000 x 30 x 4",
        lambda: discrim.LDA(divisor="n").fit(X, y, weights),
        peers,
        same_posteriors(X),
        rounds=3,
    )


@pytest.mark.parametrize("p", [1000, 4000])
def test_more_columns_than_rows(race, p):
    X, y = simulate(200, p, 3)
    ours = discrim.LDA(shrinkage=0.5, shrinkage_target="identity", divisor="n")
    peers = {"scikit-learn": lambda: TheirLDA("lsqr", 0.5).fit(X, y)}
    race(
        f"shrunk LDA fit, 200 x {p:,} x 3",
        lambda: ours.fit(X, y),
        peers,
        same_posteriors(X),
        rounds=3,
    )


def test_small_folds(race):
    X, y = simulate(300, 8, 3)
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    peers = {"scikit-learn": lambda: cross_val_predict(TheirLDA("lsqr"), X, y, cv=folds)}

    def agree(ours, theirs):  # theirs estimates the priors again, and divides by n
        assert np.mean(ours == theirs) > 0.97

    race(
        "10-fold LDA, 300 x 8 x 3",
        lambda: discrim.cross_validate(discrim.LDA(), X, y).predicted,
        peers,
        agree,
        repeat=5,
    )


@pytest.mark.parametrize(
    ("n", "p", "queries"), [(150, 4, 150), (400_000, 30, 1), (400_000, 30, 2000)]
)
def test_neighbours_from_scratch(race, n, p, queries):
    X, y = simulate(n, p, 3)
    ours, theirs = discrim.NeighborsDA(metric="euclidean"), KNeighborsClassifier()
    peers = {"scikit-learn": lambda: theirs.fit(X, y).predict(X[:queries])}
    job = f"neighbours: fit {n:,} x {p} x 3 and label {queries:,}"
    race(
        job,
        lambda: ours.fit(X, y).predict(X[:queries]),
        peers,
        same_labels,
        rounds=3,
        repeat=20 if n < 999 else 1,
    )


GROWING = {
    "LDA fit": lambda X, y: discrim.LDA().fit(X, y).means_,
    "QDA fit and labels": lambda X, y: discrim.QDA().fit(X, y).predict(X).mean(),
    "leave-one-out": lambda X, y: (
        discrim.leave_one_out(discrim.LDA(), X, y, keep_rows=False).accuracy
    ),
    "10 folds": lambda X, y: discrim.cross_validate(discrim.LDA(), X, y, keep_rows=False).accuracy,
    "stepwise": lambda X, y: discrim.Stepwise().fit(X, y).steps_[0].wilks,
}


@pytest.mark.parametrize("job", GROWING)
def test_growth(race, job):
    X, y = simulate(1_000_000, 50, 5, np.float32)
    tall = np.tile(X, (10, 1)), np.tile(y, 10)
    GROWING[job](X, y)
    tracemalloc.start()
    GROWING[job](*tall)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    peers = {"ours on a tenth": lambda: GROWING[job](X, y)}
    race(
        f"growth: {job}, 10,000,000 x 50 x 5, in {peak / 1e6:.0f} MB",
        lambda: GROWING[job](*tall),
        peers,
        close(0.01),
        rounds=3,
    )
