"""Which row of a text file or a sheet holds the names of the columns."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...runtime.errors import DiscrimError
from ..texts import MISSING_CELLS
from .numbers import looks_like_a_number

ROWS_SEARCHED = 200
_FIRST_COLUMNS, _LAST_COLUMNS = 40, 10  # of a wide table, only these are looked at

Row = Sequence[str]


class Header(NamedTuple):
    row: int
    doubtful: bool = False  # it may be the first row of a table that has no header


def find_header(rows: Sequence[Row], skip: int | None) -> Header:
    """The row above the data that has a name for the most columns.

    In a tie it is the first. A header that is too high leaves words in numeric columns, which is
    an error, while one that is too low would lose rows silently.
    """
    if not any(cell.strip() for row in rows for cell in row):
        raise DiscrimError("The file is empty.")
    if skip is not None:
        if skip >= len(rows):
            raise DiscrimError(f"skip is {skip}, which leaves no header.")
        return Header(skip)
    cells = _cells(rows)
    kinds = _ColumnKinds(list(cells.values()))
    wide = [i for i, row in cells.items() if kinds.is_spanned_by(row)] or list(cells)
    start = _start_of_data([kinds.is_data(cells[i]) for i in wide])
    if start is None:
        return Header(wide[0])
    if above := [i for i in wide[:start] if not kinds.is_data(cells[i])]:
        length = len(rows[wide[start]])
        return Header(max(above, key=lambda i: (kinds.names_in(cells[i]), len(rows[i]) == length)))
    first, *below = (cells[i] for i in wide)
    return Header(wide[0], doubtful=not kinds.has_numbers_for_names(first, below))


def _cells(rows: Sequence[Row]) -> dict[int, Row]:
    """The first rows that are not blank, by their numbers, and all of one length."""
    width = max(map(len, rows[:ROWS_SEARCHED]))
    places = [j for j in range(width) if j < _FIRST_COLUMNS or j >= width - _LAST_COLUMNS]
    filled = [(i, row) for i, row in enumerate(rows) if any(map(str.strip, row))]
    return {
        i: [row[j].strip() if j < len(row) else "" for j in places]
        for i, row in filled[:ROWS_SEARCHED]
    }


def _start_of_data(is_data: list[bool]) -> int | None:
    """Three data rows in sequence are needed, as one such as "Year,2024" may be in a title."""
    return next((i for i in range(len(is_data)) if all(is_data[i : i + 3])), None)


def _is_word(cell: str) -> bool:
    has_letters = any(map(str.isalpha, cell))
    return has_letters and cell not in MISSING_CELLS and not looks_like_a_number(cell)


class _ColumnKinds:
    """What the columns hold, found from the lower half of the rows, where there is no title."""

    def __init__(self, rows: list[Row]) -> None:
        lower = rows[len(rows) // 2 :]
        self.numeric: list[int] = []
        self.labels: dict[int, Counter[str]] = {}  # columns of text that repeats, with its counts
        self.columns: list[int] = []  # a note beside the table fills too few rows to be one
        for j, column in enumerate(zip(*lower, strict=True)):
            filled = [cell for cell in column if cell]
            if 2 * len(filled) < len(column):
                continue
            self.columns.append(j)
            if 2 * sum(map(_is_word, filled)) < len(filled):
                self.numeric.append(j)
            elif 2 * len(set(filled)) <= len(filled):
                self.labels[j] = Counter(row[j] for row in rows)

    def is_spanned_by(self, row: Row) -> bool:
        """Whether half of the columns are filled. Empty leading cells (an index) do not count."""
        filled = [bool(row[j]) for j in self.columns]
        return any(filled) and 2 * sum(filled) >= len(filled) - filled.index(True)

    def is_data(self, row: Row) -> bool:
        cells = [row[j] for j in self.numeric if row[j]]
        words = sum(map(_is_word, cells))
        if 2 * words == len(cells):
            return self._has_a_known_label(row)
        return 2 * words < len(cells)

    def _has_a_known_label(self, row: Row) -> bool:
        return any(row[j] and counts[row[j]] > 1 for j, counts in self.labels.items())

    def names_in(self, row: Row) -> int:
        return len({row[j] for j in self.columns if _is_word(row[j])})

    def has_numbers_for_names(self, row: Row, below: list[Row]) -> bool:
        """Whether a row of numbers is a header, such as 0, 1, 2, or years, or wavelengths."""
        if self._has_a_known_label(row):
            return False
        numbers = self._numbers_in(row)
        has_a_name = any(_is_word(row[j]) for j in (*self.numeric, *self.labels))
        if has_a_name and _is_in_order(numbers):
            return True
        is_new = any(all(other[j] != row[j] for other in below) for j in self.numeric)
        series_below = sum(_is_a_series(self._numbers_in(other)) for other in below)
        return _is_a_series(numbers) and is_new and 4 * series_below <= len(below)

    def _numbers_in(self, row: Row) -> list[float]:
        cells = (row[j].replace(",", ".") for j in self.numeric if j < _FIRST_COLUMNS)
        return [float(cell) for cell in cells if cell.replace(".", "", 1).isdecimal()]


def _is_in_order(numbers: list[float]) -> bool:
    steps = np.diff(numbers)
    return bool((steps > 0).all() or (steps < 0).all())


def _is_a_series(numbers: list[float]) -> bool:
    """Whether the numbers are in order, and too regular or too many for that to be chance."""
    steps = np.diff(numbers)
    if not len(steps) or not _is_in_order(numbers):
        return False
    if len(steps) == 1:
        return bool(steps[0] == 1 and numbers[0].is_integer())
    return len(steps) >= 7 or bool(np.allclose(steps, steps[0]))
