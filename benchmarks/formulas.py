"""Scoring as a JAX user would write it by hand."""

import jax
import jax.numpy as jnp

FINISH = {
    "predict_proba": lambda scores: jax.nn.softmax(scores, axis=1),
    "predict": lambda scores: jnp.argmax(scores, axis=1),
}


def linear_formula(method):
    return lambda X, slopes, intercepts: FINISH[method](X @ slopes + intercepts)


def quadratic_formula(method):
    def formula(X, means, whiteners, bias):
        z = jnp.einsum("np,kpq->nkq", X, whiteners) - jnp.einsum("kp,kpq->kq", means, whiteners)
        return FINISH[method](bias - (z * z).sum(axis=2) / 2)

    return formula
