"""A bounded sample of labelled rows, spread over the whole table. The samples of chunks merge."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..rows.table import Table
from ..runtime.arrays import Array, Flags, Floats, Indices, namespace, to_host
from ..runtime.dtypes import to_indices
from ..runtime.tracing import take_rows
from ..runtime.transfers import is_concrete
from .labelled import LabelledRows, codes_among
from .raw import RawTable

FEWEST_ROWS, MOST_ROWS = 1024, 8192
_MOST_CELLS, _FEWEST_WIDE_ROWS = 2**20, 128
_SHARE = 256  # copying one row in so many takes about 1% of the time of a fit


@functools.lru_cache(8)
def spread_rows(n: int, count: int, seed: int = 0) -> Indices:
    """One row at random from each of `count` equal ranges. Equal steps could miss a class."""
    starts = np.arange(count + 1) * n // max(count, 1)
    chances = _uniform()[seed % (MOST_ROWS - 1) :][:count]
    rows: Indices = starts[:-1] + (chances * (starts[1:] - starts[:-1])).astype(np.intp)
    return rows


@functools.cache
def _uniform() -> Floats:
    return np.random.default_rng(0).random(2 * MOST_ROWS)


def _most_rows(p: int) -> int:
    return min(max(_MOST_CELLS // (p or 1), _FEWEST_WIDE_ROWS), MOST_ROWS)


class Piece(NamedTuple):
    """Copies of some rows of one chunk. They stay on their device, so that a fit does not wait."""

    rows: Array
    classes: Array
    codes: Array
    weights: Array | None

    def take(self, rows: Indices) -> "Piece":
        labels = _take(self.codes, rows), _take(self.weights, rows)
        return Piece(_take(self.rows, rows), self.classes, *labels)


def _take(values: Array | None, rows: Indices | None) -> Any:
    """A copy of some rows; or, on the host, of all."""
    if values is None:
        return None
    if rows is None:
        return values.copy("K")
    if type(values) is not np.ndarray:
        return namespace(values).take(values, to_indices(rows, values), axis=0)
    if values.flags.fnc and values.flags.aligned:  # column-major, as a frame is
        return values.T.take(rows, 1).T
    return take_rows(values, rows)


def _rows_of(table: Table, rows: Indices | None) -> Any:
    if type(table) is Table and type(table.data) is np.ndarray:  # this saves 1% of a small fit
        return _take(table.data, rows)
    return np.array(table.read_all()) if rows is None else table.gather(rows, table.dtype)


class SampledRows(NamedTuple):
    rows: Floats
    weights: Floats
    fitted_weights: Floats  # 0 for an incomplete row


class Sample(NamedTuple):
    pieces: tuple[Piece, ...]
    size: int
    rate: float  # each row's chance to be in the sample
    n: int  # the rows that it was taken from
    columns: Indices | slice = slice(None)  # those in use

    @classmethod
    def of(cls, data: LabelledRows, fewest: int = FEWEST_ROWS) -> "Sample | None":
        """Of a raw table, the numbers. None if the values are not known, as under `jit`."""
        table, classes, codes, weights, _, _ = data
        table = table.numbers if type(table) is RawTable else table
        n = table.n
        size = min(n, max(fewest, n // _SHARE), _most_rows(table.p))
        if table.xp is not np:
            if not is_concrete((table.data, codes, weights)):
                return None
            if (view := table.on_host()) is None:
                return cls._on_device(Piece(table.data, classes, codes, weights), n, size)
            table, (_, classes, codes, weights, _, _) = view, data.to_host()
        rows = None if size == n else spread_rows(n, size)
        piece = Piece(_rows_of(table, rows), classes, _take(codes, rows), _take(weights, rows))
        return cls((piece,), size, size / n if n else 1.0, n)

    @classmethod
    def _on_device(cls, every: Piece, n: int, size: int) -> "Sample":
        """By equal steps, which need no row numbers there. The step has no factor below 11."""
        steps = itertools.count(n // size) if n > 8 * size else [1]
        step = next(step for step in steps if math.gcd(step, 2 * 3 * 5 * 7) == 1)

        def copy(x: Array | None) -> Array | None:
            return None if x is None else namespace(x).astype(x[::step, ...], x.dtype, copy=True)

        piece = Piece(copy(every.rows), every.classes, copy(every.codes), copy(every.weights))
        return cls((piece,), -(-n // step), 1 / step, n)

    def _thinned(self, rate: float, seed: int) -> "Sample":
        if rate >= self.rate:
            return self
        size = int(self.size * rate / self.rate + _uniform()[seed % (MOST_ROWS - 1) + MOST_ROWS])
        chosen, pieces, start = spread_rows(self.size, size, seed), [], 0
        for piece in self.pieces:
            first, last = chosen.searchsorted([start, stop := start + piece.rows.shape[0]])
            if last > first:
                pieces.append(piece.take(chosen[first:last] - start))
            start = stop
        return self._replace(pieces=tuple(pieces), size=size, rate=rate)

    def to_host(self) -> "SampledRows":
        rows = np.concatenate([to_host(piece.rows) for piece in self.pieces], dtype=np.float64)
        each = (np.ones(x.rows.shape[0]) if x.weights is None else x.weights for x in self.pieces)
        fitted = np.concatenate(list(map(to_host, each)), dtype=np.float64)
        weights = with_incomplete_rows(fitted, np.asarray(np.isnan(rows).any(axis=1)))
        return SampledRows(rows[:, self.columns], weights, fitted)

    def codes(self, classes: Any) -> Indices:
        """A row that was not fitted gets any code."""
        own = ((to_host(x.classes), to_host(x.codes).astype(np.intp)) for x in self.pieces)
        codes = np.concatenate([codes_among(classes, *pair) for pair in own], dtype=np.intp)
        return np.minimum(codes, len(classes) - 1)

    def with_columns(self, places: Sequence[int]) -> "Sample":
        every = np.arange(self.pieces[0].rows.shape[1])
        return self._replace(columns=every[self.columns][list(places)])


def merge_samples(these: Sample, those: Sample) -> Sample:
    """Every row gets the same chance. A sample that grows too large is halved."""
    rate, n = min(these.rate, those.rate), these.n + those.n
    these, those = these._thinned(rate, n), those._thinned(rate, n + 1)
    both = these._replace(pieces=these.pieces + those.pieces, size=these.size + those.size, n=n)
    if both.size > _most_rows(both.pieces[0].rows.shape[1]):
        return both._thinned(rate / 2, n)
    return both


def with_incomplete_rows(weights: Floats, incomplete: Flags) -> Floats:
    """Rows that a fit left out for a gap are training data too. They get the mean weight."""
    if incomplete.all() or weights[incomplete].any():
        return weights
    return np.where(incomplete, weights[~incomplete].mean(), weights)
