"""The tally by the fused kernel, for scores on a CUDA device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data.labelled import RowLabels
from ..rows.cuda_reducing import codes_for_kernel, weights_for_kernel
from ..rows.cuda_scoring import Parts
from ..rows.probe import probe_rows
from ..runtime.arrays import Array, device, namespace, numerical, to_device, to_host
from ..runtime.cuda_kernels import CudaKernel, cuda_kernel, require_agreement, require_same_labels
from ..runtime.transfers import all_to_host, contiguous
from .tally import DecisionCounter, Subtotal, Tally, cross_table


class Counted(NamedTuple):
    """One rule's results, on the device."""

    counts: Array  # parts x true x (assigned, then no answer, then the loss)
    labels: Array | None
    posterior: Array


def tally_block(counter: DecisionCounter, scores: Array, true: RowLabels) -> Subtotal:
    """`counter.of_block`, by the kernel where it applies."""
    if cuda_kernel("tally", scores):
        moved, rules = labels_for_kernel(true, scores), range(scores.shape[1])
        each = [count_by_kernel(counter, rule, scores[:, rule, :], moved) for rule in rules]
        if found := [x for x in each if x]:  # the kernel takes all the rules or none
            return tallies_on_host(found, [0, scores.shape[0]])[0]
    return counter.of_block(scores, true)


def labels_for_kernel(true: RowLabels, like: Array) -> RowLabels:
    return RowLabels(codes_for_kernel(true.codes, like), weights_for_kernel(true.weights, like))


def count_by_kernel(
    counter: DecisionCounter, rule: int, scores: Array, true: RowLabels, parts: Parts | None = None
) -> Counted | None:
    """For one rule's rows x classes scores, which may be overwritten. It does not wait."""
    if not (kernel := cuda_kernel("tally", scores)) or not scores.shape[0]:
        return None
    shape = (len(parts.host_bounds) - 1, parts.longest) if parts else (1, scores.shape[0])
    plan = kernel.module.plan(scores, *shape)
    if plan is None or not kernel.passes(
        (plan.variant, scores.shape[1]), lambda: _probe(kernel, plan, scores)
    ):
        return None
    return _launch(kernel, plan, counter, rule, scores, true, parts)


def tallies_on_host(by_rule: Sequence[Counted], bounds: Sequence[int]) -> list[Tally]:
    """A tally for each part."""
    counts, first = np.stack(all_to_host([x.counts for x in by_rule]), axis=1), by_rule[0]
    tallies = [Tally(x[:, :, :-1].copy(), x[:, :, -1].sum(axis=1)) for x in counts]
    if first.labels is None:
        return tallies
    by_row = to_host(first.labels).astype(np.intp), to_host(first.posterior)
    labels, posteriors = (np.split(x, bounds[1:-1]) for x in by_row)
    each = zip(tallies, labels, posteriors, strict=True)
    return [tally._replace(labels=x, posterior=y) for tally, x, y in each]


def _launch(
    kernel: CudaKernel,
    plan: Any,
    counter: DecisionCounter,
    rule: int,
    scores: Array,
    true: RowLabels,
    parts: Parts | None,
) -> Counted:
    xp, (n, k), place = namespace(scores), scores.shape, device(scores)
    shape = len(parts.host_bounds) - 1 if parts else 1, plan.blocks, k, k + 2
    counts = xp.empty(shape, dtype=xp.float64, device=place)
    kept = counter.keep_rows and rule == 0
    labels = xp.empty(n, dtype=xp.int8, device=place) if kept else None
    costs = None if counter.costs is None else contiguous(to_device(counter.costs[rule], scores))
    bounds = parts.bounds if parts else None
    kernel.module.tally(kernel.queue, plan, scores, bounds, *true, costs, labels, counts)
    return Counted(xp.sum(counts, axis=1), labels, scores if kept else None)


@numerical
def _probe(kernel: CudaKernel, plan: Any, like: Array) -> None:
    """Two parts of two blocks each, with costs and weights and without them."""
    rng, k, n = np.random.default_rng(0), like.shape[1], 301
    for weights, costs in (None, None), (rng.random(n), rng.random((1, k, k))):
        host, scores = probe_rows(like, n)
        counter, true = DecisionCounter(costs, True, True), RowLabels(np.arange(n) % k, weights)
        rows = np.split(np.arange(n), [150])
        parts = Parts.of(rows, like)
        arguments = scores, labels_for_kernel(true, like), parts
        counted = _launch(kernel, plan._replace(blocks=2), counter, 0, *arguments)
        for found, part in zip(tallies_on_host([counted], parts.host_bounds), rows, strict=True):
            expected = counter(host[part, None], *true.take(part))
            labels, real = np.asarray(found.labels), to_host(like[:0]).dtype
            require_same_labels(labels, np.asarray(expected.labels))
            codes, own_weights = true.take(part)
            require_agreement(found.confusion[0], cross_table(codes, labels, own_weights, k), real)
            require_agreement(found.loss, expected.loss, real)
            require_agreement(found.posterior, expected.posterior, real)
