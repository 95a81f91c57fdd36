"""Validation learns the preparation again in each fold, as plain refits do."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import RepeatedKFold, ShuffleSplit, StratifiedKFold
from sklearn.pipeline import make_pipeline

import discrim
from applicants import applicants
from discrim import LDA, QDA, BoxCox, GridSearch, NeighborsDA, Prepare, Stepwise
from discrim.validation import run

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")

X, Y = applicants(240, classes="abc")
RNG = np.random.default_rng(0)
MODELS = {
    "LDA": make_pipeline(Prepare(), LDA()),
    "few-levels": make_pipeline(Prepare(max_levels=2, gap_indicators="all"), LDA(priors="equal")),
    "QDA": make_pipeline(Prepare(min_count=2), QDA(shrinkage="auto")),
    "stepwise": make_pipeline(Prepare(min_count=2), Stepwise(), LDA(shrinkage="auto")),
}
ONE_TRUE = pd.Series(np.arange(240) == 9, dtype=float).mask(np.arange(240) % 7 == 0)
CASES = {
    "plain": {},
    "whole-weights": {"weights": RNG.integers(0, 4, 240)},
    "sampling-weights": {"weights": RNG.uniform(0.2, 1.4, 240)},
    "repeated": {"cv": RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)},
    "part-of-the-rows": {"cv": ShuffleSplit(2, test_size=30, train_size=180, random_state=0)},
    "leave-one-out": {"cv": "loo", "X": X[:45], "y": Y[:45]},
    "constant-in-a-fold": {"X": X.assign(flag=ONE_TRUE + 0.1)},
    "filled-in-one-fold": {"X": X.assign(once=ONE_TRUE.where(ONE_TRUE > 0))},
    "na-as-text": {"X": X.assign(job=X["job"].mask(X.index % 50 == 0, "NA"))},
    "an-id": {"X": X.assign(customer=np.arange(240))},
    **{kind: {"kind": kind} for kind in ("named", "file", "chunks", "dask")},
}


def validate(model, folder, X=X, y=Y, cv=4, weights=None, kind="frame", **more):
    whole = X.assign(g=y)
    if kind == "file":
        whole.to_csv(folder / "rows.csv", index=False)
    given = {
        "frame": (X, y),
        "named": (whole, "g"),
        "file": (folder / "rows.csv", "g"),
        "chunks": ([(X[i : i + 70], y[i : i + 70]) for i in range(0, len(y), 70)], None),
        "dask": (dd.from_pandas(whole, npartitions=2) if kind == "dask" else None, "g"),
    }[kind]
    return discrim.cross_validate(model, *given, cv, weights, **more)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", MODELS)
def test_merged_scatters_equal_refits(name, case, tmp_path, monkeypatch):
    with discrim.options(refit=True):
        expected = validate(MODELS[name], tmp_path, **CASES[case])
    monkeypatch.delattr(run, "by_refits")
    with discrim.options(engine="kernels" if name in ("LDA", "QDA") else "portable"):
        found = validate(MODELS[name], tmp_path, **CASES[case])
    assert_array_equal(found.rows, expected.rows)
    assert_array_equal(found.predicted, expected.predicted)
    assert_allclose(found.posterior, expected.posterior, atol=1e-8)
    assert_allclose(found.confusion, expected.confusion)


@pytest.mark.parametrize("kind", ["frame", "file"])
@pytest.mark.parametrize("steps", [[LDA()], [BoxCox(columns=["income"]), LDA()], [NeighborsDA(9)]])
def test_the_results_are_those_of_a_loop(steps, kind, tmp_path):
    model = make_pipeline(Prepare(), *steps[:-1], clone(steps[-1]).set_params(priors="equal"))
    frame = X.assign(income=X["income"].mask(X.index == 3, 1e13)) if len(steps) == 1 else X
    splits, expected = list(StratifiedKFold(3).split(X, Y)), np.empty((240, 3))
    for train, test in splits:
        expected[test] = (
            clone(model).fit(frame.iloc[train], Y[train]).predict_proba(frame.iloc[test])
        )
    found = validate(model, tmp_path, frame, cv=splits, kind=kind)
    assert_allclose(found.posterior, expected, atol=1e-8)


@pytest.mark.parametrize(
    "grid", [{"lda__shrinkage": [0.1, 0.5, 0.9]}, {"prepare__min_count": [1, 50]}]
)
def test_a_grid_on_a_file(grid, tmp_path):
    X.assign(g=Y).to_parquet(path := tmp_path / "rows.parquet")
    search = GridSearch(MODELS["LDA"], grid, 4, "neg_log_loss")
    with discrim.options(refit=True):
        expected = clone(search).fit(X, Y)
    found = search.fit(path, "g")
    assert_allclose(*(x.cv_results_["mean_test_score"] for x in (found, expected)))
    assert_allclose(found.predict_proba(path), expected.predict_proba(X), atol=1e-8)


def test_rows_with_no_group_are_left_out_if_the_rule_drops_them(tmp_path):
    y, model = pd.Series(Y).mask(X.index < 20), make_pipeline(Prepare(), LDA(missing="drop"))
    with discrim.options(refit=True):
        expected = validate(model, tmp_path, y=y)
    found = validate(model, tmp_path, y=y, kind="file", keep_rows=False)
    assert found.confusion.sum() == 220
    assert_allclose(found.log_loss, expected.log_loss)
