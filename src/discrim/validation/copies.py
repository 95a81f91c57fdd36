"""Rows that are copies of one case, whether they are repeated or have a whole weight.

Two cases can agree by chance on a few categories, but not on continuous measurements. Copies add no
evidence, and a copy in the training set gives away the label of the one that is tested.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.backend import to_numpy
from ..core.table import Table
from ..data.labelled import Labelled
from ..data.sources import are_whole

Numbers = NDArray[np.intp]

_RARE = 0.1  # a continuous row has some value that less than this share of the rows have
_UNLIKELY = 0.05  # and, were the columns independent, this many equals among the others or fewer


class Copies(NamedTuple):
    """The rows as distinct cases, in order of first appearance."""

    firsts: Numbers  # a row for each case
    cases: Numbers  # each row's case
    weights: NDArray[np.float64]  # of each case, over all its rows


def find_copies(data: Labelled) -> Copies | None:
    """None if the repeats could be chance, or are too few to matter. The labels are on the host."""
    table, n = data.table, data.table.n
    weights = np.ones(n) if data.weights is None else data.weights.astype(np.float64)
    repeats = weights if are_whole(data.weights) else np.sign(weights)
    if not n or (repeats.max() <= 1 and not _may_have_equal_rows(table)):
        return None
    _, points = np.unique(_hashes(table), return_inverse=True)
    _, firsts, cases = np.unique(points * len(data.classes) + data.codes, True, True)
    counts = np.bincount(cases, repeats)
    if not _matter(counts, counts):
        return None
    real = counts > 0
    shared = np.bincount(points[firsts], real)[points[firsts]] > 1  # with another class
    if _repeat_by_chance(counts[real], shared[real], data.codes[firsts[real]]):
        return None
    copied = (counts > 1) & ~shared
    copied[copied] = _are_continuous(table, firsts[real], np.flatnonzero(copied[real]))
    # A row leaves with all its weight, which would be wrong for a table of frequencies.
    frequencies = np.maximum(repeats - 1, 0)[~copied[cases]].sum()
    if not _matter(counts[copied], counts) or frequencies > (counts[copied] - 1).sum():
        return None
    firsts, cases = np.unique(np.where(copied[cases], firsts[cases], np.arange(n)), False, True)
    return Copies(firsts, cases, np.bincount(cases, weights).astype(float))


def _matter(repeated: NDArray[Any], counts: NDArray[Any]) -> bool:
    """Fewer pairs of copies than this move a hit rate by about its standard error at most."""
    return bool(repeated @ (repeated - 1) / 2 > 0.6 * np.sqrt(counts.sum()))


def _repeat_by_chance(counts: NDArray[Any], shared: NDArray[np.bool], codes: NDArray[Any]) -> bool:
    """Rows that agree by chance also do so across classes, and copies never do."""
    shares = np.bincount(codes) / len(codes)
    same_class = shares @ shares
    return bool((counts > 1).sum() * (1 - same_class) <= 5 * shared.sum() * same_class)


def _column(table: Table, j: int) -> NDArray[Any]:
    column = table.subset(columns=np.array([j]))
    return np.concatenate([to_numpy(column.read(x, table.dtype))[:, 0] for x in column.blocks()])


def _may_have_equal_rows(table: Table) -> bool:
    """One continuous column settles this for most tables, sooner than a pass over all of them."""
    head = np.sort(to_numpy(table.read(slice(0, min(table.n, 1000)), table.dtype)), axis=0)
    values = np.sort(_column(table, int(np.argmax((head[1:] != head[:-1]).sum(axis=0)))))
    return bool((values[1:] == values[:-1]).any())


def _hashes(table: Table) -> NDArray[np.uint64]:
    """64 bits for each row, which are the same for equal rows."""
    factors = np.random.default_rng(0).integers(2**63, size=(2, table.p), dtype=np.uint64) * 2 + 1

    def of_block(rows: slice) -> NDArray[np.uint64]:
        bits = np.add(to_numpy(table.read(rows, table.dtype)), 0.0, dtype=float).view(np.uint64)
        for factor in factors:
            bits ^= bits >> np.uint64(32)
            bits *= factor
        return np.asarray(bits.sum(axis=1))

    return np.concatenate(list(map(of_block, table.blocks())))


def _are_continuous(table: Table, distinct: Numbers, asked: Numbers) -> NDArray[np.bool]:
    """For the rows `distinct[asked]`."""
    n = len(distinct)
    equals, rare = np.full(len(asked), n - 1.0), np.zeros(len(asked), bool)
    for j in range(table.p):
        _, places, counts = np.unique(_column(table, j)[distinct], False, True, True)
        alike = counts[places[asked]]
        equals *= (alike - 1) / max(n - 1, 1)
        rare |= alike < _RARE * n
        if (continuous := rare & (equals <= _UNLIKELY)).all():
            break
    return continuous
