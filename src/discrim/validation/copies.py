"""Rows that are copies of one case, whether they are repeated or have a whole weight.

Two cases can agree by chance on a few categories, but not on measurements or on many answers.
Copies add no evidence, and a copy in the training set gives away the label of the one tested.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.labelled import LabelledRows, RowLabels
from ..rows.table import Table
from ..runtime.arrays import Flags, Floats, Indices, to_host

_UNLIKELY = 0.05  # the expected number of equal rows, if the columns were independent
_RARE = 0.1  # a share of the distinct rows
_FEWEST_ROWS = 20  # a shorter table of common values may list every case that can occur


class Copies(NamedTuple):
    """The rows as distinct cases, in order of first appearance."""

    firsts: Indices  # a row for each case
    cases: Indices  # each row's case
    weights: Floats  # of each case, over all its rows
    rows: RowLabels  # of all the rows


def find_copies(data: LabelledRows) -> Copies | None:
    """None if the repeats could be chance, or are too few to matter. The labels are on the host."""
    table, n = data.table, data.table.n
    weights = np.ones(n) if data.weights is None else data.weights.astype(np.float64)
    repeats = np.sign(weights) if data.sizes().fractional else weights
    if not n or (repeats.max() <= 1 and not _has_equal_rows(table)):
        return None
    _, points = np.unique(_hashes(table), return_inverse=True)
    _, firsts, cases = np.unique(points * len(data.classes) + data.codes, True, True)
    counts = np.bincount(cases, repeats)
    if not _are_many(counts, counts):
        return None
    real = counts > 0
    of_point = points[firsts]
    shared = np.bincount(of_point, real)[of_point] > 1  # with another class
    copied = (counts > 1) & ~shared
    copied[copied] = _are_unlikely(table, firsts[real], counts[real], np.flatnonzero(copied[real]))
    distinct = _Distinct(counts[real], shared[real], of_point[real], data.codes[firsts[real]])
    if distinct.are_all_repeated():
        # Rows that have weights are cases already, and those that agree may do so by chance.
        copied |= real & (repeats.max() <= 1)
    else:
        # A row leaves with all its weight, which would be wrong for a table of frequencies.
        frequencies = np.maximum(repeats - 1, 0)[~copied[cases]].sum()
        if frequencies > (counts[copied] - 1).sum() or not _are_many(counts[copied], counts):
            return None
        if distinct.repeat_by_chance():
            return None
    firsts, cases = np.unique(np.where(copied[cases], firsts[cases], np.arange(n)), False, True)
    return Copies(firsts, cases, np.bincount(cases, weights).astype(float), data.labels())


def _are_many(repeated: NDArray[Any], counts: NDArray[Any]) -> bool:
    """Fewer pairs of copies than this move a hit rate by about its standard error at most."""
    return bool(repeated @ (repeated - 1) / 2 > 0.6 * np.sqrt(counts.sum()))


class _Distinct(NamedTuple):
    """One entry for each distinct row of a class.

    Rows that agree by chance also do so across classes, and copies never do.
    """

    counts: NDArray[Any]
    shared: Flags  # whether another class has the same row
    points: Indices  # equal for equal rows
    codes: NDArray[Any]

    def are_all_repeated(self) -> bool:
        """Almost every row is repeated, and yet most rows occur in only one class."""
        if len(self.counts) < _FEWEST_ROWS or np.mean(self.counts == 1) >= _RARE:
            return False
        shares = np.bincount(self.codes, self.counts) / self.counts.sum()
        sizes, places = np.unique(np.bincount(self.points, self.counts)[self.points], False, True)
        mixed_by_chance = 1 - (shares ** sizes[:, None]).sum(axis=1)
        return bool(self.shared.sum() < mixed_by_chance[places].sum() / 2)

    def repeat_by_chance(self) -> bool:
        shares = np.bincount(self.codes) / len(self.codes)
        same_class, repeated = shares @ shares, (self.counts > 1).sum()
        return bool(repeated * (1 - same_class) <= 3 * self.shared.sum() * same_class)


def _column(table: Table, j: int) -> NDArray[Any]:
    column = table.subset(columns=np.array([j]))
    return np.concatenate([to_host(column.read(x, table.dtype))[:, 0] for x in column.blocks()])


def _has_equal_rows(table: Table) -> bool:
    """Only rows that agree in one continuous column need to be compared, and those are few."""
    head = np.sort(to_host(table.read(slice(0, min(table.n, 1000)), table.dtype)), axis=0)
    values = _column(table, int(np.argmax((head[1:] != head[:-1]).sum(axis=0))))
    if not len(repeated := _repeated(values)):
        return False
    return bool(len(_repeated(_hashes(table.subset(np.flatnonzero(np.isin(values, repeated)))))))


def _repeated(values: NDArray[Any]) -> NDArray[Any]:
    ordered = np.sort(values)
    return np.asarray(ordered[1:][ordered[1:] == ordered[:-1]])


def _hashes(table: Table) -> NDArray[np.uint64]:
    """64 bits for each row, which are the same for equal rows."""
    factors = np.random.default_rng(0).integers(2**63, size=(2, table.p), dtype=np.uint64) * 2 + 1

    def of_block(rows: slice) -> NDArray[np.uint64]:
        bits = np.add(to_host(table.read(rows, table.dtype)), 0.0, dtype=float).view(np.uint64)
        for factor in factors:
            bits ^= bits >> np.uint64(32)
            bits *= factor
        return np.asarray(bits.sum(axis=1))

    return np.concatenate(list(map(of_block, table.blocks())))


def _are_unlikely(table: Table, distinct: Indices, counts: NDArray[Any], asked: Indices) -> Flags:
    """Whether two cases would hardly agree on each of the rows `distinct[asked]`.

    A row of common values that comes far more often than others, such as all zeros, is no copy.
    """
    n = len(distinct)
    equals = np.full(len(asked), n - 1.0)
    unusual = (counts[asked] <= 10 * np.median(counts)) & (n >= _FEWEST_ROWS)
    for j in range(table.p):
        _, places, sizes = np.unique(_column(table, j)[distinct], False, True, True)
        alike = sizes[places[asked]]
        equals *= (alike - 1) / max(n - 1, 1)
        unusual |= alike < _RARE * n
        if (unlikely := unusual & (equals <= _UNLIKELY)).all():
            break
    return np.asarray(unlikely)
