"""Which work stays on an array's device, and which arguments come to the host."""

from typing import Any

import array_api_compat as compat

from .arrays import Array, is_foreign, is_jax, namespace, to_host
from .dtypes import widest_float


def _is_in_host_memory(x: Array) -> bool:
    if is_jax(x):
        return all(device.platform == "cpu" for device in x.devices())
    return bool(x.device.type == "cpu") if compat.is_torch_array(x) else not is_foreign(x)


def stays_on_device(x: Array) -> bool:
    """For work in float64 that NumPy could do: whether that needs a copy that can be avoided."""
    return not _is_in_host_memory(x) and namespace(x).finfo(widest_float(x)).bits == 64


def host_argument(value: Any) -> Any:
    """An array of a library that has devices, or a dict's such values, in NumPy. Others stay."""
    if type(value) is dict:
        return {key: host_argument(item) for key, item in value.items()}
    return to_host(value) if hasattr(value, "__dlpack__") and is_foreign(value) else value
