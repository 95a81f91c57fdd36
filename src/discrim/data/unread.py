"""What a step of a pipeline passes on when its result is too large, or is not in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from ..rows.table import Missing, Table
from ..runtime.errors import DiscrimError


@dataclass(frozen=True, eq=False, repr=False)
class Unread:
    """A raw table, with the `RawReader` that gives its columns of numbers.

    The next estimator of discrim reads it a block at a time, with any labels that it holds.
    """

    X: Any
    reader: Any
    names: Sequence[Any]

    def then(self, step: Callable[[Table], Table], names: Sequence[Any]) -> Self:
        return replace(self, reader=self.reader.then(step), names=names)

    def __repr__(self) -> str:
        return f"<prepared rows with {len(self.names)} columns, not yet read>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        raise DiscrimError(
            "Only the estimators of discrim read the prepared rows of a file, a Dask collection or "
            "chunks. For any other, give Prepare a frame."
        )


class UnreadArray(Unread, NDArrayOperatorsMixin):
    """The same for a table in memory. Anything but discrim gets the whole matrix from it."""

    ndim, dtype = 2, np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape[0], len(self.names)

    def __len__(self) -> int:
        return self.shape[0]

    def table(self, missing: Missing) -> Table:
        table: Table = self.reader.read(self.X, missing)
        return table

    def expanded(self) -> "NamedMatrix":
        table = self.table("drop")
        matrix = np.empty(self.shape, order="F").view(NamedMatrix)
        for rows in table.blocks():
            matrix[rows] = table.read(rows, np.float64)
        matrix.names, matrix.origin = self.names, self
        return matrix

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.expanded(), dtype)

    @cached_property
    def _read_only(self) -> NDArray[Any]:
        """A change to it would not reach the rows that discrim reads."""
        matrix = np.asarray(self)
        matrix.flags.writeable = False
        return matrix

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(x, UnreadArray) for x in options.get("out", ())):
            del options["out"]  # so that `rows *= 2` gives a new array
        arrays = (np.asarray(x) if isinstance(x, UnreadArray) else x for x in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getitem__(self, key: Any) -> Any:
        return self._read_only[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._read_only)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self._read_only, name)


class NamedMatrix(np.ndarray[Any, Any]):
    """An array whose columns the next estimator knows by name. One made from it has no names."""

    names: Sequence[Any] | None = None
    origin: Unread | None = None  # where to find a y that is given by name

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __repr__(self) -> str:
        return repr(np.asarray(self))
