import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist, squareform

import cases
from discrim import DiscrimError, analyze, cluster
from textbook import close, random_table

X, Y = random_table(0, 60)
LINKAGES = ["single", "complete", "average", "centroid", "ward", "divisive"]


def same_partition(found, expected):
    assert list(found) == list(pd.factorize(np.asarray(expected))[0])


@cases.every_case
@pytest.mark.parametrize("linkage", LINKAGES)
def test_trees_of_r(name, linkage):
    case = cases.load(name)
    every = case.computed["clustering"]
    if every["tied_distances"] and linkage != "single":
        rows = case.X[every["rows"]]  # ties may be broken otherwise, but not the first merge
        close(
            cluster(rows, linkage, standardize=True).heights[0], every["single"]["heights"][0], 1e-8
        )
        return
    expected = every["diana" if linkage == "divisive" else linkage]
    tree = cluster(case.X[every["rows"]], linkage, standardize=True)
    close(tree.heights, expected["heights"], 1e-8)
    same_partition(tree.cut(case.k), expected["labels"])


@pytest.mark.parametrize("linkage", LINKAGES[:5])
@pytest.mark.parametrize("p", [3, 12])
def test_merges_are_scipy_s(linkage, p):
    rows = random_table(1, 700, p)[0]
    close(cluster(rows + 1e3, linkage).merges, hierarchy.linkage(rows, linkage))


W = np.array([1, 0, 2.5, 4])
DISTANCES = {
    "euclidean": lambda a, b: np.sqrt(W @ (a - b) ** 2),
    "cityblock": lambda a, b: W @ abs(a - b),
    "hamming": lambda a, b: W @ (a != b),
    "mahalanobis": lambda a, b: np.sqrt((a - b) @ np.linalg.solve(np.cov(X.round().T), a - b)),
    "correlation": lambda a, b: 1 - np.corrcoef(a, b)[0, 1],
    "abs_correlation": lambda a, b: 1 - abs(np.corrcoef(a, b)[0, 1]),
}


@pytest.mark.parametrize("metric", DISTANCES)
def test_metrics(metric):
    rows = X if "correlation" in metric else X.round()
    weights = W if metric in ("euclidean", "cityblock", "hamming") else None
    expected = hierarchy.linkage(pdist(rows, DISTANCES[metric]), "single")[:, 2]
    close(cluster(rows, "single", metric, weights=weights).heights, expected)


def splinter(D):
    """Heights and partitions, straight from the definition."""
    clusters, heights, partitions = [list(range(len(D)))], [], []
    while len(clusters) < len(D):
        old = max(clusters, key=lambda c: D[np.ix_(c, c)].max())
        heights.append(D[np.ix_(old, old)].max())
        new = [old.pop(int(D[np.ix_(old, old)].sum(axis=1).argmax()))]
        while len(old) > 1:
            excess = D[np.ix_(old, old)].sum(axis=1) / (len(old) - 1) - D[np.ix_(old, new)].mean(
                axis=1
            )
            if excess.max() <= 0:
                break
            new.append(old.pop(int(excess.argmax())))
        clusters.append(sorted(new))
        partitions.append(
            [next(c for c, m in enumerate(clusters) if i in m) for i in range(len(D))]
        )
    return heights[::-1], partitions


@pytest.mark.parametrize("seed", range(4))
def test_divisive(seed):
    rows = random_table(seed, 50, 1 + 6 * seed)[0]
    rows[0] *= 10.0 ** (4 * seed)
    heights, partitions = splinter(squareform(pdist(rows)))
    tree = cluster(rows, "divisive")
    assert hierarchy.is_valid_linkage(tree.merges)
    close(tree.heights, heights)
    for count in 2, 5, 20:
        same_partition(tree.cut(count), partitions[count - 2])


@pytest.mark.parametrize("linkage", LINKAGES)
def test_copies_and_two_objects(linkage):
    same_partition(cluster([[0.0], [5], [0], [5], [0]], linkage).cut(), [0, 1, 0, 1, 0])
    assert list(cluster([[0.0], [5]], linkage).heights) == [5]


