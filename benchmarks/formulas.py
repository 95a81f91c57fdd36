"""Fitting and scoring as a JAX user would write it by hand."""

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


def centred_by_hand(X, y, k):
    members = jax.nn.one_hot(y, k, dtype=X.dtype)
    counts = members.sum(axis=0)
    means = members.T @ X / counts[:, None]
    return members, counts, means, X - means[y]


def linear_fit(X, y, k):
    """The arguments of `linear_formula`."""
    _, counts, means, Z = centred_by_hand(X, y, k)
    lower = jnp.linalg.cholesky(Z.T @ Z / (len(X) - k))
    slopes = jax.scipy.linalg.cho_solve((lower, True), means.T)
    return slopes, jnp.log(counts) - (means.T * slopes).sum(axis=0) / 2


def quadratic_fit(X, y, k):
    """The arguments of `quadratic_formula`."""
    members, counts, means, Z = centred_by_hand(X, y, k)
    products = jnp.einsum("nk,np,nq->kpq", members, Z, Z)
    lower = jnp.linalg.cholesky(products / (counts - 1)[:, None, None])
    unit = jnp.broadcast_to(jnp.eye(X.shape[1], dtype=X.dtype), lower.shape)
    whiteners = jax.scipy.linalg.solve_triangular(lower, unit, lower=True).mT
    return means, whiteners, jnp.log(counts) - jnp.log(jnp.linalg.diagonal(lower)).sum(axis=1)
