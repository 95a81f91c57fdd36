"""The one import of numba.cuda, and how a kernel starts on the caller's memory and stream."""

import functools
import importlib
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, cast
from unittest import mock

import numba
import numpy as np
from numba import cuda as cuda

SHARED_BYTES = 48 * 1024  # what a block may use on any card
WARP = 32

_LEAST_BLOCKS = 128  # numba-cuda warns about a smaller grid

# numba-cuda 0.30 names `np.row_stack` as it loads this module, and NumPy 2.5 has removed it.
if not hasattr(np, "row_stack"):
    with mock.patch.object(np, "row_stack", np.vstack, create=True):
        importlib.import_module("numba.cuda.np.arrayobj")


def device_function[F: Callable[..., Any]](function: F) -> F:
    return cast(F, cuda.jit(device=True)(function))


def array(dtype: Any, ndim: int) -> Any:
    """The type of an argument that is contiguous."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C")


def strided(dtype: Any) -> tuple[Any, ...]:
    """The type of a matrix with any strides: cell i, j is `cells[first + i * down + j * across]`.

    numba's own strided arrays hide from the compiler that they are in global memory.
    """
    return array(dtype, 1), numba.int64, numba.int64, numba.int64


def signature(kinds: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(numba.types.Tuple(x) if isinstance(x, tuple) else x for x in kinds)


def dtype_of(x: Any) -> np.dtype[Any]:
    return np.dtype(str(x.__cuda_array_interface__["typestr"]))


def is_row_major(X: Any) -> bool:
    strides = X.__cuda_array_interface__.get("strides")
    return strides is None or abs(strides[1]) <= abs(strides[0])


class Grid(NamedTuple):
    """A kernel may be given more blocks than this, and must leave those idle."""

    blocks: int
    threads: int
    shared_bytes: int


class Queue(NamedTuple):
    """A stream of a device, by their numbers."""

    device: int
    stream: int

    def launch(self, build: Any, variant: Any, grid: Grid, *arguments: Any) -> None:
        """Start the kernel `build(variant)` without waiting. None stands for an empty array."""
        with cuda.gpus[self.device]:
            kernel, kinds = _compiled(build, variant, self.device)
            views = [_as_argument(*each) for each in zip(arguments, kinds, strict=True)]
            blocks, stream = max(grid.blocks, _LEAST_BLOCKS), cuda.external_stream(self.stream)
            kernel[blocks, grid.threads, stream, grid.shared_bytes](*views)


@functools.cache
def _compiled(build: Any, variant: Any, device: int) -> Any:
    """Compiled for each device, as they may be of different kinds."""
    function, kinds, most_threads = build(variant)
    return cuda.jit(signature(kinds), launch_bounds=most_threads)(function), kinds


def _as_argument(value: Any, kind: Any) -> Any:
    """numba checks no argument of a kernel that has a signature, so it is done here."""
    if isinstance(kind, tuple):
        cells, *steps = _flattened(value)
        return _as_argument(cells, kind[0]), *steps
    if not hasattr(kind, "ndim"):
        return value
    if value is None:
        return _empty(kind)
    view = cuda.as_cuda_array(value, sync=False)  # by default it waits for the array's stream
    if (view.dtype.name, view.ndim) != (kind.dtype.name, kind.ndim) or not view.is_c_contiguous():
        raise TypeError(f"A kernel needs {kind}, and got {view.dtype} with strides {view.strides}.")
    return view


@functools.cache
def _empty(kind: Any) -> Any:
    """It has no memory, so it serves every device."""
    return cuda.device_array((0,) * kind.ndim, kind.dtype.name)


def _flattened(X: Any) -> tuple[Any, int, int, int]:
    """The memory from the lowest cell of X to the highest, and how to find a cell in it."""
    if X is None:
        return None, 0, 0, 0
    given, size = X.__cuda_array_interface__, dtype_of(X).itemsize
    steps = [step // size for step in given.get("strides") or (X.shape[1] * size, size)]
    reaches = [step * (length - 1) for step, length in zip(steps, X.shape, strict=True)]
    first, count = -sum(min(x, 0) for x in reaches), sum(map(abs, reaches)) + 1
    span = {"data": (given["data"][0] - first * size, False), "shape": (count,), "strides": None}
    return SimpleNamespace(__cuda_array_interface__=given | span), first, steps[0], steps[1]
