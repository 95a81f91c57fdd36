"""Python values as JSON, with arrays stored separately. Only the types named here can come back."""

import decimal
import math
import uuid
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import is_foreign, to_host

_MICROSECOND = timedelta(microseconds=1)
# Each tag's type, and how it is written and read. A subclass comes before its base.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "timedelta": (timedelta, lambda span: span // _MICROSECOND, lambda n: n * _MICROSECOND),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
}


def encoded(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """Plain JSON for a value. Its arrays are appended to `arrays`, and replaced by numbers."""

    def each(values: Any) -> list[Any]:
        return [encoded(item, arrays) for item in values]

    if is_foreign(value):
        value = to_host(value)
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if type(value) in (NoneType, bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "OT":
            return {"objects": each(value.tolist())}
        arrays.append(np.asarray(value))
        return {"array": len(arrays) - 1}
    if hasattr(value, "items"):
        pairs = value.iterrows() if hasattr(value, "iterrows") else value.items()
        return {"mapping": [each(pair) for pair in pairs]}
    if isinstance(value, tuple):
        return {"tuple": each(value)}
    if isinstance(value, list | range | set) or hasattr(value, "__array__"):
        return each(value)
    for tag, (kind, write, _) in _SCALARS.items():
        if isinstance(value, kind):
            return {tag: write(value)}
    raise TypeError(f"A model file cannot hold a {type(value).__name__}, such as {value!r}.")


def decoded(value: Any, array: Callable[[int], NDArray[Any]]) -> Any:
    if isinstance(value, list):
        return [decoded(item, array) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "array":
        return array(content)[()]
    if tag in _SCALARS:
        return _SCALARS[tag][2](content)
    items = decoded(list(content), array)
    if tag == "objects":
        return np.fromiter(items, object, len(items))
    return {"mapping": dict, "tuple": tuple}[tag](items)
