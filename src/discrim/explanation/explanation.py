"""The result of `explain`, and how it is printed."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..data.labels import Encoded
from ..data.raw import RawReader, RawTable
from ..runtime.arrays import Floats
from ..runtime.errors import DiscrimError, counted
from ..study.text import aligned, cell
from .ranking import Ranking

_MOST_PRINTED = 20


class Cells(NamedTuple):
    """A copy of the used columns of some rows, as the user gave them."""

    numeric: list[int]
    numbers: Floats
    categories: dict[int, Encoded]

    @classmethod
    def of(cls, raw: RawTable, reader: RawReader) -> "Cells":
        numbers = np.empty((raw.n, raw.numbers.p), order="F")
        for rows in raw.numbers.blocks() if reader.numeric else ():
            numbers[rows] = raw.numbers.read(rows, np.float64)
        categories = dict(zip(reader.categorical, raw.categories, strict=True))
        return cls(reader.numeric, numbers, categories)

    def texts(self, row: int) -> dict[int, str]:
        """By column number."""
        numbers = ("missing" if x != x else _short(x) for x in self.numbers[row])
        texts = dict(zip(self.numeric, numbers, strict=True))
        for j, (categories, codes, *_) in self.categories.items():
            texts[j] = "missing" if codes[row] < 0 else categories[codes[row]]
        return texts


def _short(number: float) -> str:
    return f"{number:.0f}" if 1e6 <= abs(number) < 1e15 else f"{number:.6g}"


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """What each column adds to each row's log odds. `why[i]` is the explanation of row i alone.

    Attributes
    ----------
    values : (rows, columns)
        A positive value favours `target`. An unused column has 0, and an incomplete row has NaN.
    columns
        The names of the model's input columns; "x0" and so on if they had none.
    base
        The log odds of a row at the training mean. One number if all rows compare the same two
        classes, and otherwise one for each row.
    target, against
        The two classes: each is a label, or an array with a label for each row.
    """

    values: Floats
    columns: list[Any]
    base: Any
    target: Any
    against: Any
    _cells: Sequence[Cells]

    @property
    def log_odds(self) -> Floats:
        """Of `target` against `against`, for each row."""
        return np.asarray(self.values.sum(axis=1) + self.base)

    @property
    def importance(self) -> Floats:
        """Each column's mean absolute contribution, over the complete rows."""
        complete = ~np.isnan(self.values[:, :1])
        total = np.abs(self.values).sum(axis=0, where=complete)
        return np.asarray(total / (complete.sum() or np.nan))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, row: int) -> "Explanation":
        if not isinstance(row, Integral):
            raise TypeError(f"Give the number of a row, not {row!r}. For columns, use to_frame().")
        if not -len(self) <= row < len(self):
            raise IndexError(f"There is no row {row}: there are {len(self):,}.")
        row = place = row % len(self)
        for part in self._cells:
            if place < len(part.numbers):
                break
            place -= len(part.numbers)
        own = np.array([place])
        categories = {j: x.subset(own) for j, x in part.categories.items()}
        cells = Cells(part.numeric, part.numbers[own], categories)
        each = (self.base, self.target, self.against)
        base, target, against = (x.item(row) if isinstance(x, np.ndarray) else x for x in each)
        return Explanation(self.values[[row]], self.columns, base, target, against, [cells])

    def to_frame(self) -> Any:
        """`values` as a pandas frame, with the columns' names."""
        import pandas as pd

        return pd.DataFrame(self.values, columns=self.columns)

    def plot(self, ax: Any = None) -> Any:
        """Draw on matplotlib axes (new ones by default), and return them.

        For one row, as in `why[0].plot()`: a bar for each column, labelled with the row's own
        value. For several rows: each column's mean absolute contribution.
        """
        from . import plots  # matplotlib is slow to load

        if np.isnan(self.values[:, 0]).all():
            raise DiscrimError("There is no complete row to plot.")
        if len(self) > 1:
            return plots.importance(self._ranking(plots.MOST_BARS), ax)
        one = self[0]
        return plots.one_row(one._ranking(plots.MOST_BARS), one.base, one.target, one.against, ax)

    def __repr__(self) -> str:
        if np.isnan(self.values[:, 0]).all():
            return f"Contributions to the log odds: {counted(len(self), 'row')}, none complete."
        title, names, cells, amounts = (self[0] if len(self) == 1 else self)._ranking(_MOST_PRINTED)
        if len(self) > 1:
            rows = [(name, cell(x, "fixed")) for name, x in zip(names, amounts, strict=True)]
            headings = "column", "mean absolute contribution"
            return f"{title}\n" + aligned([headings, *rows], ["text", "fixed"], 1)
        ends = [("(base)", "", self[0].base), ("(log odds)", "", self.log_odds[0])]
        lines = [*zip(names, cells, amounts, strict=True), *ends]
        texts = [(name, own, cell(x, "fixed")) for name, own, x in lines]
        body = aligned([("column", "value", "contribution"), *texts], ["text", "text", "fixed"], 2)
        return f"{title}\n{body}"

    def _ranking(self, most: int) -> Ranking:
        amounts = self.values[0] if len(self) == 1 else self.importance
        cells = next(part for part in self._cells if len(part.numbers)).texts(0)
        return Ranking.of(self._title(), self.columns, cells, amounts, most)

    def _title(self) -> str:
        varies = [isinstance(x, np.ndarray) for x in (self.target, self.against)]
        target, against = (
            "the likeliest other class" if differs else repr(label)
            for label, differs in zip((self.target, self.against), varies, strict=True)
        )
        target = "the assigned class" if all(varies) else target
        title = f"the log odds of {target} against {against}"
        if len(self) == 1:
            return f"Contributions to {title}"
        incomplete = int(np.isnan(self.values[:, 0]).sum())
        note = f", {incomplete:,} incomplete" if incomplete else ""
        return f"Contributions to {title} ({len(self):,} rows{note})"
