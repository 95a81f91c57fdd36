"""The variable that SPSS weights the cases by. pyreadstat does not pass it on."""

import math
import re
import struct
from pathlib import Path
from typing import Any

_LAYOUT_CODE, _WEIGHT_INDEX = 64, 76  # where they stand in the header of a .sav file


def weight_in_sav(path: Path, meta: Any) -> str | None:
    """The header has the weight's place in a row, counted from 1 in units of 8 bytes."""
    with path.open("rb") as stream:
        header = stream.read(_WEIGHT_INDEX + 4)
    byte_order = "<i" if header[_LAYOUT_CODE] else ">i"
    (wanted,), place = struct.unpack_from(byte_order, header, _WEIGHT_INDEX), 1
    for name in meta.column_names:
        if place == wanted:
            return str(name)
        text = re.fullmatch(r"A(\d+)", meta.original_variable_types[name] or "")
        place += _units(int(text[1]) if text else meta.variable_storage_width[name])
    return None


def _units(width: int) -> int:
    """Text of more than 255 bytes is stored as a part of 32 units for each 252 bytes."""
    full_parts = 0 if width <= 255 else (width - 1) // 252
    return 32 * full_parts + math.ceil((width - 252 * full_parts) / 8)


def weight_in_por(path: Path, meta: Any) -> str | None:
    """Record 6 has its name. It stands among records 4 and 5, before the variables in 7."""
    with path.open("rb") as stream:
        start = re.sub(r"[\r\n]", "", stream.read(2048).decode("latin-1"))
    for name in meta.column_names:
        if re.search(rf"6[0-9A-T]+/{re.escape(name)}[457][0-9A-T]+/", start):
            return str(name)
    return None
