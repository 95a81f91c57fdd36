"""What the fitted transformers share: each column is changed on its own, and keeps its order."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..data.conventions import Conventions
from ..data.labelled import LabelledRows
from ..data.labels import as_text
from ..data.raw import RawTable
from ..normal.diagnosis import NO_ROWS
from ..normal.estimates import sample_size
from ..preprocessing.spellings import places_among
from ..rows.table import Table
from ..runtime.arrays import Array, Floats, Indices
from ..runtime.errors import DiscrimError
from .base import Fitted, State, Stored


class Groups(NamedTuple):
    """The rows to learn from: their numbers, their groups, and weights that are frequencies."""

    rows: Indices
    codes: Indices
    weights: Floats

    @classmethod
    def of(cls, data: LabelledRows) -> "Groups":
        given = np.ones(data.table.n) if data.weights is None else data.weights.astype(float)
        if not len(rows := np.flatnonzero(given)):
            raise DiscrimError(NO_ROWS)
        scale = sample_size(given.sum(), np.float64(len(rows))) / given.sum()
        return cls(rows, data.codes[rows].astype(np.intp), given[rows] * scale)


def refuse_bad_cell(table: Table) -> None:
    """With `missing` set to "drop", an incomplete row passes through whatever it holds."""
    table.refuse_bad_cell(table.complete_rows() if table.missing == "drop" else None)


@dataclass(frozen=True, eq=False, repr=False)
class ColumnwiseFit(Fitted):
    each: list[Any]  # what was learned of each column, or None for one that passes through

    @abstractmethod
    def transform(self, X: Any) -> Array: ...

    @staticmethod
    @abstractmethod
    def column_from_state(stored: Any) -> Any: ...

    def inputs(self) -> Indices:
        """For each column that comes out, the one that it is made from."""
        return np.arange(len(self.each))

    def narrowed(self, outputs: Sequence[int]) -> Self:
        """The same fit, giving only these outputs and reading only the columns that they need."""
        each = [self.each[j] for j in outputs]
        training = self.training and self.training.subset(outputs)
        return replace(self, columns=self.columns.subset(outputs), each=each, training=training)

    def state(self, keep_rows: bool) -> State:
        return {"each": [x._asdict() if hasattr(x, "_asdict") else x for x in self.each]}

    @classmethod
    def from_state(cls, stored: Stored) -> Self:
        each = [None if x is None else cls.column_from_state(x) for x in stored.state["each"]]
        return cls(stored.fitted_columns(len(each)), stored.settings, each)


class ExpandingFit(ColumnwiseFit):
    """A step that reads categories. What it learned of a column has `names` and `keeping`."""

    @abstractmethod
    def known_categories(self) -> dict[int, Collection[str]]:
        """For each used column that holds categories, those that the fit saw."""

    @abstractmethod
    def table(self, raw: RawTable) -> Table:
        """The outputs, from a table of the used columns."""

    @property
    def input_names(self) -> Sequence[Any]:
        return self.columns.names or range(self.columns.width)

    def output_names(self, columns: Sequence[Any]) -> list[Any]:
        pairs = zip(columns, self.each, strict=True)
        names = [name for column, x in pairs for name in (x.names(column) if x else [column])]
        seen = Counter[Any]()
        for j, name in enumerate(names):  # a category may really be called "(other)"
            seen[name] += 1
            names[j] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        return names

    def inputs(self) -> Indices:
        widths = [len(found.names("")) if found else 1 for found in self.each]
        return np.repeat(np.arange(len(widths)), widths)

    def narrowed(self, outputs: Sequence[int]) -> Self:
        inputs, wanted = self.inputs(), np.array(outputs)
        sources, places = inputs[wanted], wanted - inputs.searchsorted(inputs[wanted])
        narrow = super().narrowed(columns := np.unique(sources).tolist())
        pairs = zip(columns, narrow.each, strict=True)
        each = [x and x.keeping(places[sources == j].tolist()) for j, x in pairs]
        return replace(narrow, each=each)

    def places(self, j: int, texts: Sequence[str], conventions: Conventions | None) -> Indices:
        """Each text's place among the categories that the fit saw in a column, or -1."""
        found = places_among(self.each[j].categories, texts, self.synonyms(j, conventions))
        return np.array(found, np.intp)

    def synonyms(self, j: int, conventions: Conventions | None) -> dict[str, str]:
        """A value label stands for its code, whether the fitted file had it or these rows' has."""
        synonyms, name = dict[str, str](), as_text(self.input_names[j])
        for each in filter(None, (conventions, self.columns.conventions)):
            named = each.value_labels.get(name, {})
            synonyms |= {label: code for code, label in named.items()} | dict(named)
        return synonyms
