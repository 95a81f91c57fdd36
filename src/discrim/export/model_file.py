"""Estimators into model files, and back."""

from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from ..data.atomic import PathLike
from ..estimators.pipelines import fitted_steps
from .archive import Stored, blaming, read, require_names, write
from .states import KINDS


def save(model: Any, path: PathLike) -> None:
    """Write a fitted estimator, or a pipeline of them, with no pickle.

    Of a `GridSearch`, the best estimator is kept. Neighbour and kernel rules, and shrunk rules
    for far more columns than rows, hold their training rows, and so do their files. An older
    file stays whole until the new one is.
    """
    steps = fitted_steps(model)
    flat = isinstance(model, Pipeline) and [step for _, step in model.steps] == steps
    write(path, list(map(_stored, steps)), [name for name, _ in model.steps] if flat else None)


def _stored(step: Any) -> Stored:
    kind = type(step)
    if (name := kind.__name__) not in KINDS or KINDS[name].estimator is not kind:
        raise TypeError(f"A model file cannot hold a {name}.")
    if not hasattr(step, "n_features_in_"):
        raise NotFittedError(f"This {name} is not fitted yet: call fit first.")
    columns = None if step._columns is None else list(step._columns)
    return Stored(name, columns, step.get_params(), KINDS[name].state(step))


def load(path: PathLike, like: Any = None) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    LDA and QDA come to the library and device of the array `like`, by default NumPy's. They keep
    their `Scatter`, so `partial_fit` goes on where they stopped.
    """
    stored, names = read(path)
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
    width = kind.restore(model, stored.state, stored.columns, like)
    require_names(stored.columns, width)
    model._remember_columns(width, stored.columns)
    return model
