"""Results that are made only when they are first asked for."""

from collections.abc import Callable
from typing import Any, cast

from .errors import DiscrimError


class once[T]:
    """A cached property that also caches a `DiscrimError`, so that failed work is not repeated."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.key = compute, f"_{compute.__name__}"

    def __get__(self, owner: Any, kind: type | None = None) -> T:
        known = vars(owner)
        if self.key not in known:
            try:
                known[self.key] = self.compute(owner)
            except DiscrimError as error:
                known[self.key] = error
        if isinstance(known[self.key], DiscrimError):
            raise known[self.key].with_traceback(None)
        return cast(T, known[self.key])
