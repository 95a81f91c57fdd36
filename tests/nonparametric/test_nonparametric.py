"""Neighbour and kernel rules, against brute force."""

import functools
import math
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import integrate
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import cases
import discrim
from discrim import LDA, DiscrimError, DiscrimWarning, GridSearch, KernelDA, NeighborsDA
from textbook import close, distances, estimates, random_table

X, Y = random_table(0)
NEW = random_table(0, 40)[0] * 1.2
KERNELS = ["normal", "uniform", "epanechnikov", "biweight", "triweight"]
METRICS = ["mahalanobis", "diagonal", "euclidean"]


def yardsticks(X, y, metric="mahalanobis", pooled=True):
    _, _, separate, common = estimates(X, y)
    matrices, unit = (
        np.broadcast_to(common, separate.shape) if pooled else separate,
        np.eye(X.shape[1]),
    )
    return {"mahalanobis": matrices, "diagonal": matrices * unit, "euclidean": 0 * matrices + unit}[
        metric
    ]


def votes(rows, X, y, k, V):
    squares = distances(rows, X, V)
    near = squares <= np.sort(squares)[:, [k - 1]] * (1 + 1e-9) + 1e-20
    return near @ np.eye(y.max() + 1)[y]


def densities(rows, X, y, kernel, r, V):
    p, s, columns = X.shape[1], KERNELS.index(kernel) - 1, []
    for c in range(y.max() + 1):
        if kernel == "normal":
            heights = [multivariate_normal(x, r * r * V[c]).pdf(rows) for x in X[y == c]]
            columns.append(np.mean(heights, axis=0).reshape(-1))
            continue
        t = distances(rows, X[y == c], V[c]) / r**2
        volume = r**p * np.linalg.det(V[c]) ** 0.5 * math.pi ** (p / 2) / math.gamma(p / 2 + 1)
        peak = math.prod(1 + p / (2 * j) for j in range(1, s + 1)) / volume
        columns.append(np.where(t <= 1, peak * (1 - t) ** s, 0).mean(axis=1))
    return np.column_stack(columns)


def bayes(f, priors):
    f = np.where((f * priors).any(axis=1, keepdims=True), f * priors, priors)
    return f / f.sum(axis=1, keepdims=True)


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
@estimator_checks.parametrize_with_checks(
    [NeighborsDA(), KernelDA(), KernelDA("biweight", missing="drop")]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("k", [1, 4, 90])
def test_neighbours(library, metric, k):
    priors, rows = np.array([0.2, 0.3, 0.5]), library.array(NEW)
    model = NeighborsDA(k, priors, metric=metric).fit(library.array(X), library.array(Y))
    expected = bayes(votes(NEW, X, Y, k, yardsticks(X, Y, metric)[0]) / np.bincount(Y), priors)
    close(library.host(model.predict_proba(rows)), expected)
    assert (library.host(model.predict(rows)) == expected.argmax(axis=1)).all()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("metric", "pooled"), [("mahalanobis", False), ("diagonal", True), ("euclidean", True)]
)
def test_kernels(library, kernel, metric, pooled):
    model = KernelDA(kernel, 1.3, metric=metric, pooled=pooled).fit(X, Y)
    f = densities(NEW, X, Y, kernel, 1.3, yardsticks(X, Y, metric, pooled))
    assert kernel == "normal" or not f.any(axis=1).all()  # some rows have no neighbour
    close(np.exp(library.host(model.log_density(library.array(NEW)))), f)
    close(library.host(model.predict_proba(library.array(NEW))), bayes(f, np.bincount(Y) / 90))


@pytest.mark.parametrize(("n", "p"), [(701, 1), (3000, 7), (500, 70), (30_000, 2)])
def test_ties_copies_and_far_points_at_size(engine, n, p):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3 if p > 2 else 60, (n, p)) * 0.1 + 1000, rng.integers(0, 3, n)
    X[:5] += 3e4
    model = NeighborsDA(6, metric="diagonal").fit(X, y)
    sds = np.sqrt(np.diag(estimates(X, y)[3]))
    squares = (((X[:150, None] - X) / sds) ** 2).sum(axis=2)
    counts = (squares <= np.sort(squares)[:, [5]] * (1 + 1e-10)) @ np.eye(3)[y]
    assert counts.sum(axis=1).max() > 6 or p == 70
    close(model.predict_proba(X[:150]), counts / counts.sum(axis=1, keepdims=True))


def test_tied_vote_goes_to_the_first_class():
    counts = votes(NEW, X, Y, 2, yardsticks(X, Y)[0])
    assert (counts.max(axis=1) == 1).sum() > 5
    assert (NeighborsDA(2).fit(X, Y).predict(NEW) == counts.argmax(axis=1)).all()


