"""What must not matter: units, origin, row order, chunking, and how rows are counted."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import discrim
from discrim import LDA, QDA
from textbook import close, estimates, posterior, random_table

pytestmark = pytest.mark.usefixtures("engine")

seeds = st.integers(0, 2**32 - 1)
tables = st.builds(
    random_table, seeds, st.integers(150, 400), st.integers(1, 12), st.integers(2, 6)
)
models = st.builds(
    lambda Model, shrinkage: Model(shrinkage=shrinkage),
    st.sampled_from([LDA, QDA]),
    st.sampled_from([None, 0.2, "auto"]),
)


def results(model, X):
    parts = [model.predict_proba(X), model.mahalanobis(X)]
    return np.hstack([*parts, model.transform(X)] if isinstance(model, LDA) else parts)


@given(tables, models, seeds)
def test_units_and_origin(table, model, seed):
    (X, y), rng = table, np.random.default_rng(seed)
    moved = (X + rng.uniform(-1e4, 1e4, X.shape[1])) * 10 ** rng.uniform(-30, 30, X.shape[1])
    close(results(model.fit(moved, y), moved), results(model.fit(X, y), X), 1e-8)


@given(tables, st.sampled_from([LDA, QDA]), seeds)
def test_any_change_of_basis(table, Model, seed):
    X, y = table
    turned = X @ np.linalg.qr(np.random.default_rng(seed).normal(size=(X.shape[1],) * 2)).Q
    close(Model().fit(turned, y).predict_proba(turned), posterior(X, y, None, Model is QDA))


@given(tables, models, seeds)
def test_row_order(table, model, seed):
    X, y = table
    order = np.random.default_rng(seed).permutation(len(y))
    close(results(model.fit(X[order], y[order]), X), results(model.fit(X, y), X))


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")  # about the first few rows
@given(tables, models, st.sets(st.integers(1, 149), max_size=6), st.booleans())
def test_chunking(table, model, cuts, by_class):
    X, y = table
    order = np.argsort(-y) if by_class else np.arange(len(y))
    for rows in np.split(order, sorted(cuts)):
        model.partial_fit(X[rows], y[rows])
    close(results(model, X), results(model.fit(X, y), X))


@given(tables, models, seeds)
def test_whole_weights_are_repeated_rows(table, model, seed):
    X, y = table
    weights = np.random.default_rng(seed).integers(0, 5, len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    close(results(model.fit(X, y, weights), X), results(model.fit(X[rows], y[rows]), X))


@given(tables, models, st.sampled_from([1e-200, 1e-3, 0.5]))
def test_scaling_weights_down_loses_no_rows(table, model, weight):
    X, y = table
    close(results(model.fit(X, y, np.full(len(y), weight)), X), results(model.fit(X, y), X))


def test_merging_on_every_library(library):
    X, y = random_table(0)
    X, y = X[np.argsort(y)] + 1e6, np.sort(y)
    weights = np.arange(90) % 3 * 1.0

    def in_parts(X, y, w):
        cuts = slice(0, 1), slice(1, 50), slice(50, 90)
        s = sum(discrim.scatter(X[rows, :], y[rows], 3, w[rows]) for rows in cuts)
        return s.weights, s.means, s.products

    totals, means, products = library.run(in_parts, X, y, weights)
    rows = np.repeat(np.arange(90), weights.astype(int))
    expected = estimates(X[rows], y[rows])
    close(totals, expected[0])
    close(means, expected[1], 1e-14)
    close(products / (totals - 1)[:, None, None], expected[2])
