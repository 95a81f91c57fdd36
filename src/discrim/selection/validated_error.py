"""The linear rule's leave-one-out error after toggling each variable, in one pass over the rows."""

import functools
import operator

import numpy as np

from ..data.labelled import LabelledRows
from ..data.sources import Source
from ..data.summary import DataSummary
from ..normal.closed_form import downdate, least_share, removal
from ..normal.decision import log_priors
from ..rows.score_function import Output, ScoreFunction, from_scores
from ..rows.scoring import score_rows
from ..rows.table import Table
from ..runtime.arrays import Floats, numerical, to_host
from ..runtime.kernels import cpu_kernel, engine_of_whole_table
from ..runtime.parallel import in_order
from .blocks import SweptBlocks
from .swept import Swept


class ValidatedError:
    """A row counts as an error if the covariance would be singular without it."""

    def __init__(self, source: Source, summary: DataSummary, priors: Floats) -> None:
        self.source, self.priors = source, priors
        self.summary = summary._replace(scatter=summary.scatter.to_host())

    def __call__(self, state: SweptBlocks) -> Floats:
        errors = self._for_each_column(state)
        for move in state.moves:
            errors[move.block.columns] = np.nan
            if move.tolerance:
                before_last = state.after_toggling(move.columns[:-1])
                errors[move.block.columns] = self._for_each_column(before_last)[move.columns[-1]]
        return errors

    def _for_each_column(self, state: Swept) -> Floats:
        work = functools.partial(_chunk_errors, self.summary, self.priors, state)
        return np.array(self.source.reduce(work, operator.add))


def _chunk_errors(
    summary: DataSummary, priors: Floats, state: Swept, chunk: LabelledRows, _: int
) -> Floats:
    s, data = summary.scatter, chunk.with_classes(summary.classes)
    present, table, least = s.present, data.table, least_share(s.resolution.max())
    kernel = cpu_kernel("leave_out", table.n, table.p)
    origin = s.origin()
    centres = s.means_from(origin)[present]
    added, axes = (matrix / state.sds[:, None] for matrix in _directions(state))
    to_residuals = ScoreFunction(origin, True, added[None], np.zeros(state.p))
    to_distances = ScoreFunction(origin, True, axes[None], np.zeros(state.k), centres @ axes)
    apart, centroids = state.distances_apart(), centres @ added
    signs = np.where(state.inside, -1.0, 1.0)
    penalties = -2 * log_priors(priors[present])

    def block(rows: slice) -> Floats:
        """The weight of the misclassified rows, for each toggled column."""
        X = to_host(table.read(rows, table.dtype)).astype(np.float64, copy=False)
        codes, weights = data.codes[rows].astype(np.intp), data.weights
        if weights is not None:
            weights = weights[rows].astype(np.float64)
            X, codes, weights = (values[weights > 0] for values in (X, codes, weights))
        constants = removal(s, codes, weights, not s.fractional, "df").constants(pooled=True)
        shares = (priors / np.where(present, s.weights, 1))[codes]
        shares = shares if weights is None else shares * weights
        D2, Z = (score_rows(f, Table(X), Output.SCORES) for f in (to_distances, to_residuals))
        codes = (np.cumsum(present) - 1)[codes]
        wrong = np.zeros(state.p + 8)  # the kernel writes whole registers
        if kernel:
            count = kernel.count_misses(D2.dtype)
            count(D2, Z, codes, shares, constants, apart, centroids, signs, penalties, least, wrong)
            return wrong[: state.p]
        for j, (sign, z, means) in enumerate(zip(signs, Z.T, centroids.T, strict=True)):
            changed = D2 + sign * (z[:, None] - means) ** 2
            gaps = apart + sign * (means[:, None] - means) ** 2
            left_out = downdate(changed, codes, constants, gaps[codes], 0, least)
            wrong[j] = shares @ (from_scores(-left_out - penalties, Output.LABEL) != codes)
        return wrong[: state.p]

    with engine_of_whole_table(table.n, table.p, origin):
        return np.asarray(sum(in_order(block, table.blocks(width=0 if kernel else 8 * state.k))))


@numerical
def _directions(state: Swept) -> tuple[Floats, Floats]:
    """What each column adds, as a combination of variance 1, and a whitener for those selected."""
    p, inside = state.p, state.inside
    swept = state.within[:p, :p]
    combinations = np.where(inside[:, None], -swept, np.eye(p))
    usable = np.abs(state.w) > state.noise
    residuals = combinations * np.where(usable, np.abs(state.w) ** -0.5, 0)
    whitener = np.zeros((p, max(inside.sum(), 1)))
    if inside.any():
        whitener[inside] = np.linalg.cholesky(-swept[np.ix_(inside, inside)])
    return residuals, whitener
