"""Scatters, rules and canonical functions from one array library or device to another."""

from dataclasses import fields, replace
from typing import Any, TypeVar, cast

from .backend import Array, convert, namespace, numerical, widest_float
from .scatter import Scatter, moved

T = TypeVar("T")


@numerical
def move(fitted: T, like: Array) -> T:
    """A `Scatter`, a rule or canonical functions, in the library and on the device of `like`.

    Scoring does this by itself on every call; moving once saves those copies. It also readies for
    `jit` an object that was made, or unpickled, before JAX was imported.
    """
    if isinstance(fitted, Scatter):
        return cast(T, moved(fitted, like))
    return cast(T, _move_field(fitted, like))


def _move_field(value: Any, like: Array) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if not hasattr(value, "dtype"):  # one of our records
        parts = ((field.name, getattr(value, field.name)) for field in fields(value))
        return replace(value, **{name: _move_field(x, like) for name, x in parts})
    xp, kind_is = namespace(like), namespace(value).isdtype
    if kind_is(value.dtype, "real floating"):
        return convert(value, like, widest_float(like))
    return convert(value, like, xp.bool if kind_is(value.dtype, "bool") else xp.int32)
