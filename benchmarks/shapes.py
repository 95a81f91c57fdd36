"""The tables that are timed."""

import functools

import numpy as np

SHAPES = {
    "A": (1_000_000, 50, 5, np.float64),
    "B": (1_000_000, 50, 5, np.float32),
    "C": (4_000_000, 10, 2, np.float64),
    "D": (100_000, 512, 100, np.float32),
}


def simulate(n, p, k, dtype=np.float64):
    """Overlapping normal classes with correlated columns."""
    rng = np.random.default_rng(0)
    y = rng.integers(k, size=n)
    mixing = np.eye(p) + rng.normal(size=(p, p)) * 0.5 / p**0.5
    means = rng.normal(size=(k, p)) * 1.5 / p**0.5
    X = rng.standard_normal((n, p), dtype) @ mixing.astype(dtype)
    X += means.astype(dtype)[y]
    return X, y


@functools.lru_cache(maxsize=1)
def shape(name):
    return simulate(*SHAPES[name])


def close(tolerance):
    def agree(ours, theirs):
        np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), rtol=0, atol=tolerance)

    return agree


def same_labels(ours, theirs):
    """Rounding may move a row that lies on a boundary."""
    assert np.mean(np.asarray(ours) != np.asarray(theirs)) < 1e-4


def same_posteriors(X):
    tolerance = 2e-3 if X.dtype == np.float32 else 1e-8
    rows = X[:2000]
    return lambda ours, theirs: close(tolerance)(
        ours.predict_proba(rows), theirs.predict_proba(rows)
    )


def agreement(method, X):
    return same_labels if method == "predict" else close(2e-3 if X.dtype == np.float32 else 1e-8)
