"""Several nonparametric rules on one sample, tallied from one search."""

from collections.abc import Sequence

import numpy as np

from ...data.labelled import LabelledRows
from ...nonparametric.rule import DensityRule, map_sums, scores_of
from ...rows.table import Table
from ...runtime.arrays import Floats
from ...runtime.options import wants_kernels
from ..tally import DecisionCounter, Tally, total


def _judge(
    rules: Sequence[DensityRule], n: int, with_loss: bool, keep_rows: bool
) -> DecisionCounter:
    k = len(rules[0].priors)
    costs = DecisionCounter.stack([rule.costs for rule in rules], k)
    return DecisionCounter(costs, with_loss, keep_rows, wants_kernels(n * k * len(rules)))


def tally_held_out(
    rules: Sequence[DensityRule], test: LabelledRows, with_loss: bool, keep_rows: bool
) -> Tally:
    counter = _judge(rules, test.table.n, with_loss, keep_rows)

    def finish(rows: slice, logs: Floats) -> Tally:
        weights = None if test.weights is None else test.weights[rows]
        return counter(scores_of(rules, logs), test.codes[rows], weights)

    return total(map_sums(rules[0].estimate, [rule.setting for rule in rules], test.table, finish))


def tally_left_out(
    rules: Sequence[DensityRule], weights: Floats | None, with_loss: bool, keep_rows: bool
) -> Tally:
    """Each of the sample's rows, by the others. The metric, the radius and the priors are held.

    A refit would give each vote of the row's class more weight, as that class is one smaller. Among
    rows with equal votes, that alone tells the truth, and on noise it fakes an AUC of 0.6. So rules
    that count votes hold their weight too.
    """
    estimate = rules[0].estimate
    sample = estimate.sample
    counter = _judge(rules, len(sample.codes), with_loss, keep_rows)
    left = 1 - sample.removed_weights() / sample.sizes[sample.codes]
    alone, smooth = left < 1e-12, np.array([not estimate.counts_votes(r.setting) for r in rules])

    def finish(rows: slice, logs: Floats) -> Tally:
        codes, each = sample.codes[rows], np.arange(len(logs))
        if smooth.any():
            logs[each, :, codes] -= np.outer(np.log(np.where(alone[rows], 1, left[rows])), smooth)
        emptied = np.where(alone[rows], codes, -1)
        return counter(
            scores_of(rules, logs, emptied), codes, None if weights is None else weights[rows]
        )

    settings = [rule.setting for rule in rules]
    return total(map_sums(estimate, settings, Table(sample.rows), finish, own=True))
