"""Shrunk leave-one-out posteriors, and their gradients, against refits from the definitions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import discrim
from discrim import DiscrimError
from discrim.runtime.errors import quietly
from textbook import bayes, close, estimates, random_table

X, Y = random_table(0, 40)
X = X * [0.1, 1, 1, 5] + 100
both_rules = pytest.mark.parametrize("quadratic", [False, True])


def left_out(X, y, shrinkage, weights=None, k=3, **settings):
    s = discrim.scatter(X, y, k, weights)
    return discrim.left_out_posterior(s, X, y, weights, shrinkage=shrinkage, **settings)


def refits(X, y, gamma, quadratic=False, shrinkage_target="diagonal", rows=None):
    """This takes a shrinkage just outside [0, 1] too, for differences at the ends."""

    def without(i):
        _, means, separate, pooled = estimates(np.delete(X, i, 0), np.delete(y, i))
        S, target = separate if quadratic else pooled[None], np.diag(np.diag(pooled))
        if shrinkage_target == "identity":
            target = np.trace(S, 0, 1, 2)[:, None, None] * np.eye(len(pooled)) / len(pooled)
        return bayes(X[[i]], means, (1 - gamma) * S + gamma * target, np.bincount(y))[0]

    return np.array([without(i) for i in (range(len(y)) if rows is None else rows)])


def slopes_of_refits(X, y, gamma, **settings):
    above, below = (refits(X, y, gamma + step, **settings) for step in (1e-7, -1e-7))
    return (above - below) / 2e-7


@pytest.mark.parametrize(("quadratic", "target"), [(False, "identity"), (True, "diagonal")])
def test_equals_refits_on_every_library(library, quadratic, target):
    """With a constant column, and a class that has no rows."""
    settings = {"quadratic": quadratic, "shrinkage_target": target}
    with quietly():
        found = library.run(
            lambda X, y: left_out(X, y, 0.3, k=4, **settings), np.c_[np.full(40, 7), X], Y
        )
    close(found, np.c_[refits(X, Y, 0.3, **settings), np.zeros(40)])


@both_rules
@pytest.mark.parametrize("target", ["diagonal", "identity"])
@pytest.mark.parametrize("shrinkage", [0.2, 1, "auto"])
def test_equals_leave_one_out_with_weights_and_priors(quadratic, target, shrinkage):
    weights = np.random.default_rng(0).uniform(0.5, 2, 40) * (np.arange(40) != 3)
    settings = {"shrinkage": shrinkage, "shrinkage_target": target, "priors": [0.2, 0.3, 0.5]}
    with discrim.options(refit=True):
        model = (discrim.QDA if quadratic else discrim.LDA)(**settings)
        expected = discrim.leave_one_out(model, X, Y, weights).posterior
    close(left_out(X, Y, weights=weights, quadratic=quadratic, **settings), expected)


@both_rules
def test_jax_gradient_in_the_shrinkage_under_vmap(quadratic):
    """The rows and their scatter are NumPy's. A row that gets NaN does not spoil the gradient."""
    rows, y = np.vstack([X, X[:1] + 1]), np.r_[Y, 3]  # the last row is alone in its class
    s, gammas = discrim.scatter(X, Y, 4), np.array([0, 0.3, 1])

    def total(gamma):
        found = discrim.left_out_posterior(s, rows, y, quadratic=quadratic, shrinkage=gamma)
        return found[:40, 0].sum(), found

    slopes, found = jax.jit(jax.vmap(jax.grad(total, has_aux=True)))(np.r_[gammas, 1.5])
    for gamma, slope, posterior in zip(gammas, slopes, found, strict=False):
        close(posterior[:40, :3], refits(X, Y, gamma, quadratic))
        close(slope, slopes_of_refits(X, Y, gamma, quadratic=quadratic)[:, 0].sum(), 1e-5)
    assert np.isnan(found[:, 40]).all()
    assert np.isnan(found[3]).all()


@both_rules
@pytest.mark.parametrize(("gamma", "n"), [(0.0, 40), (0.3, 40), (1.0, 40), (0.0, 5000)])
def test_torch_gradient_in_the_shrinkage(quadratic, gamma, n):
    torch = pytest.importorskip("torch")
    (rows, y), shrinkage = random_table(0, n), torch.tensor(np.array(gamma), requires_grad=True)
    found = left_out(torch.tensor(rows), torch.tensor(y), shrinkage, quadratic=quadratic)
    found[:5, 0].sum().backward()
    expected = slopes_of_refits(rows, y, gamma, quadratic=quadratic, rows=range(5))
    close(shrinkage.grad.numpy(), expected[:, 0].sum(), 1e-6)


@both_rules
def test_jax_takes_many_rows_by_blocks(quadratic):
    """Most rows take the series. The outlier's block is factored."""
    rows, y = random_table(1, 30_000, 12)
    rows[5] *= 30
    sample = np.array([0, 5, 15_000, 29_999])

    def total(gamma, rows, y):
        found = left_out(rows, y, gamma, quadratic=quadratic)[sample]
        return found[:, 0].sum(), found

    gradient = jax.jit(jax.grad(total, has_aux=True)).lower(0.4, rows, y).compile()
    # A gradient that kept every block's matrices would take over 500 MB.
    assert gradient.memory_analysis().temp_size_in_bytes < 250e6
    slope, found = gradient(0.4, rows, y)
    close(found, refits(rows, y, 0.4, quadratic, rows=sample))
    close(slope, slopes_of_refits(rows, y, 0.4, quadratic=quadratic, rows=sample)[:, 0].sum(), 1e-6)


def test_more_columns_than_rows_in_float32():
    rows, y = random_table(3, 30, 100)
    rows = rows.astype(np.float32)
    with jax.enable_x64(False):
        found = jax.jit(left_out)(jnp.asarray(rows), y, 0.05)
    assert found.dtype == np.float32
    close(found, refits(rows, y, 0.05), 1e-4)


def test_a_row_that_holds_all_the_spread_of_a_column_gets_nan():
    found = left_out(np.c_[X, np.arange(40) == 7], Y, 0.2)
    assert (np.isnan(found).any(axis=1) == (np.arange(40) == 7)).all()


def test_bad_arguments():
    s = discrim.scatter(X, Y)
    with pytest.raises(DiscrimError, match="from 0 to 1"):
        discrim.left_out_posterior(s, X, Y, shrinkage=-0.1)
    with pytest.raises(DiscrimError, match="3 columns, but the scatter has 4"):
        discrim.left_out_posterior(s, X[:, :3], Y, shrinkage=0.1)
    with pytest.raises(DiscrimError, match="40 rows, but codes has shape"):
        discrim.left_out_posterior(s, X, Y[:9], shrinkage=0.1)
