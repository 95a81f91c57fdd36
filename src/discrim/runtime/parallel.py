"""Ranges of rows, and threads to work through them."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from operator import length_hint
from typing import Any

from .options import options, thread_count
from .thread_state import with_callers_settings

DEVICE_BLOCK_CELLS = 2**24  # 64 MB of float32; less would not hide the cost of launching work


def blocks(rows: slice, size: int) -> list[slice]:
    """Cut a range of rows into pieces of `size`. An empty range gives one empty piece."""
    starts = range(rows.start, max(rows.stop, rows.start + 1), max(size, 1))
    return [slice(start, min(start + starts.step, rows.stop)) for start in starts]


def even_ranges(n: int, most: float) -> list[slice]:
    """Cut n rows into at most `most` ranges; a power of two, which threads share evenly."""
    count = 1 << (max(int(most), 1).bit_length() - 1)
    return blocks(slice(0, n), -(-n // (count * 64)) * 64)


def in_order[Item, T](work: Callable[[Item], T], items: Iterable[Item]) -> Iterator[T]:
    """`map(work, items)` on threads, with few results in memory at a time.

    The threads live for one call: a pool that outlived it would hang in a forked child.
    """
    count = length_hint(items, sys.maxsize)
    threads = min(thread_count(), count) if count > 1 else 1
    if threads == 1:
        yield from map(work, items)
        return

    @with_callers_settings
    def alone(item: Item) -> T:
        with options(threads=1):  # all the threads are in use already
            return work(item)

    pool = ThreadPoolExecutor(threads, "discrim")
    pending: deque[Future[T]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, alone, item))
            if len(pending) >= 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def in_turn[Item](work: Callable[[Item], Any]) -> Iterator[Callable[[Item], None]]:
    """Yield a function that queues items for `work` on one other thread. Only a few can wait."""
    pending: deque[Future[Any]] = deque()
    work = with_callers_settings(work)

    def submit(item: Item) -> None:
        pending.append(pool.submit(copy_context().run, work, item))
        if len(pending) > 4:
            pending.popleft().result()

    pool = ThreadPoolExecutor(1, "discrim")
    try:
        yield submit
        for future in pending:
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)  # after a failure, the items that wait are dropped
