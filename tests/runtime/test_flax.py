"""Scatters, rules and canonical functions through `flax.serialization`."""

import functools
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest
from flax import serialization
from flax.training import train_state

import discrim
from textbook import close, posterior, random_table

X, Y = random_table(0)
COSTS = [[0, 1, 9], [4, 0, 1], [1, 2, 0]]


def results(X, y):
    s = discrim.scatter(X, y, 3)
    return {
        "scatter": s,
        "linear": discrim.linear_rule(s, costs=COSTS),
        "quadratic": discrim.quadratic_rule(s),
        "canonical": discrim.canonical(s),
    }


@functools.cache
def made(by):
    if by == "numpy":
        return results(X, Y)
    with jax.enable_x64(False):
        return jax.jit(results)(X, Y)


def through_flax(saved, template):
    return serialization.from_bytes(template, serialization.to_bytes(saved))


def assert_same(restored, saved):
    assert jax.tree.structure(restored) == jax.tree.structure(saved)  # with the static fields
    for a, b in zip(jax.tree.leaves(restored), jax.tree.leaves(saved), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize(("by", "template_by"), [("numpy", "jit"), ("jit", "numpy")])
def test_what_is_restored_is_what_was_saved(engine, by, template_by):
    restored = through_flax(made(by), made(template_by))
    assert_same(restored, made(by))
    tolerance = 1e-9 if by == "numpy" else 1e-5
    close(restored["linear"].posterior(X), posterior(X, Y), tolerance)
    close(restored["quadratic"].posterior(X), posterior(X, Y, quadratic=True), tolerance)
    close(restored["canonical"].transform(X), made("numpy")["canonical"].transform(X), tolerance)
    more, more_y = random_table(1)
    rule = discrim.linear_rule(restored["scatter"] + discrim.scatter(more, more_y))
    close(rule.posterior(X), posterior(np.r_[X, more], np.r_[Y, more_y], X), tolerance)


def test_the_settings_come_from_the_saved_state_and_not_from_the_template():
    s = made("numpy")["scatter"]
    other = discrim.linear_rule(s.pooled(), None, 0.5, n_functions=1, divisor="n")
    for saved, template in (made("numpy")["linear"], other), (other, made("numpy")["linear"]):
        assert_same(through_flax(saved, template), saved)
    assert through_flax(s.pooled(), s).is_pooled is True
    as_arrays = jax.tree.map(np.asarray, serialization.to_state_dict(s.pooled()))
    assert serialization.from_state_dict(s, as_arrays).is_pooled is True


def test_a_template_of_another_kind_is_refused():
    with pytest.raises(ValueError, match=r"\./rule, the template has a QuadraticRule"):
        through_flax({"rule": made("numpy")["linear"]}, {"rule": made("numpy")["quadratic"]})
    with pytest.raises(ValueError, match="the template has a Scatter"):
        through_flax(None, made("numpy")["scatter"])


def test_in_a_train_state():
    class State(train_state.TrainState):
        rule: discrim.LinearRule

    def state_with(rule):
        return State.create(apply_fn=None, params={"w": np.ones(2)}, tx=optax.sgd(0.1), rule=rule)

    saved = state_with(discrim.move(made("numpy")["linear"], jax.numpy.zeros(1)))
    restored = through_flax(saved, state_with(made("jit")["linear"]))
    assert_same(restored.rule, saved.rule)
    close(jax.jit(lambda state: state.rule.posterior(X))(restored), posterior(X, Y))


FIT = """
import sys, discrim
loaded = {"jax", "flax"} & set(sys.modules)
rule = discrim.linear_rule(discrim.scatter([[0], [1], [3], [5]], [0, 0, 1, 1]))
assert {"jax", "flax"} & set(sys.modules) == loaded
"""
IMPORT = "from flax import serialization as f\n"


@pytest.mark.parametrize("start", [FIT + IMPORT, IMPORT + FIT], ids=["discrim", "flax"])
def test_either_may_be_imported_first(start):
    check = "assert f.from_bytes(rule, f.to_bytes(rule)).classify([[0], [4]]).tolist() == [0, 1]"
    subprocess.run([sys.executable, "-c", start + check], check=True)
