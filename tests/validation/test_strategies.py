"""Every fast strategy gives the results of plain refits, which `options(refit=True)` forces."""

from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, RepeatedKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline

import discrim
from discrim import LDA, QDA, GridSearch, KernelDA, NeighborsDA, Stepwise
from discrim.validation import run

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")

N = 48
RNG = np.random.default_rng(0)
Y = RNG.permutation(np.repeat([0, 1, 2], [22, 16, 10]))
X = RNG.normal(size=(N, 3)).cumsum(axis=1) + Y[:, None] * [1.5, 0.5, 0]
WITH_GAPS = np.where(np.isin(np.arange(N), [3, 17, 40])[:, None] & [False, True, False], np.nan, X)
GROUPS = np.arange(N) // 4

MODELS = {
    "LDA": LDA(),
    "LDA-auto": LDA(shrinkage="auto", n_functions=1),
    "QDA": QDA(),
    "QDA-regularized": QDA(shrinkage="auto", pooling=0.3),
    "stepwise": make_pipeline(Stepwise(), LDA(shrinkage="auto")),
    "neighbors": NeighborsDA(3),
    "kernel": KernelDA(),
    "kernel-by-class": KernelDA("epanechnikov", pooled=False, metric="mahalanobis"),
}


def case(cv=4, *, X=X, y=Y, weights=None, groups=None, kind="array", **settings):
    return SimpleNamespace(**locals())


CONDITIONS = {
    "plain": {},
    "priors": {"priors": [0.2, 0.3, 0.5]},
    "costs": {"costs": [[0, 1, 6], [2, 0, 1], [4, 1, 0]], "priors": "equal"},
    "whole-weights": {"weights": RNG.integers(0, 4, N)},
    "sampling-weights": {"weights": RNG.uniform(0.2, 1.4, N)},
    "missing-rows": {"X": WITH_GAPS, "missing": "drop"},
    "class-of-one": {"y": np.where(np.arange(N) == 5, 3, Y)},
    **{kind: {"kind": kind} for kind in ("pandas", "polars", "named", "file", "chunks", "dask")},
    "file-with-all": {
        "kind": "file",
        "X": WITH_GAPS,
        "missing": "drop",
        "weights": RNG.integers(1, 3, N),
        "priors": "equal",
    },
}
CASES = {f"{name}-{cv}": case(cv, **x) for name, x in CONDITIONS.items() for cv in ("loo", 4)}
CASES |= {
    "groups": case(groups=GROUPS),
    "groups-by-splitter": case(GroupKFold(3), groups=GROUPS, kind="chunks"),
    "holdout": case(0.3, weights=CONDITIONS["sampling-weights"]["weights"]),
    "repeated": case(RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), kind="file"),
    "part-of-the-rows": case(ShuffleSplit(2, test_size=8, train_size=36, random_state=0)),
}


def as_given(c, folder):
    """X, y and the weights, in the kind of input that the case names."""
    frame = pd.DataFrame(c.X, columns=list("abc"))
    if c.kind in ("named", "file"):
        whole = frame.assign(g=c.y) if c.weights is None else frame.assign(g=c.y, w=c.weights)
        whole.to_parquet(path := folder / "rows.parquet")
        return whole if c.kind == "named" else path, "g", None if c.weights is None else "w"
    if c.kind == "chunks":
        return [(c.X[rows], c.y[rows]) for rows in np.array_split(np.arange(N), 3)], None, None
    tables = {"pandas": frame, "polars": pl.from_pandas(frame), "dask": da.from_array(c.X, (20, 3))}
    return tables.get(c.kind, c.X), c.y, c.weights


def expected_strategy(name, c):
    if isinstance(MODELS[name], NeighborsDA | KernelDA):
        return "by_shared_search"
    if name != "stepwise":
        return "in_closed_form" if c.cv == "loo" else "by_merged_scatters"
    one_copy = c.cv == "loo" and c.weights is not None and c.weights.dtype.kind == "i"
    return None if one_copy or "missing" in c.settings else "by_merged_scatters"


@pytest.fixture
def strategies_used(monkeypatch):
    used = []

    def watched(strategy):
        def call(job):
            if (results := strategy(job)) is not None:
                used.append(strategy.__name__)
            return results

        return call

    monkeypatch.setattr(run, "FAST_STRATEGIES", list(map(watched, run.FAST_STRATEGIES)))
    return used


def fast_and_by_refits(work):
    """Each is a result, or the cause of there being none."""

    def outcome():
        try:
            return work()
        except discrim.DiscrimError as error:
            return error.status

    with discrim.options(refit=True):
        expected = outcome()
    return outcome(), expected


@pytest.mark.parametrize(
    ("name", "key"), [(m, k) for m in MODELS for k in CASES if expected_strategy(m, CASES[k])]
)
def test_a_strategy_equals_refits(name, key, tmp_path, strategies_used):
    c, model = CASES[key], clone(MODELS[name])
    (model[-1] if name == "stepwise" else model).set_params(**c.settings)
    rows, y, weights = as_given(c, tmp_path)

    def validate(keep_rows=True):
        more = {"groups": c.groups, "keep_rows": keep_rows}
        return discrim.cross_validate(model, rows, y, c.cv, weights, **more)

    found, expected = fast_and_by_refits(validate)
    assert strategies_used == [expected_strategy(name, c)]
    if name == "QDA" and key.startswith("class-of-one"):
        assert found == discrim.Status.SINGULAR_CLASS
        return
    for field in "classes", "rows", "codes", "weights", "predicted":
        assert_array_equal(getattr(found, field), getattr(expected, field), field)
    assert_allclose(found.posterior, expected.posterior, atol=1e-9)
    for result in found, validate(keep_rows=False):
        for field in "confusion", "unclassified", "log_loss", "fold_accuracies", "sizes", "priors":
            assert_allclose(getattr(result, field), getattr(expected, field), 1e-9, err_msg=field)


def test_every_strategy_is_among_those_tested():
    tested = {expected_strategy(name, c) for name in MODELS for c in CASES.values()}
    tested.add("by_prepared_scatters")  # in test_prepared_folds.py
    assert {strategy.__name__ for strategy in run.FAST_STRATEGIES} == tested - {None}


@pytest.mark.parametrize("cv", ["loo", 4])
@pytest.mark.parametrize("scoring", ["neg_expected_cost", "neg_log_loss"])
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (QDA(priors="equal"), {"shrinkage": [None, 0.3], "pooling": [0, 0.5]}),
        (LDA(costs=1 - np.eye(3)), {"shrinkage": [0.1, 0.5, 0.9], "priors": [None, "equal"]}),
        (make_pipeline(Stepwise(), QDA()), {"qda__pooling": [0, 1]}),
        (KernelDA(), {"metric": ["mahalanobis", "euclidean"], "radius": [None, 2.0]}),
    ],
)
def test_a_grid_equals_refits(model, grid, scoring, cv, strategies_used):
    y = np.where((Y == 2) & (np.cumsum(Y == 2) > 3), 1, Y)  # too few of class 2 for a plain QDA
    weights = CONDITIONS["sampling-weights"]["weights"]
    found, expected = fast_and_by_refits(
        lambda: GridSearch(model, grid, cv, scoring).fit(X, y, weights)
    )
    assert len(strategies_used) == 1
    assert_allclose(*(x.cv_results_["mean_test_score"] for x in (found, expected)), 1e-9)
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-9)
