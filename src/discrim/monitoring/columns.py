"""The user's columns of a model: counting new rows in their bins, and saying which have moved."""

from typing import Any, NamedTuple, cast

import numpy as np

from ..data.raw import RawTable
from ..fitted.columnwise import ExpandingFit
from ..fitted.pipeline import NarrowedModel
from ..preprocessing.histograms import GAPS, NEW, Histograms, count_categories, count_numbers
from ..preprocessing.raw_counts import weigh_codes
from ..runtime.arrays import Flags, Floats, Indices
from ..runtime.parallel import in_order
from .stability import ColumnTests, Limits, stability_index


class WatchedColumns(NamedTuple):
    """Everything here is in the order of the columns that the model reads."""

    names: list[Any]  # numbers, for an array
    before: Histograms
    is_categorical: Flags
    coder: ExpandingFit | None

    @classmethod
    def of(cls, model: NarrowedModel) -> "WatchedColumns | None":
        """None if the model has no summary."""
        first, used = (*model.transformers, model.classifier)[0], list(model.inputs.used)
        if first.training is None:
            return None
        before = first.training.summary.columns
        before = before if model.transformers else before.subset(model.used)
        coder = first if isinstance(first, ExpandingFit) else None
        is_categorical = np.isin(used, model.reader.categorical)
        return cls(model.inputs.used_names or used, before, is_categorical, coder)

    def counts_of(self, raw: RawTable, rows: Indices | None = None) -> Floats:
        """The `counts` of all the rows, or of some."""
        counts, numeric = np.zeros_like(self.before.counts), ~self.is_categorical
        numbers = raw.numbers if rows is None else raw.numbers.subset(rows)

        def count(block: slice) -> Floats:
            return count_numbers(self.before.edges[numeric], numbers.read(block, np.float64))

        if numeric.any():
            counts[numeric] = sum(in_order(count, numbers.blocks()))
        for j, column in zip(np.flatnonzero(self.is_categorical), raw.categories, strict=True):
            codes = column.codes if rows is None else column.codes[rows]
            cases = weigh_codes(codes, None, len(column.classes))
            texts = column.classes[present := np.flatnonzero(cases[:-1])].tolist()
            places = cast(ExpandingFit, self.coder).places(int(j), texts, raw.conventions)
            counts[j] = count_categories(self.before.edges[j], places, cases[present], cases[-1])
        return counts

    def changes(self, now: Floats, limits: Limits) -> list[str]:
        """How each column has moved, in words; or "" if it has not."""
        tests, categorical = ColumnTests.of(self.before.counts, now), self.is_categorical
        count = 2 * len(now) + int(categorical.sum())
        whole, unusual, new = (test.exceeds(limits, count) for test in tests)
        changes = [""] * len(now)
        for j in np.flatnonzero(whole | unusual | new):
            how = _describe(self.before.counts[j], now[j], categorical[j])
            changes[j] = "new categories" if new[j] else how
        return changes


def _describe(before: Floats, now: Floats, is_categorical: bool) -> str:
    """From one row of each set of counts."""
    both = np.stack([before[:NEW], now[:NEW]])
    gaps, filled = both[:, GAPS], both[:, :GAPS].sum(axis=1)
    of_gaps = stability_index(*np.column_stack([gaps, filled])[:, None])
    if not filled[1]:
        return "empty"
    if not filled[0] or of_gaps > stability_index(*both[:, None]) / 2:
        return "more gaps" if gaps[1] * filled[0] > gaps[0] * filled[1] else "fewer gaps"
    return describe_values(before[:GAPS], now[:GAPS], is_categorical)


def describe_values(before: Floats, now: Floats, is_categorical: bool) -> str:
    """From the cases in each bin, without the gaps."""
    if is_categorical:
        return "other shares"
    # The values rose if the cumulative shares fell, and did not also rise much elsewhere.
    falls = before.cumsum() / before.sum() - now.cumsum() / now.sum()
    if abs(falls.sum()) < np.abs(falls).sum() / 2:
        return "other spread"
    return "higher" if falls.sum() > 0 else "lower"
