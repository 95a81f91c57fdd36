"""The `discrim` command. Results go to standard output, and messages to standard error."""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .arguments import parse


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit code is 1 if the input admits no result, 2 for a wrong command, 130 if stopped."""
    options = parse(arguments)
    gc.set_threshold(50_000)  # imports make many objects, and no garbage
    from . import commands  # not before, so that --help answers at once

    said = set()

    def say(message: Any, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            print(f"discrim: note: {message}", file=sys.stderr)

    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so drafts are removed
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", commands.DiscrimWarning)
            warnings.showwarning = say
            getattr(commands, options.command)(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except BrokenPipeError:  # the reader has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        return _fail("there is not enough memory")
    except (commands.DiscrimError, ImportError) as error:
        return _fail(error)
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _fail(message: Any, code: int = 1) -> int:
    text = str(message).replace('shrinkage="auto"', "--shrinkage auto")
    print(f"discrim: error: {text}".rstrip(), file=sys.stderr)
    return code
