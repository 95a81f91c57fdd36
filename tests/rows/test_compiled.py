"""The loops over blocks of rows inside a compiled function."""

import jax
import numpy as np
import pytest

import discrim
from textbook import close, estimates, random_table

X, Y = random_table(0, 40_001, 30, 4)  # three blocks, of which the last overlaps the second
both_kinds = pytest.mark.parametrize("pooled", [True, False], ids=["pooled", "per-class"])


@both_kinds
def test_each_row_counts_once_in_the_sums_and_their_gradient(pooled):
    def squares(X):
        s = discrim.scatter(X, Y, 4, pooled=pooled)
        return s.within.trace(), s.rows

    (value, rows), gradient = jax.jit(jax.value_and_grad(squares, has_aux=True))(X)
    sizes, means, _, _ = estimates(X, Y)
    close(rows, sizes)
    close(value, ((X - means[Y]) ** 2).sum())
    close(gradient, 2 * (X - means[Y]))


def test_tiles_under_vmap():
    labels = np.stack([Y, Y[::-1]])
    found = jax.jit(jax.vmap(lambda y: discrim.scatter(X, y, 4).products))(labels)
    close(found, [discrim.scatter(X, y).products for y in labels])


def test_only_the_cpu_counts_and_no_program_calls_the_host():
    fit = jax.jit(lambda X, y: discrim.quadratic_rule(discrim.scatter(X, y, 4)).axes)
    for platform in "cpu", "cuda":
        text = jax.export.export(fit, platforms=[platform])(X, Y).mlir_module()
        assert ("stablehlo.sort" in text) == (platform == "cuda")


def working_memory(function, *columns):
    """For 10⁸ rows. Each of `columns` is the shape and the dtype of one row of an argument."""
    arguments = (jax.ShapeDtypeStruct((10**8, *shape), dtype) for shape, dtype in columns)
    return jax.jit(function).lower(*arguments).compile().memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize("method", ["classify", "decision_function", "mahalanobis"])
def test_scoring_holds_only_a_block(method):
    rule = discrim.linear_rule(discrim.scatter(X + 100, Y))
    assert working_memory(getattr(rule, method), ((30,), "f4")) < 2**26


@both_kinds
def test_reducing_holds_only_a_block(pooled):
    def reduce(X, y, weights):
        return discrim.scatter(X, y, 4, weights, pooled=pooled)

    assert working_memory(reduce, ((30,), "f4"), ((), "i8"), ((), "f8")) < 2**26
