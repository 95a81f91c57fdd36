"""Covariance matrices, ready for distances: dense, or diagonal plus low rank.

There is one matrix (g = 1), or one for each class (g = classes).
"""

from typing import ClassVar

import numpy as np

from ..rows.scatter import refuse_oversize
from ..rows.score_function import Output, ScoreFunction
from ..rows.scoring import overflow_error, score_rows
from ..rows.sums import Scatter
from ..rows.table import Table
from ..runtime.arrays import Array, namespace, numerical, record, to_device, to_host
from ..runtime.errors import DiscrimError, first


class Unavailable(DiscrimError, AttributeError):
    """A wide model cannot give this. As an AttributeError, it lets `hasattr` answer."""


def rows_not_kept() -> Unavailable:
    return Unavailable(
        "This needs the rows that the model was fitted to, and it was saved without them. "
        "Save it with keep_rows=True."
    )


@record
class DenseCovariance:
    """The (g, columns, columns) `matrices`, and the `scatter` that they were estimated from.

    `whiteners` are upper triangles A with A'SA = I, and 0 for the columns that were dropped.
    """

    is_dense: ClassVar[bool] = True

    whiteners: Array
    log_determinants: Array
    matrices: Array
    scatter: Scatter

    @property
    def variances(self) -> Array:
        return namespace(self.matrices).linalg.diagonal(self.matrices)

    @property
    def dense_part(self) -> "DenseCovariance":
        return self


@record
class RowSpan:
    """The span of the training rows, in the coordinates z = (x - origin - centre) * scales.

    Inside it the covariance is dense, on the orthonormal `basis`. Outside, matrix g has the same
    variance in every direction: `outside_variances[g]`.
    """

    centre: Array
    scales: Array
    basis: Array
    inside: DenseCovariance
    outside_variances: Array

    @numerical
    def scores(self, function: ScoreFunction, table: Table) -> Array:
        """The scores of a distance `function`, with the part that lies outside the span added."""
        xp, inside, parts = table.xp, score_rows(function, table, Output.SCORES), []
        arrays = function.origin, self.centre, self.scales, self.basis, self.outside_variances
        origin, centre, scales, basis, variances = (to_device(x, inside) for x in arrays)
        for rows in table.blocks(width=table.p // 16):
            Z = ((table.read(rows, table.dtype) - origin) - centre) * scales
            Z = Z - (Z @ basis) @ basis.mT
            parts.append(xp.sum(Z * Z, axis=1, keepdims=True) / variances)
        scores = inside + function.scale * xp.concat(parts)
        if xp is np and (overflowed := np.isfinite(inside) & ~np.isfinite(scores)).any():
            raise overflow_error(table, first(overflowed.any(axis=1)))
        return scores


@record
class LowRankCovariance:
    """Diagonal plus low rank: the shrunk covariance of a table with far more columns than rows.

    `whiteners` (g, columns, rank) cover only the span of the rows. The span reveals the rows, so a
    model that was saved without them has none, and its `whiteners` cover only the class means.
    """

    is_dense: ClassVar[bool] = False

    whiteners: Array
    log_determinants: Array
    variances: Array
    stored_span: RowSpan | None

    @property
    def span(self) -> RowSpan:
        if self.stored_span is None:
            raise rows_not_kept()
        return self.stored_span

    @property
    def dense_part(self) -> DenseCovariance:
        return self.span.inside

    @property
    def matrices(self) -> Array:
        span, (g, p, _) = self.span, self.whiteners.shape
        refuse_oversize(g, p, Unavailable)
        scales, outside = to_host(span.scales), to_host(span.outside_variances)[:, None, None]
        sds = np.divide(1, scales, np.zeros(p), where=scales > 0)
        axes = to_host(span.basis) * sds[:, None]
        excess = to_host(span.inside.matrices) - outside * np.eye(axes.shape[1])
        return axes @ excess @ axes.T + outside * np.diag(sds**2)


Covariance = DenseCovariance | LowRankCovariance
