"""Branches, loops and factorizations that also work under `jit` and under differentiation."""

import operator
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, cast

import array_api_compat as compat
import numpy as np
from numpy.typing import NDArray

from .arrays import NUMPY_TYPES, Array, identity, is_cupy, is_jax, namespace, numerical


def is_traced(x: object) -> bool:
    """Whether the value of `x` is not known yet, as under `jit`."""
    if isinstance(x, NUMPY_TYPES):
        return False
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(x, jax.core.Tracer)


def is_compiling() -> bool:
    """Whether JAX is inside `jit` or a loop, where even a function of constants is traced."""
    return is_traced(_jax_support().compiled(_zero, ())())


def _zero() -> int:
    return 0


def detach(x: Array) -> Array:
    """The same values, as a constant to differentiation."""
    if isinstance(x, NUMPY_TYPES):
        return x
    if is_traced(x):
        return sys.modules["jax"].lax.stop_gradient(x)
    return x.detach() if compat.is_torch_array(x) else x


def as_bool_if_known(flag: Array) -> Array:
    """A Python bool where the value is known, so that later use never waits for a device."""
    return flag if is_traced(flag) else bool(flag)


def branch[T](flag: Array, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    """An `if` that also works under `jit`."""
    if is_traced(flag):
        return cast(T, sys.modules["jax"].lax.cond(flag, if_true, if_false))
    return if_true() if flag else if_false()


def compiles(x: Array) -> bool:
    """Whether the library of `x` compiles whole functions, so that loops belong inside them."""
    return is_jax(x)


def compiles_for_cpu() -> bool:
    """Whether JAX's default device is a CPU. Only speed and memory may depend on this."""
    return bool(_jax_support().on_cpu())


def compiled_whole[F: Callable[..., Any]](function: F, like: Array, static: tuple[int, ...]) -> F:
    """`function`, compiled if the library of `like` does so. `static` arguments are not arrays."""
    return cast(F, _jax_support().compiled(function, static)) if is_jax(like) else function


def sum_over_blocks[T](summarize: Callable[..., T], arrays: tuple[Array, ...], width: int) -> T:
    """The sum of `summarize(X, codes, ...)` over blocks of rows, as a loop in a compiled function.

    Blocks may overlap. Rows that an earlier block had get the code -1.
    """
    return cast(T, _jax_support().sum_blocks(summarize, arrays, width))


def map_over_blocks(function: Callable[..., Array], model: Any, X: Array, width: int) -> Array:
    """`function(model, X)` by blocks of rows, as a loop inside a compiled function."""
    return _jax_support().map_blocks(function, model, X, width)


def both_hold(a: Array, b: Array) -> Array:
    """Whether two vectors of flags are true everywhere."""
    return _jax_support().both_hold(a, b) if is_traced(a) else namespace(a).all(a & b)


def diagonal(matrices: Array) -> Array:
    """`linalg.diagonal`, in a form that NumPy calls and JAX compiles more quickly."""
    if type(matrices) is np.ndarray:
        return matrices.diagonal(0, -2, -1)
    if is_jax(matrices):
        return _jax_support().diagonal(matrices)
    return namespace(matrices).linalg.diagonal(matrices)


def take_rows(x: Array, rows: Array) -> Array:
    """`take` along the first axis, where -1 gives any row. JAX then compiles no range checks."""
    if isinstance(x, np.ndarray):  # `take` is quicker, but first copies any other layout whole
        return x.take(rows, 0) if x.flags.aligned and x.flags.c_contiguous else x[rows]
    return _jax_support().take_rows(x, rows) if is_jax(x) else namespace(x).take(x, rows, axis=0)


def stacked_products(left: Array, right: Array) -> Array:
    """left' right, for stacks of matrices."""
    return _jax_support().stacked_products(left, right) if is_jax(left) else left.mT @ right


def differentiated_by(
    function: Callable[[Array], tuple[Array, ...]], change: Callable[..., Any], x: Array
) -> tuple[Array, ...]:
    """`function(x)`, with `change(x, results, dx)` in place of the library's own derivative."""
    if is_jax(x):
        return tuple(_jax_support().with_derivative(function, change)(x))
    if not getattr(x, "requires_grad", False):
        return function(x)
    fixed = x.detach()
    results = function(fixed)
    return tuple(map(operator.add, results, change(fixed, results, x - fixed)))


def factorized[T](factor: Callable[[Array], T], matrices: Array) -> T:
    """`factor(matrices)`, for any function that calls LAPACK. It has no derivative under JAX.

    If it fails, JAX gives NaN and the other libraries raise.
    """
    if is_jax(matrices):
        return cast(T, _jax_support().matrix_by_matrix(factor)(matrices))
    if isinstance(matrices, NUMPY_TYPES) or not is_cupy(matrices):
        return factor(matrices)
    with import_module("cupyx").errstate(linalg="raise"):  # by default CuPy ignores a failure
        return factor(matrices)


def inverse_cholesky(matrices: Array) -> Array:
    """L⁻¹ for each L L' in a stack of positive definite matrices."""
    if is_jax(matrices):
        factor = _jax_support().matrix_by_matrix(_jax_support().solve_for_inverse_factor)
        return _jax_support().with_derivative(factor, _change_of_inverse_factor)(matrices)
    xp = namespace(matrices)
    lower = factorized(xp.linalg.cholesky, matrices)
    return _invert_lower(lower) if xp is np else xp.tril(xp.linalg.inv(lower))


@numerical
def _change_of_inverse_factor(_: Array, inverse: Array, change: Array) -> Array:
    """With M = L⁻¹, dM = -Φ(M dA M') M, where Φ keeps the lower triangle and half the diagonal."""
    inner = inverse @ ((change + change.mT) / 2) @ inverse.mT
    halved = inner * (1 - identity(inner.shape[-1], inner) / 2)
    return -namespace(inner).tril(halved) @ inverse


def _invert_lower(lower: NDArray[Any]) -> NDArray[Any]:
    """Invert by halves. NumPy has no triangular inverse, and SciPy's uses a second thread pool."""
    half = lower.shape[-1] // 2
    if half <= 16:
        return np.linalg.inv(lower.mT).mT  # an upper triangle needs no pivots, so zeros stay exact
    inverse = np.zeros_like(lower)
    top = inverse[..., :half, :half] = _invert_lower(lower[..., :half, :half])
    bottom = inverse[..., half:, half:] = _invert_lower(lower[..., half:, half:])
    inverse[..., half:, :half] = -bottom @ (lower[..., half:, :half] @ top)
    return inverse


def _jax_support() -> Any:
    from . import jax_support  # it imports JAX

    return jax_support
