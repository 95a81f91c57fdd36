"""Where work runs: how many threads, kernels or the portable code, and through which GPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, get_args

Engine = Literal["auto", "kernels", "portable"]

# Below this many cells the portable code takes about a millisecond, less than loading numba.
_KERNEL_CELLS = 2**15

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_engine: ContextVar[Engine] = ContextVar("engine", default="auto")
_gpu: ContextVar[int | None] = ContextVar("gpu", default=None)


@contextmanager
def options(
    *, threads: int | None = None, engine: Engine | None = None, gpu: int | None = None
) -> Iterator[None]:
    """Change settings for the calls made in a `with` block, in this thread or task.

    Parameters
    ----------
    threads
        The most threads that one call may use. The default is `DISCRIM_NUM_THREADS`, else
        `OMP_NUM_THREADS` (which joblib sets for its workers), else the CPUs open to the process.
        Results do not depend on it, to the last bit.
    engine
        "kernels" or "portable" forces that path at any size; "auto" chooses by size for NumPy
        arrays, and takes the portable path on a GPU.
    gpu
        The number of a CUDA device. Tables on the host then stream through it, in chunks, and
        results come back to the host. This needs CuPy.
    """
    if threads is not None and not (threads == int(threads) and threads >= 1):
        raise ValueError(f"threads must be a whole number, 1 or more; got {threads!r}.")
    if engine is not None and engine not in get_args(Engine):
        raise ValueError(f"engine must be one of {get_args(Engine)}; got {engine!r}.")
    if gpu is not None and (isinstance(gpu, bool) or not isinstance(gpu, int) or gpu < 0):
        raise ValueError(f"gpu must be the number of a device, such as 0; got {gpu!r}.")
    old_gpu = _gpu.set(_gpu.get() if gpu is None else gpu)
    old_threads = _threads.set(int(threads) if threads else _threads.get())
    old_engine = _engine.set(engine or _engine.get())
    try:
        yield
    finally:
        _threads.reset(old_threads)
        _engine.reset(old_engine)
        _gpu.reset(old_gpu)


def thread_count() -> int:
    if chosen := _threads.get():
        return chosen
    if ours := os.environ.get("DISCRIM_NUM_THREADS"):
        if not ours.isdecimal() or int(ours) < 1:
            raise ValueError(f"DISCRIM_NUM_THREADS must be a whole number, 1 or more; got {ours}.")
        return int(ours)
    if (shared := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(int(shared), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def wants_kernels(cells: int) -> bool:
    engine = _engine.get()
    return cells >= _KERNEL_CELLS if engine == "auto" else engine == "kernels"


def is_small(cells: int) -> bool:
    """Too small for a kernel, and with no road chosen by the caller."""
    return cells < _KERNEL_CELLS and _engine.get() == "auto" and _gpu.get() is None


def wants_cuda_kernels() -> bool:
    """Only on request: they have not yet been shown right, and faster, on a real GPU."""
    return _engine.get() == "kernels"


def streaming_gpu() -> int | None:
    return _gpu.get()
