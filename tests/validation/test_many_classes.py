"""Leave-one-out where a table of classes x classes is larger than the data."""

import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone

from discrim import LDA, QDA, DiscrimWarning, leave_one_out
from discrim.runtime.errors import quietly
from textbook import close, posterior


def many_classes(k, size, p=3):
    rng, y = np.random.default_rng(0), np.arange(k * size) % k
    return rng.normal(size=(len(y), p)) + 6 * rng.normal(size=(k, p))[y], y


def counted(y, predicted, weights=None):
    table = np.zeros((y.max() + 1,) * 2)
    for true, assigned, weight in zip(y, predicted, np.broadcast_to(weights, len(y)), strict=True):
        table[true, assigned] += weight
    return table


def test_linear_rule_equals_textbook_refits(engine):
    X, y = many_classes(1100, 3)
    result = leave_one_out(LDA(), X, y)
    for i in (0, 1500, 3299):
        expected = posterior(np.delete(X, i, 0), np.delete(y, i), X[[i]], priors=np.ones(1100))
        close(result.posterior[i], expected[0])
    assert (result.confusion == counted(y, result.posterior.argmax(axis=1), 1)).all()


@pytest.mark.parametrize(
    "model",
    [
        LDA(shrinkage=0.3),
        LDA(n_functions=2),
        LDA(n_functions=1, shrinkage=0.2),
        LDA(decision="nearest"),
        QDA(shrinkage=0.3, pooling=0.2),
    ],
    ids=repr,
)
def test_weighted_chunks_equal_refits(model):
    X, y = many_classes(260, 4)
    weights = 1 + np.arange(len(y)) % 3
    chunks = [(X[rows], y[rows], weights[rows]) for rows in (slice(500), slice(500, None))]
    result = leave_one_out(model, chunks)
    held = clone(model).set_params(priors=np.bincount(y, weights) / weights.sum())
    for i in (0, 499, 1039):
        held.fit(X, y, weights - (np.arange(len(y)) == i))
        close(result.posterior[i], held.predict_proba(X[[i]])[0])
        assert result.predicted[i] == held.predict(X[[i]])[0]
    assert (result.confusion == counted(y, result.predicted, weights)).all()


def test_classes_of_one_row_are_refitted_block_by_block(monkeypatch):
    monkeypatch.setattr("discrim.validation.strategies.closed_form._REFITTED_SCORES", 600)
    X, y = many_classes(300, 2)
    X, y = X[5:], y[5:]  # the first five classes keep one row each
    with pytest.warns(DiscrimWarning, match="has no rows of"):
        result = leave_one_out(LDA(), X, y)
    for i in np.flatnonzero(y < 5):
        priors = np.delete(np.bincount(y), y[i])
        expected = posterior(np.delete(X, i, 0), np.delete(y, i), X[[i]], priors=priors)
        close(result.posterior[i], np.insert(expected[0], y[i], 0))
    assert (result.confusion == counted(y, result.predicted, 1)).all()


@pytest.mark.parametrize("model", [LDA(), LDA(shrinkage=0.2), QDA()], ids=repr)
def test_memory_does_not_grow_as_rows_times_classes(model):
    def peak(size):
        X, y = many_classes(1100, size, p=2)
        tracemalloc.start()
        try:
            with quietly():
                leave_one_out(model, X, y, keep_rows=False)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    leave_one_out(model, *many_classes(1100, 5, p=2), keep_rows=False)  # loads the kernels
    small, large = peak(5), peak(10)
    assert large - small < 5e6  # the scores of the added rows are 48 MB
    assert large < 5 * 8 * 1100**2  # a few copies of the confusion table
