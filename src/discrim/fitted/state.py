"""A fitted record as plain values and arrays, and the checks on those that a file holds.

The keys of a state are the file format: changing one needs a new version, and a migration.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.columns import Columns
from ..data.conventions import Conventions
from ..data.labels import sorted_classes
from ..normal.decision import PriorsAndCosts
from ..runtime.arrays import Floats

State = dict[str, Any]
Settings = Mapping[str, Any]  # an estimator's parameters; one that is left out has its default


class Stored(NamedTuple):
    """One estimator in a model file."""

    estimator: str
    columns: list[Any] | None
    settings: Settings
    state: State
    conventions: Conventions | None = None

    def fitted_columns(self, width: int) -> Columns:
        names = self.columns
        named = type(names) is list and len(names) == len(set(names)) == width
        require(names is None or named, "the names and the columns")
        return Columns(width, names, self.conventions)


class WeightedRows(NamedTuple):
    """Training rows on the host, with their class codes and weights."""

    rows: NDArray[Any]
    codes: NDArray[Any]
    weights: Floats


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} do not fit together")


def floats(values: Any, *shape: int) -> Floats:
    array = np.array(values, np.float64)
    require(array.shape == shape and np.isfinite(array).all(), "the arrays")
    return array


def stored_classes(state: State) -> NDArray[Any]:
    classes: NDArray[Any] = state["classes"]
    require(classes.ndim == 1 and np.array_equal(sorted_classes([classes]), classes), "the labels")
    return classes


def stored_rows(state: State) -> WeightedRows:
    rows, codes, k = state["rows"], state["codes"], len(stored_classes(state))
    require(rows.ndim == 2 and rows.dtype.kind == "f" and codes.dtype.kind in "iu", "the arrays")
    require(codes.shape == (len(rows),) and 0 <= codes.min() <= codes.max() < k, "the labels")
    return WeightedRows(rows, codes, floats(state["weights"], len(rows)))


def stored_decision(state: State) -> PriorsAndCosts:
    k, costs = len(stored_classes(state)), state["costs"]
    priors = floats(state["priors"], k)
    require((priors >= 0).all() and priors.any(), "the priors")
    return PriorsAndCosts(priors, None if costs is None else floats(costs, k, k))
