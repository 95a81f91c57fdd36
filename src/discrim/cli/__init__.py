"""The `discrim` command. Results go to standard output, and messages to standard error."""

import errno
import gc
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from . import console
from .arguments import parse
from .signals import INTERRUPTED, interruptible


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit code is 1 if the input gives no result, 2 for wrong usage, 130 if interrupted."""
    console.fill_closed_descriptors()
    options = parse(arguments)
    saves_result = options.command == "analyze" and (options.html or options.json)
    console.replace_closed_output(needed=not (saves_result or options.command == "fit"))
    gc.set_threshold(50_000)  # imports make many objects, and no garbage
    with interruptible() as signalled:
        try:
            _run(options)
        except (Exception, KeyboardInterrupt) as error:
            # Some libraries turn an interrupt into an error of their own.
            return _report(KeyboardInterrupt() if signalled.is_set() else error)
    return 0


def _run(options: Namespace) -> None:
    from ..runtime.errors import DiscrimWarning  # not before, so that --help needs no NumPy
    from . import commands

    said = set()

    def say(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            console.tell(f"discrim: note: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", DiscrimWarning)
        warnings.showwarning = say
        getattr(commands, options.command)(options)
    sys.stdout.flush()


def _report(error: BaseException) -> int:
    """Say what went wrong, and return the exit code."""
    try:
        sys.stdout.flush()
    except OSError:
        console.discard(sys.stdout)
    if isinstance(error, BrokenPipeError):  # the reader has all it wants
        return 141
    console.tell(f"discrim: error: {_explanation(error)}".rstrip())
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


def _explanation(error: BaseException) -> str:
    """An error that the user cannot fix is raised again."""
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, OSError) and error.errno == errno.EBADF:
        return f"{error.filename or 'standard output'} is not open for writing"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, OSError | ImportError):
        return str(error)
    from ..runtime.errors import DiscrimError

    if isinstance(error, DiscrimError):
        return str(error).replace('shrinkage="auto"', "--shrinkage auto")
    raise error
