"""Right answers from the definitions, sharing no code with discrim."""

import mpmath
import numpy as np
from scipy.special import softmax


def base_table(rows=180):
    """Three overlapping classes in four columns; LDA gets 88% of the default table right."""
    X, y = np.random.default_rng(0).standard_normal((rows, 4)), np.arange(rows) % 3
    X[np.arange(rows), y] += 2
    return X, y


def random_table(seed, n=90, p=4, k=3):
    """Correlated columns, classes of unequal size and spread."""
    rng = np.random.default_rng(seed)
    y = np.where(np.arange(n) < n * 3 // 4, np.arange(n) % k, 0)
    mixing = np.eye(p) + rng.normal(size=(p, p)) * 0.4 / p**0.5
    X = rng.normal(size=(n, p)) @ mixing * (1 + y[:, None] % 3 / 4)
    order = rng.permutation(n)
    return (X + rng.normal(size=(k, p))[y] * 2 / p**0.5)[order], y[order]


def estimates(X, y):
    """Class sizes, means, covariances and the pooled covariance."""
    groups = [np.asarray(X, float)[y == label] for label in np.unique(y)]
    sizes = np.array([len(group) for group in groups])
    means = np.array([group.mean(axis=0) for group in groups])
    products = np.array([(g - mean).T @ (g - mean) for g, mean in zip(groups, means, strict=True)])
    separate = products / np.maximum(sizes - 1, 1)[:, None, None]
    return sizes, means, separate, products.sum(axis=0) / (sizes - 1).sum()


def distances(rows, means, covariances):
    covariances = np.broadcast_to(covariances, (len(means), *np.shape(covariances)[-2:]))
    return np.column_stack(
        [
            np.sum((rows - mean) * np.linalg.solve(covariance, (rows - mean).T).T, axis=1)
            for mean, covariance in zip(means, covariances, strict=True)
        ]
    )


def bayes(rows, means, covariances, priors):
    volumes = np.linalg.slogdet(covariances)[1]
    with np.errstate(divide="ignore"):
        return softmax(np.log(priors) - (distances(rows, means, covariances) + volumes) / 2, axis=1)


def posterior(X, y, rows=None, quadratic=False, priors=None):
    sizes, means, separate, pooled = estimates(X, y)
    rows = np.asarray(X if rows is None else rows, float)
    return bayes(
        rows, means, separate if quadratic else pooled, sizes if priors is None else priors
    )


@mpmath.workdps(60)
def exact_posterior(X, y):
    """LDA on the training rows in 60-digit arithmetic, for tables that strain float64."""
    rows = np.vectorize(mpmath.mpf)(X.astype(float))
    sizes = np.bincount(y)
    means = np.array([rows[y == c].sum(axis=0) / int(n) for c, n in enumerate(sizes)])
    centred = rows - means[y]
    pooled = mpmath.matrix((centred.T @ centred).tolist()) / (len(X) - len(sizes))
    slopes = np.array((pooled**-1).tolist()) @ means.T
    scores = rows @ slopes - (means.T * slopes).sum(axis=0) / 2
    return softmax(
        (scores - scores.max(axis=1, keepdims=True)).astype(float) + np.log(sizes), axis=1
    )


def close(actual, expected, tolerance=1e-9):
    """Within a tolerance that is relative above 1 and absolute below."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)
