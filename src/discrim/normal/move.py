"""Scatters, rules and canonical functions from one array library or device to another."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np

from ..rows.class_means import ClassMeans
from ..runtime.arrays import Array, is_foreign, namespace, numerical, to_device
from ..runtime.dtypes import widest_float

T = TypeVar("T")


@numerical
def move(fitted: T, like: Array) -> T:
    """A `Scatter`, a rule or canonical functions, in the library and on the device of `like`.

    Scoring does this by itself on every call; moving once saves those copies. It also prepares an
    object for `jit` if the object was made, or unpickled, before JAX was imported.
    """
    return cast(T, _move_field(fitted, like))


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


def copied(value: T) -> T:
    """An array, a `Scatter` or canonical functions in memory of their own."""
    if is_dataclass(value):
        parts = {field.name: copied(getattr(value, field.name)) for field in fields(value)}
        return cast(T, replace(cast(Any, value), **parts))
    if isinstance(value, np.ndarray):
        return cast(T, value.copy())
    if is_foreign(value):
        return cast(T, namespace(value).astype(value, cast(Any, value).dtype, copy=True))
    return value
