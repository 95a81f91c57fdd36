"""CSV and TSV. DuckDB finds the delimiter, and Arrow streams the cells as text."""

import csv
import io
import itertools
import re
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ...core.status import DiscrimError
from ..labels import as_text
from .contents import Columns, Contents, find_header, text_columns, without_blank_rows

_HEAD_CHARACTERS = 2**18
_BLOCK_BYTES = 2**22


class _Layout(NamedTuple):
    delimiter: str
    header: list[str]
    above: int  # lines before the first row
    body: list[list[str]]


def _layout(path: Path, lines: list[str], whole: bool, delimiter: str, skip: int | None) -> _Layout:
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        parsed = [(row, reader.line_num) for row in reader]
    except csv.Error as error:
        raise DiscrimError(f"Line {reader.line_num} of {path.name}: {error}.") from None
    start = find_header([row for row, _ in parsed], skip)
    body = [row for row, _ in parsed[start + 1 : None if whole else -1] if "".join(row).strip()]
    return _Layout(delimiter, *parsed[start], body)


def open_delimited(
    path: Path, encoding: str | None, delimiter: str | None, skip: int | None
) -> Contents:
    lines, whole = _first_lines(path, encoding, skip or 0)
    layout = _layout(path, lines, whole, delimiter or _sniff(lines[skip or 0 :]), skip)
    if delimiter is None and layout.delimiter != ",":  # it may be a mark within the cells
        by_commas = _layout(path, lines, whole, ",", skip)
        widths = {len(row) for row in [by_commas.header, *by_commas.body]}
        if by_commas.above < layout.above and len(widths) == 1 < len(by_commas.header):
            layout = by_commas
    delimiter, header, above, body = layout
    names = _aligned(list(map(as_text, header)), body, lines[above:])
    block = max(_BLOCK_BYTES, 16 * max(map(len, lines)))
    options = arrow_csv.ReadOptions(
        block_size=block,
        skip_rows=above,
        column_names=list(map(str, range(len(names)))),
        encoding=encoding or "utf-8",
    )
    n = len(body) if whole else len(lines) * path.stat().st_size // sum(map(len, lines))

    def read(places: Sequence[int], spaced: bool) -> Iterator[Columns]:
        for columns in _stream(path, options, layout.delimiter) if body or not whole else ():
            rows = without_blank_rows(columns) if spaced else columns
            yield [_checked(rows[j], path, encoding) for j in places]

    decimal = None if delimiter in ";\t" else "."
    return Contents(names, text_columns(body, len(names)), n, read, False, decimal)


def _first_lines(path: Path, encoding: str | None, skip: int) -> tuple[list[str], bool]:
    """The top of the file, and whether that is all of it."""
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding or "utf-8", newline="") as text:
            lines = [*itertools.islice(text, skip + 20), *text.readlines(_HEAD_CHARACTERS)]
            whole = not text.read(1)
    except UnicodeError:
        raise _wrong_encoding(path, encoding) from None
    except LookupError:
        raise DiscrimError(f"There is no encoding named {encoding!r}.") from None
    if lines and "\0" in lines[0]:
        raise _wrong_encoding(path, encoding)
    return [line.removeprefix("\ufeff") for line in lines], whole


def _wrong_encoding(path: Path, encoding: str | None) -> DiscrimError:
    return DiscrimError(
        f"{path.name} is not {encoding or 'UTF-8'} text. Set the encoding option (--encoding): "
        "cp1252 for Western Europe, cp1251 for Russian, gb18030 for Chinese, or utf-16."
    )


def _sniff(lines: list[str]) -> str:
    import duckdb

    # The sniffer takes decimal commas for delimiters, and is slow on very long lines.
    sample = (
        line.replace(",", ".") if ";" in line or "\t" in line else line for line in lines[:50]
    )
    sample = (line if len(line) < 999 else line[:999].replace('"', "") for line in sample)
    query = """SELECT Delimiter, len(Columns) FROM sniff_csv(?, header = false, quote = '"',
        all_varchar = true, strict_mode = false, null_padding = true, parallel = false)"""
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        head = Path(folder, "head.csv")
        head.write_text("".join(line.rstrip("\r\n") + "\n" for line in sample), encoding="utf-8")
        try:
            ((delimiter, width),) = connection.execute(query, [str(head)]).fetchall()
        except duckdb.Error:
            raise DiscrimError("The delimiter is unclear: set it (--delimiter).") from None
    return str(delimiter) if width > 1 else ","


def _aligned(names: list[str], body: list[list[str]], lines: list[str]) -> list[str]:
    """A name for each cell of a row. Rows may end in a delimiter, or start with R's names."""
    width = statistics.mode(map(len, body)) if body else len(names)
    if width == len(names) + 1:
        if not any(row[-1].strip() for row in body):
            return [*names, ""]
        return ["", *names] if lines[0].startswith('"') else names
    return names[:width] if not any(names[width:]) else names


def _stream(path: Path, options: Any, delimiter: str) -> Iterator[Columns]:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    names = options.column_names
    parsing = arrow_csv.ParseOptions(
        delimiter=delimiter,
        newlines_in_values=True,
        ignore_empty_lines=len(names) > 1,
        invalid_row_handler=on_ragged,
    )
    converting = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        check_utf8=False,  # cell by cell it is slow: see `_checked`
    )
    try:
        with arrow_csv.open_csv(path, options, parsing, converting) as batches:
            for batch in filter(len, batches):
                for column in batch.columns:
                    _refuse_swallowed_rows(column, delimiter, len(names), path)
                yield batch.columns
    except (pa.ArrowInvalid, UnicodeError) as error:
        if ragged:
            row = ragged[0]
            raise DiscrimError(
                f"{path.name} has a row of {row.actual_columns} cells under a header of "
                f"{row.expected_columns}: {row.text[:200]!r}. Mend or remove it, or set the "
                "delimiter or the rows to skip (--delimiter, --skip)."
            ) from None
        if isinstance(error, UnicodeError):
            raise _wrong_encoding(path, options.encoding) from None
        raise DiscrimError(f"Cannot read {path.name}; is a quote left open? {error}") from None


def _bytes_of(column: pa.Array) -> Any:
    return np.frombuffer(column.buffers()[2] or b"", np.uint8)


def _refuse_swallowed_rows(column: pa.Array, delimiter: str, width: int, path: Path) -> None:
    """A stray quote makes one cell of all that follows, up to the next quote."""
    if _bytes_of(column).min(initial=255) > ord("\n"):
        return
    cells = column.cast(pa.binary())
    for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
        text = cell.decode(errors="replace")
        lines = [line for line in text.splitlines()[1:] if line]
        fields = re.split(f"[\r\n{re.escape(delimiter)}]", text)
        whole_rows = bool(lines) and text.count(delimiter) == len(lines) * (width - 1)
        if whole_rows and any(re.fullmatch(r"-?[\d.,]+", field) for field in fields):
            raise DiscrimError(
                f"In {path.name}, the quote before {text[:60]!r} is not closed in its row, and "
                "takes in the rows after it. Remove it, or quote the cell and double it."
            )


def _checked(column: pa.Array, path: Path, encoding: str | None) -> pa.Array:
    try:
        column.validate(full=bool(_bytes_of(column).max(initial=0) > 127))
    except pa.ArrowInvalid:
        raise _wrong_encoding(path, encoding) from None
    return column
