"""Standard output and error, which may be closed, or be a terminal that obeys control codes."""

import os
import sys
from typing import TextIO

from ..data.descriptors import is_open
from ..runtime.terminal import printable


def show(result: object) -> None:
    """Print a result for a person to read."""
    _write(printable(result))


def show_code(code: str) -> None:
    """Print text that a program will run. It stays exact, except on a terminal."""
    _write(printable(code) if sys.stdout.isatty() else code)


def _write(text: str) -> None:
    """As UTF-8, which a pipe's locale might not allow."""
    sys.stdout.flush()
    sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))


def tell(message: object) -> None:
    """Print a message on standard error. If that fails, the command continues."""
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Discard the stream's pending and later output, so that Python does not fail at exit."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def fill_closed_descriptors() -> None:
    """Otherwise the next file opened would get a closed stream's number and its output."""
    # Writing to standard output must still fail, or results would be lost with no error.
    for descriptor, mode in enumerate([os.O_RDONLY, os.O_RDONLY, os.O_WRONLY]):
        if not is_open(descriptor):
            os.open(os.devnull, mode)  # takes the lowest free number
    if sys.stderr is None:  # `print` would then write messages to standard output
        sys.stderr = _text_stream(2)


def replace_closed_output(needed: bool) -> None:
    """Give Python a standard output if it has none. If it is `needed`, writing to it fails."""
    if sys.stdout is None:
        sys.stdout = _text_stream(1 if needed else os.open(os.devnull, os.O_WRONLY))


def _text_stream(descriptor: int) -> TextIO:
    return open(descriptor, "w", encoding="utf-8", errors="backslashreplace", closefd=False)
