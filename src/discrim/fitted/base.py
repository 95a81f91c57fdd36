"""What every fitted record has: its columns, its settings, and a state that a file can hold."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

from ..data.columns import ColumnMatcher, Columns
from ..data.inputs import map_rows
from ..registry import Kind, kind_of
from ..rows.table import Missing, Table
from ..runtime.arrays import Array
from ..runtime.errors import check_choice
from .state import Settings, State, Stored

# Scoring reads these, so a change takes effect at once. The others take effect at the next fit.
SCORING_SETTINGS = "decision", "missing", "unseen"


def missing_policy(missing: Any) -> Missing:
    check_choice("missing", missing, ("raise", "drop"))
    return cast(Missing, missing)


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(ABC):
    columns: Columns
    settings: Settings  # as they were at fitting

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
        """In the library and on the device of `like`, for a record that can be held there."""
        return self

    def used_columns(self) -> Sequence[int]:
        """The columns that can change a result. A frame or a file need not have the others."""
        return range(self.columns.width)

    @cached_property
    def matcher(self) -> ColumnMatcher:
        return ColumnMatcher(self.columns, self.used_columns(), self.kind.name)

    def apply(
        self, work: Callable[[Table], Array], X: Any, result_names: Callable[[], Sequence[Any]]
    ) -> Array:
        """`work` on the rows of an array, a frame, a file or a Dask collection."""
        return map_rows(work, X, self.matcher, self.missing, result_names)
