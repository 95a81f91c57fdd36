"""The Bayes rule on estimated densities: P(k | x) ∝ π_k f_k(x)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..normal.decision import DecisionRule, log_priors
from ..rows.score_function import Output, from_scores
from ..rows.scoring import Postprocess
from ..rows.table import Table, as_table
from ..runtime.arrays import Array, Floats, Indices, numerical, to_device, to_host
from ..runtime.dtypes import widest_float, widest_integer
from ..runtime.errors import DiscrimError, Status, first
from ..runtime.options import thread_count
from ..runtime.parallel import even_ranges, in_order
from ..runtime.terminal import progress
from ..runtime.tracing import detach, is_traced
from .densities import Densities
from .neighbours import Neighbourhoods

DensityEstimate = Neighbourhoods | Densities


@dataclass(frozen=True, eq=False)
class DensityRule(DecisionRule):
    """A tie goes to the first class. A row with no neighbour gets the priors as its posteriors."""

    estimate: DensityEstimate
    setting: Any  # a number of neighbours, or a `Window`

    def apply(self, X: Any, output: Output, then: Postprocess = None) -> Array:
        table = as_table(X)
        in_float32 = table.dtype == table.xp.float32 and output is not Output.LABEL

        def finish(logs: Floats) -> Array:
            scores = scores_of([self], logs)[:, 0]
            if in_float32:
                scores = (scores - scores.max(axis=1, keepdims=True)).astype(np.float32)
            return from_scores(scores, output, self.costs)

        result = self._each_row(table, finish)
        return then(result) if then else result

    def log_density(self, X: Any) -> Array:
        sizes = self.estimate.sample.sizes
        return self._each_row(as_table(X), lambda logs: logs[:, 0] - np.log(sizes))

    @numerical
    def left_out_scores(self, rows: Indices) -> Floats:
        """Log posteriors up to a constant, for some training rows, each without its own vote."""
        X = self.estimate.sample.rows[rows].astype(float)
        log_sums = self.estimate.log_sum_function(X[:0], len(rows), [self.setting])
        return scores_of([self], log_sums(X, rows))[:, 0]

    @numerical
    def _each_row(self, table: Table, finish: Callable[[Floats], Array]) -> Array:
        if is_traced(table.data):
            raise TypeError("Neighbour and kernel rules cannot run under jit.")
        parts = map_sums(self.estimate, [self.setting], table, lambda _, logs: finish(logs))
        result = np.concatenate(list(parts))
        dtype = table.dtype if result.dtype.kind == "f" else widest_integer(table.like)
        return to_device(result, table.like, dtype)


def map_sums[T](
    estimate: DensityEstimate,
    settings: Sequence[Any],
    table: Table,
    finish: Callable[[slice, Floats], T],
    own: bool = False,
) -> Iterable[T]:
    """`finish(rows, logs)` for blocks of rows. The logs of an incomplete row are NaN."""
    xp, wide = table.xp, widest_float(table.like)
    like = xp.astype(detach(table.read(slice(0, 0), table.dtype)), wide)
    log_sums = estimate.log_sum_function(like, table.n, settings)
    metric, limit = estimate.sample.metric, float(xp.finfo(wide).max) ** 0.5 / 4
    centre = to_device(metric.origin, like)
    reach = to_device(np.abs(metric.axes).sum(axis=2).max(axis=0), like)  # bounds a row's length

    @numerical
    def block(rows: slice) -> T:
        if not table.n:
            return finish(rows, np.empty((0, len(settings), estimate.sample.n_classes)))
        X = detach(table.read(rows, wide))
        finite = xp.all(xp.isfinite(X), axis=1)
        if not xp.all(finite):
            if table.missing == "raise" or (xp is np and np.isinf(X).any()):
                table.refuse_bad_cell(table.complete_rows() if table.missing == "drop" else None)
            X = xp.where(finite[:, None], X, centre)
        if xp.any(too_far := ~(xp.sum(xp.abs(X - centre) * reach, axis=1) < limit)):
            place = table.row_name(rows.start + first(too_far))
            message = f"The distances overflow: {place} is out of range."
            raise DiscrimError(message, Status.OUT_OF_RANGE)
        logs = log_sums(X, np.arange(rows.start, rows.stop) if own else None)
        logs[~to_host(finite)] = np.nan
        return finish(rows, logs)

    pairs = table.n * len(estimate.sample.codes)
    count = max(table.n * estimate.width(settings) / 2**17, min(pairs / 2**22, 2 * thread_count()))
    pieces = even_ranges(table.n, count if xp is np else count / 64)
    results = in_order(block, pieces) if xp is np else map(block, pieces)
    return progress(results, "neighbours", len(pieces))


def _vote_weights(rule: DensityRule) -> Floats:
    """ln(π_k / n_k) minus its maximum, rounded so that rounding errors never break a tied vote."""
    logs = log_priors(rule.priors) - np.log(np.maximum(rule.estimate.sample.sizes, 1e-300))
    return np.asarray(np.round(logs - logs.max(), 12))


def scores_of(rules: Sequence[DensityRule], logs: Floats, emptied: Indices | None = None) -> Floats:
    """Rows x rules x classes log posteriors, up to a constant in each row.

    `emptied` gives for each row the class that has no training rows without that row, or -1.
    """
    scores = logs + np.array([_vote_weights(rule) for rule in rules])
    if not all(isinstance(r.estimate, Neighbourhoods) and r.priors.all() for r in rules):
        rows, which = np.nonzero(np.isneginf(scores).all(axis=2))
        scores[rows, which] = np.array([log_priors(rule.priors) for rule in rules])[which]
    if emptied is not None:
        scores[emptied >= 0, :, emptied[emptied >= 0]] = -np.inf
    return np.asarray(scores)
