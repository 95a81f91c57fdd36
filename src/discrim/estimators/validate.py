"""Error rates that equal those of refitting, for about the cost of one fit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.backend import numerical, to_numpy
from ..core.progress import progress
from ..core.status import DiscrimError, quietly, warn
from ..data.labels import encode
from ..validation.assessment import Assessment
from ..validation.folds import Fold
from ..validation.tally import join
from .refits import in_memory
from .roads import is_leave_one_out, run_trial
from .trial import Settings, Trial


def leave_one_out(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, keep_rows: bool = True
) -> Assessment:
    """Classify each row by the estimator fitted to all the others.

    For `LDA` and `QDA` this takes two passes over the rows. Priors, and an "auto" shrinkage
    intensity, are held at their full-sample values. Anything else is fitted again for every row.

    Parameters
    ----------
    X, y
        A table and its labels; a file or a Dask collection; or chunks, with no y: a list of
        `(X, y)` or `(X, y, weights)`, or a function that returns an iterator of them.
    sample_weight
        If all are whole they stand for repeated rows, and one copy is left out at a time.
        Otherwise each row goes with all of its weight. Under a neighbour or kernel rule, the copies
        of a continuous row leave together, whether they are weights or repeated rows.
    keep_rows
        False keeps the summary alone, so that memory does not grow with the rows.
    """
    return validate(estimator, X, y, sample_weight, Settings("loo", keep_rows=keep_rows))


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    cv: Any = 10,
    sample_weight: Any = None,
    *,
    groups: Any = None,
    random_state: Any = 0,
    keep_rows: bool = True,
) -> Assessment:
    """Classify each test set by the estimator fitted to its training set.

    `LDA` and `QDA`, alone or after `Stepwise`, need one scatter for each fold. Their priors are
    held at the full-sample values. Any other classifier or pipeline is fitted again for each split.

    Parameters
    ----------
    cv
        A number of stratified folds, or a share to hold out, both drawn with `random_state`; "loo";
        or any scikit-learn splitter, or list of (train, test) rows.
    groups
        Rows of one group stay on one side of each split.
    keep_rows
        False keeps the summary alone.
    """
    settings = Settings(cv, groups, random_state, keep_rows=keep_rows)
    return validate(estimator, X, y, sample_weight, settings)


def validate(estimator: Any, X: Any, y: Any, weights: Any, settings: Settings) -> Assessment:
    trial = run_trial([estimator], X, y, weights, settings)
    return _assess(estimator, trial, is_leave_one_out(settings.cv) or len(trial.folds) > 1)


@numerical
def _assess(estimator: Any, trial: Trial, cross_validated: bool) -> Assessment:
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


def _per_row(trial: Trial) -> dict[str, Any]:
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


class PermutationTest(NamedTuple):
    accuracy: float
    p: float
    permuted: NDArray[np.float64]  # the accuracy under each shuffle of the labels


def permutation_test(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any = "loo",
    n_permutations: int = 999,
    *,
    groups: Any = None,
    random_state: Any = 0,
) -> PermutationTest:
    """Is the validated hit rate better than chance? The whole validation is run on shuffled labels.

    p is (1 + the shuffles that do as well) / (1 + `n_permutations`). With `groups`, labels are
    shuffled within each group, or between whole groups if each has a single label.
    """
    if n_permutations < 1:
        raise DiscrimError(f"n_permutations must be 1 or more; got {n_permutations}.")
    cv = list(cv) if hasattr(cv, "__next__") else cv
    X, y, _ = in_memory(estimator, X, y, None)
    labels, rng = encode(y), np.random.default_rng(random_state)
    labels.refuse_missing()
    y = to_numpy(labels.classes)[to_numpy(labels.codes).astype(np.intp)]
    seed = int(rng.integers(2**31))
    settings = Settings(cv, groups, seed, with_loss=False, keep_rows=False, lenient=True)
    shuffled = _shuffler(y, None if groups is None else to_numpy(encode(groups).codes), rng)

    def accuracy(y: NDArray[Any]) -> float:
        return validate(estimator, X, y, None, settings).accuracy

    observed = accuracy(y)
    with quietly():
        permuted = np.array(
            [accuracy(shuffled()) for _ in progress(range(n_permutations), "shuffles")]
        )
    as_good = np.count_nonzero(permuted >= observed - 1e-12)
    return PermutationTest(observed, float((1 + as_good) / (1 + n_permutations)), permuted)


def _shuffler(y: NDArray[Any], groups: Any, rng: np.random.Generator) -> Callable[[], Any]:
    if groups is None:
        return lambda: rng.permutation(y)
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    if (y == y[firsts][groups]).all():
        return lambda: rng.permutation(y[firsts])[groups]
    back = np.argsort(np.argsort(groups, kind="stable"))
    return lambda: y[np.lexsort((rng.random(len(y)), groups))][back]
