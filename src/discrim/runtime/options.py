"""Settings that change how work is done, and never its result."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, Literal, get_args

Engine = Literal["auto", "kernels", "portable"]

_threads: ContextVar[int | None] = ContextVar("threads", default=None)
_engine: ContextVar[Engine] = ContextVar("engine", default="auto")
_gpu: ContextVar[int | None] = ContextVar("gpu", default=None)
_refit: ContextVar[bool] = ContextVar("refit", default=False)


@contextmanager
def options(
    *,
    threads: int | None = None,
    engine: Engine | None = None,
    gpu: int | None = None,
    refit: bool | None = None,
) -> Iterator[None]:
    """Change settings for the calls made in a `with` block, in this thread or task.

    Parameters
    ----------
    threads
        The most threads that one call may use. The default is `DISCRIM_NUM_THREADS`, then
        `OMP_NUM_THREADS` (which joblib sets for its workers), then the CPUs the process may use.
        Results do not depend on it, to the last bit.
    engine
        "kernels" or "portable" forces that path at any size; "auto" chooses by size for NumPy
        arrays, and uses the portable path on a GPU.
    gpu
        The number of a CUDA device. Tables on the host then stream through it, in chunks, and
        results come back to the host. This needs CuPy.
    refit
        True makes validation fit the estimator again for every split, with no faster strategy.
    """
    if threads is not None and not (threads == int(threads) and threads >= 1):
        raise ValueError(f"threads must be a whole number, 1 or more; got {threads!r}.")
    if engine is not None and engine not in get_args(Engine):
        raise ValueError(f"engine must be one of {get_args(Engine)}; got {engine!r}.")
    if gpu is not None and (isinstance(gpu, bool) or not isinstance(gpu, int) or gpu < 0):
        raise ValueError(f"gpu must be the number of a device, such as 0; got {gpu!r}.")
    variables: list[ContextVar[Any]] = [_threads, _engine, _gpu, _refit]
    with ExitStack() as restore:
        for variable, value in zip(variables, (threads, engine, gpu, refit), strict=True):
            if value is not None:
                restore.callback(variable.reset, variable.set(value))
        yield


def thread_count() -> int:
    if chosen := _threads.get():
        return int(chosen)
    if ours := os.environ.get("DISCRIM_NUM_THREADS"):
        if not ours.isdecimal() or int(ours) < 1:
            raise ValueError(f"DISCRIM_NUM_THREADS must be a whole number, 1 or more; got {ours}.")
        return int(ours)
    if (shared := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(int(shared), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def chosen_engine() -> Engine:
    return _engine.get()


def forces_refits() -> bool:
    return _refit.get()


def streaming_gpu() -> int | None:
    return _gpu.get()
