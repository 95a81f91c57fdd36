"""Inside JAX: vmap, grad, scan, 32-bit mode and full-precision products."""

import functools
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import discrim
from discrim import DiscrimError, Status
from textbook import base_table, bayes, close, estimates, posterior, random_table

X, Y = random_table(0)
B, BY = base_table()
RULES = {"linear": discrim.linear_rule, "quadratic": discrim.quadratic_rule}
both_rules = pytest.mark.parametrize("kind", RULES)


@pytest.fixture
def only_32_bits():
    with jax.enable_x64(False):
        yield


def fit_and_score(kind, X, y, weights=None, k=3, **settings):
    return RULES[kind](discrim.scatter(X, y, k, weights), **settings).posterior(X)


@both_rules
def test_vmap_over_segments(kind):
    tables = [random_table(seed) for seed in range(3)]
    Xs, ys = (jnp.stack(column) for column in zip(*tables, strict=True))
    rules = jax.jit(jax.vmap(lambda X, y: RULES[kind](discrim.scatter(X, y, 3))))(Xs, ys)
    found = jax.vmap(lambda rule, X: rule.posterior(X))(rules, Xs)
    close(found, [posterior(*table, quadratic=kind == "quadratic") for table in tables])


def test_one_bad_segment_spoils_only_itself():
    ys = jnp.stack([Y, Y + 1, Y * 0])
    rules = jax.vmap(lambda y: discrim.linear_rule(discrim.scatter(X, y, 3)))(ys)
    assert rules.status.tolist() == [Status.OK, Status.BAD_CODE, Status.TOO_FEW_CLASSES]
    found = jax.vmap(lambda rule: rule.posterior(X))(rules)
    close(found[0], posterior(X, Y))
    assert jnp.isnan(found[1:]).all()


@both_rules
def test_vmap_over_bootstrap_weights(kind):
    draws = np.random.default_rng(0).integers(90, size=(3, 90))
    weights = jnp.array([np.bincount(rows, minlength=90) for rows in draws])
    found = jax.jit(jax.vmap(lambda w: fit_and_score(kind, X, Y, w)))(weights)
    close(found, [posterior(X[rows], Y[rows], X, kind == "quadratic") for rows in draws])


def test_vmap_over_shrinkages_of_a_numpy_scatter():
    s, gammas = discrim.scatter(X, Y), np.array([0, 0.3, 1, 1.5])
    found = jax.jit(jax.vmap(lambda g: discrim.linear_rule(s, shrinkage=g).posterior(X)))(gammas)
    sizes, means, _, S = estimates(X, Y)
    shrunk = [(1 - g) * S + g * np.diag(S.diagonal()) for g in gammas[:3]]
    close(found[:3], [bayes(X, means, covariance, sizes) for covariance in shrunk])
    assert jnp.isnan(found[3]).all()


def test_vmap_of_canonical_functions():
    Xs = jnp.stack([X, X * 5 + 3])
    axes = jax.jit(jax.vmap(lambda X: discrim.canonical(discrim.scatter(X, Y, 3))))(Xs)
    expected = discrim.canonical(discrim.scatter(X, Y))
    close(axes.shares, [expected.shares] * 2)
    close(jax.vmap(lambda axes, X: axes.transform(X))(axes, Xs), [expected.transform(X)] * 2)


@pytest.mark.parametrize(("x64", "tolerance"), [(True, 1e-9), (False, 1e-4)])
def test_running_scatter_in_scan(x64, tolerance):
    order = np.argsort(Y)  # most batches lack classes

    @jax.jit
    def fit(Xs, ys):
        def step(s, batch):
            return s + discrim.scatter(*batch, 3), None

        s, _ = jax.lax.scan(step, discrim.scatter(Xs[0, :0], ys[0, :0], 3), (Xs, ys))
        return discrim.quadratic_rule(s)

    with jax.enable_x64(x64):
        rule = fit(X[order].reshape(9, 10, 4), Y[order].reshape(9, 10))
        close(rule.posterior(jnp.asarray(X)), posterior(X, Y, quadratic=True), tolerance)


def test_bad_status_that_leaves_jit_raises_on_use():
    s = jax.jit(lambda y: discrim.scatter(X, y, 3))(Y + 1)
    with pytest.raises(DiscrimError, match="BAD_CODE"):
        discrim.linear_rule(discrim.scatter(X, Y) + s)


def log_loss(kind, **settings):
    def loss(X, y):
        logs = RULES[kind](discrim.scatter(X, y, 3), **settings).log_posterior(X)
        return -jnp.take_along_axis(logs, y[:, None], axis=1).mean()

    return loss


