"""The linear rule's leave-one-out error after toggling each variable, in one pass over the rows."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
from .criteria import signs
from .swept import Swept


class ValidatedError:
    """A row whose fold would be singular counts as an error."""

    def __init__(self, source: Source, found: DataSummary, priors: Floats) -> None:
        self.source, self.priors = source, priors
        self.found = found._replace(scatter=found.scatter.to_host())

    def at_first(self) -> float:
        return float(1 - self.priors.max())

    def __call__(self, state: Swept) -> Floats:
        return state.by_single_moves(self._for_each_column)

    def _for_each_column(self, state: Swept) -> Floats:
        work = functools.partial(_error_in, self.found, self.priors, state)
        return self.source.reduce(work, operator.add)


def _error_in(
    found: DataSummary, priors: Floats, state: Swept, chunk: LabelledRows, _: int
) -> Floats:
    s, data = found.scatter, chunk.among(found.classes)
    present, table, least = s.present, data.table, least_share(s.resolution.max())
    kernel = cpu_kernel("leave_out", table.n, table.p)
    origin = s.origin()
    centres = s.means_from(origin)[present]
    residuals, whitener = (matrix / state.sds[:, None] for matrix in _directions(state))
    to_residuals = ScoreFunction(origin, True, residuals[None], np.zeros(state.p))
    to_distances = ScoreFunction(
        origin, True, whitener[None], np.zeros(state.k), centres @ whitener
    )
    rule = state.distances_apart(), centres @ residuals, signs(state)
    penalties = -2 * log_priors(priors[present])
    count: Callable[..., Floats] = (
        functools.partial(_misses_with_kernel, kernel) if kernel else _misses
    )

    def misses(rows: slice) -> Floats:
        X = to_host(table.read(rows, table.dtype)).astype(np.float64, copy=False)
        codes, weights = data.codes[rows].astype(np.intp), data.weights
        if weights is not None:
            weights = weights[rows].astype(np.float64)
            X, codes, weights = (values[weights > 0] for values in (X, codes, weights))
        constants = removal(s, codes, weights, not s.fractional, "df").constants(pooled=True)
        shares = (priors / np.where(present, s.weights, 1))[codes]
        shares = shares if weights is None else shares * weights
        scored = (score_rows(f, Table(X), Output.SCORES) for f in (to_distances, to_residuals))
        codes = (np.cumsum(present) - 1)[codes]
        return count(*scored, codes, shares, constants, *rule, penalties, least)

    with engine_of_whole_table(table.n, table.p, origin):
        width = 0 if kernel else 8 * state.k
        return np.asarray(sum(in_order(misses, table.blocks(width=width))))


@numerical
def _directions(state: Swept) -> tuple[Floats, Floats]:
    """What each variable adds, as a combination of unit variance; and a whitener for those in."""
    p, inside = state.p, state.inside
    swept = state.within[:p, :p]
    combinations = np.diag(1.0 * ~inside) - swept * inside[:, None]
    usable = np.abs(state.w) > state.noise
    residuals = combinations * np.where(usable, np.abs(state.w) ** -0.5, 0)
    whitener = np.zeros((p, max(inside.sum(), 1)))
    if inside.any():
        whitener[inside] = np.linalg.cholesky(-swept[np.ix_(inside, inside)])
    return residuals, whitener


def _misses(
    distances: Floats,
    residuals: Floats,
    codes: NDArray[np.intp],
    weights: Floats,
    constants: Floats,
    apart: Floats,
    centroids: Floats,
    signs: Floats,
    penalties: Floats,
    least: float,
) -> Floats:
    """The weight of the rows missed, for each variable toggled: the kernel's definition."""
    misses = np.zeros(len(signs))
    for j, (sign, z, means) in enumerate(zip(signs, residuals.T, centroids.T, strict=True)):
        changed = distances + sign * (z[:, None] - means) ** 2
        gaps = apart + sign * (means[:, None] - means) ** 2
        left_out = downdate(changed, codes, constants, gaps[codes], 0, least)
        misses[j] = weights @ (from_scores(-left_out - penalties, Output.LABEL) != codes)
    return misses


def _misses_with_kernel(kernel: Any, distances: Floats, residuals: Floats, *rest: Any) -> Floats:
    changes = residuals.shape[1]
    misses = np.zeros(changes + 8)
    kernel.count_misses(distances.dtype)(distances, residuals, *rest, misses)
    return misses[:changes]
