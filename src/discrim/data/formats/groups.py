"""Cells to the labels of groups and categories."""

import contextlib
import re
import threading
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...runtime.errors import DiscrimError, warn
from ..conventions import Conventions
from ..labels import Encoded, as_text, encode
from .numbers import GAPS, Where, is_text

_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,17}))(?:[.,]0{1,2})?")


def are_whole_numbers(head: pa.Array, na: Collection[str] | None) -> bool:
    """Whether a column of text holds numbered groups. Codes such as 01 stay text."""
    cells = {as_text(cell) for cell in head.drop_null().unique().to_pylist()} - {"", *(na or GAPS)}
    return bool(cells) and all(map(_WHOLE.fullmatch, cells))


class Labelling(NamedTuple):
    """How the cells of one column become labels."""

    value_labels: Mapping[str, str]
    text_gaps: Collection[str]
    numeric_gaps: list[tuple[float, float]]
    gaps_are_listed: bool  # if not, a cell such as NA may be a name or a gap
    numbered: bool

    @classmethod
    def of(cls, name: Any, conventions: Conventions, numbered: bool, head: pa.Array) -> "Labelling":
        labels = conventions.value_labels.get(as_text(name), {})
        if labels and is_text(head) and _holds_the_labels(head, labels):
            labels = {label: label for label in labels.values()}
        return cls(
            labels,
            conventions.text_gaps(name),
            conventions.numeric_gaps(name),
            conventions.na is not None,
            numbered,
        )

    def label(self, cell: Any, known: Collection[str]) -> Any:
        """None for a missing cell. Raises ValueError, with the reason, for one that is unclear."""
        if cell is None or cell != cell:
            return None
        text, number = as_text(cell), _as_number(cell)
        if not text or text in self.text_gaps:
            return None
        if any(low <= number <= high for low, high in self.numeric_gaps):
            return None
        if isinstance(cell, str) and text in GAPS and not self.gaps_are_listed:
            if text in self.value_labels.values():
                return text
            if self.numbered or self.value_labels:
                return None
            raise ValueError(
                'which may be a name or a gap: list the missing values (--na, or --na "")'
            )
        if self.value_labels:
            code = text if text in self.value_labels or number != number else as_text(number)
            label = self.value_labels.get(code, code)
            return code if label not in known and code in known else label
        if self.numbered:
            if not (whole := _WHOLE.fullmatch(text)):
                raise ValueError("among whole numbers. Fix it, or name the column as categorical")
            return int(whole[1])
        if isinstance(cell, float) and cell.is_integer():
            return int(cell)
        return text if isinstance(cell, str) else cell


def _holds_the_labels(head: pa.Array, labels: Mapping[str, str]) -> bool:
    """Rather than the codes. It matters for labels such as "0", "1", "2+" with codes 1, 2, 3."""
    cells = set(map(as_text, head.drop_null().unique().to_pylist()))
    return len(cells & set(labels.values())) > len(cells & set(labels))


def _as_number(cell: Any) -> float:
    """NaN if it is none."""
    with contextlib.suppress(ValueError):
        return float(str(cell).replace(",", "."))
    return np.nan


def as_labels(
    column: pa.Array,
    labelling: Labelling,
    where: Where,
    write: Callable[[Any], str] | None,
    known: Collection[str],
) -> Encoded:
    """Each distinct cell is looked at once."""
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    places = coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    used = np.bincount(places + 1, minlength=len(coded.dictionary) + 1)[1:] > 0
    values = []
    for place, cell in enumerate(coded.dictionary.to_pylist()):
        try:
            label = labelling.label(cell, known) if used[place] else None
        except ValueError as reason:
            row = int(np.argmax(places == place))
            raise DiscrimError(f"{where(row)} is {cell!r}, {reason}.") from None
        values.append(write(label) if write and label is not None else label)
    labels = encode([*values, None])
    codes = labels.codes.take(places)
    return Encoded(labels.classes, codes, int(np.count_nonzero(codes < 0)))


class Spellings:
    """Warns of labels of one column that differ only in case, spacing or a final point."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._seen: dict[str, set[str]] = {}
        self._lock = threading.Lock()  # batches are read on several threads

    def add(self, labels: Iterable[Any]) -> None:
        with self._lock:
            for label in labels:
                if isinstance(label, str):
                    self._add(label)

    def _add(self, label: str) -> None:
        plain = unicodedata.normalize("NFKC", label).casefold()
        key = re.sub(r"""[\s_"']|(?<=[^\W\d])-(?=[^\W\d])|\.$""", "", plain)
        alike = self._seen.setdefault(key, set())
        if alike and label not in alike:
            first, second = sorted([min(alike), label])
            warn(
                f"{self._column} has both {first!r} and {second!r}, which count as different. "
                "If they mean the same, spell them the same."
            )
        alike.add(label)
