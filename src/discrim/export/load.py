"""Estimators from model files."""

from typing import Any

from sklearn.pipeline import Pipeline

from ..data.atomic import PathLike
from .archive import Stored, reporting_damage, require_names
from .migration import read_steps
from .states import KINDS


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
    with reporting_damage(path):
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
