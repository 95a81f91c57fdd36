"""Few samples from the training population flag anything, whatever the sizes and the columns."""

import numpy as np
import pandas as pd
import pytest
from population import customers
from sklearn.pipeline import make_pipeline

from discrim import LDA, QDA, Coder, KernelDA, NeighborsDA, Prepare, Stepwise, drift

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")


def numbers(p, draw="normal", k=2, apart=0.5):
    def population(seed, n):
        rng = np.random.default_rng(seed)
        y = rng.integers(k, size=n)
        return getattr(rng, draw)(size=(n, p)) + apart * np.eye(k, p)[y], y

    return population


def categories(count):
    def population(seed, n):
        rng = np.random.default_rng(seed)
        texts = {name: rng.integers(count, size=n).astype("U8").astype(object) for name in "ab"}
        frame = pd.DataFrame(texts).radd("c").assign(x=rng.normal(size=n))
        return frame, rng.integers(2, size=n)

    return population


def counts(seed, n):
    rng = np.random.default_rng(seed)
    return rng.poisson(np.geomspace(0.02, 5, 20), (n, 20)), rng.integers(2, size=n)


def answers(seed, n):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    return rng.random((n, 3)) < 0.3 + 0.2 * y[:, None], y


def without_gaps(seed, n):
    X, y = customers(seed, n)
    return X.drop(columns="income"), y


def prepared(*steps):
    return make_pipeline(Prepare(), *steps)


DESIGNS = {
    "raw": (customers, prepared(LDA())),
    "raw, quadratic": (customers, prepared(QDA(shrinkage="auto"))),
    "raw, selected": (customers, prepared(Stepwise(forced=[0]), LDA())),
    "coded": (without_gaps, make_pipeline(Coder(unseen="allow"), LDA(shrinkage="auto"))),
    "dropped": (lambda *a: (lambda X, y: (X.iloc[:, :2], y))(*customers(*a)), LDA(missing="drop")),
    "counts": (counts, LDA(shrinkage="auto")),
    "few values": (answers, LDA()),
    "noise": (numbers(1, apart=0), LDA()),
    "skewed": (numbers(10, "lognormal"), QDA(shrinkage=0.1)),
    "heavy tails": (numbers(5, "standard_cauchy"), LDA()),
    "far apart": (numbers(5, apart=8), LDA()),
    "many columns": (numbers(40), LDA()),
    "many columns, quadratic": (numbers(40), QDA(shrinkage="auto", pooling=0.5)),
    "very many columns": (numbers(200), LDA(shrinkage="auto")),
    "many selected from": (numbers(40), make_pipeline(Stepwise(forced=[0]), LDA())),
    "many classes": (numbers(10, k=6), LDA()),
    "50 categories": (categories(50), prepared(LDA(shrinkage="auto"))),
    "1,500 categories": (categories(1500), prepared(LDA(shrinkage="auto"))),
    "200 categories, scored": (
        categories(200),
        make_pipeline(Coder(unseen="allow"), LDA(shrinkage="auto")),
    ),
    "neighbours": (numbers(4), NeighborsDA()),
    "kernel": (numbers(4), KernelDA()),
}


def share_flagged(design, n, m, runs, weighted=False):
    population, model = DESIGNS[design]

    def is_flagged(run):
        weights = np.random.default_rng(run).lognormal(size=n) if weighted else None
        fitted = model.fit(
            *population(2 * run, n), **{"sample_weight": weights} if weighted else {}
        )
        return drift(fitted, population(2 * run + 1, m)[0]).flagged

    return np.mean(list(map(is_flagged, range(runs))))


@pytest.mark.parametrize("design", ["raw", "counts", "many columns", "neighbours"])
def test_a_few_samples(design):
    assert share_flagged(design, 100, 1000, 25) < 0.05


def test_expected_share_of_new_categories_allows_for_those_kept_by_chance():
    population, model = DESIGNS["50 categories"]  # each has about as many rows as it needs
    reports = (drift(model.fit(*population(i, 300)), population(99, 3000)[0]) for i in range(20))
    shares = pd.concat(x.table.to_frame().loc[["a", "b"]] for x in reports).select_dtypes(float)
    assert shares["new in training"].mean() == pytest.approx(shares["new levels"].mean(), abs=0.04)


@pytest.mark.simulation
@pytest.mark.parametrize("design", DESIGNS)
def test_many_samples(design):
    """Many new rows give the most power to find a bias in a small training summary."""
    assert share_flagged(design, 300, 5000, 100) < 0.05


@pytest.mark.simulation
@pytest.mark.exhaustive
@pytest.mark.parametrize(("n", "m"), [(50, 50), (50, 5000), (300, 300), (5000, 50)])
@pytest.mark.parametrize("design", DESIGNS)
def test_many_samples_of_other_sizes(design, n, m):
    assert share_flagged(design, n, m, 100) < 0.05


@pytest.mark.simulation
@pytest.mark.parametrize("design", ["counts", "skewed", "dropped"])
@pytest.mark.parametrize("n", [100, 3000])
def test_sampling_weights(design, n):
    assert share_flagged(design, n, 3000, 100, weighted=True) < 0.05


@pytest.mark.simulation
def test_a_million_rows():
    assert share_flagged("raw", 1_000_000, 1_000_000, 1) == 0
