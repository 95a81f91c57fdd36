"""The functional core under `jax.jit` on the CPU."""

import jax
import jax.numpy as jnp
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as TheirQDA

import discrim
import formulas
import peers
from shapes import SHAPES, agreement, close, shape, simulate


@pytest.mark.parametrize("job", ["LDA posteriors", "LDA labels", "QDA posteriors"])
@pytest.mark.parametrize("name", "ABC")
def test_scoring_under_jit(race, name, job):
    X, y = shape(name)
    method = "predict" if "labels" in job else "predict_proba"
    if "LDA" in job:
        rule = discrim.linear_rule(discrim.scatter(X, y), divisor="n")
        by_hand = peers.jax_linear(TheirLDA(solver="lsqr").fit(X, y), X, method)
    else:
        rule = discrim.quadratic_rule(discrim.scatter(X, y), divisor="n")
        by_hand = peers.jax_quadratic(TheirQDA(solver="eigen").fit(X, y), X, method)
    rows = jnp.asarray(X)
    rule = discrim.move(rule, rows)
    score = jax.jit(lambda rule, X: rule.classify(X) if "labels" in job else rule.posterior(X))
    race(
        f"{job} {name} under jit",
        lambda: score(rule, rows).block_until_ready(),
        {"JAX by hand": by_hand},
        agreement(method, X),
        target=1 / 1.25,
        rounds=3 if "QDA" in job else 9,
    )


@pytest.mark.parametrize("pooled", [True, False], ids=["pooled", "per-class"])
@pytest.mark.parametrize("name", "ABC")
def test_fit_under_jit(race, name, pooled):
    X, y = shape(name)
    rows, codes, k = jnp.asarray(X), jnp.asarray(y), SHAPES[name][2]

    @jax.jit
    def fit(X, y):
        return discrim.linear_rule(discrim.scatter(X, y, k, pooled=pooled), divisor="n")

    race(
        f"LDA fit {name} under jit, {'pooled' if pooled else 'per-class'} scatter",
        lambda: jax.block_until_ready(fit(rows, codes)),
        {"scikit-learn lsqr": lambda: TheirLDA(solver="lsqr").fit(X, y)},
        lambda ours, theirs: close(2e-3)(ours.posterior(X[:999]), theirs.predict_proba(X[:999])),
        target=5,
        rounds=3,
    )


def test_fit_outside_jit(race):
    """Each call has a new number of rows, so nothing that was compiled before could serve it."""
    X, y = simulate(200_000, 50, 5)
    tables = iter([jax.device_put((X[: len(X) - i], y[: len(X) - i])) for i in range(8)])
    race(
        "LDA fit outside jit, 200,000 x 50",
        lambda: discrim.LDA(divisor="n").fit(*next(tables)),
        {"scikit-learn lsqr": lambda: TheirLDA(solver="lsqr").fit(X, y)},
        lambda ours, theirs: close(1e-8)(ours.predict_proba(X[:99]), theirs.predict_proba(X[:99])),
        target=5,
    )


@pytest.mark.parametrize("job", ["LDA, pooled scatter", "LDA, per-class scatter", "QDA"])
def test_compiling_a_fit(race, job):
    """Tracing, lowering and compiling, with none of JAX's caches."""
    k, (X, y) = 5, map(jnp.asarray, simulate(100_000, 50, 5))
    if job == "QDA":
        make, fit, score = (
            discrim.quadratic_rule,
            formulas.quadratic_fit,
            formulas.quadratic_formula,
        )
    else:
        make, fit, score = discrim.linear_rule, formulas.linear_fit, formulas.linear_formula

    def compiled(function):
        jax.clear_caches()
        return jax.jit(function).lower(X, y).compile()

    def agree(ours, theirs):
        expected = score("predict_proba")(X[:999], *theirs(X, y))
        close(1e-8)(ours(X, y).posterior(X[:999]), expected)

    race(
        f"compiling a fit: {job}",
        lambda: compiled(lambda X, y: make(discrim.scatter(X, y, k, pooled="pooled" in job))),
        {"JAX by hand": lambda: compiled(lambda X, y: fit(X, y, k))},
        agree,
        target=1 / 1.5,
        rounds=3,
    )