LOSSES = {
    "fisher": lambda X, y: discrim.fisher_criterion(discrim.scatter(X, y, 3, pooled=True)),
    "linear": log_loss("linear"),
    "quadratic": log_loss("quadratic", shrinkage="auto", pooling=0.3),
    "eigenvalues": lambda X, y: discrim.canonical(discrim.scatter(X, y, 3)).eigenvalues.sum(),
    "scores": lambda X, y: (discrim.canonical(discrim.scatter(X, y, 3)).transform(X) ** 2)[0].sum(),
}


def symmetric_table():
    """Each class is its mean ± the unit vectors, and the means are an equilateral triangle."""
    star = np.vstack([np.eye(5), -np.eye(5)])
    return np.vstack([star + mean for mean in 2 * np.eye(5)[:3]]), np.repeat(np.arange(3), 10)


gradient_of = functools.cache(jax.grad)


def slope_agrees(loss, X, direction):
    gradient, step = jax.jit(gradient_of(loss))(X), 1e-6
    assert jnp.isfinite(gradient).all()
    loss = jax.jit(loss)
    difference = (loss(X + step * direction) - loss(X - step * direction)) / (2 * step)
    assert abs(difference) > 1e-4
    close((gradient * direction).sum(), difference, 1e-6)


@functools.cache
def with_labels(loss, labels):
    """The same function for the same labels, so that jit compiles it once."""
    return lambda rows: LOSSES[loss](rows, np.array(labels))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("table", ["plain", "dead feature", "tied eigenvalues", "absent class"])
def test_gradients_match_finite_differences(loss, table):
    rows, y = {
        "plain": (X, Y),
        "dead feature": (X * [1, 0, 1, 1], Y),
        "tied eigenvalues": symmetric_table(),
        "absent class": (X, Y // 2 * 2),
    }[table]
    direction = np.random.default_rng(0).normal(size=rows.shape) * rows.any(axis=0)
    slope_agrees(with_labels(loss, tuple(y)), rows, direction)


def test_gradient_of_the_first_axis_when_the_within_matrix_is_the_identity():
    rows, y = symmetric_table()
    rows = rows + np.outer(y, [0.3, 0.1, 0.2, 0.5, 0])

    def first_axis(rows):
        return discrim.canonical(discrim.scatter(rows, y, 3)).coefficients[:, 0]

    check_grads(jax.jit(first_axis), (rows,), order=2, eps=1e-5, atol=1e-4, rtol=1e-4)


def test_gradients_of_weights_priors_and_shrinkage():
    def loss(parameters):
        weights, priors, gamma = parameters[:90], parameters[90:93], parameters[93]
        settings = {"priors": priors / priors.sum(), "shrinkage": gamma / 4}
        return fit_and_score("linear", X, Y, weights, **settings)[:9, 0].sum()

    rng = np.random.default_rng(0)
    slope_agrees(loss, rng.uniform(1, 2, 94), rng.normal(size=94))


def test_fisher_criterion_is_the_lawley_hotelling_trace():
    W = estimates(X, Y)[3] * 87
    close(LOSSES["fisher"](X, Y), np.trace(np.linalg.solve(W, np.cov(X.T) * 89 - W)))


@pytest.mark.parametrize("loss", LOSSES)
def test_lapack_gets_one_matrix_at_a_time(loss):
    """Stacks that are factored side by side can deadlock jaxlib's pool of CPU threads."""
    gradients = jax.jit(jax.vmap(jax.value_and_grad(LOSSES[loss]), (0, None)))
    traced = gradients.trace(np.stack([X, 2 * X]), Y)
    text = traced.lower(lowering_platforms=("cpu",)).as_text()
    operands = re.findall(r"custom_call @lapack_.* : \(tensor<([\dx]*)f64>", text)
    assert {shape.count("x") for shape in operands} == {2}


@pytest.mark.parametrize("loss", LOSSES)
def test_every_product_asks_for_full_precision(only_32_bits, loss):
    text = jax.jit(jax.value_and_grad(LOSSES[loss])).lower(X, Y).as_text()
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert len(products) > 5
    assert [line for line in products if "HIGHEST" not in line] == []


@both_rules
@pytest.mark.parametrize("n", [600_007, 600_004])
def test_many_rows_in_32_bits_with_an_offset(only_32_bits, kind, n):
    rows, y = base_table(n)  # several blocks, and a remainder
    rows = (rows + 1e4).astype("f4")
    found = jax.jit(lambda X, y: fit_and_score(kind, X, y))(rows, y)
    assert found.dtype == "f4"
    close(found, posterior(rows, y, quadratic=kind == "quadratic"), 1e-4)


def test_wide_classes_are_sorted_into_tiles():
    rows, y = random_table(0, 40_001, 30, 7)
    weights = np.arange(40_001) % 3
    s = jax.jit(lambda *table: discrim.scatter(*table[:2], 8, table[2]))(rows, y + 1, weights)
    sizes, _, covariances, _ = estimates(np.repeat(rows, weights, 0), np.repeat(y, weights))
    close(s.products[1:], covariances * (sizes - 1)[:, None, None])
    assert not s.products[0].any()


@jax.jit
def linear_rule_of(X):
    return discrim.linear_rule(discrim.scatter(X, BY, 3))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (np.c_[B, B[:, 0] + B[:, 1]], Status.OK),
        (np.c_[B, BY * 0 + 0.1], Status.OK),
        (B * [1e-12, 1e-4, 1e4, 1e12], Status.OK),
        (np.c_[B, B[:, 3] + BY], Status.SEPARATOR),
        (np.c_[B, B[:, 3] + 0.005 * BY], Status.SEPARATOR),
        # float32 arithmetic cannot resolve these, and must not drop the columns in silence.
        (np.vstack([[999999] * 4, B[1:]]), Status.SEPARATOR),
        (B + np.linspace(0, 1e5, 180)[:, None], Status.SEPARATOR),
        (np.c_[B, B[:, 0] + 1e-3 * (B[::-1, 1] + BY)], Status.SEPARATOR),
        (B + 1e9, Status.NO_SPREAD),
        (B * 1e20, Status.NOT_FINITE),
        (B * 1e-25, Status.OUT_OF_RANGE),
    ],
)
def test_rank_policy_in_32_bits(only_32_bits, rows, expected):
    rule = linear_rule_of(rows)
    assert rule.status == expected
    if expected == Status.OK:
        close(rule.posterior(jnp.asarray(rows)), posterior(B, BY), 1e-4)


