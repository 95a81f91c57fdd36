"""Send a host table through a GPU in chunks, copying some chunks while others are computed."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np

from .arrays import Array
from .errors import optional
from .options import current_options
from .parallel import blocks, in_order

_CHUNK_CELLS = 2**22  # milliseconds on the bus, yet little pinned memory
_STREAMS = 3  # one each to copy in, to compute and to copy out
_idle_streams: dict[int, list[list[Any]]] = {}  # by device, the sets that no call is using


class HostRows(Protocol):
    n: int
    p: int
    dtype: Any

    def read(self, rows: slice, dtype: Any) -> Array: ...
    def blocks(self, rows: slice) -> list[slice]: ...


class _Chunk(NamedTuple):
    queue: Any
    rows: slice
    results: list[Array]
    inputs: list[Array]  # kept until the copy is done, or their memory would be reused


@contextmanager
def using_gpu() -> Iterator[Array]:
    """Make the device that `options` names current, and yield an array on it."""
    cupy = optional("cupy", "cuda")
    with cupy.cuda.Device(current_options().gpu):
        yield cupy.empty(0)


def stream(
    table: HostRows, per_row: Sequence[Array], width: int, work: Callable[..., Sequence[Array]]
) -> Iterator[tuple[slice, list[Array]]]:
    """For each chunk in order, its rows and `work(X, *per_row)` as host arrays.

    `work` gets device arrays, or None, and must not synchronize. It needs `width` cells a row.
    """
    import cupy
    import cupyx

    cupy.cuda.get_current_stream().synchronize()  # the arrays that `work` uses have arrived
    running: deque[_Chunk] = deque()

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
        chunk = running.popleft()
        chunk.queue.synchronize()
        return chunk.rows, chunk.results

    with _borrowed_streams(cupy) as streams:
        chunks = blocks(slice(0, table.n), _CHUNK_CELLS // max(table.p, width // 16))
        for index, rows in enumerate(chunks):
            X = cupyx.empty_pinned((rows.stop - rows.start, table.p), table.dtype)
            _fill(X, table, rows)
            inputs = [X, *(None if values is None else pinned(values[rows]) for values in per_row)]
            if len(running) == _STREAMS:
                yield finish()
            with (queue := streams[index % _STREAMS]):
                results = work(*(None if buffer is None else upload(buffer) for buffer in inputs))
                running.append(_Chunk(queue, rows, list(map(download, results)), inputs))
        while running:
            yield finish()


@contextmanager
def _borrowed_streams(cupy: Any) -> Iterator[list[Any]]:
    """Streams on the current device, for one call at a time, which ends when they are idle.

    They are used again, because CuPy's pool gives freed memory only to the stream that freed it.
    """
    idle = _idle_streams.setdefault(cupy.cuda.runtime.getDevice(), [])
    try:
        streams = idle.pop()  # atomic, so two threads never get the same set
    except IndexError:
        streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(_STREAMS)]
    try:
        yield streams
    finally:
        for queue in streams:
            queue.synchronize()
        idle.append(streams)


def _fill(buffer: Array, table: HostRows, rows: slice) -> None:
    """Copy on several threads, because one thread is slower than the bus."""

    def copy(piece: slice) -> None:
        target = buffer[piece.start - rows.start : piece.stop - rows.start]
        np.copyto(target, table.read(piece, table.dtype))

    list(in_order(copy, table.blocks(rows)))
