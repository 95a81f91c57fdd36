"""Bins for each column, and how many cases each bin holds. They show no single row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..rows.class_means import divide
from ..runtime.arrays import Flags, Floats, Indices, numerical
from ..runtime.parallel import blocks
from . import levels

_QUANTILES, _QUANTILES_IF_WIDE = 10, 4
EDGES = _QUANTILES - 1 + 4  # with two around the usual value, and two far outside the others
OTHER, GAPS, NEW = EDGES, EDGES + 1, EDGES + 2  # places in a row of counts; NEW is a part of OTHER
_USUAL_SHARE = 0.1
_FEWEST = 5  # no edge comes from fewer cases
_FEWEST_IN_CATEGORY = 20  # among many, a smaller one may be frequent by chance


class Histograms(NamedTuple):
    """A row for each column. Bin i of numbers ends at edge i, and unused edges are infinite.

    For a column of categories, the edges are the places of those that have a bin of their own.
    """

    edges: Floats  # columns x EDGES
    counts: Floats  # columns x (the bins, GAPS, NEW)

    def subset(self, columns: Sequence[int] | Indices) -> "Histograms":
        return Histograms(self.edges[list(columns)], self.counts[list(columns)])

    @property
    def sizes(self) -> Floats:
        return np.asarray(self.counts[:, :NEW].sum(axis=1))

    @property
    def shares(self) -> Floats:
        return np.asarray(divide(self.counts, self.sizes[:, None]))

    def mixed(self, other: "Histograms", share: float) -> "Histograms":
        """For two samples in the same bins, of which the other stands for `share` of the rows."""
        variances = divide((1 - share) ** 2, self.sizes) + divide(share**2, other.sizes)
        shares = (1 - share) * self.shares + share * other.shares
        return self._replace(counts=divide(shares, variances[:, None]))

    def with_gap_shares(self, gap_shares: Floats) -> "Histograms":
        filled, counts = self.counts[:, :GAPS], self.counts.copy()
        scales = divide(self.sizes * (1 - gap_shares), filled.sum(axis=1))
        counts[:, :GAPS], counts[:, GAPS] = filled * scales[:, None], self.sizes * gap_shares
        return self._replace(counts=counts)

    @classmethod
    def empty(cls, width: int) -> "Histograms":
        return cls(np.full((width, EDGES), np.inf), np.zeros((width, NEW + 1)))

    @classmethod
    def of_numbers(
        cls, rows: Floats, weights: Floats, every_row: bool, edges: Floats | None = None
    ) -> "Histograms":
        """`every_row` says that they are all the rows of a table, and not a sample of it."""
        rows, weights = rows[weights > 0], weights[weights > 0]
        found = cls.empty(rows.shape[1])
        if not len(rows):
            return found
        repeats = weights if _are_frequencies(weights, every_row) else np.ones(len(weights))
        most = _QUANTILES_IF_WIDE if rows.shape[1] > len(rows) else _QUANTILES
        for columns in blocks(slice(0, rows.shape[1]), 2**14 // len(rows)):
            values = rows[:, columns].T
            own = _edges(values, weights, repeats, most) if edges is None else edges[columns]
            found.edges[columns] = own
        return found._replace(counts=count_numbers(found.edges, rows, as_cases(weights, every_row)))

    @classmethod
    def of_categories(cls, places: Indices, cases: Floats, gaps: float) -> "Histograms":
        """From each category's place among those that the model knows, or -1, and its cases."""
        found, known = cls.empty(1), np.flatnonzero((places >= 0) & (cases > 0))
        if np.count_nonzero(cases) > EDGES:
            known = known[cases[known] >= _FEWEST_IN_CATEGORY]
        largest = known[np.lexsort((places[known], -cases[known]))[:EDGES]]
        found.edges[0, : len(largest)] = np.sort(places[largest])
        found.counts[0] = count_categories(found.edges[0], places, cases, gaps)
        # As in Good and Turing's estimate, a row counts if it would be new to a fit to the others:
        # its category would have no cases, or no more than one that was too rare to be kept.
        too_rare = cases[places == levels.NEW].max(initial=0)
        found.counts[0, NEW] += cases[(places >= 0) & (cases < too_rare + 1.5)].sum()
        return found


def _are_frequencies(weights: Floats, every_row: bool) -> bool:
    return every_row and not (weights % 1).any()


def as_cases(weights: Floats, every_row: bool) -> Floats:
    """Frequencies stay as they are. Other weights then sum to their effective sample size."""
    if _are_frequencies(weights, every_row):
        return weights
    weights = weights / weights.max()
    return np.asarray(weights * (weights.sum() / np.sum(weights**2)))


