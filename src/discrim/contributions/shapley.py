"""Shapley values of the log odds, for the user's own columns.

With d = x - (the training mean), class c scores s_c + d'g_c - d'P_c d / 2. Here g_c is the gradient
at the mean, and P_c is the inverse of the class's covariance, which cancels in a linear rule. A
product d_i d_j needs both of its columns, so each gets half of it. The classifier's column j thus
gets d_j (g_c - P_c d / 2)_j, and a column of the user gets the sum over those made from it.
"""

from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from ..fitted.normal import NormalFit
from ..fitted.pipeline import NarrowedModel
from ..normal.covariance import LowRankCovariance
from ..normal.move import move
from ..normal.rules import LinearRule
from ..rows.indicator_table import IndicatorTable
from ..rows.table import Table
from ..runtime.arrays import Floats, Indices, numerical
from ..runtime.errors import DiscrimError
from ..runtime.parallel import blocks
from .pairs import Pairs

_BLOCK_CELLS = 2**17


class Contributions(NamedTuple):
    """Of a block of rows. Each matrix has a column for each row."""

    by_column: Floats  # of the user's columns that are in use
    outputs: Indices  # the classifier's columns that the next two are of: all that hold numbers
    by_output: Floats
    deviations: Floats  # from the training mean


class Shapley:
    def __init__(self, model: NarrowedModel) -> None:
        final, self._used = model.classifier, np.array(model.used)
        if not isinstance(final, NormalFit):
            raise DiscrimError(
                f"Exact contributions need LDA or QDA, and this model is {final.kind.name}."
            )
        self.rule = move(final.rule, np.empty(0))
        normal = self.rule.model
        self._mean = normal.origin + normal.about_the_centre()[0]
        self.mean = self._mean[self._used]
        self.owners = np.arange(len(self._used))  # the user's column that each is made from
        for step in reversed(model.transformers):
            self.owners = step.inputs()[self.owners]
        self._width = len(model.inputs.used)

    @cached_property
    def _scores_at_mean(self) -> Floats:
        return np.asarray(self.rule.log_posterior(self._mean[None, :])[0])

    @numerical
    def base(self, pairs: Pairs) -> Floats:
        """The log odds of a row at the training mean."""
        return self._scores_at_mean[pairs.target] - self._scores_at_mean[pairs.against]

    @cached_property
    def gradients(self) -> Floats:
        """Of each class's score at the training mean, as columns x classes."""
        if isinstance(self.rule, LinearRule):
            return np.asarray(self.rule.slopes[self._used])
        normal = self.rule.model
        gaps = (normal.centres - (self._mean - normal.origin))[:, self._used]
        return np.column_stack([self._times_inverse(c, gap) for c, gap in enumerate(gaps)])

    @cached_property
    def _axes(self) -> Floats:
        return np.asarray(self.rule.axes[:, self._used])

    def _times_inverse(self, code: int, d: Floats) -> Floats:
        """d'P_c for each row d. The axes of a wide model span only its training rows."""
        product = d @ self._axes[code] @ self._axes[code].T
        if self.rule.has_residual:
            span = cast(LowRankCovariance, self.rule.model.covariance).span
            scales, basis = span.scales[self._used], span.basis[self._used]
            outside = d * scales - d * scales @ basis @ basis.T
            product += outside * scales / span.outside_variances[code]
        return np.asarray(product)

    def on(self, table: Table) -> "TableContributions":
        """`table` has the classifier's columns that are in use."""
        return TableContributions(self, table, self._width)

    def slopes(self, outputs: Indices, d: Floats, pairs: Pairs) -> Floats:
        """What multiplies each of these deviations. A quadratic rule needs all the outputs."""
        slopes = pairs.difference(self.gradients[outputs])
        if isinstance(self.rule, LinearRule):
            return slopes
        by_row, products = np.ascontiguousarray(d.T), np.zeros(d.T.shape)
        for code, rows, signs in pairs.by_class():
            products[rows] += signs[:, None] / 2 * self._times_inverse(code, by_row[rows])
        return slopes - products.T


class TableContributions:
    """A linear rule looks up the contribution of each level, and so reads no indicators."""

    def __init__(self, shapley: Shapley, table: Table, width: int) -> None:
        self._shapley, self._width = shapley, width
        self._outputs, self._table, self._categories = np.arange(table.p), table, []
        if isinstance(table, IndicatorTable) and isinstance(shapley.rule, LinearRule):
            self._outputs = table.design.dense
            self._table = table.subset(columns=self._outputs)
            for (places, lookup), own in zip(table.design.looked_up, table.categories, strict=True):
                by_level = (lookup - shapley.mean[places]) @ shapley.gradients[places]
                self._categories.append((shapley.owners[places[0]], by_level, own))

    def blocks(self) -> list[slice]:
        return blocks(slice(0, self._table.n), _BLOCK_CELLS // max(self._width, self._table.p))

    @numerical
    def of(self, rows: slice, pairs: Pairs) -> Contributions:
        """`pairs` are those of these rows."""
        shapley, outputs = self._shapley, self._outputs
        values = self._table.read(rows, np.float64).T
        deviations = np.subtract(values, shapley.mean[outputs, None], order="C")
        by_output = deviations * shapley.slopes(outputs, deviations, pairs)
        by_column = _sums_by(shapley.owners[outputs], by_output, self._width)
        for column, by_level, (codes, levels) in self._categories:
            by_column[column] += pairs.difference_at(by_level, levels.take(codes[rows]))
        return Contributions(by_column, outputs, by_output, deviations)


def _sums_by(owners: Indices, terms: Floats, count: int) -> Floats:
    """Most owners have one term, so this is much quicker than `np.add.reduceat`."""
    sums, is_first = np.zeros((count, terms.shape[1])), np.diff(owners, prepend=-1) > 0
    sums[owners[is_first]] = terms if is_first.all() else terms[is_first]
    for j in np.flatnonzero(~is_first):
        sums[owners[j]] += terms[j]
    return sums
