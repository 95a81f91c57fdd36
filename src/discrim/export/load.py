"""Estimators from model files."""

from typing import Any

from ..data.atomic import PathLike
from .archive import reporting_damage
from .estimators import model_of
from .model_file import read_model


def load(path: PathLike, like: Any = None) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    LDA and QDA come to the library and device of the array `like`, by default NumPy's. They keep
    their `Scatter`, so `partial_fit` goes on where they stopped.
    """
    steps, names = read_model(path)
    with reporting_damage(path):
        return model_of(steps if like is None else [step.to_device(like) for step in steps], names)
