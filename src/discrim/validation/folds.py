"""Cross-validation from scatters: one pass for the folds, and merging for the training sets.

A training scatter is never the total less a fold: one outlier in the fold would cancel every digit.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.backend import to_numpy
from ..core.decision import log_priors
from ..core.estimation import Recipe
from ..core.options import options, thread_count, wants_kernels
from ..core.parallel import in_order
from ..core.rules import Rule
from ..core.scatter import Scatter, merge
from ..core.status import DiscrimError, Names, quietly
from ..data.labelled import Labelled
from .candidates import Scorer, rules_for
from .splits import Round, Rows, rows_outside
from .tally import Judge, Tally, total

_HELD_BYTES = 2**28  # for the scatters of a round's folds

Select = Callable[[Scatter], Sequence[int]]


class FoldScatters:
    """The scatters of one round: of all its rows, and of each training set."""

    def __init__(self, data: Labelled, round_: Round, pooled: bool) -> None:
        self.data, self.round, self.pooled = data, round_, pooled
        spare = rows_outside(round_.tests, data.table.n) if round_.train is None else round_.train
        self.parts = [*round_.tests, spare] if round_.train is None else [spare]
        size = 8 * data.table.p**2 * (1 if pooled else len(data.classes))
        # With too many to hold, each level of the halving below reads the rows again.
        self.held = None
        if size * len(self.parts) <= _HELD_BYTES:
            with options(engine=engine_for(data)):
                self.held = list(in_order(self._of_rows, self.parts))

    def _of_rows(self, rows: Rows) -> Scatter:
        return self.data.subset(rows).scatter(self.pooled)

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
        return self._halve(0, last, spare) if self.round.train is None else iter([spare])

    def _halve(self, start: int, stop: int, outside: Scatter) -> Iterator[Scatter]:
        """For each fold from start to stop, everything else."""
        if stop - start == 1:
            yield outside
            return
        middle = (start + stop) // 2
        yield from self._halve(start, middle, self._of_parts(middle, stop, outside))
        yield from self._halve(middle, stop, self._of_parts(start, middle, outside))


def engine_for(data: Labelled) -> Any:
    """Folds take the path that the whole table would, however small each is."""
    on_host = data.table.xp is np
    return "kernels" if on_host and wants_kernels(data.table.n * data.table.p) else None


class Fold(NamedTuple):
    """How one split came out."""

    rows: Rows
    tally: Tally
    absent: Any  # which classes had no training rows
    errors: dict[int, DiscrimError]  # by candidate


class FoldJudge(NamedTuple):
    """Fits candidates to a training scatter, and tallies them on the test rows."""

    data: Labelled
    recipes: Sequence[Recipe]  # with priors and costs as arrays, held at their full-sample values
    select: Select | None
    with_loss: bool
    keep_rows: bool

    def round(self, scatters: FoldScatters) -> Iterator[Fold]:
        pairs = zip(scatters.training(), scatters.round.tests, strict=True)
        while batch := list(itertools.islice(pairs, 8 * thread_count())):
            # Small folds are all Python, which threads would only slow down.
            run = in_order if len(batch[0][1]) * self.data.table.p > 2**17 else map
            yield from run(lambda pair: self.fold(*pair), batch)

    def fold(self, s: Scatter, rows: Rows) -> Fold:
        names, absent = self.data.names, ~to_numpy(s.present)
        with quietly(), options(engine=engine_for(self.data)):
            columns = None if self.select is None else np.sort(self.select(s))
            test = self.data.subset(rows, columns if columns is None or len(columns) else None)
            if columns is not None and not len(columns):
                tally = by_priors(self.recipes, absent, test)
                return Fold(rows, tally if self.keep_rows else Tally(*tally[:2]), absent, {})
            if columns is not None:
                every = names.columns or range(s.n_columns)
                s, names = (
                    s.with_columns(columns),
                    Names([every[j] for j in columns], names.classes),
                )
            found = rules_for(self.recipes, s, names)
            errors = {i: rule for i, rule in enumerate(found) if isinstance(rule, DiscrimError)}
            working = [rule for rule in found if isinstance(rule, Rule)]
            if not working:
                raise DiscrimError(f"In a training fold: {errors[0]}", errors[0].status)
            rules = [rule if isinstance(rule, Rule) else working[0] for rule in found]
            return Fold(rows, self._tally(rules, test), absent, errors)

    def _judge(self) -> Judge:
        costs = Judge.stack([recipe.costs for recipe in self.recipes], len(self.data.classes))
        return Judge(costs, self.with_loss, self.keep_rows, engine_for(self.data) == "kernels")

    def _tally(self, rules: Sequence[Rule], test: Labelled) -> Tally:
        table, judge = test.table, self._judge()
        score = Scorer(rules, table.dtype)

        def block(rows: slice) -> Tally:
            scores = score(table.span(rows, table.dtype))
            return judge(
                scores, test.codes[rows], None if test.weights is None else test.weights[rows]
            )

        return total(map(block, table.spans(len(rules) * len(test.classes))))


def by_priors(recipes: Sequence[Recipe], absent: Any, test: Labelled) -> Tally:
    """Where no column was selected, the priors and costs decide."""
    judge = Judge(Judge.stack([recipe.costs for recipe in recipes], len(absent)), True, True, False)
    scores = np.array([log_priors(recipe.priors * ~absent) for recipe in recipes])
    return judge(np.tile(scores, (test.table.n, 1, 1)), test.codes, test.weights)
