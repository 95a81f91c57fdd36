"""Which dtype to compute in, and how much rounding a stored value has been through."""

from typing import Any

import numpy as np

from .arrays import Array, device, is_foreign, namespace, to_device


def _widest(x: Array, kind: str) -> Any:
    """The widest "real floating" or "signed integer" type on the device of `x`."""
    if not is_foreign(x):
        return np.float64 if kind == "real floating" else np.intp
    xp = namespace(x)
    available = xp.__array_namespace_info__().dtypes(device=device(x), kind=kind)
    limits = xp.finfo if kind == "real floating" else xp.iinfo
    return available[max(available, key=lambda name: limits(available[name]).bits)]


def widest_float(x: Array) -> Any:
    return _widest(x, "real floating")


def widest_integer(x: Array) -> Any:
    return _widest(x, "signed integer")


def to_indices(values: Any, like: Array) -> Array:
    """Row numbers, column numbers or class codes, on the device of `like`."""
    return to_device(values, like, widest_integer(like))


def working_dtype(x: Array) -> Any:
    """float32 for floats of 32 bits or fewer, and otherwise the widest float on the device."""
    xp = namespace(x)
    return xp.float32 if _is_float(x) and xp.finfo(x.dtype).bits <= 32 else widest_float(x)


def rounding(x: Array) -> float:
    """The machine epsilon of x's values, once they are in a float that we compute with."""
    xp = namespace(x)
    working = float(xp.finfo(working_dtype(x)).eps)
    return max(float(xp.finfo(x.dtype).eps), working) if _is_float(x) else working


def _is_float(x: Array) -> bool:
    if is_foreign(x):
        return bool(namespace(x).isdtype(x.dtype, "real floating"))
    return bool(x.dtype.kind == "f")