def test_nothing_is_narrowed_in_silence(only_32_bits):
    rule = discrim.linear_rule(discrim.scatter(B + 1e9, BY))
    with pytest.raises(DiscrimError, match="too coarse"):
        rule.posterior(jnp.asarray(B + 1e9))
    assert jnp.isnan(jax.jit(lambda rule, X: rule.posterior(X))(rule, B + 1e9)).all()
    with pytest.raises(DiscrimError, match="lose most of their digits"):
        jax.jit(lambda w: discrim.scatter(B + 1e9, BY, 3, w))(np.ones(180))
    with pytest.raises(DiscrimError, match="class code 4294967296"):
        discrim.scatter(jnp.asarray(B), BY * 2**32, 3)
    labels = discrim.LDA().fit(jnp.asarray(B), BY * 2**32).predict(jnp.asarray(B))
    assert (labels == posterior(B, BY).argmax(axis=1) * 2**32).all()


def test_numpy_rule_keeps_its_digits_as_a_32_bit_argument(only_32_bits):
    rows = (B + 1e4).astype("f4")
    rule = pickle.loads(pickle.dumps(discrim.linear_rule(discrim.scatter(rows, BY))))
    close(jax.jit(lambda rule, X: rule.posterior(X))(rule, rows), posterior(rows, BY), 1e-5)


def test_estimator_scores_under_jit():
    model = discrim.LDA().fit(X, Y)
    close(jax.jit(model.predict_proba)(X), posterior(X, Y))
    with pytest.raises(TypeError, match=r"rule_\.classify"):
        jax.jit(model.predict)(X)


@pytest.mark.parametrize(("n", "p"), [(300, 5), (5000, 60), (400_000, 12)])
def test_redundant_columns_are_still_dropped_in_32_bits(only_32_bits, n, p):
    rows, y = random_table(1, n, p)
    rows = (rows * 7 + 50).astype("f4")
    dummies = np.eye(4, dtype="f4")[np.random.default_rng(0).integers(3, size=n) + (y == 1)]
    wider = np.c_[rows, dummies, rows.sum(axis=1), rows[:, 0] * 3]
    found = jax.jit(lambda X, y: fit_and_score("linear", X, y))(wider, y)
    close(found, posterior(wider[:, :-3], y), 1e-3)


def test_traced_settings_with_a_numpy_scatter():
    s = discrim.scatter(X, Y)
    found = jax.vmap(lambda gamma: discrim.canonical(s, gamma).eigenvalues)(jnp.array([0.5]))
    close(found[0], discrim.canonical(s, 0.5).eigenvalues)
    found = jax.jit(lambda a: discrim.linear_rule(s, [a, 0.5 - a, 0.5]).posterior(X))(0.2)
    close(found, posterior(X, Y, priors=[0.2, 0.3, 0.5]))


def test_gradient_through_blocks_of_distances():
    rows = random_table(1, 200_001)[0]  # more than two blocks, and not a whole number of them
    rule = discrim.quadratic_rule(discrim.scatter(X, Y))
    gradient = jax.grad(lambda rows: rule.mahalanobis(rows)[:, 0].sum())(rows)
    _, means, separate, _ = estimates(X, Y)
    close(gradient, 2 * (rows - means[0]) @ np.linalg.inv(separate[0]))