def test_far_rows_keep_their_logs(engine):
    rows, V = NEW * 300, yardsticks(X, Y)[0]
    logs = np.column_stack(
        [logsumexp(-2 * distances(rows, X[c == Y], V), axis=1) for c in range(3)]
    )
    expected = logs - logsumexp(logs, axis=1, keepdims=True)
    close(KernelDA(radius=0.5).fit(X, Y).predict_log_proba(rows), expected)


@pytest.mark.parametrize("kernel", KERNELS)
def test_density_integrates_to_one_and_default_radius(kernel):
    model, grid = KernelDA(kernel).fit(X[:, :1], Y), np.linspace(-25, 25, 20_001)
    close(
        integrate.trapezoid(np.exp(model.log_density(grid[:, None])), grid, axis=0), [1] * 3, 1e-3
    )
    rule_of_thumb = dict(zip(KERNELS, [1.06, 1.84, 2.34, 2.78, 3.15], strict=True))
    close(model.radii_ * np.bincount(Y) ** 0.2, [rule_of_thumb[kernel]] * 3, 3e-3)


@pytest.mark.parametrize("model", [NeighborsDA(), KernelDA(), KernelDA("biweight", pooled=False)])
def test_weights_costs_units_and_gaps(engine, model):
    weights, costs = np.arange(90) % 4, np.array([[0, 7.3, 1], [1.1, 0, 1], [1, 2.9, 0]])
    repeated = clone(model).fit(X.repeat(weights, 0), Y.repeat(weights)).predict_proba(NEW)
    scale = np.array([1e-9, 1, 1e9, -3])
    fitted = clone(model).set_params(costs=costs, missing="drop").fit((X + 1e3) * scale, Y, weights)
    rows = (np.vstack([NEW, [np.nan] * 4]) + 1e3) * scale
    fitted = pickle.loads(pickle.dumps(fitted))
    close(fitted.predict_proba(rows)[:-1], repeated, 1e-8)
    np.testing.assert_array_equal(
        fitted.predict(rows), [*(repeated @ costs).argmin(axis=1), np.nan]
    )
    scaled = clone(model).fit(X, Y, np.full(90, 1 / 90)).predict_proba(NEW)
    close(scaled, clone(model).fit(X, Y).predict_proba(NEW))
    left_out = discrim.leave_one_out(model, X, Y, weights)
    assert (
        left_out.confusion
        == discrim.leave_one_out(model, X.repeat(weights, 0), Y.repeat(weights)).confusion
    ).all()


WITH_COPIES = np.vstack([X, X[:5]]), np.append(Y, Y[:5])


@functools.cache
def left_out_densities(setting):
    rows, y = WITH_COPIES
    V, found = yardsticks(rows, y), []
    for i in range(95):
        others = rows[i : i + 1], np.delete(rows, i, 0), np.delete(y, i)
        if setting in KERNELS:
            f = densities(*others, setting, 1.5, V)
        else:
            f = votes(*others, setting, V[0]) / np.bincount(others[2])
        if setting not in KERNELS or setting == "uniform":  # votes keep their weight
            f = f * np.bincount(others[2]) / np.bincount(y)
        found.append(f)
    return found


@pytest.mark.parametrize("setting", [1, 4, *KERNELS])
@pytest.mark.parametrize("priors", [None, [0.2, 0.3, 0.5]])
def test_leave_one_out_equals_brute_force(engine, setting, priors):
    rows, y = WITH_COPIES
    held = np.bincount(y) / 95 if priors is None else np.array(priors)
    expected = [bayes(f, held)[0] for f in left_out_densities(setting)]
    model = KernelDA(setting, 1.5, priors) if setting in KERNELS else NeighborsDA(setting, priors)
    found = discrim.leave_one_out(model, rows, y)
    close(found.posterior, expected)
    clear = np.diff(np.sort(expected))[:, -1] > 1e-9
    assert (found.predicted == np.argmax(expected, axis=1))[clear].all()


@pytest.mark.parametrize(
    "model",
    [
        NeighborsDA(2),
        NeighborsDA(3, costs=[[0, 1], [2, 0]]),
        KernelDA("uniform", 0.3),
        make_pipeline(discrim.Ranks(), NeighborsDA(2)),
    ],
    ids=range(4),
)
def test_ties_do_not_leak_the_left_out_class(model):
    noise, y = np.random.default_rng(0).normal(size=(300, 2)), np.arange(300) % 2
    found = discrim.leave_one_out(model, noise, y)
    assert found.accuracy < 0.56  # a leak gives 0.6 to 0.75
    assert roc_auc_score(y, found.posterior[:, 1].round(9)) < 0.56


