"""The rows that `partial_fit` has seen, while they are too few for a rule."""

from dataclasses import dataclass, replace
from typing import Self

from ..registry import Kind, kind_named
from ..rows.sums import Scatter
from ..runtime.arrays import Array
from ..runtime.errors import DiscrimError, Status
from .base import Fitted
from .normal_state import scatter_state, stored_scatter
from .state import State, Stored, stored_classes


@dataclass(frozen=True, eq=False, repr=False)
class Unsolved(Fitted):
    estimator: str
    classes: Array
    n_incomplete: int
    scatter: Scatter
    cause: DiscrimError

    @property
    def kind(self) -> Kind:
        return kind_named(self.estimator)

    def to_device(self, like: Array) -> Self:
        return replace(self, scatter=self.scatter.to_device(like))

    def state(self, keep_rows: bool) -> State:
        state = {"classes": self.classes, "n_incomplete": self.n_incomplete}
        cause = {"no_rule": str(self.cause), "status": int(self.cause.status)}
        return state | scatter_state(self.scatter) | cause

    @classmethod
    def from_state(cls, stored: Stored) -> "Unsolved":
        state = stored.state
        s = stored_scatter(state, pooled=kind_named(stored.estimator).record_class().pooled)
        cause = DiscrimError(str(state["no_rule"]), Status(state["status"]))
        seen = stored_classes(state), int(state["n_incomplete"]), s
        return cls(
            stored.fitted_columns(s.n_columns), stored.settings, stored.estimator, *seen, cause
        )
