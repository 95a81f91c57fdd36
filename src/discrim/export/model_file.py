"""Estimators into model files, and back."""

from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from ..data.atomic import PathLike
from ..estimators.pipelines import fitted_steps
from .archive import Stored, blaming, require_names, write
from .migration import read_steps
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


def load(path: PathLike, like: Any = None) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    LDA and QDA come to the library and device of the array `like`, by default NumPy's. They keep
    their `Scatter`, so `partial_fit` goes on where they stopped.
    """
    return model_of(*read_steps(path), path, like)


def model_of(
    stored: list[Stored], names: list[str] | None, path: PathLike, like: Any = None
) -> Any:
    """The model whose steps were read from `path`."""
    with blaming(path):
        steps = [_restored(step, like) for step in stored]
        if names is None and len(steps) <= 1:
            return steps[0]
        names = names or [f"{step.estimator.lower()}-{i}" for i, step in enumerate(stored)]
        return Pipeline(list(zip(map(str, names), steps, strict=True)))


def _restored(stored: Stored, like: Any) -> Any:
    kind = KINDS[stored.estimator]
    model = kind.estimator(**stored.settings)
    model._missing_policy()
    width = kind.restore(model, stored, like)
    require_names(stored.columns, width)
    model._remember_columns(width, stored.columns, stored.conventions)
    return model