@pytest.mark.parametrize(
    ("model", "p"), [(KernelDA(radius=1, pooled=False), 20), (NeighborsDA(), 80)]
)
def test_metric_is_refitted_where_holding_it_would_flatter(model, p):
    noise, y = np.random.default_rng(0).normal(size=(100, p)), np.arange(100) % 2
    found, refit = discrim.leave_one_out(model, noise, y), clone(model).fit(noise[1:], y[1:])
    if p == 20:
        refit.set_params(priors="equal").fit(noise[1:], y[1:])
    close(found.posterior[0], refit.predict_proba(noise[:1])[0])
    assert found.accuracy < 0.62  # and 0.8 with the metric held


def test_huge_constant_or_placeholder_makes_no_ties():
    model, rows = NeighborsDA(metric="euclidean"), np.column_stack([X, np.full(90, 1.7e18)])
    expected = model.fit(X[1:], Y[1:]).predict_proba(X[1:])
    rows[0, 0] = 1e15
    close(model.fit(rows, Y).predict_proba(rows[1:]), expected)


@cases.every_case
def test_votes_of_r(name):
    case = cases.load(name)
    expected = np.array(case.computed["knn5_votes"], float)
    found = discrim.leave_one_out(NeighborsDA(5), case.X, case.codes).posterior
    known = ~np.isnan(expected[:, 0])
    close((5 * found)[case.rows][known], expected[known])


@pytest.mark.parametrize("scoring", ["accuracy", "neg_expected_cost"])
@pytest.mark.parametrize("cv", ["loo", 3])
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (NeighborsDA(), {"n_neighbors": [9, 1, 2, 30], "metric": METRICS[:2]}),
        (KernelDA(priors="equal"), {"radius": [0.5, 2], "kernel": KERNELS[:3]}),
    ],
)
def test_grid_equals_each_setting_alone(engine, model, grid, cv, scoring):
    search = GridSearch(model, grid, cv, scoring).fit(X, Y)
    for settings, score in zip(
        *map(search.cv_results_.get, ("params", "mean_test_score")), strict=True
    ):
        alone = GridSearch(clone(model).set_params(**settings), {}, cv, scoring).fit(X, Y)
        close(score, alone.best_score_)
    if scoring == "accuracy":
        close(search.best_score_, discrim.cross_validate(search.best_estimator_, X, Y, cv).accuracy)


@pytest.mark.parametrize("model", [NeighborsDA(), KernelDA()])
def test_folds_equal_refits(model):
    expected, held = np.empty((90, 3)), clone(model).set_params(priors=np.bincount(Y) / 90)
    for train, test in StratifiedKFold(4, shuffle=True, random_state=0).split(X, Y):
        expected[test] = held.fit(X[train], Y[train]).predict_proba(X[test])
    close(discrim.cross_validate(model, X, Y, 4).posterior, expected)


@pytest.mark.parametrize("model", [NeighborsDA(3), KernelDA("biweight", 0.1), KernelDA()])
def test_row_alone_in_its_class(model):
    with pytest.warns(DiscrimWarning, match="no rows of class 3"):
        found = discrim.leave_one_out(model, X, np.append(Y[:-1], 3))
    assert found.posterior[-1, 3] == 0
    close(found.posterior.sum(axis=1), np.ones(90))


def test_concentric_rings():
    rng = np.random.default_rng(0)
    y, turn = np.arange(600) % 2, rng.uniform(0, 7, 600)
    rings = (1 + 2 * y + rng.normal(0, 0.3, 600))[:, None] * np.column_stack(
        [np.cos(turn), np.sin(turn)]
    )
    assert discrim.leave_one_out(LDA(), rings, y).accuracy < 0.65
    assert discrim.leave_one_out(KernelDA(), rings, y).accuracy > 0.98


@pytest.mark.parametrize("model", [NeighborsDA(), KernelDA()])
def test_pairwise_distances_are_never_held(engine, model):
    rows, y = random_table(0, 4000, 5)
    discrim.leave_one_out(model, X, Y)
    tracemalloc.start()
    with discrim.options(threads=2):
        discrim.leave_one_out(model, rows, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 4000**2 / 8


def test_refusals_and_the_shrunk_metric(engine):
    for model, message in [
        (NeighborsDA(0), "whole number"),
        (NeighborsDA(91), "only 90 rows"),
        (NeighborsDA(metric="cosine"), "metric must be"),
        (KernelDA(radius=-1), "positive"),
        (KernelDA("cosine"), "kernel must be"),
    ]:
        with pytest.raises(DiscrimError, match=message):
            model.fit(X, Y)
    for model in NeighborsDA(), KernelDA():
        with pytest.raises(DiscrimError, match="row 0 is out of range"):
            model.fit(X, Y).predict(NEW * 1e200)
    with pytest.warns(DiscrimWarning, match="separated perfectly by column 4.*shrunk"):
        assert NeighborsDA().fit(np.column_stack([X, Y]), Y).score(np.column_stack([X, Y]), Y) == 1
