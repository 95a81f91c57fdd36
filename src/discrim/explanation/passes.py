"""One pass of a whole model over anything that it can score."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..data.inputs import source_of
from ..data.labelled import LabelledRows
from ..data.labels import OneGroup
from ..data.raw import RawTable
from ..fitted.base import Fitted
from ..fitted.pipeline import NarrowedModel
from ..rows.table import Missing, Table


class WholeModel(NamedTuple):
    narrow: NarrowedModel
    missing: Missing

    @classmethod
    def of(cls, steps: Sequence[Fitted]) -> "WholeModel":
        raises = any(step.settings.get("missing") == "raise" for step in steps)
        return cls(NarrowedModel.of(steps, used_only=True), "raise" if raises else "drop")

    @property
    def columns(self) -> list[Any]:
        """The names of all the input columns."""
        width, names, _ = self.narrow.inputs.columns
        return list(names or (f"x{j}" for j in range(width)))

    def map[T](self, work: Callable[[RawTable, Table], T], X: Any) -> list[T]:
        """`work` on each chunk of X: its own columns, and the classifier's that are in use."""
        source = source_of(X, OneGroup(), None, "drop", self.narrow.reader)
        return list(source.map(partial(self._run, work)))

    def _run[T](self, work: Callable[[RawTable, Table], T], chunk: LabelledRows, _: int) -> T:
        raw = chunk.table
        if not isinstance(raw, RawTable):  # the result of a `Prepare` that is not in the model
            raw = self.narrow.reader.read(raw, "drop")
        assert isinstance(raw, RawTable)
        return work(raw, self.narrow.outputs(raw, self.missing))
