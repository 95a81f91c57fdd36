"""A progress bar for long work, on a terminal only."""

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

_PATIENCE_SECONDS = 1.0


def progress(items: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
    if not (sys.stderr and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    return tqdm(items, title, total, leave=False, delay=_PATIENCE_SECONDS)
