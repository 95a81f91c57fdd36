"""How kernels are compiled and cached. Nothing compiles until it is needed."""

import contextlib
import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from .cache import CheckedCache

CACHE_LINE = 64

# Kernels allocate nothing, so they need no reference counts. No fast-math: NaN must stay NaN.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# numba notices an edit to a kernel's own file only, so cache names include this checksum.
_FINGERPRINT = zlib.crc32(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper so small, or so often used, that the call would cost more than the work."""
    jit = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(Function, jit(function))


def kernel(signature: Callable[[Any], tuple[Any, ...]]) -> Callable[[Any], Callable[[Any], Any]]:
    """Decorate a function so that `function(dtype)` is its compiled form for that dtype.

    A stated signature makes one compilation serve every memory layout, read-only or not.
    """

    def decorate(function: Any) -> Callable[[Any], Any]:
        function.__qualname__ += f"_{_FINGERPRINT:08x}"

        @functools.cache
        def compile_for(dtype: DTypeLike) -> Any:
            compiled = numba.njit(**_OPTIONS)(function)
            with contextlib.suppress(RuntimeError, OSError):  # nowhere to write the cache
                compiled._cache = CheckedCache(function)  # numba has no option for its class
            compiled.compile(signature(numba.from_dtype(np.dtype(dtype))))
            compiled.disable_compile()
            return compiled

        return compile_for

    return decorate


def reads(element: Any, ndim: int, layout: str = "C") -> Any:
    """The type of an array that a kernel only reads. Layout "A" takes any strides."""
    return numba.types.Array(element, ndim, layout, readonly=True)


def writes(element: Any, ndim: int) -> Any:
    """The type of an array that a kernel writes."""
    return numba.types.Array(element, ndim, "C")


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector crosses from one to the next."""
    size = np.dtype(dtype).itemsize
    for length in shape:
        size *= length
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
