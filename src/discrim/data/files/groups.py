"""Cells to the labels of groups and categories."""

import contextlib
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...core.status import DiscrimError
from ..file import Conventions
from ..labels import Encoded, as_text, encode
from .numbers import GAPS, Where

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
    def of(cls, name: Any, conventions: Conventions, numbered: bool) -> "Labelling":
        return cls(
            conventions.value_labels.get(as_text(name), {}),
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
