"""Scores to decisions, and decisions to the counts that every measure is made of."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.backend import Array, convert, numerical, to_numpy
from ..core.form import Output, from_scores


class Tally(NamedTuple):
    """How some rules did on some rows. Per-row results, if kept, are the first rule's."""

    confusion: NDArray[np.float64]  # rules x true x assigned, and a last column for no answer
    loss: NDArray[np.float64]  # -Σ w ln P(true class), for each rule
    labels: NDArray[np.intp] | None = None
    posterior: NDArray[Any] | None = None


def total(tallies: Iterable[Tally]) -> Tally:
    """Add up the counts as they come, and join the per-row results."""
    confusion: Any = 0
    loss: Any = 0
    labels, posteriors = [], []
    for tally in tallies:
        confusion, loss = confusion + tally.confusion, loss + tally.loss
        labels += [] if tally.labels is None else [tally.labels]
        posteriors += [] if tally.posterior is None else [tally.posterior]
    return Tally(confusion, loss, join(labels), join(posteriors))


def join(parts: Sequence[Any]) -> Any:
    """Arrays end to end, with no copy of a single one. None if there is nothing to join."""
    if not parts or parts[0] is None:
        return None
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def cross_table(codes: Array, labels: Array, weights: Array | None, k: int) -> NDArray[np.float64]:
    """True x assigned weights; label -1, no answer, falls in an extra last column."""
    cells = codes.astype(np.intp) * (k + 1) + labels % (k + 1)
    return np.bincount(cells, weights, k * (k + 1)).reshape(k, k + 1).astype(np.float64)


def log_loss_sum(log_posterior: Array, codes: Array, weights: Array | None) -> float:
    own = np.nan_to_num(log_posterior[np.arange(len(codes)), codes], nan=-np.inf, neginf=-np.inf)
    return float(-own.sum() if weights is None else -own[weights > 0] @ weights[weights > 0])


def unanswered(rules: int, codes: Array, weights: Array | None, k: int) -> Tally:
    """The tally of rules that could not be fitted."""
    labels = np.full(len(codes), -1)
    tables = np.tile(cross_table(codes, labels, weights, k), (rules, 1, 1))
    loss = np.full(rules, np.inf if tables.any() else 0.0)
    return Tally(tables, loss, labels, np.full((len(codes), k), np.nan))


class Judge(NamedTuple):
    """What to make of scores: by which costs to decide, and how much to keep."""

    costs: NDArray[np.float64] | None  # rules x true x assigned
    with_loss: bool
    keep_rows: bool
    use_kernel: bool

    @staticmethod
    def stack(costs: Sequence[Array | None], k: int) -> NDArray[np.float64] | None:
        """The cost matrices of several rules, or None if none has one."""
        if all(matrix is None for matrix in costs):
            return None
        return np.array([1 - np.eye(k) if m is None else to_numpy(m) for m in costs], np.float64)

    def __call__(self, scores: Array, codes: Array, weights: Array | None) -> Tally:
        """Tally rows x rules x classes scores, which may be overwritten."""
        fused = self.use_kernel and isinstance(scores, np.ndarray)
        tally = (self._with_kernel if fused else self._portably)(scores, codes, weights)
        return tally if self.keep_rows else Tally(tally.confusion, tally.loss)

    @numerical
    def _portably(self, scores: Array, codes: Array, weights: Array | None) -> Tally:
        _, count, k = scores.shape
        tables, losses = np.zeros((count, k, k + 1)), np.zeros(count)
        for rule in reversed(range(count)):
            costs = None if self.costs is None else convert(self.costs[rule], scores)
            labels = to_numpy(from_scores(scores[:, rule, :], Output.LABEL, costs))
            logs = to_numpy(from_scores(scores[:, rule, :], Output.LOG_POSTERIOR))
            tables[rule] = cross_table(codes, labels, weights, k)
            losses[rule] = log_loss_sum(logs, codes, weights)
        return Tally(tables, losses, labels.astype(np.intp), np.exp(logs))

    def _with_kernel(self, scores: Array, codes: Array, weights: Array | None) -> Tally:
        from discrim_kernels.cpu.judge import judge

        n, count, k = scores.shape
        scores, labels = np.ascontiguousarray(scores), np.empty((n, count), np.intp)
        tables, losses = np.zeros((count, k, k + 1)), np.zeros(count)
        judge(scores.dtype)(
            scores,
            np.ascontiguousarray(codes, np.intp),
            np.ascontiguousarray([] if weights is None else weights, np.float64),
            np.empty((0, 0, 0)) if self.costs is None else self.costs,
            self.with_loss or self.keep_rows,
            *(labels, tables, losses),
        )
        return Tally(tables, losses, labels[:, 0], scores[:, 0])
