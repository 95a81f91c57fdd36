"""Error rates that equal those of refitting, for about the cost of one fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import numerical
from ..runtime.errors import warn
from .assessment import Assessment
from .results import FoldResults, Settings
from .run import is_leave_one_out, run_trial
from .strategies.folds import Fold
from .tally import join


def validate(estimator: Any, X: Any, y: Any, weights: Any, settings: Settings) -> Assessment:
    trial = run_trial([estimator], X, y, weights, settings)
    return _assess(estimator, trial, is_leave_one_out(settings.cv) or len(trial.folds) > 1)


@numerical
def _assess(estimator: Any, trial: FoldResults, cross_validated: bool) -> Assessment:
    folds = trial.folds
    table, accuracies = np.empty((0, 0)), []
    for i, fold in enumerate(folds):  # one table at a time, as those of many classes are large
        each = fold.tally.confusion[0]
        accuracies.append(each.trace() / each.sum())
        table = table + each if i else each
    if unanswered := table[:, -1].sum():
        warn(
            f"{unanswered:g} rows have no answer, as the fit without them is singular. They are "
            'flagged, and count as errors. With shrinkage="auto" every fold fits.'
        )
    fields = _per_row(trial) if folds[0].tally.labels is not None else {}
    return Assessment.of(
        trial.classes,
        table,
        sum(fold.tally.loss[0] for fold in folds),
        sizes=trial.tested,
        cross_validated=cross_validated,
        fold_accuracies=np.array(accuracies),
        **trial.standards(estimator),
        **fields,
    )


def _per_row(trial: FoldResults) -> dict[str, Any]:
    """The folds' results in the table's order, round after round."""
    rows, labels, posterior = map(join, zip(*map(_in_row_order, trial.rounds), strict=True))
    if trial.copies is not None:  # each row takes the results of its case
        places = np.full(len(trial.copies.firsts), -1)
        places[rows] = np.arange(len(rows))
        rows = np.flatnonzero((places := places[trial.copies.cases]) >= 0)
        labels, posterior = (None if x is None else x[places[rows]] for x in (labels, posterior))
    fields = {"rows": rows, "labels": labels, "posterior": posterior}
    if trial.labels is not None:
        codes, weights = trial.labels
        fields |= {
            "codes": codes.take(rows),
            "weights": None if weights is None else weights.take(rows),
        }
    return fields


def _in_row_order(folds: list[Fold]) -> tuple[Any, Any, Any]:
    if len(folds) == 1 and (np.diff(folds[0].rows) >= 0).all():
        return folds[0].rows, folds[0].tally.labels, folds[0].tally.posterior
    each = [fold.rows for fold in folds]
    tested = np.zeros(max(int(rows.max(initial=0)) for rows in each) + 1, bool)
    for rows in each:  # the folds of a round share no row
        tested[rows] = True
    rows = np.flatnonzero(tested)
    if len(rows) < sum(map(len, each)):  # but a split of the caller's may list one twice
        order = np.argsort(rows := join(each), kind="stable")
        rows, each = rows[order], np.split(np.argsort(order), np.cumsum(list(map(len, each)))[:-1])
    elif len(rows) < len(tested):
        each = [rows.searchsorted(mine) for mine in each]

    def merged(parts: list[Any]) -> Any:
        if parts[0] is None:
            return None
        whole = np.empty((len(rows), *parts[0].shape[1:]), parts[0].dtype)
        for mine, part in zip(each, parts, strict=True):
            _as_records(whole)[mine] = _as_records(np.ascontiguousarray(part, whole.dtype))
        return whole

    tallies = [fold.tally for fold in folds]
    return rows, merged([x.labels for x in tallies]), merged([x.posterior for x in tallies])


def _as_records(array: NDArray[Any]) -> NDArray[Any]:
    """Each row as one item, which NumPy moves several times faster."""
    return array.reshape(len(array), -1).view(f"V{array[0].nbytes}")[:, 0]
