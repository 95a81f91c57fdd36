"""The assessment of one estimator, from the results of its folds."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ..data.labelled import RowLabels
from ..runtime.arrays import numerical
from ..runtime.errors import warn
from .assessment import Assessment
from .copies import Copies
from .job import Fold, FoldResults, Job
from .run import run_job, sizes_tested
from .tally import join


def validate(job: Job) -> Assessment:
    return _assessment(job, run_job(job))


@numerical
def _assessment(job: Job, results: FoldResults) -> Assessment:
    folds, labels = results.folds, results.labels
    confusion, accuracies = np.empty((0, 0)), []
    for i, fold in enumerate(folds):  # one at a time, as those of many classes are large
        each = fold.tally.confusion[0]
        accuracies.append(each.trace() / each.sum())
        confusion = confusion + each if i else each
    if unanswered := confusion[:, -1].sum():
        warn(
            f"{unanswered:g} rows have no answer, as the fit without them is singular. They are "
            'flagged, and count as errors. With shrinkage="auto" every fold fits.'
        )
    return Assessment.of(
        labels.classes,
        confusion,
        sum(fold.tally.loss[0] for fold in folds),
        sizes=sizes_tested(job, results),
        cross_validated=job.settings.is_leave_one_out or len(folds) > 1,
        fold_accuracies=np.array(accuracies),
        **labels.held_decision(job.candidates[0])._asdict(),
        **(_per_row(results, job.copies) if job.settings.keep_rows else {}),
    )


def _per_row(results: FoldResults, copies: Copies | None) -> dict[str, Any]:
    """The folds' results in the table's order, round after round."""
    rows, labels, posterior = map(join, zip(*map(_in_row_order, results.rounds), strict=True))
    if copies is not None:  # each row takes the results of its case
        places = np.full(len(copies.firsts), -1)
        places[rows] = np.arange(len(rows))
        rows = np.flatnonzero((places := places[copies.cases]) >= 0)
        labels, posterior = (None if x is None else x[places[rows]] for x in (labels, posterior))
    true = cast(RowLabels, copies.rows if copies else results.labels.by_row).take(rows)
    return {"rows": rows, "labels": labels, "posterior": posterior, **true._asdict()}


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
