"""Paths such as /dev/stdout, which name an open descriptor and not the file behind it."""

import io
import os
import re
import sys
from typing import BinaryIO

_MOST_LINKS = 40  # as many as Linux follows


class _Unseekable(io.FileIO):
    """In append mode every write goes to the end, so a ZIP archive must not seek back."""

    def seekable(self) -> bool:
        return False

    def tell(self) -> int:
        raise io.UnsupportedOperation("A stream has no position.")


def descriptor_of(path: str | os.PathLike[str]) -> int | None:
    """The descriptor of this process that the path names, directly or through links."""
    pattern = rf"(?:/dev|/proc/{os.getpid()}(?:/task/\d+)?)/fd/(\d+)"
    place = os.fspath(path)
    for _ in range(_MOST_LINKS):
        folder = os.path.realpath(os.path.dirname(place))
        place = os.path.join(folder, os.path.basename(place))
        if found := re.fullmatch(pattern, place):
            return int(found[1])
        if not os.path.islink(place):
            break
        place = os.path.join(folder, os.readlink(place))
    return None


def is_open(descriptor: int) -> bool:
    try:
        os.fstat(descriptor)
    except (OSError, OverflowError):
        return False
    return True


def appending(path: str | os.PathLike[str]) -> BinaryIO:
    """A stream that appends to what was already written to a descriptor, a pipe or a device."""
    for printed in (sys.stdout, sys.stderr):
        if printed is not None and not printed.closed:
            printed.flush()
    if (descriptor := descriptor_of(path)) is None:
        return io.BufferedWriter(_Unseekable(path, "w"))
    # Opening the path again would erase the file, and lose the position that the shell shares.
    return io.BufferedWriter(_Unseekable(descriptor, "w", closefd=False))
