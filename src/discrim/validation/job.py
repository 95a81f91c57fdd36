"""The contract of validation: what a strategy is given, and what it must give back.

Refitting defines every result. Priors and costs are held at their full-sample values.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut
from sklearn.pipeline import Pipeline

from ..data.frames import NamedColumns
from ..data.inputs import count_rows, holds_its_labels, is_streamed, source_of
from ..data.labelled import LabelledRows, RowLabels
from ..data.sources import Source
from ..estimators.base import Estimator
from ..estimators.classifier import Classifier
from ..estimators.coder import Coder
from ..estimators.prepare import Prepare
from ..fitted.prepare import RawData
from ..normal.decision import PriorsAndCosts, log_priors, priors_and_costs
from ..normal.diagnosis import require_classes
from ..registry import is_own
from ..rows.class_means import ClassSizes
from ..rows.table import Table, placeholder
from ..runtime.arrays import Flags, Indices, to_host
from ..runtime.errors import Checks, DiscrimError, Names, Status, quietly
from ..runtime.terminal import progress
from .copies import Copies
from .splits import Round, rounds
from .steps import fit_transformers, inner_steps, steps_of
from .tally import DecisionCounter, Subtotal, Tally, add_tallies, join

_BAD_INPUT = Status.BAD_CODE, Status.BAD_WEIGHT, Status.NOT_FINITE, Status.BAD_PARAMETER


class ValidationSettings(NamedTuple):
    cv: Any
    groups: Any = None
    random_state: Any = 0
    with_loss: bool = True
    keep_rows: bool = True
    lenient: bool = False  # the rows of a fold that has no fit count as errors, and nothing raises

    @property
    def is_leave_one_out(self) -> bool:
        return type(self.cv) is LeaveOneOut or (isinstance(self.cv, str) and self.cv == "loo")

    @property
    def are_stratified_folds(self) -> bool:
        return isinstance(self.cv, Integral) and self.groups is None


class Labels(NamedTuple):
    """The labels of the whole sample."""

    classes: NDArray[Any]
    names: Names
    sizes: ClassSizes
    by_row: RowLabels | None  # None only if no row is kept, and every row is tested

    @classmethod
    def of(cls, data: LabelledRows) -> "Labels":
        return cls(data.classes, data.names, data.sizes(), data.labels())

    def held_decision(self, estimator: Any) -> PriorsAndCosts:
        """The estimator's priors and costs, as they are for the whole sample."""
        final, sizes = inner_steps(estimator)[-1], self.sizes
        require_classes(sizes, self.names, Checks.starting_on(sizes.weights))
        ours = isinstance(final, Classifier)
        priors, costs = (final.priors, final.costs) if ours else (None, None)
        priors, costs = priors_and_costs(priors, costs, sizes, self.names)
        return PriorsAndCosts(to_host(priors), None if costs is None else to_host(costs))


@dataclass(frozen=True, eq=False)
class Job:
    """Some estimators to validate on the same splits."""

    candidates: Sequence[Any]
    X: Any
    y: Any
    weights: Any
    settings: ValidationSettings
    copies: Copies | None = None  # if so, X has one row for each case, with all its copies' weight

    @cached_property
    def pipelines(self) -> list[list[Any]]:
        return list(map(steps_of, self.candidates))

    @cached_property
    def bare_models(self) -> list[Any]:
        """The candidates, if none has a step before its classifier. Otherwise it is empty."""
        bare = all(len(steps) == 1 for steps in self.pipelines)
        return [steps[0] for steps in self.pipelines] if bare else []

    @cached_property
    def source(self) -> Source:
        """For candidates whose first step is one of ours, and reads numbers."""
        return source_of(self.X, self.y, self.weights, self.pipelines[0][0].missing)

    def takes_one_copy(self, sizes: ClassSizes) -> bool:
        """Whether leave-one-out takes one unit of a row's weight, and not all of it."""
        return self.copies is None and not sizes.fractional

    def classes_with_one_row(self, sizes: ClassSizes) -> Flags:
        """Which classes have no rows left when one of theirs is left out."""
        return np.asarray(to_host(sizes.weights if self.takes_one_copy(sizes) else sizes.rows) == 1)

    def rounds(self, codes: NDArray[Any]) -> Iterator[Round]:
        X, settings = self.X, self.settings
        if settings.is_leave_one_out:
            return iter([Round(list(np.arange(len(codes))[:, None]))])
        if holds_its_labels(X, self.y) or isinstance(X, Table | NamedColumns):
            X = np.empty((len(codes), 0))  # a splitter needs only its length
        return rounds(settings.cv, X, codes, settings.groups, settings.random_state)

    def collected(self, folds: Iterable["Fold"], count: int) -> list["Fold"]:
        """The folds of a round. Those of leave-one-out become one, to be measured together."""
        folds = progress(folds, "folds", count)
        return [as_one_fold(folds)] if self.settings.is_leave_one_out else list(folds)


