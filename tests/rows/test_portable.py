"""The portable code's shortcuts: one centring, sorted tiles, and scores without centring."""

import numpy as np
import pytest

import discrim
from discrim.rows.score_function import Output
from discrim.runtime.tracing import factorized, inverse_cholesky
from textbook import base_table, close, posterior

N = 12_000
LAYOUTS = {"in order": (3, True), "pooled tiles": (20, True), "tiles": (12, False)}


def awkward_table(k, dtype):
    """A large offset, a constant column, one rare step, and a placeholder in the first row."""
    rng = np.random.default_rng(0)
    y = rng.integers(1, k, size=N)  # class 0 is empty
    X = rng.normal(size=(N, 6)) + np.array([0, 1e4, 0, 0, 0, 3])
    X[:, 2], X[:, 3], X[0, 4] = 0.1, 4e6, 999_999
    X[N // 2, 3] += 0.25
    return X.astype(dtype), y


def sums_by_class(X, y, weights, k):
    """In extended precision, around a row of each class."""
    means, products = np.zeros((k, X.shape[1])), np.zeros((k, X.shape[1], X.shape[1]))
    for c in range(1, k):
        chosen = (y == c) & (weights > 0)
        rows, w = X[chosen].astype(np.longdouble), weights[chosen]
        offset = w @ (rows - rows[-1]) / w.sum()
        centred = rows - rows[-1] - offset
        means[c], products[c] = rows[-1] + offset, (centred.T * w) @ centred
    return means, products


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "weighted"), [("f4", False), ("f8", True)])
def test_sums_keep_their_digits(library, layout, dtype, weighted):
    k, pooled = LAYOUTS[layout]
    X, y = awkward_table(k, dtype)
    weights = (np.arange(N) + 1) % 7 * 0.3 if weighted else np.ones(N)
    X[weights == 0] = np.nan

    def reduce(X, y, w):
        s = discrim.scatter(X, y, k, w if weighted else None, pooled=pooled)
        return s.weights, s.rows, s.effective_rows, s.means, s.products

    totals, rows, effective, means, products = library.run(reduce, X, y, weights)
    close(totals, np.bincount(y, weights))
    close(rows, np.bincount(y, weights > 0))
    close(effective[1:], totals[1:] ** 2 / np.bincount(y, weights**2)[1:])
    true_means, truth = sums_by_class(X, y, weights, k)
    truth = truth.sum(axis=0, keepdims=True) if pooled else truth
    sizes = np.sqrt(np.linalg.diagonal(truth)) + 1e-12 * abs(true_means).max(axis=0)
    # Kernels may multiply float32 rows in float32.
    tolerance = 1e-12 if library.engine == "portable" or dtype == "f8" else 1e-5
    assert (abs(products - truth) <= tolerance * sizes[:, :, None] * sizes[:, None, :]).all()
    np.testing.assert_allclose(means, true_means, tolerance, tolerance)


@pytest.mark.parametrize("make", [discrim.linear_rule, discrim.quadratic_rule])
@pytest.mark.parametrize(("offset", "near_zero"), [(1.5, True), (1e4, False)])
def test_rows_are_centred_unless_the_origin_is_near_zero(library, make, offset, near_zero):
    X, y = base_table()
    X = (X + np.array([0, 0, 0, offset])).astype("f4")
    rule = make(discrim.scatter(X, y))
    assert rule.score_function(single=True).near_zero is near_zero
    assert rule.model.origin[3] > offset - 0.5
    expected = posterior(X, y, quadratic=make is discrim.quadratic_rule)
    close(library.run(lambda X: rule.apply(X, Output.POSTERIOR), X), expected, 1e-5)


def test_torch_differentiates_through_tiles_and_distances():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    y = torch.tensor(rng.integers(9, size=1000))
    X = torch.tensor(rng.normal(5, size=(1000, 8)), requires_grad=True)
    weights = torch.tensor(rng.uniform(1, 2, 1000), requires_grad=True)

    def loss(X, weights=None):
        each = discrim.quadratic_rule(discrim.scatter(X, y, 9, weights))
        common = discrim.linear_rule(discrim.scatter(X, y, 9, weights, pooled=True))
        return each.log_posterior(X)[:, 0].sum() + common.log_posterior(X)[:, 1].sum()

    assert torch.autograd.gradcheck(loss, (X,), fast_mode=True)
    assert torch.autograd.gradcheck(loss, (X, weights), fast_mode=True)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(2, 2), (3, 2, 2)])
def test_cupy_reports_a_failed_factorization(shape):
    cupy = pytest.importorskip("cupy")
    indefinite = cupy.asarray(np.broadcast_to([[1.0, 2], [2, 1]], shape).copy())
    with pytest.raises(np.linalg.LinAlgError):
        inverse_cholesky(indefinite)
    with pytest.raises(np.linalg.LinAlgError):
        factorized(cupy.linalg.cholesky, indefinite)
    cupy.linalg.cholesky(indefinite)  # the caller's own setting is unchanged
