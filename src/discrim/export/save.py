"""Estimators into model files."""

from typing import Any

from sklearn.pipeline import Pipeline

from ..data.atomic import PathLike
from ..registry import kind_of
from .estimators import own_steps
from .model_file import write_model


def save(model: Any, path: PathLike, *, keep_rows: bool = False) -> None:
    """Write a fitted estimator, or a pipeline of them, with no pickle.

    Of a `GridSearch`, the best estimator is kept. If writing fails, an existing file is unchanged.
    The file holds the training rows only if the posteriors need them: for neighbour and kernel
    rules, and for a shrunk QDA with far more columns than rows.

    Parameters
    ----------
    keep_rows
        Also keep the rows of an LDA with far more columns than rows. It needs them for
        `mahalanobis`, `typicality`, `covariance_`, `scatter_` and `partial_fit`.
    """
    steps = own_steps(model)
    if subclasses := [type(step).__name__ for step in steps if kind_of(type(step)) is None]:
        raise TypeError(f"A model file cannot hold a {subclasses[0]}.")
    flat = isinstance(model, Pipeline) and [step for _, step in model.steps] == steps
    names = [name for name, _ in model.steps] if flat else None
    write_model(path, [step.fitted_ for step in steps], names, keep_rows)
