"""The settings that array libraries keep for each thread, and that a new thread would lack.

Work on another CUDA stream than the caller's would race with it. This module never imports a
library, and never starts CUDA: a process that has done so cannot use it after a fork.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

Setting = Callable[[], AbstractContextManager[Any]]


def with_callers_settings[Item, T](work: Callable[[Item], T]) -> Callable[[Item], T]:
    """`work`, for a new thread to run with the settings that this thread has now."""
    readers = {"cupy": _of_cupy, "torch": _of_torch, "jax": _of_jax}
    loaded = {name: library for name in readers if (library := sys.modules.get(name))}
    settings = [setting for name, library in loaded.items() for setting in readers[name](library)]

    def run(item: Item) -> T:
        with ExitStack() as stack:
            for setting in settings:
                stack.enter_context(setting())
            return work(item)

    return run if settings else work


def _of_cupy(cupy: Any) -> Iterator[Setting]:
    cuda = cupy.cuda
    try:
        cuda.driver.ctxGetCurrent()  # unlike the runtime's functions, this does not start CUDA
        number, stream = cuda.runtime.getDevice(), cuda.get_current_stream()
    except RuntimeError:  # there is no driver, or it has not been started in this process
        return
    if number:  # a thread starts on device 0, and selecting that might create a context there
        yield partial(cuda.Device, number)
    # A per-thread default stream cannot be shared, but the null stream is ordered with it.
    yield lambda: cuda.Stream.null if stream == cuda.Stream.ptds else stream
    yield partial(cuda.using_allocator, cuda.get_allocator())


def _of_torch(torch: Any) -> Iterator[Setting]:
    yield partial(torch.inference_mode, torch.is_inference_mode_enabled())  # it sets grad mode too
    yield partial(torch.set_grad_enabled, torch.is_grad_enabled())
    if torch.cuda.is_initialized():
        yield partial(torch.cuda.device, torch.cuda.current_device())
        yield partial(torch.cuda.stream, torch.cuda.current_stream())


def _of_jax(jax: Any) -> Iterator[Setting]:
    for setting in jax.enable_x64, jax.default_device, jax.default_matmul_precision:
        yield partial(setting, setting.value)
