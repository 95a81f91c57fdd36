"""Host tables through a GPU, a chunk at a time, with the copies overlapping the work."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from .arrays import Array
from .parallel import blocks, in_order

_CHUNK_CELLS = 2**22  # milliseconds on the bus, yet little pinned memory
_STREAMS = 3  # one each to copy in, to compute and to copy out

DeviceWork = Callable[..., Sequence[Array]]


class HostRows(Protocol):
    n: int
    p: int
    dtype: Any

    def read(self, rows: slice, dtype: Any) -> Array: ...
    def blocks(self, rows: slice) -> list[slice]: ...


@contextmanager
def using_gpu(number: int) -> Iterator[Array]:
    """Make a device current, and give an array on it."""
    try:
        import cupy
    except ImportError as error:
        raise ImportError('This needs CuPy: install the "cuda" extra.') from error
    with cupy.cuda.Device(number):
        yield cupy.empty(0)


def stream(
    table: HostRows, per_row: Sequence[Array | None], width: int, work: DeviceWork
) -> Iterator[tuple[slice, list[Array]]]:
    """For each chunk in order, its rows and `work(X, *per_row)` as host arrays.

    `work` gets device arrays and must not wait for the device. It needs `width` cells a row.
    """
    import cupy
    import cupyx

    cupy.cuda.get_current_stream().synchronize()  # whatever `work` closes over has arrived
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(_STREAMS)]
    running: deque[tuple[Any, slice, list[Array], Any]] = deque()

    def pinned(values: Array) -> Array:
        buffer = cupyx.empty_pinned(values.shape, values.dtype.newbyteorder("="))
        buffer[...] = values
        return buffer

    def upload(buffer: Array) -> Array:
        on_device = cupy.empty(buffer.shape, buffer.dtype)
        on_device.set(buffer, stream=cupy.cuda.get_current_stream())
        return on_device

    def download(result: Array) -> Array:
        contiguous = cupy.ascontiguousarray(result)  # which gives a scalar one dimension
        buffer = cupyx.empty_pinned(contiguous.shape, result.dtype)
        contiguous.get(out=buffer, blocking=False)
        return buffer.reshape(result.shape)

    def finish() -> tuple[slice, list[Array]]:
        queue, rows, results, _ = running.popleft()
        queue.synchronize()
        return rows, results

    try:
        chunks = blocks(slice(0, table.n), _CHUNK_CELLS // max(table.p, width // 16))
        for index, rows in enumerate(chunks):
            X = cupyx.empty_pinned((rows.stop - rows.start, table.p), table.dtype)
            _fill(X, table, rows)
            inputs = [X, *(None if values is None else pinned(values[rows]) for values in per_row)]
            if len(running) == _STREAMS:
                yield finish()
            with (queue := streams[index % _STREAMS]):
                results = work(*(None if buffer is None else upload(buffer) for buffer in inputs))
                # The inputs are held until the copy is done, or their memory would be reused.
                running.append((queue, rows, [download(result) for result in results], inputs))
        while running:
            yield finish()
    finally:
        for queue in streams:
            queue.synchronize()


def _fill(buffer: Array, table: HostRows, rows: slice) -> None:
    """One thread copies more slowly than the bus does."""

    def copy(piece: slice) -> None:
        target = buffer[piece.start - rows.start : piece.stop - rows.start]
        np.copyto(target, table.read(piece, table.dtype))

    list(in_order(copy, table.blocks(rows)))
