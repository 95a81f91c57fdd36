"""How the cells of a text file are separated and quoted, and quotes that were left open."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...runtime.errors import DiscrimError
from .contents import Columns

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 150, 2**14
_DELIMITERS = ",", ";", "\t", "|"
_NO_DELIMITER = "\x1f"  # for a single column: parsers need a delimiter, and text never has this one
_END_BYTES = 2**16  # enough for the empty rows that may follow the last cell
_NUMBER = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?", re.IGNORECASE)


class Dialect(NamedTuple):
    delimiter: str
    quote: str
    escape: str | None


def find_dialect(lines: list[str], delimiter: str | None) -> Dialect:
    """The dialect that CleverCSV finds in the first lines. `delimiter` is the user's, if any."""
    sample = _sample(lines)
    candidates = [delimiter] if delimiter else _possible_delimiters(sample)
    if len(candidates) == 1 and not set(sample) & set("'\\"):
        return Dialect(candidates[0], '"', None)  # nothing to choose, and the import takes 0.15 s
    import clevercsv

    found = clevercsv.Detector().detect(sample, candidates, method="consistency")
    if found is None:
        if delimiter is None:
            raise DiscrimError("The delimiter is unclear. Set the delimiter option (--delimiter).")
        return Dialect(delimiter, '"', None)
    return Dialect(
        delimiter or found.delimiter or _NO_DELIMITER,
        found.quotechar or '"',  # rows below the sample may have quotes
        "\\" if found.escapechar == "\\" else None,  # no program writes any other
    )


def _sample(lines: list[str]) -> str:
    """The start of the text. It ends before any NUL, which CleverCSV refuses."""
    text = "".join(lines[:_SAMPLE_LINES])[:_SAMPLE_CHARACTERS].partition("\0")[0]
    whole_lines = text[: max(text.rfind("\n"), text.rfind("\r")) + 1]
    return whole_lines if 2 * len(whole_lines) > len(text) else text


def _possible_delimiters(sample: str) -> list[str]:
    """The delimiters in the sample. Names have spaces too, so most lines must have a space."""
    present = [mark for mark in _DELIMITERS if mark in sample]
    lines = [line.strip() for line in sample.splitlines() if line.strip()]
    if 2 * sum(" " in line for line in lines) > len(lines):
        return [*present, " "]
    return present or [_NO_DELIMITER]


def bytes_of(column: pa.Array) -> NDArray[np.uint8]:
    return np.frombuffer(column.buffers()[2] or b"", np.uint8)


def row_with_open_quote(columns: Columns, dialect: Dialect) -> int | None:
    """The first row with a cell that contains rows: an open quote joins lines into one cell."""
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
    # In a sentence a space follows each comma, so a number with no space before it is a cell.
    if any(len(row) >= width and any(map(_NUMBER.fullmatch, row)) for row in fields):
        return True
    # The quotes may be in the middle of two rows, and then no line is a whole row.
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
