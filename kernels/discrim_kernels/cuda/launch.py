"""The one import of numba.cuda, and how kernels start on CuPy's memory and stream."""

from typing import Any

from numba import cuda as cuda

SHARED_BYTES = 48 * 1024  # what a block may declare on any card


def launch(kernel: Any, blocks: int, threads: int, *arguments: Any) -> None:
    """Queue a kernel on the caller's current stream, without waiting for anything."""
    if not hasattr(arguments[0], "__cuda_array_interface__"):  # host arrays, in the simulator
        kernel[blocks, threads](*arguments)
        return
    import cupy

    with arguments[0].device, cuda.gpus[arguments[0].device.id]:
        stream = cuda.external_stream(cupy.cuda.get_current_stream().ptr)
        # By default, numba would wait for each array's stream.
        views = [
            cuda.as_cuda_array(x, sync=False) if hasattr(x, "__cuda_array_interface__") else x
            for x in arguments
        ]
        kernel[blocks, threads, stream](*views)
