"""Why there is no answer: an exception where we can raise, a status code under `jit`."""

import enum
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from traceback import walk_stack
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, namespace, to_device, to_host
from .tracing import is_traced

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
REMEDY = 'Use shrinkage="auto" to fit anyway.'
_quiet = ContextVar("quiet", default=False)


class Status(enum.IntEnum):
    """The `status` of a result. Under `jit`, anything but OK comes with NaN results."""

    OK = 0
    BAD_CODE = 1
    BAD_WEIGHT = 2
    NOT_FINITE = 3
    OUT_OF_RANGE = 4
    BAD_PARAMETER = 5
    TOO_FEW_CLASSES = 6
    NO_SPREAD = 7
    TOO_FEW_ROWS = 8
    SEPARATOR = 9
    SINGULAR_CLASS = 10


# The causes that more rows, or shrinkage, may remove.
TOO_LITTLE_DATA = frozenset(status for status in Status if status >= Status.TOO_FEW_CLASSES)


class DiscrimError(ValueError):
    """There is no answer for these data or parameters. `status` gives the cause as a code."""

    def __init__(self, message: str, status: Status = Status.BAD_PARAMETER) -> None:
        super().__init__(message)
        self.status = status

    def without_remedy(self) -> "DiscrimError":
        """The cause alone, for a test or a search, which shrinkage would not help."""
        return DiscrimError(str(self).replace(f" {REMEDY}", ""), self.status)


class DiscrimWarning(UserWarning):
    """The answer is correct, but the data should be checked."""


@contextmanager
def quietly() -> Iterator[None]:
    """Suppress our warnings in this thread: a fold would only repeat those of the whole sample."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def warn(message: str) -> None:
    if not _quiet.get():
        warn_always(message)


def warn_always(message: str) -> None:
    """Warn even in a fold, pointing at the line that first called discrim."""
    files = (frame.f_code.co_filename for frame, _ in walk_stack(sys._getframe()))
    outermost = max(level for level, file in enumerate(files, 1) if file.startswith(_PACKAGE))
    warnings.warn(message, DiscrimWarning, stacklevel=outermost + 1)


class Checks:
    """Raises at the first failed requirement, or under `jit` records it in `status`."""

    def __init__(self, status: Array) -> None:
        self.status = status
        if not is_traced(status) and int(status):
            cause = Status(int(status))
            raise DiscrimError(f"This was computed from bad input: {cause.name}.", cause)

    @classmethod
    def starting_on(cls, like: Array) -> "Checks":
        return cls(to_device(0, like, namespace(like).int32))

    def require(self, holds: Array, otherwise: Status, explain: Callable[[], str]) -> None:
        if is_traced(holds):
            xp = namespace(holds)
            self.status = xp.where((self.status == 0) & ~holds, int(otherwise), self.status)
        elif not holds:
            raise DiscrimError(explain(), otherwise)

    def nan_if_failed(self, values: Array) -> Array:
        """`values`, or NaN if a requirement has failed."""
        if not is_traced(self.status):
            return values
        return namespace(self.status).where(self.status == 0, values, np.nan)


class Names(NamedTuple):
    """What to call columns and classes in messages. Without names, their numbers are used."""

    columns: Sequence[Any] | None = None
    classes: Sequence[Any] | None = None

    def column(self, index: int) -> str:
        return f"column {_name(self.columns, index)}"

    def of_columns(self, chosen: Iterable[int]) -> "Names":
        """For a table of just these columns, which keep their old names or numbers."""
        return Names([j if self.columns is None else self.columns[j] for j in chosen], self.classes)

    def of_class(self, code: int) -> str:
        return f"class {_name(self.classes, code)}"

    def columns_where(self, mask: Array) -> str:
        chosen = np.flatnonzero(to_host(mask))
        names = listing(_name(self.columns, int(j)) for j in chosen)
        return f"columns {names}" if len(chosen) > 1 else f"column {names}"


NO_NAMES = Names()


def _name(names: Sequence[Any] | None, index: int) -> str:
    name = index if names is None else names[index]
    return repr(name.item() if isinstance(name, np.generic) else name)


def listing(words: Iterable[str], most: int = 8) -> str:
    every = list(words)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def counted(count: int, noun: str) -> str:
    """As in "1 row" and "2 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def first(mask: Array) -> int:
    """The position of the first true value."""
    return int(np.argmax(to_host(mask)))


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise DiscrimError(f"{name} must be {' or '.join(map(repr, choices))}; got {value!r}.")


def optional(module: str, extra: str) -> Any:
    """A library that only some users install."""
    try:
        return import_module(module)
    except ImportError as error:
        message = f'This needs {module}: install discrim with its "{extra}" extra.'
        raise ImportError(message) from error
