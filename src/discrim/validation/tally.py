"""Scores to decisions, and decisions to the counts that every measure is made of."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..rows.score_function import Output, from_scores
from ..runtime.arrays import Array, numerical, to_device, to_host

_MOST_CLASSES_IN_A_TABLE = 256  # beyond this, a block's table is larger than its scores


class Tally(NamedTuple):
    """How some rules did on some rows. Per-row results, if kept, are the first rule's."""

    confusion: NDArray[np.float64]  # rules x true x assigned, and a last column for no answer
    loss: NDArray[np.float64]  # -Σ w ln P(true class), for each rule
    labels: NDArray[np.intp] | None = None
    posterior: NDArray[Any] | None = None


class Decisions(NamedTuple):
    """A tally that lists each row's decision, because a table of many classes is much larger."""

    n_classes: int
    codes: NDArray[Any]
    assigned: NDArray[np.intp]  # rows x rules; -1 for no answer
    weights: NDArray[Any]
    loss: NDArray[np.float64]
    labels: NDArray[np.intp] | None = None
    posterior: NDArray[Any] | None = None

    @property
    def confusion(self) -> NDArray[np.float64]:
        return self.add_to(None)

    def add_to(self, confusion: NDArray[np.float64] | None) -> NDArray[np.float64]:
        """Count the decisions in these tables, in place; or else in new ones."""
        rules, k = self.assigned.shape[1], self.n_classes
        if confusion is None:
            confusion = np.zeros((rules, k, k + 1))
        cells = np.arange(rules), self.codes[:, None], self.assigned
        np.add.at(confusion, cells, self.weights[:, None])
        return confusion


def total(parts: Iterable[Tally | Decisions]) -> Tally:
    """Add up the counts as they come, in one table, and join the per-row results."""
    confusion: Any = None
    loss: Any = 0
    labels, posteriors = [], []
    for part in parts:
        if isinstance(part, Decisions):
            confusion = part.add_to(confusion)
        elif confusion is None:
            confusion = part.confusion.astype(np.float64)
        else:
            confusion += part.confusion
        loss = loss + part.loss
        if part.labels is not None:
            labels.append(part.labels)
        if part.posterior is not None:
            posteriors.append(part.posterior)
    return Tally(confusion, loss, join(labels), join(posteriors))


def subtotal(parts: Iterable[Tally | Decisions]) -> Tally | Decisions:
    """The sum of one chunk's blocks, to be added to others'. Lists of decisions stay lists."""
    parts = iter(parts)
    first = next(parts)
    if isinstance(first, Tally):
        return total(itertools.chain([first], parts))
    _, codes, assigned, weights, losses, labels, posteriors = zip(first, *parts, strict=True)
    rows = join(codes), join(assigned), join(weights)
    loss = np.sum(losses, axis=0)
    return Decisions(first.n_classes, *rows, loss, join(labels), join(posteriors))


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


class DecisionCounter(NamedTuple):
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
        return np.array([1 - np.eye(k) if m is None else to_host(m) for m in costs], np.float64)

    def __call__(self, scores: Array, codes: Array, weights: Array | None) -> Tally:
        """Tally rows x rules x classes scores, which may be overwritten."""
        _, rules, k = scores.shape
        tables = np.zeros((rules, k, k + 1))
        assigned, loss, posterior = self._decide(scores, codes, weights, tables)
        if not self.keep_rows:
            return Tally(tables, loss)
        return Tally(tables, loss, assigned[:, 0], posterior)

    def of_block(self, scores: Array, codes: Array, weights: Array | None) -> Tally | Decisions:
        """The same for one block of many, in the smaller form. `total` adds up both forms."""
        n, _, k = scores.shape
        if k <= _MOST_CLASSES_IN_A_TABLE:
            return self(scores, codes, weights)
        assigned, loss, posterior = self._decide(scores, codes, weights, np.empty((0, 0, 0)))
        decisions = Decisions(k, codes, assigned, np.ones(n) if weights is None else weights, loss)
        if not self.keep_rows:
            return decisions
        return decisions._replace(labels=assigned[:, 0], posterior=posterior)

    def _decide(
        self, scores: Array, codes: Array, weights: Array | None, tables: NDArray[np.float64]
    ) -> tuple[Array, Array, Array]:
        """Each rule's labels and loss, and the first rule's posteriors. Fills any `tables`."""
        fused = self.use_kernel and isinstance(scores, np.ndarray)
        return (self._with_kernel if fused else self._portably)(scores, codes, weights, tables)

    @numerical
    def _portably(
        self, scores: Array, codes: Array, weights: Array | None, tables: NDArray[np.float64]
    ) -> tuple[Array, Array, Array]:
        n, count, k = scores.shape
        labels, losses = np.empty((n, count), np.intp), np.zeros(count)
        for rule in reversed(range(count)):
            costs = None if self.costs is None else to_device(self.costs[rule], scores)
            labels[:, rule] = to_host(from_scores(scores[:, rule, :], Output.LABEL, costs))
            logs = to_host(from_scores(scores[:, rule, :], Output.LOG_POSTERIOR))
            losses[rule] = log_loss_sum(logs, codes, weights)
            if len(tables):
                tables[rule] = cross_table(codes, labels[:, rule], weights, k)
        return labels, losses, np.exp(logs)

    def _with_kernel(
        self, scores: Array, codes: Array, weights: Array | None, tables: NDArray[np.float64]
    ) -> tuple[Array, Array, Array]:
        from discrim_kernels.cpu.judge import judge

        n, count, _ = scores.shape
        scores, labels = np.ascontiguousarray(scores), np.empty((n, count), np.intp)
        losses = np.zeros(count)
        judge(scores.dtype)(
            scores,
            np.ascontiguousarray(codes, np.intp),
            np.ascontiguousarray([] if weights is None else weights, np.float64),
            np.empty((0, 0, 0)) if self.costs is None else self.costs,
            self.with_loss or self.keep_rows,
            *(labels, tables, losses),
        )
        return labels, losses, scores[:, 0]
