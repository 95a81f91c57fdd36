"""Converting cells to the labels of groups and categories."""

import contextlib
import re
import threading
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...runtime.errors import DiscrimError, first
from ..labels import Encoded, as_text, encode
from ..texts import MISSING_CELLS, plain_spelling, texts_of, warn_of_spellings
from .columns import FileColumns
from .contents import distinct_cells
from .numbers import Where, is_text

_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,17}))(?:[.,]0{1,2})?")


class Labelling:
    """How the cells of one column become labels."""

    def __init__(self, columns: FileColumns, name: Any) -> None:
        conventions, head = columns.conventions_of(name), columns.head(name)
        self._title = f"In {columns.title}, column {name!r}"
        self._missing_texts = conventions.missing_cells(name)
        self._missing_ranges = conventions.missing_numbers(name)
        self._na_is_given = conventions.na is not None  # if not, a cell such as NA is ambiguous
        self._value_labels = conventions.value_labels.get(as_text(name), {})
        if self._value_labels and is_text(head) and _holds_the_labels(head, self._value_labels):
            self._value_labels = {label: label for label in self._value_labels.values()}
        as_is = columns.contents.typed or as_text(name) in map(as_text, columns.file.categorical)
        self._numbered = not as_is and _are_whole_numbers(head, self._missing_texts)
        self._typed = columns.contents.typed
        self._spellings: dict[str, set[str]] = {}
        self._lock = threading.Lock()  # batches are read on several threads

    def encode(self, column: pa.Array, where: Where, texts: bool, known: set[str]) -> Encoded:
        """Convert each distinct cell once. With `texts`, labels that are numbers become text."""
        coded, places = _dictionary_of(column)
        used = np.bincount(places + 1, minlength=len(coded.dictionary) + 1)[1:] > 0
        values = []
        for place, cell in enumerate(coded.dictionary.to_pylist()):
            try:
                label = self._label(cell, known) if used[place] else None
            except ValueError as reason:
                row = first(places == place)
                raise DiscrimError(f"{where(row)} is {cell!r}, {reason}.") from None
            values.append(as_text(label) if texts and label is not None else label)
        labels = encode([*values, None]).subset(places)
        with self._lock:
            for label in labels.classes.tolist():
                if isinstance(label, str):
                    self._check_spelling(label)
        return labels

    def texts(self, column: pa.Array, known: Collection[str]) -> Encoded:
        coded, places = _dictionary_of(column)
        cells = coded.dictionary.to_numpy(zero_copy_only=False)
        if self._value_labels or self._missing_texts or self._missing_ranges:
            cells = np.fromiter((self._text(cell, known) for cell in cells.tolist()), object)
        found = texts_of(Encoded(cells, places))
        if self._na_is_given or self._typed:
            return found
        gaps = [text in MISSING_CELLS and text not in known for text in found.classes.tolist()]
        if not any(gaps):
            return found
        return texts_of(Encoded(np.where(gaps, "", found.classes), found.codes))

    def _text(self, cell: Any, known: Collection[str]) -> Any:
        try:
            return self._label(cell, known)
        except ValueError:  # any cell can be a category
            return cell

    def _label(self, cell: Any, known: Collection[str]) -> Any:
        """None for a missing cell. Raises ValueError, with the reason, for an ambiguous cell."""
        if cell is None or cell != cell:
            return None
        text, number = as_text(cell), _as_number(cell)
        if not text or text in self._missing_texts:
            return None
        if any(low <= number <= high for low, high in self._missing_ranges):
            return None
        if isinstance(cell, str) and text in MISSING_CELLS and not self._na_is_given:
            if text in self._value_labels.values():
                return text
            if self._numbered or self._value_labels:
                return None
            advice = 'list the missing values (--na, or --na "")'
            raise ValueError(f"which may be a name or a missing value: {advice}")
        if self._value_labels:
            code = text if text in self._value_labels or number != number else as_text(number)
            label = self._value_labels.get(code, code)
            return code if label not in known and code in known else label
        if self._numbered:
            if not (whole := _WHOLE.fullmatch(text)):
                raise ValueError("among whole numbers. Fix it, or name the column as categorical")
            return int(whole[1])
        if isinstance(cell, float) and cell.is_integer():
            return int(cell)
        return text if isinstance(cell, str) else cell

    def _check_spelling(self, label: str) -> None:
        """Warn if an earlier label differs only in case, spacing or a final point."""
        similar = self._spellings.setdefault(plain_spelling(label), set())
        if similar and label not in similar:
            warn_of_spellings(self._title, min(similar), label)
        similar.add(label)


def _dictionary_of(column: pa.Array) -> tuple[pa.Array, NDArray[np.int32]]:
    """The column as a dictionary, and each row's place in it, or -1."""
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    return coded, coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()


def _are_whole_numbers(head: pa.Array, na: Collection[str]) -> bool:
    """Whether a column of text holds numbered groups. Codes such as 01 stay text."""
    cells = set(distinct_cells(head)) - {"", *(na or MISSING_CELLS)}
    return bool(cells) and all(map(_WHOLE.fullmatch, cells))


def _holds_the_labels(head: pa.Array, labels: Mapping[str, str]) -> bool:
    """Whether the cells are labels, not codes. Labels "0", "1", "2+" may have codes 1, 2, 3."""
    cells = set(distinct_cells(head))
    return len(cells & set(labels.values())) > len(cells & set(labels))


def _as_number(cell: Any) -> float:
    """NaN if the cell is not a number."""
    with contextlib.suppress(ValueError):
        return float(str(cell).replace(",", "."))
    return np.nan
