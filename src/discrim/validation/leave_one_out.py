"""Validation that leaves out one row at a time."""

from typing import Any

from .assessment import Assessment
from .job import ValidationSettings
from .run import job_for
from .validate import validate


def leave_one_out(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, *, keep_rows: bool = True
) -> Assessment:
    """Classify each row by the estimator fitted to all the others.

    For `LDA` and `QDA` this takes two passes over the rows. Priors, an "auto" shrinkage intensity,
    and the metric and radius of a neighbour or kernel rule are held at their full-sample values,
    in a pipeline too. Anything else is fitted again for every row.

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
    settings = ValidationSettings("loo", keep_rows=keep_rows)
    return validate(job_for([estimator], X, y, sample_weight, settings))
