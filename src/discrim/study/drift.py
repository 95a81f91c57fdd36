"""Whether new rows are like those that a model was fitted on."""

from typing import Any

from ..export.estimators import records_of
from ..monitoring.comparison import compare
from .drift_report import Drift


def drift(model: Any, X: Any) -> Drift:
    """Compare X with the summary that the model keeps of its training data, in one pass.

    `model` is a fitted classifier of discrim, or a pipeline that ends in one. X is anything that
    its `predict` takes, and may have gaps and new categories.
    """
    return Drift(compare(records_of(model), X))
