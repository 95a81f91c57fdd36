"""Validation by folds, by a holdout sample, or by any splitter."""

from typing import Any

from .assessment import Assessment
from .job import ValidationSettings
from .run import job_for
from .validate import validate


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
    settings = ValidationSettings(cv, groups, random_state, keep_rows=keep_rows)
    return validate(job_for([estimator], X, y, sample_weight, settings))
