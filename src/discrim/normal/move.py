"""Scatters, rules and canonical functions from one array library or device to another."""

import functools
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, cast

import numpy as np

from ..rows.class_means import ClassMeans
from ..rows.sums import Scatter, belongs_on_host, on_host
from ..runtime.arrays import (
    Array,
    is_foreign,
    is_on_another_gpu,
    namespace,
    numerical,
    to_device,
)
from ..runtime.dtypes import widest_float
from ..runtime.errors import Checks, Names
from .diagnosis import require_range
from .estimates import pooled_covariance


@numerical
def move[T](fitted: T, like: Array) -> T:
    """A `Scatter`, a rule or canonical functions, in the library and on the device of `like`.

    Scoring does this by itself on every call; moving once saves those copies. It also prepares an
    object for `jit` if the object was made, or unpickled, before JAX was imported.
    """
    return cast(T, _move_field(fitted, like))


@numerical
def fitted_on_host[T](fit: Callable[[Scatter], T], s: Scatter, names: Names, *settings: Any) -> T:
    """`fit(s)` on the device of `s`, but computed in NumPy if it belongs there."""
    if not is_foreign(s.weights) or not belongs_on_host(s.n_columns, vars(s), settings):
        return fit(s)
    host = on_host(s)
    require_range_of(s.weights, host, names)
    return move(fit(host), s.weights)


@numerical
def require_range_of(like: Array, s: Scatter, names: Names) -> None:
    """A scatter on the host must be within the range of the device that its model will go to."""
    if widest_float(like) == namespace(like).float32:
        variances = pooled_covariance(s).variances[0].astype(np.float32)
        require_range(s, variances, names, Checks(s.status))


def from_any_gpu[F: Callable[..., Any]](method: F) -> F:
    """For a method that scores rows, which may be anywhere. CuPy computes on one GPU at a time."""

    @functools.wraps(method)
    def run(fitted: Any, *args: Any, **kwargs: Any) -> Any:
        reachable = move(fitted, np.empty(0)) if is_on_another_gpu(fitted.status) else fitted
        return method(reachable, *args, **kwargs)

    return cast(F, run)


def _move_field(value: Any, like: Array) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, ClassMeans):
        return value.to_device(like)
    if not hasattr(value, "dtype"):  # one of our records
        parts = ((field.name, getattr(value, field.name)) for field in fields(value))
        return replace(value, **{name: _move_field(x, like) for name, x in parts})
    xp, kind_is = namespace(like), namespace(value).isdtype
    if kind_is(value.dtype, "real floating"):
        return to_device(value, like, widest_float(like))
    return to_device(value, like, xp.bool if kind_is(value.dtype, "bool") else xp.int32)


def copied[T](value: T) -> T:
    """An array, a `Scatter` or canonical functions in memory of their own."""
    if is_dataclass(value):
        parts = {field.name: copied(getattr(value, field.name)) for field in fields(value)}
        return cast(T, replace(cast(Any, value), **parts))
    if isinstance(value, np.ndarray):
        return cast(T, value.copy())
    if is_foreign(value):
        return cast(T, namespace(value).astype(value, cast(Any, value).dtype, copy=True))
    return value
