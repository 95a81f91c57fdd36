"""One pass over new rows, and their comparison with a model's training data."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

import numpy as np

from ..data.inputs import source_of
from ..data.labelled import LabelledRows
from ..data.labels import OneGroup
from ..data.raw import RawTable
from ..fitted.base import Fitted
from ..fitted.coder import CoderFit
from ..fitted.normal import NormalFit
from ..fitted.pipeline import NarrowedModel
from ..fitted.training import ATYPICAL, TrainingSummary, score_of
from ..preprocessing.histograms import GAPS, NEW, Histograms, count_numbers
from ..rows.table import Table
from ..runtime.arrays import Floats, Indices
from ..runtime.errors import DiscrimError, Status, quietly
from ..runtime.parallel import blocks, in_order
from .columns import WatchedColumns, describe_values
from .stability import MOVED, Test, of_share, stability_index

_SPAN_CELLS = 2**18  # rows x classes that a thread scores at a time
_TESTS_OF_ROWS = 4  # the score and the atypical rows each get a quarter of the level
# Leave-one-out holds the coding and the selection, so the training rows still fit too well. In
# simulations, the index that this causes is below so many times the estimates for each case.
_OPTIMISM = 5
NO_SUMMARY = (
    "This model has no summary of its training data, as it was saved by an earlier release, made "
    "from known parameters or fitted under jit. Fit it to the data again."
)


class Counts(NamedTuple):
    columns: Floats
    scores: Floats  # as in the summary, with the atypical rows in the place of NEW

    def merged(self, other: "Counts") -> "Counts":
        return Counts(self.columns + other.columns, self.scores + other.scores)


class Watch(NamedTuple):
    model: NarrowedModel
    columns: WatchedColumns
    rule: TrainingSummary | None  # that of the classifier

    @classmethod
    def of(cls, model: NarrowedModel) -> "Watch":
        if (columns := WatchedColumns.of(model)) is None:
            raise DiscrimError(NO_SUMMARY)
        training = model.classifier.training
        return cls(model, columns, training.summary if training else None)

    def counts_of(self, X: Any) -> Counts:
        source = source_of(X, OneGroup(), None, "drop", self.model.reader)
        return source.reduce(self._count_chunk, Counts.merged)

    def _count_chunk(self, chunk: LabelledRows, _: int) -> Counts:
        raw, scores = cast(RawTable, chunk.table), np.zeros((1, NEW + 1))
        if self.rule and self.rule.score and (table := self._to_score(raw)) is not None:
            size = _SPAN_CELLS // len(self.model.classifier.host_classes)
            spans = [table.span(rows, table.dtype) for rows in blocks(slice(0, table.n), size)]
            try:
                scores = sum(in_order(self._count_scores, spans), scores)
            except DiscrimError:  # a span does not know the names of its rows and columns
                raw.numbers.refuse_bad_cell(gaps_allowed=True)
                raise
        return Counts(self.columns.counts_of(raw), scores)

    def _to_score(self, raw: RawTable) -> Table | None:
        """None if a column is coded in another way. The comparison will say so."""
        matcher = self.model.classifier.matcher
        try:
            with quietly():
                table = self.model.outputs(raw)
        except DiscrimError as error:
            if error.status is Status.OUT_OF_RANGE:
                return None
            raise
        if table.p > len(matcher.used):
            table = table.subset(columns=np.array(matcher.used))
        return matcher.padded(table)

    def _count_scores(self, table: Table) -> Floats:
        final, before = self.model.classifier, cast(TrainingSummary, self.rule)
        scores = score_of(final.rule.log_posterior(table))
        edges = cast(Histograms, before.score).edges
        counts = count_numbers(edges, scores.repeat(len(edges), axis=1))
        if before.atypical is not None and isinstance(final, NormalFit):
            counts[0, NEW] = final.rule.is_atypical(table, ATYPICAL).sum()
        return counts


class Shares(NamedTuple):
    training: float
    now: float


class Comparison(NamedTuple):
    """What the model has no training value for is NaN."""

    columns: WatchedColumns
    now: Floats  # the counts of the columns
    changes: list[str]  # for each column
    score_psi: float = np.nan
    score_change: str = ""
    atypical: Shares = Shares(np.nan, np.nan)
    more_atypical: bool = False

    @property
    def rows(self) -> int:
        return int(self.now[0, :NEW].sum())

    @property
    def indices(self) -> Floats:
        return stability_index(self.columns.before.counts[:, :NEW], self.now[:, :NEW])

    @property
    def ranking(self) -> Indices:
        """The columns that have moved and then the others, each by falling index."""
        return np.lexsort((-self.indices, np.array(self.changes) == ""))


def compare(steps: Sequence[Fitted], X: Any) -> Comparison:
    """Columns that the rule dropped as constant or redundant are compared too, if X has them."""
    steps = [step.with_settings(missing="drop") for step in steps]
    steps = [x.with_settings(unseen="allow") if isinstance(x, CoderFit) else x for x in steps]
    whole, narrow = (NarrowedModel.of(steps, used_only=only) for only in (False, True))
    if len(whole.inputs.used) > len(narrow.inputs.used):
        with suppress(DiscrimError):
            return _compare(Watch.of(whole), X)
    return _compare(Watch.of(narrow), X)


def _compare(watch: Watch, X: Any) -> Comparison:
    counts, rule = watch.counts_of(X), watch.rule
    changes = watch.columns.changes(counts.columns, MOVED)
    found = Comparison(watch.columns, counts.columns, changes)
    if not found.rows:
        raise DiscrimError("There are no rows to compare.")
    if rule is None or rule.score is None or not (scored := counts.scores[:, :GAPS]).any():
        return found
    before = rule.score.counts[:, :GAPS]
    test = Test.of(before, scored)
    found = found._replace(score_psi=float(test.psi[nearest := test.psi.argmin()]))
    limits = MOVED._replace(psi=MOVED.psi + _OPTIMISM * _estimates(watch.model) / rule.scored)
    if test.exceeds(limits, _TESTS_OF_ROWS).all():
        is_class = len(watch.model.classifier.host_classes) > 2
        change = describe_values(before[nearest], scored[nearest], is_class)
        found = found._replace(score_change=change)
    if rule.atypical is None:
        return found
    n, m, atypical = rule.score.sizes[:1], scored[:1].sum(axis=1), counts.scores[:1, NEW]
    test = of_share(rule.atypical * n, n, atypical, m)
    shares = Shares(float(rule.atypical), float(atypical[0] / m[0]))
    return found._replace(
        atypical=shares, more_atypical=bool(test.exceeds(limits, _TESTS_OF_ROWS)[0])
    )


def _estimates(model: NarrowedModel) -> int:
    """About how many numbers the model took from the training rows, for each class."""
    categories = sum(map(len, model.reader.known.values()))
    return model.classifier.columns.width + categories
