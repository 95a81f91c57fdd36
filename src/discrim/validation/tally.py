"""Scores to decisions, and decisions to the counts that every measure is made of."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.labelled import RowLabels
from ..normal.decision import DecisionRule, PriorsAndCosts
from ..rows.score_function import Output, from_scores
from ..runtime.arrays import Array, Floats, Indices, numerical, to_device, to_host
from ..runtime.kernels import cpu_kernel

_MOST_CLASSES_COUNTED = 256  # with more, a block's confusion matrix is larger than its scores


class Tally(NamedTuple):
    """How some rules did on some rows. Per-row results, if kept, are the first rule's."""

    confusion: Floats  # rules x true x assigned, and a last column for no answer
    loss: Floats  # -Σ w ln P(true class), for each rule
    labels: Indices | None = None
    posterior: NDArray[Any] | None = None


class Decisions(NamedTuple):
    """A tally that lists each row's decision, as a confusion matrix of many classes is larger."""

    n_classes: int
    codes: NDArray[Any]
    assigned: Indices  # rows x rules; -1 for no answer
    weights: NDArray[Any]
    loss: Floats
    labels: Indices | None = None
    posterior: NDArray[Any] | None = None

    @property
    def confusion(self) -> Floats:
        return self.add_to(None)

    def add_to(self, confusion: Floats | None) -> Floats:
        """Count the decisions in these matrices, in place. With None, new ones are made."""
        rules, k = self.assigned.shape[1], self.n_classes
        if confusion is None:
            confusion = np.zeros((rules, k, k + 1))
        cells = np.arange(rules), self.codes[:, None], self.assigned
        np.add.at(confusion, cells, self.weights[:, None])
        return confusion


Subtotal = Tally | Decisions


def add_tallies(parts: Iterable[Subtotal]) -> Tally:
    """Add up the counts as they come, and join the per-row results."""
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


def subtotal(parts: Iterable[Subtotal]) -> Subtotal:
    """The sum of one chunk's blocks, to be added to others'. Lists of decisions stay lists."""
    parts = iter(parts)
    if isinstance(first := next(parts), Tally):
        return add_tallies(itertools.chain([first], parts))
    lists = [first, *parts]
    if not all(isinstance(part, Decisions) for part in lists):
        return add_tallies(lists)
    _, codes, assigned, weights, losses, labels, posteriors = zip(*lists, strict=True)
    rows = join(codes), join(assigned), join(weights)
    loss = np.sum(losses, axis=0)
    return Decisions(first.n_classes, *rows, loss, join(labels), join(posteriors))


def join(parts: Sequence[Any]) -> Any:
    """Arrays end to end, with no copy of a single one. None if there is nothing to join."""
    if not parts or parts[0] is None:
        return None
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def cross_table(codes: Array, labels: Array, weights: Array | None, k: int) -> Floats:
    """True x assigned weights; label -1, no answer, falls in an extra last column."""
    cells = codes.astype(np.intp) * (k + 1) + labels % (k + 1)
    return np.bincount(cells, weights, k * (k + 1)).reshape(k, k + 1).astype(np.float64)


def log_loss_sum(log_posterior: Array, codes: Array, weights: Array | None) -> float:
    own = np.nan_to_num(log_posterior[np.arange(len(codes)), codes], nan=-np.inf, neginf=-np.inf)
    return float(-own.sum() if weights is None else -own[weights > 0] @ weights[weights > 0])


def only_rows[T: (Tally, Decisions, Subtotal)](tally: T, places: Indices) -> T:
    """With the results of just these rows. The others had weight 0, so the counts stay."""
    if tally.labels is None or tally.posterior is None or len(places) == len(tally.labels):
        return tally
    return tally._replace(labels=tally.labels[places], posterior=tally.posterior.take(places, 0))


