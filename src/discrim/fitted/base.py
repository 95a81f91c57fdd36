"""What every fitted record has: its columns, its settings, and a state that a file can hold.

The keys of a state are the file format: changing one needs a new version, and a migration.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray

from ..data.columns import ColumnMatcher, Columns
from ..data.conventions import Conventions
from ..data.inputs import map_rows, missing_policy
from ..data.labels import sorted_classes
from ..normal.decision import PriorsAndCosts
from ..registry import Kind, kind_of
from ..rows.table import Missing, Table
from ..runtime.arrays import Array, Floats
from .training import Training

# Scoring reads these, so a change takes effect at once. The others take effect at the next fit.
SCORING_SETTINGS = {
    "decision": ("bayes", "nearest"),
    "missing": get_args(Missing),
    "unseen": ("mean", "allow", "raise"),
}
State = dict[str, Any]
Settings = Mapping[str, Any]  # an estimator's parameters; one that is left out has its default


class WeightedRows(NamedTuple):
    """Training rows on the host, with their class codes and weights."""

    rows: NDArray[Any]
    codes: NDArray[Any]
    weights: Floats


class Stored(NamedTuple):
    """One estimator in a model file. The methods give its parts, after checking them."""

    estimator: str
    columns: list[Any] | None
    settings: Settings
    state: State
    conventions: Conventions | None = None
    summary: State | None = None  # of the training data

    def fitted_columns(self, width: int) -> Columns:
        names = self.columns
        named = type(names) is list and len(names) == len(set(names)) == width
        require(names is None or named, "the names and the columns")
        return Columns(width, names, self.conventions)

    def classes(self) -> NDArray[Any]:
        labels: NDArray[Any] = self.state["classes"]
        require(labels.ndim == 1 and np.array_equal(sorted_classes([labels]), labels), "the labels")
        return labels

    def rows(self) -> WeightedRows:
        rows, codes, k = self.state["rows"], self.state["codes"], len(self.classes())
        require(rows.ndim == 2 and rows.dtype.kind == "f", "the arrays")
        require(codes.shape == (len(rows),) and codes.dtype.kind in "iu", "the arrays")
        require(0 <= codes.min() <= codes.max() < k, "the labels")
        return WeightedRows(rows, codes, floats(self.state["weights"], len(rows)))

    def decision(self) -> PriorsAndCosts:
        k, costs = len(self.classes()), self.state["costs"]
        priors = floats(self.state["priors"], k)
        require((priors >= 0).all() and priors.any(), "the priors")
        return PriorsAndCosts(priors, None if costs is None else floats(costs, k, k))


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} are inconsistent")


def floats(values: Any, *shape: int) -> Floats:
    array = np.array(values, np.float64)
    require(array.shape == shape and np.isfinite(array).all(), "the arrays")
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(ABC):
    columns: Columns
    settings: Settings  # as they were at fitting
    training: Training | None = field(default=None, kw_only=True)

    @abstractmethod
    def state(self, keep_rows: bool) -> State:
        """All that fitting decided, so that loading decides nothing."""

    @classmethod
    @abstractmethod
    def from_state(cls, stored: Stored) -> "Fitted":
        """Any error is reported as damage to the file."""

    @property
    def kind(self) -> Kind:
        if (kind := kind_of(type(self))) is None:
            raise TypeError(f"{type(self).__name__} is not listed in discrim.registry.")
        return kind

    @property
    def missing(self) -> Missing:
        return missing_policy(self.settings.get("missing", "raise"))

    def with_settings(self, **changes: Any) -> Self:
        """With other `SCORING_SETTINGS`. What has been computed so far is shared."""
        changed = copy.copy(self)
        vars(changed)["settings"] = {**self.settings, **changes}
        return changed

    def to_device(self, like: Array) -> Self:
        """In the library and on the device of `like`, for a record that can be stored there."""
        return self

    def used_columns(self) -> Sequence[int]:
        """The columns that can change a result. A frame or a file need not have the others."""
        return range(self.columns.width)

    def matching(self, needed: Sequence[int]) -> ColumnMatcher:
        return ColumnMatcher(self.columns, needed, self.kind.name)

    @cached_property
    def matcher(self) -> ColumnMatcher:
        return self.matching(self.used_columns())

    def apply(
        self, work: Callable[[Table], Array], X: Any, result_names: Callable[[], Sequence[Any]]
    ) -> Array:
        """`work` on the rows of an array, a frame, a file or a Dask collection."""
        return map_rows(work, X, self.matcher, self.missing, result_names)
