"""The linear rule's leave-one-out error after toggling each variable, in one pass over the rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.backend import numerical, to_numpy
from ..core.decision import log_priors
from ..core.form import Form, Output, from_scores
from ..core.options import options, wants_kernels
from ..core.parallel import in_order
from ..core.scatter import Scatter
from ..core.scoring import evaluate
from ..core.table import Table
from ..data.labelled import Labelled
from ..validation.closed_form import downdate, least_share, removal
from ..validation.leave_one_out import are_whole
from .criteria import signs
from .swept import Floats, Swept


class ValidatedError:
    """A row whose fold would be singular counts as an error."""

    def __init__(self, data: Labelled, s: Scatter, priors: Floats) -> None:
        self.data, self.s, self.priors = data, s, priors
        self.one_copy = are_whole(data.weights)
        self.fused = wants_kernels(data.table.n * data.table.p)
        self.least = least_share(s.resolution.max())

    def at_first(self) -> float:
        return float(1 - self.priors.max())

    def __call__(self, state: Swept) -> Floats:
        s, present, table = self.s, self.s.present, self.data.table
        origin = s.origin()
        centres = s.means_from(origin)[present]
        residuals, whitener = (matrix / state.sds[:, None] for matrix in _directions(state))
        to_residuals = Form(origin, True, residuals[None], np.zeros(state.p))
        to_distances = Form(origin, True, whitener[None], np.zeros(state.k), centres @ whitener)
        rule = state.distances_apart(), centres @ residuals, signs(state)
        penalties = -2 * log_priors(self.priors[present])
        count: Callable[..., Floats] = _misses_with_kernel if self.fused else _misses

        def misses(rows: slice) -> Floats:
            X = to_numpy(table.read(rows, table.dtype)).astype(np.float64, copy=False)
            codes, weights = self.data.codes[rows].astype(np.intp), self.data.weights
            if weights is not None:
                weights = weights[rows].astype(np.float64)
                X, codes, weights = (values[weights > 0] for values in (X, codes, weights))
            constants = removal(s, codes, weights, self.one_copy, "df").constants(separate=False)
            shares = (self.priors / np.where(present, s.weights, 1))[codes]
            shares = shares if weights is None else shares * weights
            scored = (evaluate(f, Table(X), Output.SCORES) for f in (to_distances, to_residuals))
            codes = (np.cumsum(present) - 1)[codes]
            return count(*scored, codes, shares, constants, *rule, penalties, self.least)

        with options(engine="kernels" if self.fused else None):
            width = 0 if self.fused else 8 * state.k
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
        left_out = downdate(changed, codes, constants, gaps, 0, least)
        misses[j] = weights @ (from_scores(-left_out - penalties, Output.LABEL) != codes)
    return misses


def _misses_with_kernel(distances: Floats, residuals: Floats, *rest: Any) -> Floats:
    from discrim_kernels.cpu.leave_out import count_misses

    changes = residuals.shape[1]
    misses = np.zeros(changes + 8)
    count_misses(distances.dtype)(distances, residuals, *rest, misses)
    return misses[:changes]
