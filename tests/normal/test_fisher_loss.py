"""The Fisher loss against generalized eigenvalues, Wilks' lambda and finite differences."""

import functools

import jax
import mpmath
import numpy as np
import pytest
import scipy.linalg

import discrim
from cases import load
from discrim import DiscrimError
from discrim.runtime.errors import quietly
from textbook import close, estimates, random_table

X, Y = random_table(0)


def loss(X, y, k=3, **settings):
    return discrim.fisher_loss(discrim.scatter(X, y, k, pooled=True), **settings)


def by_eigenvalues(X, y, shrinkage=0, shrinkage_target="diagonal"):
    X = X[:, X.any(axis=0)]
    sizes, _, _, pooled = estimates(X, y)
    W = pooled * (sizes - 1).sum()
    target = np.diag(W) if shrinkage_target == "diagonal" else np.full(len(W), np.diag(W).mean())
    shrunk = (1 - shrinkage) * W + shrinkage * np.diag(target)
    return -np.log1p(scipy.linalg.eigvalsh(np.cov(X.T) * (len(X) - 1) - W, shrunk)).sum()


def test_it_is_the_logarithm_of_wilks_lambda_for_iris(library):
    iris = load("iris")
    close(np.exp(library.run(loss, iris.X, iris.codes)), 0.02343863065088)


@pytest.mark.parametrize("target", ["diagonal", "identity"])
@pytest.mark.parametrize(("n", "p", "k"), [(90, 4, 3), (90, 3, 7), (20, 30, 4)])
def test_equals_generalized_eigenvalues(n, p, k, target):
    rows, y = random_table(1, n, p, k)
    settings = {"shrinkage": 0.3, "shrinkage_target": target}
    close(loss(rows, y, k, **settings), by_eigenvalues(rows, y, **settings))


def tied_table():
    """Each class is its mean ± the unit vectors, and the means are an equilateral triangle."""
    star = np.tile(np.vstack([np.eye(4), -np.eye(4)]), (3, 1))
    y = np.repeat(np.arange(3), 8)
    return star + 2 * np.eye(4)[y], y


STAR, STAR_Y = tied_table()
TABLES = {
    "plain": (X[:24], Y[:24]),
    "dead feature": (X[:24] * [1, 0, 1, 1], Y[:24]),
    "absent class": (X[:24], Y[:24] // 2 * 2),
    "tied eigenvalues": (STAR, STAR_Y),
    "zero eigenvalues": (STAR - 2 * np.eye(4)[STAR_Y], STAR_Y),
}


@functools.cache
def jax_gradient():
    return jax.jit(jax.grad(lambda X, y, gamma: loss(X, y, shrinkage=gamma), (0, 2)))


def torch_gradient(X, y, gamma):
    torch = pytest.importorskip("torch")
    X, gamma = (torch.tensor(np.array(x), requires_grad=True) for x in (X, gamma))
    with quietly():
        loss(X, torch.tensor(y), shrinkage=gamma).backward()
    return X.grad.numpy(), gamma.grad.numpy()


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("gamma", [0.0, 0.2])
@pytest.mark.parametrize("by", ["jax", "torch"])
def test_gradients_match_finite_differences(table, gamma, by):
    rows, y = TABLES[table]
    gradient, slope = (jax_gradient() if by == "jax" else torch_gradient)(rows, y, gamma)
    assert np.isfinite(gradient).all()
    change = 1e-6 * np.random.default_rng(0).normal(size=rows.shape) * rows.any(axis=0)
    above, below = (by_eigenvalues(rows + i * change, y, gamma + i * 1e-6) for i in (1, -1))
    close((gradient * change).sum() / 1e-6 + slope, (above - below) / 2e-6, 1e-6)


@mpmath.workdps(40)
def exact_loss(X, y):
    rows = np.vectorize(mpmath.mpf)(X.astype(float))
    means = np.array([rows[y == c].sum(axis=0) / int(n) for c, n in enumerate(np.bincount(y))])
    within, total = rows - means[y], rows - rows.sum(axis=0) / len(rows)
    W, T = (mpmath.det(mpmath.matrix((x.T @ x).tolist())) for x in (within, total))
    return float(mpmath.log(W / T))


@pytest.mark.parametrize(("p", "k"), [(6, 4), (3, 5)])
def test_a_huge_eigenvalue_does_not_hide_the_others_in_float32(p, k):
    rows, y = random_table(2, 100, p, k)
    rows = (rows + 1e4 * np.outer(y == 1, np.linspace(1, 2, p))).astype(np.float32)
    both = jax.jit(jax.value_and_grad(functools.partial(loss, k=k)))
    with jax.enable_x64(False):
        value, gradient = both(rows, y)
    assert value.dtype == np.float32
    assert abs(value - exact_loss(rows, y)) < 2e-3  # the rows are rounded to 1e-3
    change = 1e-6 * np.random.default_rng(0).normal(size=rows.shape)
    slope = (exact_loss(rows + change, y) - exact_loss(rows - change, y)) / 2e-6
    close((np.asarray(gradient) * change).sum() / 1e-6, slope, 1e-2)


def test_bad_input_raises_or_under_jit_and_vmap_gives_nan():
    holed = np.where(np.arange(90)[:, None] == 5, np.nan, X)
    separable = np.c_[X[:, :3], Y]
    bad = [(holed, Y, 0.1), (X, Y + 1, 0.1), (X, Y * 0, 0.1), (X, Y, 1.5), (separable, Y, 0.0)]
    for rows, y, gamma in bad:
        with pytest.raises(DiscrimError):
            loss(rows, y, shrinkage=gamma)
    each = jax.jit(jax.vmap(lambda X, y, gamma: loss(X, y, shrinkage=gamma)))
    good, *others = each(*map(np.array, zip((X, Y, 0.1), *bad, strict=True)))
    close(good, by_eigenvalues(X, Y, 0.1))
    assert np.isnan(others).all()
