"""What the Array API lacks, so that the mathematics need not know which library it runs on.

This module never imports a library that the caller has not imported.
"""

import contextlib
import dataclasses
import functools
import sys
import threading
from collections.abc import Callable
from typing import Any, cast, dataclass_transform

import array_api_compat as compat
import numpy as np
from numpy.typing import NDArray

from .flax_support import register_with_flax

Array = Any  # the Array API has no static type that its libraries share
Namespace = Any
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool]

_unregistered: list[type] = []
_registering = threading.Lock()
NUMPY_TYPES = np.ndarray, np.generic
_NO_CHANGE = contextlib.nullcontext()


@dataclass_transform(frozen_default=True, eq_default=False)
def record[T](cls: type[T]) -> type[T]:
    """An immutable bundle of arrays: a pytree under JAX, which Flax can save.

    `bool` fields are static.
    """
    made = dataclasses.dataclass(frozen=True, eq=False)(cls)
    _unregistered.append(made)
    register_pytrees()
    register_with_flax(made)
    return made


def register_pytrees() -> None:
    """Register our records with JAX, once JAX is loaded."""
    if _unregistered and "jax" in sys.modules:
        from jax.tree_util import register_dataclass

        with _registering:
            while _unregistered:
                fields = dataclasses.fields(_unregistered[-1])
                static = [field.name for field in fields if field.type is bool]
                leaves = [field.name for field in fields if field.name not in static]
                register_dataclass(_unregistered[-1], leaves, static)
                _unregistered.pop()


def numerical[F: Callable[..., Any]](function: F) -> F:
    """Run with full-precision products, and without NumPy's warnings: we check for NaN ourselves.

    JAX on recent GPUs, and torch under autocast, would otherwise round operands to 10 bits or 7.
    """
    silent = np.errstate(all="ignore")(function)

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        jax, torch = sys.modules.get("jax"), sys.modules.get("torch")
        if not (jax or torch):
            return silent(*args, **kwargs)
        register_pytrees()
        precise = jax.default_matmul_precision("highest") if jax else _NO_CHANGE
        with precise, _without_autocast(torch) if torch else _NO_CHANGE:
            return silent(*args, **kwargs)

    return cast(F, run)


def _without_autocast(torch: Any) -> Any:
    stack = contextlib.ExitStack()
    for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
        stack.enter_context(torch.autocast(kind, enabled=False))
    return stack


def is_foreign(x: object) -> bool:
    """Whether `x` is an array of a library other than NumPy."""
    return not isinstance(x, NUMPY_TYPES) and bool(compat.is_array_api_obj(x))


def namespace(x: object) -> Namespace:
    return np if type(x) is np.ndarray or not is_foreign(x) else compat.array_namespace(x)


def is_jax(x: object) -> bool:
    return is_foreign(x) and bool(compat.is_jax_array(x))


def is_cupy(x: object) -> bool:
    return bool(compat.is_cupy_array(x))


def is_on_another_gpu(x: Array) -> bool:
    """CuPy makes new arrays on the current device, wherever their operands are."""
    return is_cupy(x) and x.device.id != sys.modules["cupy"].cuda.runtime.getDevice()


def device(x: Array) -> Any:
    """Where to make small arrays that will be combined with `x`. JAX places those by itself."""
    return compat.device(x) if is_foreign(x) and not is_jax(x) else None


def to_host(x: Array) -> NDArray[Any]:
    if type(x) is np.ndarray:
        return x
    if compat.is_torch_array(x):
        x = x.detach().cpu()
        x = x.float() if x.dtype == sys.modules["torch"].bfloat16 else x  # NumPy has none
    elif is_cupy(x):
        x = x.get()
    elif is_foreign(x) and not is_jax(x):
        x = np.from_dlpack(x, device="cpu")
    return np.asarray(x)


def to_device(values: Any, like: Array, dtype: Any = None) -> Array:
    """`values` in the library and on the device of `like`, and by default in its dtype."""
    dtype = like.dtype if dtype is None else dtype
    if type(values) is type(like) is np.ndarray:  # by far the most common case
        return np.asarray(values, dtype)
    if is_cupy(values) and is_cupy(like) and values.device == like.device:
        return values.astype(dtype, copy=False)  # a GPU is idle while the host prepares its work
    xp = namespace(like)
    if (
        type(values) is np.ndarray
        and is_jax(like)
        and not isinstance(like, sys.modules["jax"].core.Tracer)
    ):
        return _put_beside(np.asarray(values, dtype), like)
    if not is_foreign(values):
        if xp is not np and isinstance(values, np.ndarray):
            values = np.require(values, values.dtype.newbyteorder("="), ["C", "W"])  # for torch
        return xp.asarray(values, dtype=dtype, device=device(like))
    if namespace(values) is not xp:
        return to_device(to_host(values), like, dtype)
    if device(values) != device(like):
        dtypes = functools.partial(xp.__array_namespace_info__().dtypes, kind="real floating")
        if dtypes(device=device(values)).keys() != dtypes(device=device(like)).keys():
            return to_device(to_host(values), like, dtype)
        values = compat.to_device(values, device(like))
    return xp.astype(values, dtype, copy=False)


def _put_beside(values: NDArray[Any], like: Array) -> Array:
    """For a JAX array that is not traced. `asarray` would compile a copy for each new shape."""
    jax, (first, *others) = sys.modules["jax"], like.devices()
    return jax.device_put(values, first if like.committed and not others else None, may_alias=False)


def indices(count: int, like: Array) -> Array:
    return namespace(like).arange(count, device=device(like))


def identity(size: int, like: Array) -> Array:
    return namespace(like).eye(size, dtype=like.dtype, device=device(like))


def total(x: Array) -> Array:
    """The sum along the last axis, which is kept. NumPy's `sum` takes twice as long to call."""
    if type(x) is np.ndarray:
        return np.add.reduce(x, -1, keepdims=True)
    return namespace(x).sum(x, axis=-1, keepdims=True)
