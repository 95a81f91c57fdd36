"""What JAX needs beyond the Array API. Imported only once a JAX array has been seen."""

import functools
import math
from collections.abc import Callable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .parallel import DEVICE_BLOCK_CELLS

Array = Any

_CPU_BLOCK_CELLS = 2**19


@functools.cache
def compiled[T](function: Callable[..., T], static: tuple[int, ...]) -> Callable[..., T]:
    return cast(Callable[..., T], jax.jit(function, static_argnums=static))


def on_cpu() -> bool:
    return bool(jax.default_backend() == "cpu")


def _block_rows(width: int) -> int:
    """Rows to take at a time: enough to fill an accelerator, or to stay in a CPU's cache."""
    cells = _CPU_BLOCK_CELLS if on_cpu() else DEVICE_BLOCK_CELLS
    return max(cells // width, 1)


def _in_runs[T](arrays: T) -> T:
    """Rows split into as many runs as there are devices, along a new first axis.

    The runs are processed in parallel, so if the rows are sharded each device reads its own.
    """
    n = jax.tree.leaves(arrays)[0].shape[0]
    runs = math.gcd(n, jax.device_count()) if n else 1
    return cast(T, jax.tree.map(lambda x: x.reshape(runs, n // runs, *x.shape[1:]), arrays))


def _auto_sharded[T](function: Callable[..., T], arrays: tuple[Array, ...], by_rows: bool) -> T:
    """With explicit mesh axes JAX would ask how to shard each step. Let it choose instead."""
    sharding = jax.typeof(arrays[0]).sharding
    if not sharding.mesh.explicit_axes:
        return function(*arrays)
    spec = jax.sharding.PartitionSpec(*sharding.spec[: int(by_rows)])
    with jax.sharding.use_abstract_mesh(sharding.mesh):
        run = jax.sharding.auto_axes(function, out_sharding=sharding.update(spec=spec))
        return cast(T, run(*arrays))


def map_blocks(function: Callable[[Any, Array], Array], model: Any, X: Array, width: int) -> Array:
    """`function(model, X)` a block of rows at a time, as a loop in the compiled program."""
    block = _block_rows(width)

    def along(model: Any, run: Array) -> Array:
        def step(out: Array, start: Array) -> tuple[Array, None]:
            # Both calls move a block back if it would pass the last row.
            result = function(model, lax.dynamic_slice_in_dim(run, start, block))
            return lax.dynamic_update_slice_in_dim(out, result, start, 0), None

        if len(run) <= 2 * block:
            return function(model, run)
        blank = jax.eval_shape(function, model, run)
        starts = jnp.arange(0, len(run), block)
        return lax.scan(step, jnp.zeros(blank.shape, blank.dtype), starts)[0]

    def whole(X: Array, model: Any) -> Array:
        results = _each_run(functools.partial(along, model), _in_runs(X))
        return results.reshape(len(X), *results.shape[2:])

    if len(X) <= 2 * block:
        return function(model, X)
    return _auto_sharded(whole, (X, model), by_rows=True)


def _each_run[T](function: Callable[..., T], *runs: Array) -> T:
    if len(runs[0]) > 1:
        return cast(T, jax.vmap(function)(*runs))
    result = function(*jax.tree.map(lambda x: x[0], runs))
    return cast(T, jax.tree.map(lambda x: x[None], result))


def sum_blocks[T](summarize: Callable[..., T], arrays: tuple[Array, ...], width: int) -> T:
    """The sum of `summarize(*arrays)` over blocks of rows. Only sums travel between devices."""
    block = _block_rows(width)

    def fold(*arrays: Array) -> T:
        parts = _each_run(functools.partial(_fold_run, summarize, block), *_in_runs(arrays))
        first, rest = (jax.tree.map(lambda x, i=i: x[i], parts) for i in (0, slice(1, None)))
        if not len(jax.tree.leaves(rest)[0]):
            return cast(T, first)
        return cast(T, lax.scan(lambda total, part: (total + part, None), first, rest)[0])

    return _auto_sharded(fold, arrays, by_rows=False)


def _fold_run[T](summarize: Callable[..., T], block: int, *arrays: Array) -> T:
    """One loop over equal blocks, so that `summarize` is compiled once."""
    n = len(arrays[0])
    if n <= 2 * block:
        return summarize(*arrays)
    size = math.ceil(n / math.ceil(n / block))

    def summarize_from(start: Array, arrays: tuple[Array, ...]) -> Any:
        first = jnp.minimum(start, n - size)  # the last block overlaps the one before
        X, codes, *others = jax.tree.map(functools.partial(_rows_from, first, size), arrays)
        new = jnp.arange(size) >= start - first
        if on_cpu():  # a branch makes XLA copy the block in order, so a gather finds it in cache
            X = lax.cond(first < start, lambda X: jnp.where(new[:, None], X, 0), lambda X: X, X)
        return summarize(X, jnp.where(new, codes.astype(int), -1), *others)

    part = jax.jit(summarize_from)  # so that it is also traced once

    def step(total: Any, start: Array) -> tuple[Any, None]:
        return total + part(start, arrays), None

    starts = np.arange(0, n, size)
    nothing = jax.tree.map(jnp.zeros_like, part.eval_shape(starts[0], arrays))
    return cast(T, lax.scan(jax.checkpoint(step, prevent_cse=False), nothing, starts)[0])


def _rows_from(start: Array, size: int, x: Array) -> Array:
    return lax.dynamic_slice_in_dim(x, start, size, allow_negative_indices=False)


def both_hold(a: Array, b: Array) -> Array:
    """XLA fuses a reduction of two arrays. For `all`, it would first store a flag for each row."""

    def reduce(a: Array, b: Array) -> Array:
        ends = lax.reduce((a, b), (True, True), lambda x, y: (x[0] & y[0], x[1] & y[1]), (0,))
        return ends[0] & ends[1]

    return _auto_sharded(reduce, (a, b), by_rows=False)


def diagonal(matrices: Array) -> Array:
    """As a slice, which XLA fuses. `jnp.diagonal` is a gather, with kernels of its own."""
    *stack, p, _ = matrices.shape
    return lax.slice_in_dim(matrices.reshape(*stack, p * p), 0, p * p, p + 1, axis=-1)


def take_rows(x: Array, rows: Array) -> Array:
    return x.at[rows].get(mode="clip", wrap_negative_indices=False)


def stacked_products(left: Array, right: Array) -> Array:
    """On the CPU, XLA is three times as fast if the transposes are stored first."""

    def stored(left: Array, right: Array) -> Array:
        return lax.optimization_barrier(left.mT) @ right

    return lax.platform_dependent(left, right, cpu=stored, default=lambda a, b: a.mT @ b)


def counts_and_ranks(codes: Array, k: int) -> tuple[Array, Array]:
    """How often each code occurs, and how often it did before each row. Negative codes do not."""

    def count(counts: Array, code: Array) -> tuple[Array, Array]:
        seen = _rows_from(code, 1, counts)
        now = seen + (code >= 0)
        return lax.dynamic_update_slice(counts, now, [code], allow_negative_indices=False), seen[0]

    return cast(tuple[Array, Array], lax.scan(count, jnp.zeros(k, codes.dtype), codes))


def on_cpu_unless_batched[T](
    loop: Callable[[Array], T], otherwise: Callable[[Array], T], x: Array
) -> T:
    """Two ways to one result. A loop over single numbers is quick only on a CPU, without `vmap`."""

    def batched(_size: int, _axes: Any, x: Array) -> tuple[T, T]:
        results = jax.vmap(otherwise)(x)
        return results, jax.tree.map(lambda _: True, results)

    unless_batched = jax.custom_batching.custom_vmap(lambda x: loop(x))
    unless_batched.def_vmap(batched)
    return cast(T, lax.platform_dependent(x, cpu=unless_batched, default=otherwise))


def solve_for_inverse_factor(matrices: Array) -> Array:
    unit = jnp.broadcast_to(jnp.eye(matrices.shape[-1], dtype=matrices.dtype), matrices.shape)
    return jax.scipy.linalg.solve_triangular(jnp.linalg.cholesky(matrices), unit, lower=True)


@functools.cache
def with_derivative[T](
    function: Callable[[Array], T], change: Callable[..., T]
) -> Callable[..., T]:
    """`function`, differentiated by `change(x, result, dx)`."""
    custom = jax.custom_jvp(function)

    def derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[T, T]:
        result = custom(*primals)
        return result, change(*primals, result, *tangents)

    custom.defjvp(derivative)
    return cast(Callable[..., T], custom)


@functools.cache
def matrix_by_matrix[T](factor: Callable[[Array], T]) -> Callable[[Array], T]:
    """`factor` for a matrix or a stack; on the CPU as a loop, also under the caller's `vmap`.

    jaxlib hands a stack to its thread pool and makes one of the pool's own threads wait for it.
    With as many factorizations running as there are cores, they deadlock. The loop has no
    derivative, so the caller must supply one or detach the matrices.
    """

    def looped(matrices: Array) -> T:
        each = jax.custom_batching.sequential_vmap(lambda matrix: factor(matrix))
        for _ in matrices.shape[:-2]:
            each = jax.vmap(each)
        return cast(T, each(matrices))

    def anywhere(matrices: Array) -> T:
        return cast(T, lax.platform_dependent(matrices, cpu=looped, default=factor))

    return compiled(anywhere, ())