class Fold(NamedTuple):
    """The results of one split."""

    rows: Indices  # those tested, in the order of the tally; may be empty if no row is kept
    tally: Subtotal
    absent: Flags  # which classes had no training rows
    errors: dict[int, DiscrimError]  # for the candidates that had no fit, and so gave no answers


class FoldResults(NamedTuple):
    """What every strategy gives."""

    rounds: list[list[Fold]]
    labels: Labels
    source: Source | None = None  # if it remembers its summary, and so is quick to fit

    @property
    def folds(self) -> list[Fold]:
        return [fold for folds in self.rounds for fold in folds]


Strategy = Callable[[Job], FoldResults | None]  # None if it does not apply to the job


def attempt[T](fit: Callable[..., T], *arguments: Any) -> T | DiscrimError:
    """The one policy for failures: a training set may have no fit, but bad input raises."""
    try:
        return fit(*arguments)
    except DiscrimError as error:
        if error.status in _BAD_INPUT:
            raise
        return error.with_traceback(None)


def by_priors(decisions: Sequence[PriorsAndCosts], absent: Flags, labels: RowLabels) -> Tally:
    """Where no column was selected, the priors and costs decide."""
    scores = np.array([log_priors(decision.priors * ~absent) for decision in decisions])
    counter = DecisionCounter.of(decisions, with_loss=True, keep_rows=True)
    return counter(np.tile(scores, (len(labels.codes), 1, 1)), *labels)


def as_one_fold(folds: Iterable[Fold]) -> Fold:
    """A candidate fails only if it has no fit for any row. Otherwise such rows have no answer."""
    rows, absent, errors = [], [], []

    def tallies() -> Iterator[Subtotal]:
        for fold in folds:
            rows.append(fold.rows)
            errors.append(fold.errors)
            if fold.absent.any():
                absent.append(fold.absent & fold.tally.confusion[0].any(axis=1))
            yield fold.tally

    tally = add_tallies(tallies())
    failed = {i: error for i, error in errors[0].items() if all(i in each for each in errors)}
    nowhere = np.zeros(tally.confusion.shape[1], bool)
    return Fold(join(rows), tally, np.any([nowhere, *absent], axis=0), failed)


def in_memory(estimator: Any, X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
    """The table, its labels and its weights apart, for an estimator that needs all rows at once."""
    first, *later = inner_steps(estimator)
    if isinstance(first, Prepare) and holds_its_labels(X, y):
        missing = later[0].missing if isinstance(later[0], Estimator) else "raise"
        return RawData.of(vars(first), X, y, weights).gathered(missing)
    # A source has only numeric columns, so it would hide a frame's text from a Coder.
    if not (is_streamed(X, y) if isinstance(first, Coder) else holds_its_labels(X, y)):
        return X, y, weights
    missing = first.missing if isinstance(first, Estimator) else "raise"
    data = source_of(X, y, weights, missing).gathered()
    takes_tables = is_own(first) and not isinstance(steps_of(estimator)[0], Pipeline)
    table = data.table if takes_tables else data.table.read_all()
    return table, data.classes[data.codes], data.weights


def labels_for(estimator: Any, X: Any, y: Any, weights: Any) -> LabelledRows:
    """The labels of an X that only the estimator can read. Rows that it drops get weight 0."""
    steps = inner_steps(estimator)
    checks = [isinstance(step, Estimator) and not isinstance(step, Prepare) for step in steps]
    ours = checks.index(True) if any(checks) else None
    if ours is None or steps[ours].missing != "drop":
        blank = Table(placeholder((count_rows(X), 1), float))
        return source_of(blank, y, weights, "raise").gathered()
    # An earlier step may fill in missing values. This fit only finds the rows that still have one.
    fillers = steps[: ours + isinstance(steps[ours], Coder)]
    with quietly():
        X = fit_transformers([clone(x) for x in fillers if hasattr(x, "transform")], X, y, None)
    return source_of(X, y, weights, "drop").gathered()
