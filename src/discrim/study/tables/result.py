"""One table of a study, as data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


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
    detail: bool = field(default=False, repr=False)  # folded away in the report, left out of print

    def __len__(self) -> int:
        return len(self.columns[0][1]) if self.columns else 0

    def __getitem__(self, heading: Any) -> NDArray[Any]:
        return np.asarray(dict([*self.index, *self.columns])[heading])

    def __repr__(self) -> str:
        from ..render.text import table_as_text

        return table_as_text(self)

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


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def _by_rows(columns: Sequence[tuple[Any, NDArray[Any]]]) -> list[list[Any]]:
    def plain(values: NDArray[Any]) -> list[Any]:
        ready = values.dtype.kind in "biuU" or (
            values.dtype.kind == "f" and np.isfinite(values).all()
        )
        return list(values.tolist() if ready else map(_plain, values))

    return list(map(list, zip(*(plain(values) for _, values in columns), strict=True)))


def _array(values: Any) -> NDArray[Any]:
    """Labels may mix numbers with a word such as "all", and must each stay what they are."""
    if isinstance(values, list) and len(set(map(type, values))) > 1:
        numbers = all(isinstance(value, int | float | np.number) for value in values)
        return np.array(values) if numbers else np.fromiter(values, object, len(values))
    if isinstance(values, list) and values and isinstance(values[0], tuple):
        return np.fromiter(values, object, len(values))
    return np.atleast_1d(values)


def table(
    index: Mapping[str, Any], columns: Mapping[str, tuple[Any, str]], note: str = ""
) -> Result:
    """From {heading: labels} and {heading: (values, style)}. A single value fills its column."""
    arrays = np.broadcast_arrays(*(_array(values) for values, _ in columns.values()))
    labels = [(heading, _array(values)) for heading, values in index.items()]
    styles = [style for _, style in columns.values()]
    return Result(labels, list(zip(columns, arrays, strict=True)), styles, note)


def matrix(
    index: Mapping[str, Any], headings: Sequence[Any], values: Any, style: str, note: str = ""
) -> Result:
    labels = [(heading, _array(values)) for heading, values in index.items()]
    columns = list(zip(headings, np.asarray(values).T, strict=True))
    return Result(labels, columns, [style] * len(columns), note)
