"""Cells to the labels of groups and categories."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ...core.status import DiscrimError
from ..file import File
from ..labels import Encoded, as_text, encode
from .numbers import GAPS, Where, is_text

_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,17}))(?:[.,]0{1,2})?")


def are_whole_numbers(head: pa.Array, na: Collection[str] | None) -> bool:
    """Whether a column of text holds numbered groups. Codes such as 01 stay text."""
    cells = {as_text(cell) for cell in head.drop_null().unique().to_pylist()} - {"", *(na or GAPS)}
    return bool(cells) and all(map(_WHOLE.fullmatch, cells))


def as_labels(
    column: pa.Array,
    value_labels: Mapping[Any, str],
    numbered: bool,
    file: File,
    where: Where,
    write: Callable[[Any], str] | None,
) -> Encoded:
    """Each distinct cell is looked at once. Cells of padding alone are missing."""
    coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    places = coded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    used = np.bincount(places + 1, minlength=len(coded.dictionary) + 1)[1:] > 0
    text, na = is_text(column), file.na
    gaps = {*(na or ()), *map(as_text, file.numeric_gaps(","))}

    def label(place: int, cell: Any) -> Any:
        def refuse(reason: str) -> DiscrimError:
            return DiscrimError(f"{where(int(np.argmax(places == place)))} is {cell!r}, {reason}.")

        if not used[place] or cell is None or cell != cell:
            return None
        value = as_text(cell) if text else int(cell) if _is_whole_float(cell) else cell
        number = _WHOLE.fullmatch(str(value))
        spellings = {str(value), number and number[1]}
        if value == "" or spellings & gaps or (numbered and na is None and value in GAPS):
            return None
        if value_labels:
            return as_text(value_labels.get(cell, value))
        if na is None and text and value in GAPS:
            raise refuse('which may be a name or a gap: list the missing values (--na, or --na "")')
        if not numbered:
            return value
        if not number:
            raise refuse("among whole numbers. Mend it, or name the column as categorical")
        return int(number[1])

    values = [label(*each) for each in enumerate(coded.dictionary.to_pylist())]
    labels = encode([write(x) if write and x is not None else x for x in values] + [None])
    codes = labels.codes.take(places)
    return Encoded(labels.classes, codes, int(np.count_nonzero(codes < 0)))


def _is_whole_float(cell: Any) -> bool:
    return isinstance(cell, float) and cell.is_integer()
