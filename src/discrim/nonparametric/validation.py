"""Several nonparametric rules on one sample, tallied from one search."""

from collections.abc import Sequence

import numpy as np

from ..core.options import wants_kernels
from ..core.table import Table
from ..data.labelled import Labelled
from ..validation.tally import Judge, Tally, total
from .neighbours import Neighbourhoods
from .rule import DensityRule, map_sums, scores_of, vote_weights
from .sample import Floats


def _judge(rules: Sequence[DensityRule], n: int, with_loss: bool, keep_rows: bool) -> Judge:
    k = len(rules[0].priors)
    costs = Judge.stack([rule.costs for rule in rules], k)
    return Judge(costs, with_loss, keep_rows, wants_kernels(n * k * len(rules)))


def tally_held_out(
    rules: Sequence[DensityRule], test: Labelled, with_loss: bool, keep_rows: bool
) -> Tally:
    judge = _judge(rules, test.table.n, with_loss, keep_rows)

    def finish(rows: slice, logs: Floats) -> Tally:
        weights = None if test.weights is None else test.weights[rows]
        return judge(scores_of(rules, logs), test.codes[rows], weights)

    return total(map_sums(rules[0].estimate, [rule.setting for rule in rules], test.table, finish))


def tally_left_out(
    rules: Sequence[DensityRule], weights: Floats | None, with_loss: bool, keep_rows: bool
) -> Tally:
    """Each of the sample's rows, by the others. The metric, the radius and the priors are held.

    A row's class is then one smaller, so each of its votes weighs a little more. That would settle
    every tied vote in favour of the truth, so in a tie the decision ignores it.
    """
    estimate = rules[0].estimate
    sample, k = estimate.sample, len(rules[0].priors)
    judge = _judge(rules, len(sample.codes), with_loss, keep_rows)
    left = 1 - sample.going() / sample.sizes[sample.codes]
    gain = np.where(left > 1e-12, -np.log(np.maximum(left, 1e-12)), -np.inf)
    counting = np.array([estimate.counts_votes(rule.setting) for rule in rules])
    # Whole votes of one weight are either tied or too far apart for the gain to matter.
    plain = isinstance(estimate, Neighbourhoods) and weights is None and judge.costs is None
    plain = plain and not any(vote_weights(rule).any() for rule in rules)

    def finish(rows: slice, logs: Floats) -> Tally:
        codes, counts = sample.codes[rows], None if weights is None else weights[rows]
        gains = np.where(codes[:, None] == np.arange(k), gain[rows, None], 0.0)
        if not counting.any():
            return judge(scores_of(rules, logs, gains), codes, counts)
        merits = logs if plain else scores_of(rules, logs, np.minimum(gains, 0))
        scores = scores_of(rules, logs, gains) if with_loss or keep_rows or not plain else merits
        if not plain:
            own = merits[np.arange(len(codes)), :, codes, None]
            tied = ((merits == own).sum(axis=2) > 1) & counting
            merits = np.where(tied[:, :, None], merits, scores)
        decided = judge._replace(with_loss=False)(merits, codes, counts)
        if not (with_loss or keep_rows):
            return decided
        tally = judge(scores, codes, counts)
        return tally._replace(confusion=decided.confusion, labels=decided.labels)

    settings = [rule.setting for rule in rules]
    return total(map_sums(estimate, settings, Table(sample.rows), finish, own=True))
