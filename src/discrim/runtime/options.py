"""Settings that change how work is done, and never its result."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, get_args

Engine = Literal["auto", "kernels", "portable"]


class Options(NamedTuple):
    """The parameters of `options`, which describes them."""

    threads: int | None = None
    engine: Engine = "auto"
    gpu: int | None = None
    refit: bool = False


_current = ContextVar("options", default=Options())  # noqa: B039  (it is immutable)
current_options = _current.get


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
        "kernels" or "portable" forces that path at any size; "auto" chooses by size on the CPU,
        and uses the kernels on a CUDA device. With "portable", arrays never leave their library.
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
    given: dict[str, Any] = {"threads": threads, "engine": engine, "gpu": gpu, "refit": refit}
    changes = {name: value for name, value in given.items() if value is not None}
    token = _current.set(current_options()._replace(**changes))
    try:
        yield
    finally:
        _current.reset(token)


def thread_count() -> int:
    if chosen := current_options().threads:
        return int(chosen)
    if ours := os.environ.get("DISCRIM_NUM_THREADS"):
        if not ours.isdecimal() or int(ours) < 1:
            raise ValueError(f"DISCRIM_NUM_THREADS must be a whole number, 1 or more; got {ours}.")
        return int(ours)
    if (shared := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return max(int(shared), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