def count_numbers(edges: Floats, rows: Floats, weights: Floats | None = None) -> Floats:
    """The `counts` of some rows."""
    counts, edges = np.zeros((len(edges), NEW + 1)), edges.T[:, :, None]
    for part in blocks(slice(0, len(rows)), max(2**18 // (len(counts) or 1), 16)):
        values = np.ascontiguousarray(rows[part].T)
        own = None if weights is None else weights[part]
        gaps = np.isnan(values)
        above = [_total(~gaps, own), *(_total(values > edge, own) for edge in edges)]
        counts[:, :GAPS] -= np.diff(above, axis=0, append=0).T
        counts[:, GAPS] += _total(gaps, own)
    return np.maximum(counts, 0)


def _total(flags: Flags, weights: Floats | None) -> Floats:
    if weights is None:
        return np.asarray(np.bitwise_count(np.packbits(flags, axis=1)).sum(axis=1, dtype=np.intp))
    return np.asarray((flags * weights).sum(axis=1))


def count_categories(edges: Floats, places: Indices, cases: Floats, gaps: float) -> Floats:
    """One row of `counts`. The arguments are those of `Histograms.of_categories`."""
    bins = np.where(np.isin(places, edges), edges.searchsorted(places), OTHER)
    counts = np.bincount(np.where(places == levels.GAP_PLACE, GAPS, bins), cases, GAPS + 1)
    return np.append(counts[:GAPS], [counts[GAPS] + gaps, cases[places == levels.NEW].sum()])


@numerical
def _edges(values: Floats, weights: Floats, repeats: Floats, most: int) -> Floats:
    """`values` is columns x rows.

    A usual value, such as the 0 of a column that is mostly zero, gets a narrow bin of its own, and
    the quantiles are those of the other values. Two more edges lie far outside those.
    """
    values = np.where(np.isfinite(values), values, np.nan)
    order = np.argsort(values, axis=1, kind="stable")
    values = np.take_along_axis(values, order, axis=1)
    weights, repeats = (np.where(np.isnan(values), 0, x[order]) for x in (weights, repeats))
    usual = _usual_value(values, weights, repeats)
    weights, repeats = (np.where(values == usual, 0, x) for x in (weights, repeats))
    enough = repeats.sum(axis=1, keepdims=True) >= _FEWEST

    def mean(x: Floats) -> Floats:
        shares = weights / weights.sum(axis=1, keepdims=True)
        return np.where(enough, np.nansum(x * shares, axis=1, keepdims=True), np.nan)

    # The margin allows for rounding, as to float32, and is far less than the gap to other values.
    margin = np.where(enough, 1e-3 * mean(np.abs(values - usual)), 1e-6 * np.abs(usual))
    centre = mean(values)
    reach = 5 * mean(np.abs(values - centre)) + np.nan_to_num(margin)
    around = np.nextafter(usual - margin, -np.inf), usual + margin
    cuts = _cuts(values, weights, repeats, most)
    edges = np.hstack([*around, centre - reach, centre + reach, cuts])
    edges = np.sort(np.where(np.isfinite(edges), edges, np.inf), axis=1)
    edges[:, 1:][edges[:, 1:] == edges[:, :-1]] = np.inf
    return np.sort(edges, axis=1)


def _usual_value(values: Floats, weights: Floats, repeats: Floats) -> Floats:
    """The mode of each sorted column, or NaN if it is not frequent."""
    starts = np.diff(values, axis=1, prepend=np.nan) != 0

    def so_far_in_run(x: Floats) -> Floats:
        totals = x.cumsum(axis=1)
        return np.asarray(totals - np.maximum.accumulate(np.where(starts, totals - x, 0), axis=1))

    sizes = np.where(so_far_in_run(repeats) >= _FEWEST, so_far_in_run(weights), 0)
    mode = np.take_along_axis(values, sizes.argmax(axis=1, keepdims=True), axis=1)
    frequent = sizes.max(axis=1) > _USUAL_SHARE * weights.sum(axis=1)
    return np.where(frequent[:, None], mode, np.nan)


def _cuts(values: Floats, weights: Floats, repeats: Floats, most: int) -> Floats:
    """Near each quantile, the point halfway between two neighbouring values that differ."""
    following = np.roll(values, -1, axis=1)
    below, cases = weights.cumsum(axis=1), repeats.cumsum(axis=1)
    allowed = (values < following) & (cases >= _FEWEST) & (cases[:, -1:] - cases >= _FEWEST)
    shares = np.where(allowed, below / below[:, -1:], np.inf)
    halfway = np.where(allowed, values / 2 + following / 2, np.nan)
    bins = np.clip(cases[:, -1:] // (2 * _FEWEST), 2, most)
    targets = (np.minimum(i, bins - 1) / bins for i in range(1, _QUANTILES))
    nearest = [np.abs(shares - target).argmin(axis=1) for target in targets]
    return np.take_along_axis(halfway, np.transpose(nearest), axis=1)
