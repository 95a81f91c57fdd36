"""When work on another library's arrays may be done in NumPy, and how the values get there."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import array_api_compat as compat
import numpy as np
from numpy.typing import NDArray

from .arrays import Array, is_cupy, is_foreign, is_jax, namespace, to_host
from .options import current_options
from .tracing import is_compiling, is_traced


def is_concrete(value: Any) -> bool:
    """Whether all the arrays in `value` are known, need no derivative, and give known results."""
    arrays = list(_foreign_arrays(value))
    if any(map(is_jax, arrays)) and (any(map(is_traced, arrays)) or is_compiling()):
        return False
    return all(map(_is_plain_tensor, filter(compat.is_torch_array, arrays)))


def _foreign_arrays(value: Any) -> Iterator[Array]:
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _foreign_arrays(part)
    elif is_foreign(value):
        yield value


def _is_plain_tensor(x: Array) -> bool:
    torch = sys.modules["torch"]
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or x.is_meta:
        return False
    try:
        x.detach().data_ptr()
    except RuntimeError:  # inside `torch.func`, a tensor has no memory of its own
        return False
    if x.requires_grad and torch.is_grad_enabled():
        return False
    return torch.autograd.forward_ad.unpack_dual(x).tangent is None


def may_leave_library(*values: Any) -> bool:
    """Whether NumPy or a kernel may stand in for the portable code, on these values."""
    return current_options().engine != "portable" and is_concrete(values)


def host_view(x: Array) -> NDArray[Any] | None:
    """The memory of a concrete JAX or torch array as a NumPy array, if it is all on one CPU."""
    if is_jax(x):
        first, *others = x.devices()
        shared = first.platform == "cpu" and not others and x.dtype.isbuiltin == 1
    else:
        shared = compat.is_torch_array(x) and x.is_cpu and x.dtype != sys.modules["torch"].bfloat16
    return to_host(x) if shared else None


def all_to_host(arrays: Sequence[Array]) -> list[NDArray[Any]]:
    """Small arrays of one library and dtype, with one wait for a GPU."""
    if not is_foreign(arrays[0]) or is_jax(arrays[0]):
        return list(map(to_host, arrays))
    xp = namespace(arrays[0])
    joined = to_host(xp.concat([xp.reshape(x, (-1,)) for x in arrays]))
    ends = np.cumsum([np.prod(x.shape, dtype=int) for x in arrays])
    return [part.reshape(x.shape) for part, x in zip(np.split(joined, ends), arrays, strict=False)]


def contiguous(x: Array) -> Array:
    """A CuPy or torch array in row-major order, with no copy if it is so already."""
    return sys.modules["cupy"].ascontiguousarray(x) if is_cupy(x) else x.detach().contiguous()
