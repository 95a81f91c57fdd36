"""Every choice between a CPU kernel and the portable code that defines its answer."""

import importlib
import math
from contextlib import AbstractContextManager
from typing import Any

from .arrays import Array, is_foreign
from .options import current_options, options

# Below this many cells the portable code takes about a millisecond, less than loading numba.
_CELLS = 2**15

# Each CPU kernel, and the smallest job that uses it. The comments say what the size counts.
_LEAST_SIZE = {
    "reduce": _CELLS,  # rows x the larger of columns and classes
    "score": _CELLS,  # the same
    "indicators": _CELLS,  # rows x columns
    "leave_out": _CELLS,  # rows x columns
    "moments": _CELLS,  # the same
    "tally": _CELLS,  # rows x rules x classes
    "factorize": _CELLS,  # labels
    "counting": _CELLS,  # the same
    "nearest": 8 * _CELLS,  # rows x training rows
    "smooth": 8 * _CELLS,  # the same
    "sweep": 64 * _CELLS,  # columns³
}


def uses_cpu_kernel(name: str, *shape: int, like: Array = None) -> bool:
    """Whether a job of this shape uses the kernel. `like` is an array of the job's library."""
    if like is not None and is_foreign(like):
        return False
    engine = current_options().engine
    return math.prod(shape) >= _LEAST_SIZE[name] if engine == "auto" else engine == "kernels"


def cpu_kernel(name: str, *shape: int, like: Array = None) -> Any:
    """The kernel's module, or None if the job should use the portable code."""
    if not uses_cpu_kernel(name, *shape, like=like):
        return None
    return importlib.import_module(f"discrim_kernels.cpu.{name}")


def engine_of_whole_table(rows: int, columns: int, like: Array) -> AbstractContextManager[None]:
    """Let every part of a large table use the kernels, however small the part is."""
    large = uses_cpu_kernel("reduce", rows, columns, like=like)
    return options(engine="kernels" if large else None)


def is_small(cells: int) -> bool:
    """Whether a job is too small for a kernel, and the caller has chosen no engine or GPU."""
    chosen = current_options()
    return cells < _CELLS and chosen.engine == "auto" and chosen.gpu is None
