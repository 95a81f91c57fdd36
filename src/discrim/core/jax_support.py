"""What JAX needs beyond the Array API. Imported only once a JAX array has been seen."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import lax

T = TypeVar("T")
Array = Any


@functools.cache
def compiled(function: Callable[..., T], static: tuple[int, ...]) -> Callable[..., T]:
    return cast(Callable[..., T], jax.jit(function, static_argnums=static))


def on_accelerator() -> bool:
    return bool(jax.default_backend() != "cpu")


def fold_rows(summarize: Callable[..., T], arrays: tuple[Array, ...], block: int) -> T:
    """The sum of `summarize(*arrays)` over blocks of rows, as a loop in the compiled program.

    The rows are first split into as many runs as there are devices, and the runs advance side by
    side. If the rows are sharded, each device thus reads its own, and only summaries travel.
    """

    def fold(*arrays: Array) -> T:
        runs = math.gcd(arrays[0].shape[0], jax.device_count())
        if runs == 1 or not arrays[0].shape[0]:
            return _fold_run(summarize, block, *arrays)
        split = jax.tree.map(lambda x: x.reshape(runs, -1, *x.shape[1:]), arrays)
        parts = jax.vmap(functools.partial(_fold_run, summarize, block))(*split)
        first, rest = (jax.tree.map(lambda x, i=i: x[i], parts) for i in (0, slice(1, None)))
        return cast(T, lax.scan(lambda total, part: (total + part, None), first, rest)[0])

    sharding = jax.typeof(arrays[0]).sharding
    if not sharding.mesh.explicit_axes:
        return fold(*arrays)
    # With explicit axes JAX would ask how to shard each product. Let it choose, as it does else.
    with jax.sharding.use_abstract_mesh(sharding.mesh):
        replicated = sharding.update(spec=jax.sharding.PartitionSpec())
        return cast(T, jax.sharding.auto_axes(fold, out_sharding=replicated)(*arrays))


def _fold_run(summarize: Callable[..., T], block: int, *arrays: Array) -> T:
    n = arrays[0].shape[0]
    if n <= 2 * block:
        return summarize(*arrays)

    def part(start: Array, size: int) -> Any:
        return summarize(*jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, start, size), arrays))

    @jax.checkpoint  # type: ignore[untyped-decorator]
    def step(total: Any, start: Array) -> tuple[Any, None]:
        return total + part(start, block), None

    head = n % block or block
    return cast(T, lax.scan(step, part(0, head), jnp.arange(head, n, block))[0])


def _principal_axes(M: Array) -> tuple[Array, Array]:
    _, spreads, directions = jnp.linalg.svd(M, full_matrices=False)
    return spreads**2, directions.mT


def _principal_axes_derivative(primals: tuple[Array], tangents: tuple[Array]) -> Any:
    """First-order perturbation of M'M. Tied axes can turn freely, so we hold them still."""
    (M,), (dM,) = primals, tangents
    squares, V = principal_axes(M)
    limits = jnp.finfo(M.dtype)

    def inverse(x: Array, least: Array) -> Array:
        clear = jnp.abs(x) > least + limits.tiny**0.5
        return jnp.where(clear, 1 / jnp.where(clear, x, 1), 0)

    with jax.default_matmul_precision("highest"):
        pull = dM.mT @ (M @ V)
        inside = V.mT @ pull
        turn = inverse(squares - squares[:, None], 64 * limits.eps * (squares + squares[:, None]))
        dV = V @ (turn * (inside + inside.mT)) + (pull - V @ inside) * inverse(squares, 0)
    return (squares, V), (2 * jnp.diagonal(inside), dV)


principal_axes = jax.custom_jvp(_principal_axes)
principal_axes.defjvp(_principal_axes_derivative)
