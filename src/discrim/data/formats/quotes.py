"""Quotes that were left open. A parser makes one cell of all the rows up to the next quote."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .contents import Columns
from .dialect import Dialect

_END_BYTES = 2**16  # enough for the empty rows that may follow the last cell
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)


def bytes_of(column: pa.Array) -> Any:
    return np.frombuffer(column.buffers()[2] or b"", np.uint8)


def row_with_open_quote(columns: Columns, dialect: Dialect) -> int | None:
    """The first row with a cell whose lines look like rows of the table."""
    rows = []
    for column in columns:
        if bytes_of(column).min(initial=255) > ord("\r"):
            continue
        cells = column.cast(pa.binary())
        places = pc.indices_nonzero(pc.match_substring_regex(cells, "[\r\n]"))
        for row, cell in zip(places.to_pylist(), cells.take(places).to_pylist(), strict=True):
            if _holds_rows(cell.decode(errors="replace"), dialect, len(columns)):
                rows.append(row)
                break
    return min(rows, default=None)


def _holds_rows(text: str, dialect: Dialect, width: int) -> bool:
    lines = [line for line in text.splitlines()[1:] if line]
    fields = [line.split(dialect.delimiter) for line in lines]
    # In a sentence a space follows each comma, so numbers with no padding are those of a row.
    if any(len(row) >= width and any(map(_NUMBER.fullmatch, row)) for row in fields):
        return True
    # The quotes may stand in the middle of two rows, and then no line is a whole row.
    every = re.split(f"[\r\n{re.escape(dialect.delimiter)}]", text)
    whole_rows = bool(lines) and text.count(dialect.delimiter) == len(lines) * (width - 1)
    return whole_rows and any(_NUMBER.fullmatch(field.strip()) for field in every)


def ends_inside_quotes(last: Columns, path: Path, encoding: str, dialect: Dialect) -> bool:
    """Whether the last cell has several lines only because its quote is never closed."""
    cell = last[-1][-1:].cast(pa.binary()).to_pylist()[0] or b""
    if b"\n" not in cell and b"\r" not in cell:
        return False
    end = b""
    with pa.input_stream(path) as stream:  # it may be compressed, so it is read from the start
        while block := stream.read(2**20):
            end = end[-_END_BYTES:] + block
    text = end[-_END_BYTES:].decode(encoding, errors="ignore")
    return not text.rstrip(f" \t\r\n{dialect.delimiter}").endswith(dialect.quote)
