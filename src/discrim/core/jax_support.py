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


@functools.cache
def with_derivative(function: Callable[[Array], T], change: Callable[..., T]) -> Callable[..., T]:
    """`function`, differentiated by `change(x, result, dx)`."""
    custom = jax.custom_jvp(function)

    def derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[T, T]:
        result = custom(*primals)
        return result, change(*primals, result, *tangents)

    custom.defjvp(derivative)
    return cast(Callable[..., T], custom)
