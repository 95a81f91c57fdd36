"""What one pass over a raw table counts. The counts of two sets of rows add up to those of both."""

import functools
import operator
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ..data.labelled import LabelledRows
from ..data.labels import Encoded, as_list
from ..data.raw import RawTable
from ..rows.class_means import divide
from ..rows.table import Table
from ..runtime.arrays import Floats, Indices
from ..runtime.parallel import blocks, even_ranges, in_order


@dataclass(frozen=True, eq=False)
class NumberCounts:
    """Each array has an entry for each column of numbers."""

    filled: Floats  # the weight of the rows that have a value
    means: Floats  # 0 where there is no value
    lowest: Floats
    highest: Floats
    gaps: Floats  # groups x columns: the weight of the rows that have none

    def __add__(self, other: "NumberCounts") -> "NumberCounts":
        filled = self.filled + other.filled
        moved = self.means + (other.means - self.means) * divide(other.filled, filled)
        means = np.where(self.filled > 0, moved, other.means)
        lowest, highest = np.fmin(self.lowest, other.lowest), np.fmax(self.highest, other.highest)
        return NumberCounts(filled, means, lowest, highest, self.gaps + other.gaps)

    @classmethod
    def of(cls, values: Floats, codes: Indices, weights: Floats | None, k: int) -> "NumberCounts":
        """`values` is columns x rows, and every weight is positive."""
        gaps = np.isnan(values)
        columns, rows = np.divmod(np.flatnonzero(gaps), max(len(codes), 1))
        cells, own = codes[rows] * len(values) + columns, None if weights is None else weights[rows]
        by_group = np.bincount(cells, own, k * len(values)).reshape(k, -1).astype(float)
        lowest = np.fmin.reduce(values, axis=1, initial=np.nan)
        highest = np.fmax.reduce(values, axis=1, initial=np.nan)
        known = values.copy()
        known[columns, rows] = 0
        if weights is None:
            filled, sums = len(codes) - by_group.sum(axis=0), known.sum(axis=1)
        else:
            filled, sums = ~gaps @ weights, known @ weights
        return cls(filled, divide(sums, filled), lowest, highest, by_group)


@dataclass(frozen=True, eq=False)
class RawCounts:
    groups: dict[Any, float]  # the weight of each, in the order of the rows of `numbers.gaps`
    rows: int
    squared_weights: float
    fractional: bool  # whether any weight is not whole
    numbers: NumberCounts
    levels: list[Counter[str]]  # the weight of each category; that of the gaps is under ""

    @property
    def weight(self) -> float:
        return sum(self.groups.values())

    @property
    def cases_per_weight(self) -> float:
        """Whole weights are frequencies. Others count for their effective sample size."""
        return self.weight / self.squared_weights if self.fractional else 1.0

    def __add__(self, other: "RawCounts") -> "RawCounts":
        groups = {
            x: self.groups.get(x, 0) + other.groups.get(x, 0) for x in self.groups | other.groups
        }
        levels = [Counter(x) for x in self.levels]
        for own, more in zip(levels, other.levels, strict=True):
            own.update(more)
        return RawCounts(
            groups,
            self.rows + other.rows,
            self.squared_weights + other.squared_weights,
            self.fractional or other.fractional,
            self._numbers_among(groups) + other._numbers_among(groups),
            levels,
        )

    def _numbers_among(self, groups: dict[Any, float]) -> NumberCounts:
        places = {group: place for place, group in enumerate(groups)}
        gaps = np.zeros((len(groups), len(self.numbers.means)))
        gaps[[places[group] for group in self.groups]] = self.numbers.gaps
        return NumberCounts(**vars(self.numbers) | {"gaps": gaps})

    @classmethod
    def of(cls, chunk: LabelledRows, rows: Indices | None = None) -> "RawCounts":
        """Of all the rows of a `RawTable`, or of some."""
        table, (codes, weights) = cast(RawTable, chunk.table), chunk.labels()
        if weights is not None and not (weights if rows is None else weights[rows]).all():
            rows = np.flatnonzero(weights) if rows is None else rows[weights[rows] > 0]
        numbers, categories, k = table.numbers, table.categories, max(len(chunk.classes), 1)
        if rows is not None:
            numbers, categories = numbers.subset(rows), [x.subset(rows) for x in categories]
            codes, weights = chunk.labels().take(rows)
        weights = None if weights is None else weights.astype(float, copy=False)
        counted = _count_numbers(numbers, codes, weights, k)
        if np.isinf([counted.lowest, counted.highest]).any():
            _refuse_infinity(table.numbers, rows)
        sizes = weigh_codes(codes, weights, k)[:k].tolist()
        groups = dict(zip(as_list(chunk.classes) or [None], sizes, strict=True))
        each = in_order if len(codes) > 2**16 else map
        levels = list(each(functools.partial(_count_levels, weights), categories))
        if weights is None:
            return cls(groups, len(codes), len(codes), False, counted, levels)
        return cls(groups, len(codes), weights @ weights, (weights % 1).any(), counted, levels)


def total[T](parts: Iterable[T]) -> T:
    return functools.reduce(operator.add, parts)


def _count_numbers(table: Table, codes: Indices, weights: Floats | None, k: int) -> NumberCounts:
    @np.errstate(invalid="ignore", over="ignore")  # an infinity is reported by the caller
    def of_range(rows: slice) -> NumberCounts:
        return total(map(of_block, table.blocks(rows, 1)))

    def of_block(rows: slice) -> NumberCounts:
        values = np.asarray(table.read(rows, np.float64).T)
        own = None if weights is None else weights[rows]
        return NumberCounts.of(values, codes[rows].astype(np.intp), own, k)

    ranges = even_ranges(table.n, min(table.n / 2**16, 16))
    with np.errstate(invalid="ignore"):
        return total(in_order(of_range, ranges))


def weigh_codes(codes: Indices, weights: Floats | None, count: int) -> Floats:
    """The last entry is for code -1. Blocks keep the copy that `bincount` makes small."""

    def of_block(rows: slice) -> Floats:
        own = None if weights is None else weights[rows]
        return np.bincount(codes[rows].astype(np.intp) + 1, own, count + 1).astype(float)

    return np.roll(total(map(of_block, blocks(slice(0, len(codes)), max(2**16, count)))), -1)


def _count_levels(weights: Floats | None, column: Encoded) -> Counter[str]:
    sizes = weigh_codes(column.codes, weights, len(column.classes))
    present = np.flatnonzero(sizes)
    texts = np.append(column.classes, "")[present]
    return Counter(dict(zip(texts.tolist(), sizes[present].tolist(), strict=True)))


def _refuse_infinity(numbers: Table, rows: Indices | None) -> None:
    among = np.ones(numbers.n, bool) if rows is None else np.isin(np.arange(numbers.n), rows)
    numbers.refuse_bad_cell(among, gaps_allowed=True)
