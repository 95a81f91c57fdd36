"""JAX and torch arrays on the CPU that need no derivative are read in place, by the CPU kernels."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import discrim
from discrim import LDA, QDA, DiscrimError
from textbook import close, posterior, random_table

X, Y = random_table(0)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("Model", [LDA, QDA])
def test_jax_compiles_nothing_for_a_new_number_of_rows(Model, caplog):
    def work(n):
        rows, y = map(jax.device_put, (X[:n], Y[:n] + 1))
        model = Model(missing="drop").fit(rows, y)
        discrim.cross_validate(Model(), rows, y, 3)
        discrim.linear_rule(discrim.scatter(rows, y)).classify(rows)
        return model.predict_proba(rows), model.set_params(missing="raise").predict(rows)

    work(90)
    with jax.log_compiles():
        found, labels = work(83)
        assert not caplog.records
        jax.jit(lambda x: -x)(found)
        assert caplog.records
    assert isinstance(found, jax.Array)
    close(found, expected := posterior(X[:83], Y[:83], quadratic=Model is QDA))
    assert labels.tolist() == (expected.argmax(axis=1) + 1).tolist()


@pytest.mark.parametrize("name", ["jax", "torch"])
def test_rows_are_not_copied_and_give_the_bits_of_numpy(name):
    host, y = random_table(0, 50_000, 40)
    rows = jnp.asarray(host) if name == "jax" else pytest.importorskip("torch").tensor(host)
    expected = LDA().fit(host, y).predict_proba(host)
    tracemalloc.start()
    found = LDA().fit(rows, y).predict_proba(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < host.nbytes / 2
    assert type(found) is type(rows)
    assert (np.asarray(found) == expected).all()


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_32_bit_jax_refuses_squares_that_it_cannot_hold(size):
    with jax.enable_x64(False):
        rows = jnp.asarray(X * [1, 1, size, 1])
        for fit in LDA().fit, lambda X, y: discrim.linear_rule(discrim.scatter(X, y)):
            with pytest.raises(DiscrimError, match="column 2") as caught:
                fit(rows, Y)
            assert caught.value.status == discrim.Status.OUT_OF_RANGE


def test_derivative_in_a_setting_passes_concrete_rows(torch):
    def loss(array, shrinkage):
        return LDA(shrinkage=shrinkage).fit(array(X), Y).predict_proba(array(X))[0, 0]

    slope = (loss(np.array, 0.3 + 1e-6) - loss(np.array, 0.3 - 1e-6)) / 2e-6
    close(jax.grad(lambda shrinkage: loss(jnp.asarray, shrinkage))(0.3), slope, 1e-7)
    shrinkage = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
    close(torch.autograd.grad(loss(torch.tensor, shrinkage), shrinkage)[0], slope, 1e-7)


def test_torch_transforms_keep_the_portable_code(torch):
    rule, rows = discrim.linear_rule(discrim.scatter(X, Y)), torch.tensor(X)
    close(torch.vmap(rule.posterior)(rows.reshape(9, 10, 4)).reshape(90, 3), posterior(X, Y))
    with torch.autograd.forward_ad.dual_level():
        scores = rule.decision_function(torch.autograd.forward_ad.make_dual(rows, rows * 0 + 1))
        close(torch.autograd.forward_ad.unpack_dual(scores).tangent[0], rule.slopes.sum(axis=0))


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])  # NumPy cannot view the second
def test_concrete_arrays_inside_jit(dtype):
    rows, codes = jnp.asarray(X, dtype), jnp.asarray(Y)
    s, expected = discrim.scatter(rows, codes), posterior(np.array(rows, float), Y)
    close(jax.jit(lambda x: discrim.linear_rule(s).posterior(x))(rows), expected, 1e-5)
    holed = rows.at[3, 1].set(np.nan)
    status = jax.jit(
        lambda g: discrim.linear_rule(discrim.scatter(holed, codes, 3), None, g).status
    )
    assert status(0.5) == discrim.Status.NOT_FINITE


def test_concrete_tensor_inside_a_torch_transform(torch):
    rows, codes = torch.tensor(X), torch.tensor(Y)
    slope = torch.func.grad(lambda a: (a * discrim.scatter(rows, codes, 3).weights).sum())
    assert slope(torch.tensor(1.0)) == 90


def test_gpu_option_is_for_numpy_alone():
    with discrim.options(gpu=0):
        close(LDA().fit(jnp.asarray(X), Y).predict_proba(jnp.asarray(X)), posterior(X, Y))


def test_results_are_committed_as_the_rows_are():
    for place in None, jax.devices()[0]:
        rows = jax.device_put(X, place)
        assert LDA().fit(rows, Y).predict_proba(rows).committed == rows.committed == bool(place)
