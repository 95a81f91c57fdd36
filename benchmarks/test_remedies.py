"""Nonparametric rules, transformers and clustering, beside scikit-learn, SciPy and R."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.special import softmax
from sklearn.covariance import MinCovDet
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.preprocessing import PowerTransformer, QuantileTransformer

import discrim
from peers import in_r
from shapes import close, simulate

widths = pytest.mark.parametrize("p", [5, 10, 50])


def whitened(p, queries):
    """The peers get rows that are whitened already; we whiten them in the time measured."""
    X, y = simulate(100_000 + queries, p, 3)
    lda = discrim.LDA().fit(X[queries:], y[queries:])
    Z = X @ np.linalg.cholesky(np.linalg.inv(lda.covariance_))
    return X[queries:], y[queries:], X[:queries], Z[queries:], Z[:queries]


@pytest.mark.parametrize("p", [2, 5, 10, 50])
def test_neighbours(race, p):
    X, y, new, Z, new_Z = whitened(p, 10_000)
    ours = discrim.NeighborsDA().fit(X, y)
    kinds = ["kd_tree"] * (p <= 10) + ["brute"] * (p > 5)
    theirs = {kind: KNeighborsClassifier(algorithm=kind, n_jobs=-1).fit(Z, y) for kind in kinds}
    peers = {f"scikit-learn {k}": lambda m=m: m.predict_proba(new_Z) for k, m in theirs.items()}
    job = f"5 neighbours of 10,000 rows among 100,000 x {p}"
    race(job, lambda: ours.predict_proba(new), peers, close(1e-9), 2 if p >= 5 else None, rounds=3)


@widths
@pytest.mark.parametrize("kernel", ["normal", "epanechnikov"])
def test_kernel(race, p, kernel):
    X, y, new, Z, new_Z = whitened(p, 500)
    ours = discrim.KernelDA(kernel, radius := 0.5 if kernel == "normal" else 0.8 * p**0.62).fit(
        X, y
    )
    name = "gaussian" if kernel == "normal" else kernel
    trees = [KernelDensity(bandwidth=radius, kernel=name).fit(Z[y == c]) for c in range(3)]

    def by_trees():
        logs = np.column_stack([tree.score_samples(new_Z) for tree in trees])
        return softmax(
            np.where(np.isinf(logs).all(1)[:, None], 0, logs) + np.log(np.bincount(y)), 1
        )

    def by_products():
        sums = [rbf_kernel(rows, Z, 0.5 / radius**2) @ np.eye(3)[y] for rows in np.split(new_Z, 10)]
        return np.vstack(sums) / np.vstack(sums).sum(axis=1, keepdims=True)

    peers = (
        {"scikit-learn rbf_kernel": by_products}
        if kernel == "normal"
        else {"scikit-learn KernelDensity": by_trees}
    )
    job = f"{kernel} kernel, 500 rows among 100,000 x {p}"
    race(job, lambda: ours.predict_proba(new), peers, close(1e-6), 2, rounds=3)


@pytest.mark.parametrize("p", [5, 50])
def test_every_k(race, p):
    X, y = simulate(50_000, p, 3)
    grid = discrim.GridSearch(discrim.NeighborsDA(), {"n_neighbors": range(1, 31)}, "loo")
    race(
        f"leave-one-out for k = 1 to 30, 50,000 x {p}",
        lambda: grid.fit(X, y).cv_results_["mean_test_score"][-1],
        {"ours for k = 30": lambda: discrim.leave_one_out(discrim.NeighborsDA(30), X, y).accuracy},
        close(1e-12),
        1 / 1.5,
        rounds=3,
    )


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "centroid", "ward"])
@pytest.mark.parametrize(("n", "p"), [(6000, 5), (4000, 50)])
def test_agglomerative(race, linkage, n, p):
    X = simulate(n, p, 3)[0]
    peers = {"SciPy": lambda: hierarchy.linkage(X, linkage)}
    job = f"{linkage} linkage, {n:,} x {p}"
    race(job, lambda: discrim.cluster(X, linkage).merges, peers, close(1e-9), 1, rounds=3)


def test_divisive(race, tmp_path):
    X, y = simulate(2000, 10, 3)
    peers = {"R diana": in_r("cluster", "diana(X)", "sort(fit$height)", X, y, tmp_path)}

    def agree(ours, theirs):
        close(1e-9)(ours.heights, theirs.numbers)

    race("divisive, 2,000 x 10", lambda: discrim.cluster(X, "divisive"), peers, agree, 2, rounds=3)


def test_box_cox(race):
    X = np.exp(simulate(200_000, 10, 3)[0])
    peers = {
        "scikit-learn": lambda: PowerTransformer("box-cox", standardize=False).fit_transform(X)
    }
    race(
        "Box-Cox, 200,000 x 10",
        lambda: discrim.BoxCox().fit_transform(X),
        peers,
        close(1e-4),
        rounds=3,
    )


def test_ranks(race):
    X = simulate(200_000, 10, 3)[0]
    peers = {"scikit-learn quantiles": lambda: QuantileTransformer().fit_transform(X) * len(X)}
    race(
        "ranks, 200,000 x 10",
        lambda: discrim.Ranks().fit_transform(X),
        peers,
        close(4000),
        rounds=3,
    )


def test_robust(race):
    X, y = simulate(30_000, 10, 3)
    peers = {
        "scikit-learn MinCovDet": lambda: [MinCovDet().fit(X[y == c]).location_ for c in range(3)]
    }
    race(
        "robust QDA, 30,000 x 10",
        lambda: discrim.QDA(robust=True).fit(X, y).means_,
        peers,
        close(0.05),
        rounds=3,
    )