def side_by_side(
    parts: dict[tuple[int, ...], Tally], labels: RowLabels, count: int, k: int, keep_rows: bool
) -> Tally:
    """The tallies of some of `count` rules on the same rows, as one. The others give no answers."""
    first = next((tally for rules, tally in parts.items() if rules[0] == 0), None)
    if first is None or len(first.loss) < count:
        nothing = np.full(len(labels.codes), -1)
        confusion = np.tile(cross_table(labels.codes, nothing, labels.weights, k), (count, 1, 1))
        loss = np.full(count, np.inf if confusion.any() else 0.0)
        for rules, tally in parts.items():
            confusion[list(rules)], loss[list(rules)] = tally.confusion, tally.loss
        first = first or Tally(confusion, loss, nothing, np.full((len(nothing), k), np.nan))
        first = first._replace(confusion=confusion, loss=loss)
    return first if keep_rows else Tally(first.confusion, first.loss)


class DecisionCounter(NamedTuple):
    """Turns scores into a tally. It knows the costs, and which results are wanted."""

    costs: Floats | None  # rules x true x assigned
    with_loss: bool
    keep_rows: bool

    @classmethod
    def of(
        cls, rules: Sequence[DecisionRule | PriorsAndCosts], with_loss: bool, keep_rows: bool
    ) -> "DecisionCounter":
        if all(rule.costs is None for rule in rules):
            return cls(None, with_loss, keep_rows)
        plain = 1 - np.eye(rules[0].priors.shape[0])
        costs = [plain if rule.costs is None else to_host(rule.costs) for rule in rules]
        return cls(np.array(costs, np.float64), with_loss, keep_rows)

    def __call__(self, scores: Array, codes: Array, weights: Array | None) -> Tally:
        """Tally rows x rules x classes scores, which may be overwritten."""
        _, rules, k = scores.shape
        confusion = np.zeros((rules, k, k + 1))
        assigned, loss, posterior = self._decide(scores, RowLabels(codes, weights), confusion)
        tally = Tally(confusion, loss, assigned[:, 0], posterior)
        return tally if self.keep_rows else Tally(confusion, loss)

    def of_block(self, scores: Array, true: RowLabels) -> Subtotal:
        """The same for one block of many, in the smaller form. `add_tallies` takes both forms."""
        n, _, k = scores.shape
        if k <= _MOST_CLASSES_COUNTED:
            return self(scores, *true)
        assigned, loss, posterior = self._decide(scores, true, np.empty((0, 0, 0)))
        weights = np.ones(n) if true.weights is None else true.weights
        by_row = (assigned[:, 0], posterior) if self.keep_rows else ()
        return Decisions(k, true.codes, assigned, weights, loss, *by_row)

    @numerical
    def _decide(self, scores: Array, true: RowLabels, confusion: Floats) -> tuple[Array, ...]:
        """Each rule's labels and loss, and the first's posteriors. It also fills `confusion`."""
        (n, count, k), (codes, weights) = scores.shape, true
        labels, losses = np.empty((n, count), np.intp), np.zeros(count)
        if kernel := cpu_kernel("tally", n, count, k, like=scores):
            scores, codes = np.ascontiguousarray(scores), np.ascontiguousarray(codes, np.intp)
            weights = np.ascontiguousarray([] if weights is None else weights, np.float64)
            costs = np.empty((0, 0, 0)) if self.costs is None else self.costs
            with_posteriors = self.with_loss or self.keep_rows
            tally = kernel.tally(scores.dtype)
            tally(scores, codes, weights, costs, with_posteriors, labels, confusion, losses)
            return labels, losses, scores[:, 0]
        for rule in reversed(range(count)):
            own_costs = None if self.costs is None else to_device(self.costs[rule], scores)
            labels[:, rule] = to_host(from_scores(scores[:, rule, :], Output.LABEL, own_costs))
            logs = to_host(from_scores(scores[:, rule, :], Output.LOG_POSTERIOR))
            losses[rule] = log_loss_sum(logs, codes, weights)
            if len(confusion):
                confusion[rule] = cross_table(codes, labels[:, rule], weights, k)
        return labels, losses, np.exp(logs)
