"""Dask arrays and data frames: our work is mapped over their partitions, and Dask schedules it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import NDArray

from ..rows.table import Missing, Table
from ..runtime.errors import DiscrimError
from ..runtime.options import options
from .columns import ColumnMatcher
from .frames import NamedColumns
from .labelled import no_rows
from .labels import OneGroup
from .loading import default_variables
from .raw import RawReader, Reader
from .sample import FEWEST_ROWS
from .sources import ByChunk, Source, Work
from .streams import read_chunk

_FAN_IN = 8
_FEWEST_SAMPLED = 128  # a large partition among many small ones must still give enough rows


class Partitions(Source):
    """Labels and weights are collections that are split as X is, or a frame's columns by name."""

    def __init__(
        self, X: Any, y: Any, weights: Any, missing: Missing, variables: Any, raw: RawReader | None
    ) -> None:
        if y is None:
            raise DiscrimError("Fitting requires y to be passed, but the target y is None.")
        super().__init__(missing)
        others, self._variables = [y] if weights is None else [y, weights], None
        self._raw = raw
        if isinstance(X, da.Array):
            X = _in_whole_rows(X)
        elif raw is None and any(isinstance(other, str) for other in others):
            self._variables = variables or _default_variables(X, y, weights)
        # If Dask optimizes X and y separately, their partitions may no longer match.
        alone = all(isinstance(other, str | OneGroup) for other in others)
        rows = _pieces(X, optimized=alone)
        self._parts = list(zip(rows, *(_split_as(X, x, len(rows)) for x in others), strict=True))

    def _sampled_rows(self) -> tuple[int, int]:
        """Few, as they must travel from the workers."""
        count = max(2 * FEWEST_ROWS // len(self._parts), _FEWEST_SAMPLED)
        return count, count

    def _tasks[T](self, work: Work[T], each: ByChunk) -> list[Any]:
        task, run = (
            _opaque(_Task(work, self.missing, self._variables, self._raw)),
            dask.delayed(_Task.run),
        )
        arguments = {key: key for key in range(len(self._parts))} if each is None else each
        return [run(task, key, _opaque(x), *self._parts[key]) for key, x in arguments.items()]

    def map[T](self, work: Work[T], each: ByChunk = None) -> Iterator[T]:
        return (result for result in dask.compute(*self._tasks(work, each)) if result is not None)

    def reduce[T](self, work: Work[T], merge: Callable[[T, T], T], each: ByChunk = None) -> T:
        """The tree depends on the partitions alone, so any workers give the same bits."""
        level = self._tasks(work, each)
        while len(level) > 1:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [dask.delayed(_merge_all)(merge, *group) for group in groups]
        result: T | None = level[0].compute()
        if result is None:
            raise no_rows()
        return result


def _opaque(value: Any) -> Any:
    """So that Dask does not search it for collections."""
    return value if isinstance(value, int) else dask.delayed(value, traverse=False)


@dataclass(frozen=True)
class _Task:
    work: Work[Any]
    missing: Missing
    variables: list[Any] | None
    raw: RawReader | None

    def run(self, key: int, argument: Any, X: Any, *others: Any) -> Any:
        labels = [X[other] if isinstance(other, str) else other for other in others]
        X = X if self.variables is None else X[self.variables]
        with options(threads=1):  # the threads are Dask's
            X = X if self.raw is None else self.raw.read(X, self.missing)
            chunk = read_chunk(f" of partition {key}", self.missing, X, *labels)
            return None if chunk is None else self.work(chunk, argument)


def _default_variables(X: Any, y: Any, weights: Any) -> list[Any]:
    group = y if isinstance(y, str) else None
    return default_variables(NamedColumns(X.partitions[0].compute()), group, weights)


def _merge_all[T](merge: Callable[[T, T], T], *parts: T | None) -> T | None:
    found = [part for part in parts if part is not None]
    return functools.reduce(merge, found) if found else None


def _in_whole_rows(X: Any) -> Any:
    if X.ndim != 2:
        raise DiscrimError(f"X must have rows and columns, but its shape is {X.shape}.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _split_as(X: Any, values: Any, count: int) -> Sequence[Any]:
    if isinstance(values, OneGroup):
        return [values] * count
    if isinstance(values, str):
        if isinstance(X, da.Array):
            raise DiscrimError(f"An array has no column named {values!r}: pass the values.")
        return [values] * count
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan]
    if not np.isnan(sizes).any() and not hasattr(values, "divisions"):
        values = values if isinstance(values, da.Array) else np.asarray(values)
        if values.shape[0] != X.shape[0] and not np.isnan(values.shape[0]):
            raise DiscrimError(f"X has {X.shape[0]} rows, but y or the weights {values.shape[0]}.")
        if isinstance(values, np.ndarray):
            return np.split(values, np.cumsum(sizes)[:-1])
        values = values if np.isnan(values.shape[0]) else values.rechunk({0: sizes})
    for optimized in (False, True) if dask.is_dask_collection(values) else ():
        if len(pieces := _pieces(values, optimized)) == count:
            return pieces
    raise DiscrimError("y and the weights must be Dask collections with the partitions of X.")


def _pieces(collection: Any, optimized: bool) -> list[Any]:
    pieces = collection.to_delayed(optimize_graph=optimized)
    return list(pieces.ravel() if isinstance(pieces, np.ndarray) else pieces)


def each_partition(X: Any) -> Iterator[Any]:
    """Computed one at a time, as they are asked for."""
    X = _in_whole_rows(X) if isinstance(X, da.Array) else X
    return (X.partitions[i].compute() for i in range(X.npartitions))


def used_columns(X: Any, fitted: ColumnMatcher) -> Any:
    fitted.read(_no_rows(X), "drop")  # raises if the columns do not match
    if isinstance(X, da.Array):
        return X[:, list(fitted.used)]
    return X.iloc[:, list(fitted.used)] if fitted.used_names is None else X[fitted.used_names]


def _no_rows(X: Any) -> Any:
    return np.empty((0, *X.shape[1:]), X.dtype) if isinstance(X, da.Array) else X._meta


def map_lazily(
    work: Callable[[Table], Any], X: Any, fitted: Reader, missing: Missing, names: Any, width: int
) -> Any:
    """`work` on each partition, read as `width` columns. `names` are those of its result's."""
    if not isinstance(X, da.Array) and set(fitted.columns.names or [None]) <= set(X.columns):
        X = X[list(fitted.columns.names or ())]  # so that Dask reads no other columns
    dtype = fitted.read(_no_rows(X), missing).dtype
    # An incomplete row shows the type that labels take where some are missing.
    incomplete = np.full((int(missing == "drop"), width), np.nan, dtype)
    empty = np.asarray(work(Table(incomplete, None, missing)))[:0]
    scoring = _Scoring(work, fitted, missing, empty, names)
    if not isinstance(X, da.Array):
        return X.map_partitions(scoring.as_frame, meta=scoring.as_frame(X._meta))
    X, axes = _in_whole_rows(X), {"drop_axis": 1} if empty.ndim == 1 else {}
    chunks = (X.chunks[0], *((width,) for width in empty.shape[1:]))
    return X.map_blocks(scoring, chunks=chunks, meta=empty, dtype=empty.dtype, **axes)


@dataclass(frozen=True)
class _Scoring:
    work: Callable[[Table], Any]
    fitted: Reader
    missing: Missing
    empty: NDArray[Any]
    names: Any

    def __call__(self, rows: Any) -> Any:
        if not len(rows):
            return self.empty
        with options(threads=1):
            return np.asarray(self.work(self.fitted.read(rows, self.missing)), self.empty.dtype)

    def as_frame(self, rows: Any) -> Any:
        import pandas as pd

        result = self(rows)
        if result.ndim == 1:
            return pd.Series(result, rows.index, object if result.dtype.kind in "OU" else None)
        return pd.DataFrame(result, rows.index, self.names)
