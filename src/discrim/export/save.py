"""Estimators into model files, and back."""

from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from ..data.atomic import PathLike
from .archive import Stored, write
from .pipelines import fitted_steps
from .states import KINDS

# Scoring reads these, so a change takes effect at once. The others take effect at the next fit.
_SCORING_SETTINGS = "decision", "missing", "unseen"


def save(model: Any, path: PathLike, *, keep_rows: bool = False) -> None:
    """Write a fitted estimator, or a pipeline of them, with no pickle.

    Of a `GridSearch`, the best estimator is kept. An older file stays whole until the new one is.
    The file holds the training rows only if the posteriors need them: for neighbour and kernel
    rules, and for a shrunk QDA with far more columns than rows.

    Parameters
    ----------
    keep_rows
        Also keep the rows of an LDA with far more columns than rows. It needs them for
        `mahalanobis`, `typicality`, `covariance_`, `scatter_` and `partial_fit`.
    """
    steps = fitted_steps(model)
    flat = isinstance(model, Pipeline) and [step for _, step in model.steps] == steps
    stored = [_stored(step, keep_rows) for step in steps]
    write(path, stored, [name for name, _ in model.steps] if flat else None)


def _stored(step: Any, keep_rows: bool) -> Stored:
    kind = type(step)
    if (name := kind.__name__) not in KINDS or KINDS[name].estimator is not kind:
        raise TypeError(f"A model file cannot hold a {name}.")
    if not hasattr(step, "n_features_in_"):
        raise NotFittedError(f"This {name} is not fitted yet: call fit first.")
    step._missing_policy()
    columns = None if step._columns is None else list(step._columns)
    fitted = getattr(step, "_fitted_settings", {})
    settings = {
        key: value if key in _SCORING_SETTINGS else fitted.get(key, value)
        for key, value in step.get_params().items()
    }
    return Stored(name, columns, settings, KINDS[name].state(step, keep_rows), step._conventions)
