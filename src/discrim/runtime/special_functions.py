"""Functions that the Array API lacks, or that not every library has."""

import functools
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, cast

import array_api_compat as compat
import numpy as np

from .arrays import Array, Namespace, is_cupy, is_jax, namespace, to_device, to_host


def upper_gamma(shape: Array, x: Array) -> Array:
    """The regularized upper incomplete gamma function."""
    if compat.is_torch_array(x):
        return sys.modules["torch"].special.gammaincc(shape, x)
    return _as_in_scipy("gammaincc", shape, x=x)


def lower_beta(a: Array, b: Array, x: Array) -> Array:
    """The regularized incomplete beta function."""
    if compat.is_torch_array(x):
        return _lower_beta_in_torch(a, b, x)
    return _as_in_scipy("betainc", a, b, x=x)


def _as_in_scipy(name: str, *parameters: Array, x: Array) -> Array:
    """JAX and CuPy have their own `scipy.special`. Other libraries use SciPy's, on the host."""
    if is_jax(x) or is_cupy(x):
        special = import_module("jax.scipy.special" if is_jax(x) else "cupyx.scipy.special")
        return getattr(special, name)(*parameters, x)
    function = getattr(import_module("scipy.special"), name)
    return to_device(function(*map(to_host, parameters), to_host(x)), x)


def _lower_beta_in_torch(a: Array, b: Array, x: Array) -> Array:
    """torch has none. This is the continued fraction of DLMF 8.17.22, cut at a fixed length."""
    torch = sys.modules["torch"]
    swap = x > (a + 1) / (a + b + 2)  # beyond this it converges for I(1 - x; b, a) instead
    a, b, x = torch.where(swap, b, a), torch.where(swap, a, b), torch.where(swap, 1 - x, x)
    fraction = torch.ones_like(x)
    for m in range(64, -1, -1):
        fraction = 1 - (a + m) * (a + b + m) / ((a + 2 * m) * (a + 2 * m + 1)) * x / fraction
        if m:
            fraction = 1 + m * (b - m) / ((a + 2 * m - 1) * (a + 2 * m)) * x / fraction
    logs = a * x.log() + b * (-x).log1p() + (a + b).lgamma() - (a + 1).lgamma() - b.lgamma()
    result = logs.exp() / fraction
    return torch.where(swap, 1 - result, result)


def in_one_pass(formula: Callable[..., Array], *arrays: Array) -> Array:
    """`formula(xp, *arrays)`, as one kernel on CuPy. It is elementwise, or ends in one sum."""
    xp = namespace(arrays[0])
    if xp is not np and is_cupy(arrays[0]) and all(x.size for x in arrays):
        return _fused_by_cupy(formula)(*arrays)
    return formula(xp, *arrays)


@functools.cache
def _fused_by_cupy(formula: Callable[..., Array]) -> Any:
    cupy = sys.modules["cupy"]
    return cupy.fuse(kernel_name=formula.__name__)(lambda *arrays: formula(cupy, *arrays))


def squared_distances(X: Array, matrices: Array, points: Array) -> Array:
    """|x @ matrix - point|² as rows x points, with one matrix, or one for each point."""
    xp, (g, p, r) = namespace(X), matrices.shape
    side_by_side = xp.reshape(xp.permute_dims(matrices, (1, 0, 2)), (p, g * r))
    if compat.is_torch_array(X) and not any(x.requires_grad for x in (X, matrices, points)):
        return _squared_distances_in_torch(X, side_by_side, points)
    z = xp.reshape(X @ side_by_side, (X.shape[0], g, r))
    return in_one_pass(_sum_of_squared_gaps, z, points)


def _sum_of_squared_gaps(xp: Namespace, z: Array, points: Array) -> Array:
    gaps = z - points
    return xp.sum(gaps * gaps, axis=2)


def _squared_distances_in_torch(X: Array, side_by_side: Array, points: Array) -> Array:
    """The product subtracts the points, and a norm stores no squares. Its derivatives fail at 0."""
    torch = sys.modules["torch"]
    if side_by_side.shape[1] == points.numel():
        gaps = torch.addmm(-points.flatten(), X, side_by_side).unflatten(1, points.shape)
    else:
        gaps = (X @ side_by_side)[:, None, :] - points
    return torch.linalg.vector_norm(gaps, dim=2).square()


def at_least(x: Array, floor: Any) -> Array:
    """`maximum`, which not every library takes with a Python number."""
    return namespace(x).where(x < floor, floor, x)


def at_most(x: Array, ceiling: Any) -> Array:
    return namespace(x).where(x > ceiling, ceiling, x)


def least_in_rows(x: Array, m: int) -> tuple[Array, Array]:
    """The m smallest values of each row, in increasing order, and their indices."""
    if is_jax(x):
        values, places = sys.modules["jax"].lax.top_k(-x, m)
        return -values, places
    if compat.is_torch_array(x):
        return cast(tuple[Array, Array], tuple(x.topk(m, largest=False)))
    xp = namespace(x)
    if not hasattr(x, "argpartition"):
        places = xp.argsort(x, axis=1)[:, :m]
    else:
        places = x.argpartition(m - 1, axis=1)[:, :m]
        order = xp.argsort(xp.take_along_axis(x, places, axis=1), axis=1)
        places = xp.take_along_axis(places, order, axis=1)
    return xp.take_along_axis(x, places, axis=1), places
