"""What the cells of a file mean: its codes for missing values, and its value labels."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .labels import as_text


class Conventions(NamedTuple):
    """What the cells of a file mean. A model keeps this, to read the next file in the same way.

    It holds only values that JSON can hold. The keys are names of columns.
    """

    na: Sequence[str] | None = None  # as in `File`
    value_labels: Mapping[str, Mapping[str, str]] = {}  # each code, as text, to its label
    missing_ranges: Mapping[str, Sequence[Sequence[float]]] = {}  # each is [low, high]
    missing_texts: Mapping[str, Sequence[str]] = {}  # the missing codes of text columns

    def missing_numbers(self, column: Any, decimal: str | None = None) -> list[tuple[float, float]]:
        """The closed ranges of numbers that mean "missing" in a column."""
        ranges = [(low, high) for low, high in self.missing_ranges.get(as_text(column), ())]
        for code in self.na or ():
            with contextlib.suppress(ValueError):
                number = float(code.replace(decimal or ".", "."))
                ranges.append((number, number))
        return ranges

    def missing_cells(self, column: Any) -> list[str]:
        """The cells that mean "missing" in a column, as they are written."""
        return [*(self.na or ()), *self.missing_texts.get(as_text(column), ())]

    def means_missing(self, column: Any, text: str) -> bool:
        """Whether a category is one of the column's codes for "missing"."""
        with contextlib.suppress(ValueError):
            if any(low <= float(text) <= high for low, high in self.missing_numbers(column)):
                return True
        return text in self.missing_cells(column)

    def of_columns(self, names: Mapping[str, str]) -> "Conventions":
        """Only some columns, renamed. `names` maps each new name to the present one."""

        def chosen[T](by_column: Mapping[str, T]) -> dict[str, T]:
            return {new: by_column[old] for new, old in names.items() if by_column.get(old)}

        labels, ranges = chosen(self.value_labels), chosen(self.missing_ranges)
        return Conventions(self.na, labels, ranges, chosen(self.missing_texts))

    def combined_with(self, other: "Conventions") -> "Conventions":
        """Combine the missing codes of both. For value labels, those of `self` come first."""
        unset = self.na is None and other.na is None
        return Conventions(
            None if unset else _union(self.na or (), other.na or ()),
            {**other.value_labels, **self.value_labels},
            _unions(self.missing_ranges, other.missing_ranges),
            _unions(self.missing_texts, other.missing_texts),
        )


def _union[T](first: Sequence[T], second: Sequence[T]) -> list[T]:
    return [*first, *(item for item in second if item not in first)]


def _unions(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, list[Any]]:
    return {key: _union(first.get(key, ()), second.get(key, ())) for key in {**first, **second}}
