"""One table of a study, as data."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..text import WIDTH, aligned, as_text, cell

Figures = dict[str, tuple[Any, str]]  # {heading: (values, style)}
_PRINTED_ROWS, _PRINTED_COLUMNS = 70, 24


@dataclass(frozen=True, eq=False)
class Result:
    """A table. `result[column]` is an array, and `to_frame()` and `to_dict()` give all of it.

    Attributes
    ----------
    title, section, note
    index, columns
        Pairs of a heading and an array: first those that label the rows, then the figures.
    styles
        How each of `columns` is printed.
    undefined
        Why these data have no such table, or None.
    """

    index: Sequence[tuple[Any, NDArray[Any]]] = ()
    columns: Sequence[tuple[Any, NDArray[Any]]] = ()
    styles: Sequence[str] = ()
    note: str = ""
    title: str = ""
    section: str = ""
    undefined: str | None = None
    detail: bool = field(default=False, repr=False)  # collapsed in the report, and not printed

    def __len__(self) -> int:
        return len(self.columns[0][1]) if self.columns else 0

    def __getitem__(self, heading: Any) -> NDArray[Any]:
        return np.asarray(dict([*self.index, *self.columns])[heading])

    def __repr__(self) -> str:
        if self.undefined:
            return f"{self.title}\n" + textwrap.fill(f"Undefined. {self.undefined}", WIDTH)
        shown = cells(self, _PRINTED_ROWS, _PRINTED_COLUMNS)
        body = aligned([shown.headings, *shown.rows], shown.styles, len(self.index))
        notes = textwrap.wrap(f"{self.note} {shown.remark}".strip(), WIDTH)
        return "\n".join([self.title, body, *notes])

    @property
    def values(self) -> NDArray[Any]:
        """The figures as a rows x columns matrix."""
        return np.column_stack([values for _, values in self.columns])

    def to_frame(self) -> Any:
        """As a pandas frame."""
        import pandas as pd

        frame = pd.DataFrame(dict(enumerate(values for _, values in self.columns)))
        frame.columns = [heading for heading, _ in self.columns]
        labels = [pd.Index(values, name=heading) for heading, values in self.index]
        return frame.set_index(labels) if labels else frame

    def to_dict(self) -> dict[str, Any]:
        """Plain Python values, unrounded, by rows. What is undefined or infinite is None."""
        described = {key: getattr(self, key) for key in ("title", "section", "note", "undefined")}
        return described | {
            "index_names": [_plain(heading) for heading, _ in self.index],
            "index": _by_rows(self.index),
            "columns": [_plain(heading) for heading, _ in self.columns],
            "data": _by_rows(self.columns),
        }


class Cells(NamedTuple):
    """A table as text. The columns that label the rows come first."""

    headings: list[str]
    rows: list[tuple[str, ...]]
    styles: list[str]
    remark: str  # says what did not fit


def cells(result: Result, most_rows: int, most_columns: int) -> Cells:
    columns = [*result.index, *result.columns[:most_columns]]
    styles = ["text"] * len(result.index) + list(result.styles[:most_columns])
    texts = [
        [cell(value, style) for value in values[:most_rows]]
        for (_, values), style in zip(columns, styles, strict=True)
    ]
    limits = (len(result), most_rows, "rows"), (len(result.columns), most_columns, "columns")
    cut = [f"the first {most:,} of {size:,} {kind}" for size, most, kind in limits if size > most]
    remark = f"Shown: {' and '.join(cut)}. The study's tables hold them all." if cut else ""
    headings = [as_text(heading) for heading, _ in columns]
    return Cells(headings, list(zip(*texts, strict=True)), styles, remark)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def _by_rows(columns: Sequence[tuple[Any, NDArray[Any]]]) -> list[list[Any]]:
    def plain(values: NDArray[Any]) -> list[Any]:
        kind = values.dtype.kind
        ready = kind in "biuU" or (kind == "f" and np.isfinite(values).all())
        return list(values.tolist() if ready else map(_plain, values))

    return list(map(list, zip(*(plain(values) for _, values in columns), strict=True)))


def as_array(values: Any) -> NDArray[Any]:
    """Labels may mix numbers with a word such as "all", and each must keep its type."""
    if isinstance(values, list) and len(set(map(type, values))) > 1:
        numbers = all(isinstance(value, int | float | np.number) for value in values)
        return np.array(values) if numbers else np.fromiter(values, object, len(values))
    if isinstance(values, list) and values and isinstance(values[0], tuple):
        return np.fromiter(values, object, len(values))
    array: NDArray[Any] = np.atleast_1d(values)
    return array


def table(index: Mapping[str, Any], columns: Figures, note: str = "") -> Result:
    """`index` is {heading: labels}. A single value fills its column."""
    arrays = np.broadcast_arrays(*(as_array(values) for values, _ in columns.values()))
    labels = [(heading, as_array(values)) for heading, values in index.items()]
    styles = [style for _, style in columns.values()]
    return Result(labels, list(zip(columns, arrays, strict=True)), styles, note)


def from_records(records: Sequence[Sequence[Any]], styles: Mapping[str, str]) -> Figures:
    """One row for each record of numbers. `styles` is {heading: style}, in the fields' order."""
    columns = zip(styles.items(), np.array(records).T, strict=True)
    return {heading: (values, style) for (heading, style), values in columns}


def matrix(
    index: Mapping[str, Any], headings: Sequence[Any], values: Any, style: str, note: str = ""
) -> Result:
    labels = [(heading, as_array(values)) for heading, values in index.items()]
    columns = list(zip(headings, np.asarray(values).T, strict=True))
    return Result(labels, columns, [style] * len(columns), note)
