"""Output for a terminal: text in which it finds no commands, and a progress bar for long work."""

import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator

# Control characters except tab and line feed; those that separate lines or change the direction
# of text; and the surrogates that replace bytes of a file name that are not UTF-8.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_DELAY_SECONDS = 1.0


def printable(text: object) -> str:
    r"""The text with each control character spelled out, as in `\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def progress[T](
    items: Iterable[T], title: str, total: int | None = None, size: Callable[[T], int] | None = None
) -> Iterable[T]:
    """The items, counted one by one or by their `size` in rows."""
    if not (sys.stderr and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    title = printable(title).replace("\n", " ")  # it may be a file's name
    new_bar = functools.partial(tqdm, desc=title, total=total, leave=False, delay=_DELAY_SECONDS)
    if size is None:
        return new_bar(items)

    def by_rows() -> Iterator[T]:
        with new_bar(None, unit=" rows", unit_scale=True) as bar:
            for item in items:
                yield item
                bar.update(size(item))

    return by_rows()
