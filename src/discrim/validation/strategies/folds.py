"""Cross-validation from scatters: one pass for the folds, and merging for the training sets.

A training scatter is never the total less a fold: one outlier in the fold would cancel every digit.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...data.labelled import LabelledRows
from ...normal.decision import log_priors
from ...normal.rule_spec import RuleSpec
from ...normal.rules import Rule
from ...rows.scatter import scatters_by_part
from ...rows.sums import Scatter, merge
from ...runtime.arrays import to_host
from ...runtime.errors import DiscrimError, Names, Status, quietly
from ...runtime.options import options, wants_kernels
from ...runtime.parallel import in_order
from ..splits import Round, Rows
from ..tally import DecisionCounter, Decisions, Tally, subtotal, unanswered
from .candidates import Scorer, rules_for

_HELD_BYTES = 2**28  # for the scatters of a round's folds

Select = Callable[[Scatter], Sequence[int]]


class FoldScatters:
    """The scatters of one round: of all its rows, and of each training set."""

    def __init__(self, data: LabelledRows, round_: Round, pooled: bool) -> None:
        self.data, self.round, self.pooled = data, round_, pooled
        self.parts = round_.parts(data.table.n) if round_.train is None else [round_.train]
        size = 8 * data.table.p**2 * (1 if pooled else len(data.classes))
        # With too many to hold, each level of the halving below reads the rows again.
        self.held = None
        if size * len(self.parts) <= _HELD_BYTES:
            with options(engine=engine_for(data)):
                self.held = in_one_pass(data, self.parts, pooled)
                self.held = self.held or list(in_order(self._of_rows, self.parts))

    def _of_rows(self, rows: Rows) -> Scatter:
        try:
            return self.data.covering(rows)[0].scatter(self.pooled)
        except DiscrimError:  # say it again with the whole table's names and row numbers
            self.data.scatter(self.pooled)
            raise

    def _of_parts(self, start: int, stop: int, *others: Scatter) -> Scatter:
        if self.held is None:
            return merge([self._of_rows(np.concatenate(self.parts[start:stop])), *others])
        return merge([*self.held[start:stop], *others])

    def whole(self) -> Scatter:
        if self.round.train is None:
            return self._of_parts(0, len(self.parts))
        return self.data.scatter(self.pooled)

    def training(self) -> Iterator[Scatter]:
        last = len(self.parts) - 1
        spare = self._of_parts(last, last + 1)
        if self.round.train is not None:
            return iter([spare])
        return training_sets(self._of_parts, 0, last, spare)


def in_one_pass(data: LabelledRows, parts: Sequence[Rows], pooled: bool) -> list[Scatter] | None:
    """The parts' scatters, if they are mixed together and few enough to be reduced at once."""
    if not len(parts[0]) or parts[0][-1] - parts[0][0] < 3 * len(parts[0]):
        return None  # `covering` reads such rows in place
    return scatters_by_part(data.table, data.codes, len(data.classes), data.weights, parts, pooled)


def training_sets(
    merged: Callable[[int, int, Scatter], Scatter], start: int, stop: int, outside: Scatter
) -> Iterator[Scatter]:
    """For each fold from start to stop, everything else. `merged` adds some folds to a scatter."""
    if stop - start == 1:
        yield outside
        return
    middle = (start + stop) // 2
    yield from training_sets(merged, start, middle, merged(middle, stop, outside))
    yield from training_sets(merged, middle, stop, merged(start, middle, outside))


def engine_for(data: LabelledRows) -> Any:
    """Folds take the path that the whole table would, however small each is."""
    on_host = data.table.xp is np
    return "kernels" if on_host and wants_kernels(data.table.n * data.table.p) else None


class Fold(NamedTuple):
    """How one split came out."""

    rows: Rows
    tally: Tally | Decisions
    absent: Any  # which classes had no training rows
    errors: dict[int, DiscrimError]  # by candidate


class Fitted(NamedTuple):
    """The candidates of one training set."""

    absent: Any
    columns: Any  # those selected, or None for all
    rules: list[Rule]  # none if no column was selected, or no rule fits
    errors: dict[int, DiscrimError]


class FoldJudge(NamedTuple):
    """Fits candidates to a training scatter, and tallies them on the test rows."""

    names: Names
    specs: Sequence[RuleSpec]  # with priors and costs as arrays, held at their full-sample values
    select: Select | None
    with_loss: bool
    keep_rows: bool

    def round(self, scatters: FoldScatters) -> Iterator[Fold]:
        data, tests = scatters.data, scatters.round.tests
        splits = zip(map(self.fit, scatters.training()), tests, strict=True)
        if len(tests[0]) * data.table.p <= 2**17:
            return (self.test(data, *split) for split in splits)
        # Making rules is all Python, and would keep the lock from the threads that score.
        ready = iter(splits) if scatters.held is None else list(splits)
        return in_order(lambda split: self.test(data, *split), ready)

    def fit(self, s: Scatter) -> Fitted:
        names, absent = self.names, ~to_host(s.present)
        specs, columns = self.specs, None
        with quietly():
            if self.select is not None:
                try:
                    columns = np.sort(self.select(s))
                except DiscrimError as error:
                    if error.status == Status.BAD_PARAMETER:
                        raise
                    return Fitted(absent, None, [], dict.fromkeys(range(len(specs)), error))
                if not (count := len(columns)):
                    return Fitted(absent, columns, [], {})
                s, names = s.with_columns(columns), names.of_columns(columns)
                specs = [
                    r._replace(n_functions=r.n_functions and min(r.n_functions, count))
                    for r in specs
                ]
            return Fitted(absent, columns, *rules_for(specs, s, names))

    def test(self, data: LabelledRows, fitted: Fitted, rows: Rows) -> Fold:
        absent, columns, rules, errors = fitted
        if rules:
            with options(engine=engine_for(data)):
                return Fold(rows, self._tally(data, rules, rows, columns), absent, errors)
        test = data.subset(rows)
        if errors:
            tally = unanswered(len(errors), test.codes, test.weights, len(absent))
        else:
            tally = by_priors(self.specs, absent, test)
        return Fold(rows, tally if self.keep_rows else Tally(*tally[:2]), absent, errors)

    def _tally(
        self, data: LabelledRows, rules: Sequence[Rule], rows: Rows, columns: Any
    ) -> Tally | Decisions:
        test, places = (
            data.covering(rows) if columns is None else (data.subset(rows, columns), None)
        )
        costs = DecisionCounter.stack([spec.costs for spec in self.specs], len(data.classes))
        counter = DecisionCounter(
            costs, self.with_loss, self.keep_rows, engine_for(data) == "kernels"
        )
        table, score = test.table, Scorer(rules, test.table.dtype)

        def block(rows: slice) -> Tally | Decisions:
            scores = score(table.span(rows, table.dtype))
            return counter.of_block(
                scores, test.codes[rows], None if test.weights is None else test.weights[rows]
            )

        tally = subtotal(map(block, table.spans(len(rules) * len(test.classes))))
        if places is None or tally.labels is None or tally.posterior is None:
            return tally
        return tally._replace(
            labels=tally.labels[places], posterior=tally.posterior.take(places, 0)
        )


def by_priors(specs: Sequence[RuleSpec], absent: Any, test: LabelledRows) -> Tally:
    """Where no column was selected, the priors and costs decide."""
    counter = DecisionCounter(
        DecisionCounter.stack([spec.costs for spec in specs], len(absent)), True, True, False
    )
    scores = np.array([log_priors(spec.priors * ~absent) for spec in specs])
    return counter(np.tile(scores, (test.table.n, 1, 1)), test.codes, test.weights)