def test_threshold_algorithm():
    thresholds, D = [0.5, 1.0, 1.5, 9], squareform(pdist(X))
    for labels, limit in zip(
        cluster(X, "single").partitions(thresholds).T, thresholds, strict=True
    ):
        same_partition(labels, connected_components(limit >= D)[1])


def test_cuts():
    tree = cluster(X + 20 * np.eye(4)[Y], "average")
    same_partition(tree.cut(), Y)
    same_partition(tree.cut(height=tree.heights[-3]), Y)
    same_partition(tree.cut(60), range(60))
    falling = cluster([[0, 0], [2, 0], [1, 1.8]], "centroid")
    assert falling.heights[1] < falling.heights[0]
    assert [falling.cut(n).max() + 1 for n in (1, 2, 3)] == [1, 2, 3]


def test_variables_reduce():
    noise = np.random.default_rng(0).normal(size=(60, 5)) * [0.3, 0.05, 0.3, 0.1, 0.1]
    rows = X[:, [0, 0, 0, 1, 1]] * [1, -1, 1, 1, 1] + noise
    tree = cluster(rows, "average", "abs_correlation", of="variables")
    same_partition(tree.cut(), [0, 0, 0, 1, 1])
    assert tree.representatives() == [1, 3]
    close(tree.reduce(rows), rows[:, [1, 3]])
    standard = (rows - rows.mean(axis=0)) / rows.std(axis=0, ddof=1)
    component = np.linalg.svd(standard[:, :3])[0][:, 0] * 59**0.5
    close(abs(tree.reduce(rows, by="summary")[:, 0]), abs(component))


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (X, {"linkage": "centroid", "metric": "cityblock"}, "cannot take the cityblock"),
        (np.broadcast_to(0.0, (10**7, 50)), {}, "limit for average linkage is 40,000"),
        (X[:1], {}, "2 or more"),
        (np.where(X > 3, np.nan, X), {}, "missing value"),
        (X * 1e200, {}, "overflow"),
        (X * [1, 0, 1, 1], {"of": "variables", "metric": "correlation"}, "no correlations"),
        (X, {"weights": [1, 2]}, "weights must be 4"),
    ],
)
def test_refusals(rows, settings, message):
    with pytest.raises(DiscrimError, match=message):
        cluster(rows, **settings)


def test_plots():
    tree = cluster(pd.DataFrame(X, columns=["$a", "b$", "c", "d"]), of="variables")
    ax = tree.plot("dendrogram", Figure().add_subplot())
    assert sorted(label.get_text() for label in ax.get_xticklabels()) == ["$a", "b$", "c", "d"]
    close(sorted(max(line.get_ydata()) for line in ax.lines[:3]), tree.heights)
    close(tree.plot("heights", Figure().add_subplot()).lines[0].get_ydata(), tree.heights)


@pytest.mark.parametrize("stepwise", [False, True])
def test_study_of_clusters_has_no_tests(stepwise):
    frame = pd.DataFrame(X, columns=list("abcd"))
    tree = cluster(frame, "ward")
    study = analyze(frame, tree, n_clusters=3, stepwise=stepwise)
    assert np.mean(study.model.predict(frame[study.model.feature_names_in_]) == tree.cut(3)) > 0.85
    headings = itertools.chain(*(table.to_dict()["columns"] for table in study.tables.values()))
    assert not [h for h in map(str, headings) if h == "p" or h.startswith("p ")]
    text = " ".join(study.summary)
    assert "tests are left out" in text
    assert "p =" not in text
    assert "significant" not in text


def test_tree_must_be_of_these_rows():
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(DiscrimError, match="same order"):
        analyze(frame.sort_values("b"), cluster(frame))


def test_extreme_units():
    close(cluster(X * 1e160, standardize=True).merges, cluster(X, standardize=True).merges)
    with pytest.raises(DiscrimError, match="underflow"):
        cluster(X * 1e-170)
