"""The `discrim` command. Results go to standard output, and messages to standard error."""

import errno
import gc
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from . import console
from .arguments import parse
from .signals import INTERRUPTED, interruptible


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit code is 1 if the input admits no result, 2 for a wrong command, 130 if stopped."""
    console.fill_closed_descriptors()
    options = parse(arguments)
    console.replace_closed_output(needed=not _saves_its_result(options))
    gc.set_threshold(50_000)  # imports make many objects, and no garbage
    with interruptible() as signalled:
        try:
            _run(options)
        except (Exception, KeyboardInterrupt) as error:
            # Some libraries turn an interrupt into an error of their own.
            return _report(KeyboardInterrupt() if signalled.is_set() else error)
    return 0


def _saves_its_result(options: Namespace) -> bool:
    """Whether the command prints only an account of the files that it writes."""
    if options.command == "analyze":
        return bool(options.html or options.json)
    return bool(options.command == "fit")


def _run(options: Namespace) -> None:
    from . import commands  # not before, so that --help answers at once

    said = set()

    def say(message: Any, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            console.tell(f"discrim: note: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", commands.DiscrimWarning)
        warnings.showwarning = say
        getattr(commands, options.command)(options)
    sys.stdout.flush()


def _report(error: BaseException) -> int:
    """Say what went wrong, and give the exit code."""
    try:
        sys.stdout.flush()
    except OSError:
        console.discard(sys.stdout)
    if isinstance(error, BrokenPipeError):  # the reader has all it wants
        return 141
    console.tell(f"discrim: error: {_explanation(error)}".rstrip())
    return INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1


def _explanation(error: BaseException) -> str:
    """Any error that is not the user's to fix is raised again."""
    if isinstance(error, KeyboardInterrupt):
        return "interrupted"
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    if isinstance(error, OSError) and error.errno == errno.EBADF:
        return f"{error.filename or 'standard output'} is not open for writing"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, ImportError):
        return str(error)
    from ..runtime.errors import DiscrimError

    if isinstance(error, DiscrimError):
        return str(error).replace('shrinkage="auto"', "--shrinkage auto")
    raise error
