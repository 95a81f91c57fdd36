"""A progress bar for long work, on a terminal only."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from .printable import printable

T = TypeVar("T")

_PATIENCE_SECONDS = 1.0


def progress(
    items: Iterable[T], title: str, total: int | None = None, size: Callable[[T], int] | None = None
) -> Iterable[T]:
    """The items, counted one by one or by their `size` in rows."""
    if not (sys.stderr and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    title = printable(title).replace("\n", " ")  # it may be a file's name
    if size is None:
        return tqdm(items, title, total, leave=False, delay=_PATIENCE_SECONDS)

    def by_rows() -> Iterator[T]:
        with tqdm(
            None, title, total, leave=False, unit=" rows", unit_scale=True, delay=_PATIENCE_SECONDS
        ) as bar:
            for item in items:
                yield item
                bar.update(size(item))

    return by_rows()
