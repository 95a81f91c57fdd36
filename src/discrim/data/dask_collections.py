"""Dask arrays and data frames: our work is mapped over their partitions, and Dask schedules it."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from ..runtime.errors import DiscrimError
from ..runtime.options import options
from .frames import NamedColumns
from .labelled import no_rows
from .sources import Missing, Source, Work, read_chunk
from .unused import mention_unused

T = TypeVar("T")

_FAN_IN = 8


class Partitions(Source):
    """Labels and weights are collections that are split as X is, or a frame's columns by name."""

    def __init__(self, X: Any, y: Any, weights: Any, missing: Missing) -> None:
        if y is None:
            raise DiscrimError("Fitting requires y to be passed, but the target y is None.")
        others = [y] if weights is None else [y, weights]
        self._missing, self._variables = missing, None
        if isinstance(X, da.Array):
            X = _in_whole_rows(X)
        elif named := [name for name in others if isinstance(name, str)]:
            columns = NamedColumns(X._meta)
            for name in named:
                _ = columns[name]
            rest = [name for name in columns.names if name not in named]
            self._variables = list(filter(columns.holds_numbers, rest))
            mention_unused({name: "not numeric" for name in rest if name not in self._variables})
        # Optimized apart, a frame and its labels may have their partitions fused differently.
        alone = all(isinstance(other, str) for other in others)
        rows = _pieces(X, optimized=alone)
        self._parts = list(zip(rows, *(_split_as(X, x, len(rows)) for x in others), strict=True))

    def _tasks(self, work: Work[T], each: Mapping[int, Any] | None) -> list[Any]:
        run = dask.delayed(_Task(work, self._missing, self._variables), traverse=False)
        keys = range(len(self._parts)) if each is None else each
        return [
            dask.delayed(_call)(
                run, key, _opaque(key if each is None else each[key]), *self._parts[key]
            )
            for key in keys
        ]

    def map(self, work: Work[T], each: Mapping[int, Any] | None = None) -> Iterator[T]:
        return (result for result in dask.compute(*self._tasks(work, each)) if result is not None)

    def reduce(
        self, work: Work[T], merge: Callable[[T, T], T], each: Mapping[int, Any] | None = None
    ) -> T:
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
    return value if isinstance(value, int) else dask.delayed(value, traverse=False)


class _Task:
    def __init__(self, work: Work[Any], missing: Missing, variables: list[Any] | None) -> None:
        self.work, self.missing, self.variables = work, missing, variables

    def run(self, key: int, argument: Any, X: Any, *others: Any) -> Any:
        labels = [X[other] if isinstance(other, str) else other for other in others]
        X = X if self.variables is None else X[self.variables]
        with options(threads=1):  # the threads are Dask's
            chunk = read_chunk(f" of partition {key}", self.missing, X, *labels)
            return None if chunk is None else self.work(chunk, argument)


def _call(task: _Task, *arguments: Any) -> Any:
    return task.run(*arguments)


def _merge_all(merge: Callable[[T, T], T], *parts: T | None) -> T | None:
    found = [part for part in parts if part is not None]
    return functools.reduce(merge, found) if found else None


def _in_whole_rows(X: Any) -> Any:
    if X.ndim != 2:
        raise DiscrimError(f"X must have rows and columns, but its shape is {X.shape}.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _split_as(X: Any, values: Any, count: int) -> Sequence[Any]:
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


def map_lazily(method: Callable[[Any], Any], X: Any, sample: Any, names: Any) -> Any:
    """`method` on each partition. `sample` is its result for a row, and `names` for the columns."""
    if isinstance(X, da.Array):
        X = _in_whole_rows(X)
        axes = {"drop_axis": 1} if sample.ndim == 1 else {}
        chunks = (X.chunks[0], *((width,) for width in sample.shape[1:]))
        block = _Scoring(method, sample[:0], None)
        return X.map_blocks(block, chunks=chunks, meta=sample[:0], dtype=sample.dtype, **axes)
    scoring = _Scoring(method, sample[:0], names)
    return X.map_partitions(scoring.as_frame, meta=scoring.as_frame(X._meta))


class _Scoring:
    def __init__(self, method: Callable[[Any], Any], empty: Any, names: Any) -> None:
        self.method, self.empty, self.names = method, empty, names

    def __call__(self, rows: Any) -> Any:
        if not len(rows):
            return self.empty
        with options(threads=1):
            result = self.method(rows)
        return (
            np.asarray(result, self.empty.dtype) if isinstance(self.empty, np.ndarray) else result
        )

    def as_frame(self, rows: Any) -> Any:
        import pandas as pd

        result = self(rows)
        if result.ndim == 1:
            return pd.Series(result, rows.index, object if result.dtype.kind in "OU" else None)
        return pd.DataFrame(result, rows.index, self.names)
