"""Validation of several estimators, by the first strategy that applies."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from ..data.frames import read_table
from ..data.inputs import take_rows
from ..data.labelled import LabelledRows
from ..data.labels import Encoded
from ..estimators.classifier import Classifier
from ..estimators.expanding import Expanding
from ..rows.summation import class_sizes
from ..runtime.arrays import Floats, to_host
from ..runtime.errors import DiscrimError, listing, quietly, warn
from ..runtime.options import current_options
from .copies import Copies, find_copies
from .job import FoldResults, Job, Strategy, ValidationSettings, in_memory, labels_for
from .steps import inner_steps
from .strategies.closed_form import in_closed_form
from .strategies.merged_scatters import by_merged_scatters
from .strategies.prepared_folds import by_prepared_scatters
from .strategies.refits import by_refits
from .strategies.shared_search import by_shared_search

# Each one knows the exact types that it can take. A subclass may fit in another way.
FAST_STRATEGIES: list[Strategy] = [
    in_closed_form,
    by_merged_scatters,
    by_prepared_scatters,
    by_shared_search,
]


def job_for(
    candidates: Sequence[Any], X: Any, y: Any, weights: Any, settings: ValidationSettings
) -> Job:
    """Where the rule keeps its rows and we draw the splits, the copies of a row stay together."""
    finals = (inner_steps(each)[-1] for each in candidates)
    keeps_rows = any(isinstance(x, Classifier) and x.record.keeps_rows for x in finals)
    drawn = settings.is_leave_one_out or isinstance(settings.cv, Real)
    if not (keeps_rows and drawn and settings.groups is None):
        return Job(candidates, X, y, weights, settings)
    X, y, weights = in_memory(candidates[0], X, y, weights)
    data, numbers = labels_for(candidates[0], X, y, weights), X
    if isinstance(first := inner_steps(candidates[0])[0], Expanding):
        with quietly():
            numbers = clone(first).fit_transform(X, y)
    try:
        table = read_table(numbers, "drop")
    except (DiscrimError, TypeError):  # only a step of another library can read it
        return job_on_cases(candidates, X, data, None, settings)
    return job_on_cases(candidates, X, data, find_copies(data._replace(table=table)), settings)


def job_on_cases(
    candidates: Sequence[Any],
    X: Any,
    data: LabelledRows,
    copies: Copies | None,
    settings: ValidationSettings,
) -> Job:
    """For an X whose labels and copies are known."""
    if copies is None:
        return Job(candidates, X, Encoded(data.classes, data.codes), data.weights, settings)
    y = Encoded(data.classes, data.codes[copies.firsts])
    return Job(candidates, take_rows(X, copies.firsts), y, copies.weights, settings, copies)


def run_job(job: Job) -> FoldResults:
    settings = job.settings
    if settings.is_leave_one_out and settings.groups is not None:
        raise DiscrimError("Leave-one-out cannot use groups: use cv=LeaveOneGroupOut() instead.")
    strategies = [] if current_options().refit else FAST_STRATEGIES
    results = next(filter(None, (strategy(job) for strategy in strategies)), None) or by_refits(job)
    folds = results.folds
    failed = [fold.errors[0] for fold in folds if len(fold.errors) == len(job.candidates)]
    if failed and (len(failed) == len(folds) or not settings.lenient):
        place = "" if settings.is_leave_one_out else "In a training fold: "
        raise DiscrimError(f"{place}{failed[0]}", failed[0].status)
    lost = [x.absent & x.tally.confusion[0].any(axis=1) for x in folds if x.absent.any()]
    if len(codes := np.flatnonzero(np.any(lost, axis=0))):
        classes = listing(results.labels.names.of_class(int(code)) for code in codes)
        warn(
            f"A training fold has no rows of {classes}. That fold gives it a posterior of 0, "
            "so its test rows count as errors."
        )
    return results


def sizes_tested(job: Job, results: FoldResults) -> Floats:
    """Each class's sample size for tests. A row that was tested several times counts once."""
    sizes, by_row = results.labels.sizes, results.labels.by_row
    if by_row and not (job.settings.is_leave_one_out or job.settings.are_stratified_folds):
        tested = np.zeros(len(by_row.codes), bool)
        for fold in results.folds:
            tested[fold.rows] = True
        sizes = class_sizes(*by_row.take(np.flatnonzero(tested)), sizes.n_classes)
    return to_host(sizes.sizes if job.copies is None else sizes.effective_rows)
