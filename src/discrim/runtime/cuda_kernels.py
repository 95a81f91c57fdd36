"""The choice of a GPU kernel, and the probe that it must pass on the user's own device."""

import importlib.util
import sys
import threading
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np
from numpy.typing import NDArray

from .arrays import Array, is_cupy, to_host
from .errors import warn_always
from .options import current_options
from .transfers import may_leave_library

_proving = threading.RLock()
_passed: set[Hashable] = set()
_failed_devices: set[int] = set()


class CudaKernel(NamedTuple):
    module: Any
    queue: Any  # the caller's device and stream

    def passes(self, case: Hashable, probe: Callable[[], None]) -> bool:
        """Whether the `probe` for this case of the kernel runs without an error. It is run once.

        After one failure no kernel is used on that device, as the cause may affect them all.
        """
        device = self.queue.device
        key = self.module.__name__, device, case
        with _proving:
            if key not in _passed and device not in _failed_devices:
                try:
                    probe()
                    _passed.add(key)
                except Exception as error:  # compilers and drivers have errors of many kinds
                    if type(error).__name__.endswith("MemoryError"):  # torch's is no subclass
                        raise
                    _give_up(device, self.module.__name__, error)
            return device not in _failed_devices


def cuda_kernel(name: str, X: Array, *others: Any) -> CudaKernel | None:
    """The kernel for arrays on a CUDA device, or None if they should take the portable code."""
    if not _is_on_cuda(X) or not may_leave_library(X, others):
        return None
    if not _has_numba_cuda():
        if current_options().engine == "kernels":
            raise ImportError('The GPU kernels need numba-cuda: install the "cuda" extra.')
        return None
    device, stream = _device_and_stream(X)
    if device in _failed_devices:
        return None
    try:
        module = importlib.import_module(f"discrim_kernels.cuda.{name}")
    except Exception as error:  # numba-cuda looks for the CUDA libraries as it is imported
        _give_up(device, name, error)
        return None
    return CudaKernel(module, module.Queue(device, stream))


def require_agreement(found: Array, expected: Any, dtype: Any) -> None:
    """For a probe of numbers near 1, computed in this `dtype`."""
    tolerance = 1000 * np.finfo(dtype).eps
    if not np.allclose(to_host(found), expected, tolerance, tolerance, equal_nan=True):
        raise ArithmeticError("its results differ from those of the portable code")


def require_same_labels(found: NDArray[Any], expected: NDArray[Any]) -> None:
    """Rounding may decide one near tie."""
    if np.count_nonzero(found != expected) > 1 or ((found < 0) != (expected < 0)).any():
        raise ArithmeticError("its labels differ from those of the portable code")


def _is_on_cuda(x: Array) -> bool:
    return is_cupy(x) or (compat.is_torch_array(x) and x.is_cuda)


def _device_and_stream(x: Array) -> tuple[int, int]:
    if is_cupy(x):
        return x.device.id, sys.modules["cupy"].cuda.get_current_stream().ptr
    return x.get_device(), sys.modules["torch"].cuda.current_stream(x.device).cuda_stream


@cache
def _has_numba_cuda() -> bool:
    return importlib.util.find_spec("numba_cuda") is not None


def _give_up(device: int, name: str, error: Exception) -> None:
    _failed_devices.add(device)
    cause = f"{type(error).__name__}: {str(error).strip()[:300]}"
    warn_always(
        f"The {name.rpartition('.')[2]} kernel failed its check on GPU {device} ({cause}). "
        "That device will use the portable code, which gives the same results more slowly."
    )
