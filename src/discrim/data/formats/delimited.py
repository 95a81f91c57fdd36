"""CSV, TSV and columns aligned by spaces. Arrow streams the cells as text."""

import contextlib
import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import csv as arrow_csv

from ...runtime.errors import DiscrimError
from ..file import File
from ..labels import as_text
from .contents import Columns, Contents, without_blank_rows
from .dialect import Dialect, bytes_of, ends_inside_quotes, find_dialect, row_with_open_quote
from .footer import Footer
from .header import ROWS_SEARCHED, find_header

_HEAD_CHARACTERS = 2**18
_BLOCK_BYTES = 2**22
_CELL_BETWEEN_SPACES = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^ \t\r\n])+')


class _Layout(NamedTuple):
    """What is needed to stream the rows."""

    path: Path
    encoding: str
    dialect: Dialect
    aligned: bool  # whether a run of spaces is one delimiter
    above: int  # lines before the first row
    width: int
    block: int  # bytes to read at a time


def open_delimited(file: File) -> Contents:
    path, encoding, skip = Path(file.path), file.encoding or "UTF-8", file.skip
    lines, whole = _first_lines(path, encoding, skip or 0)
    n = len(lines) * path.stat().st_size // max(sum(map(len, lines)), 1)
    dialect = find_dialect(lines[skip or 0 :], file.delimiter)
    if aligned := dialect.delimiter == " " and _is_aligned(lines, dialect, path):
        lines = list(map(_with_single_spaces, lines))
    rows, ends = _split(lines, dialect, path)
    header = find_header(rows, skip)
    above = ends[header.row]
    body = [row for row in rows[header.row + 1 : None if whole else -1] if "".join(row).strip()]
    names = _name_for_each_cell(rows[header.row], body, lines[above:], dialect)
    block = max(_BLOCK_BYTES, 16 * max(map(len, lines)))
    layout = _Layout(path, encoding, dialect, aligned, above, len(names), block)
    footer = Footer(path.name, lambda: _stream(layout, drop_blank=False))

    def read(places: Sequence[int], drop_blank: bool) -> Iterator[Columns]:
        if body or not whole:
            for columns in footer.removed_from(_stream(layout, drop_blank)):
                yield [_checked(columns[j], layout) for j in places]

    head = _columns(body, len(names))
    if whole:
        head = footer.removed_from_last(head)
        n = len(head[0])
    decimal = None if dialect.delimiter in ";\t" else "."
    return Contents(names, head, n, read, False, decimal, header.doubtful)


def _first_lines(path: Path, encoding: str, skip: int) -> tuple[list[str], bool]:
    """The top of the file, and whether that is all of it."""
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as text:
            lines = [*itertools.islice(text, skip + 20), *text.readlines(_HEAD_CHARACTERS)]
            whole = not text.read(1)
    except UnicodeError:
        raise _wrong_encoding(path, encoding) from None
    except LookupError:
        raise DiscrimError(f"There is no encoding named {encoding!r}.") from None
    if lines and "\0" in lines[0]:
        raise _wrong_encoding(path, encoding)
    return [line.removeprefix("\ufeff") for line in lines], whole


def _wrong_encoding(path: Path, encoding: str) -> DiscrimError:
    return DiscrimError(
        f"{path.name} is not {encoding} text. Set the encoding option (--encoding): "
        "cp1252 for Western Europe, cp1251 for Russian, gb18030 for Chinese, or utf-16."
    )


def _split(lines: list[str], dialect: Dialect, path: Path) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends. Arrow takes only rows of one length."""
    reader = csv.reader(
        lines, delimiter=dialect.delimiter, quotechar=dialect.quote, escapechar=dialect.escape
    )
    rows, ends = [], [0]
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error as error:
        raise DiscrimError(
            f"Cannot read the row on line {ends[-1] + 1} of {path.name}: {error}. "
            "It may have a quote that is not closed."
        ) from None
    return rows, ends[1:]


def _with_single_spaces(line: str) -> str:
    return " ".join(_CELL_BETWEEN_SPACES.findall(line)) + "\n"


def _is_aligned(lines: list[str], dialect: Dialect, path: Path) -> bool:
    """Two spaces are either padding or an empty cell: whichever gives more rows of one length."""
    if not any("  " in line or "\t" in line or line.startswith(" ") for line in lines):
        return False
    original = _rows_of_the_usual_length(lines, dialect, path)
    merged = _rows_of_the_usual_length(list(map(_with_single_spaces, lines)), dialect, path)
    if len(merged) == len(original):
        return not all(original[0][1:])  # only the first name of a header may be empty
    return len(merged) > len(original)


def _rows_of_the_usual_length(lines: list[str], dialect: Dialect, path: Path) -> list[list[str]]:
    rows = [row for row in _split(lines, dialect, path)[0] if row] or [[]]
    length = statistics.mode(map(len, rows))
    return [row for row in rows if len(row) == length]


def _name_for_each_cell(
    header: list[str], body: list[list[str]], lines: list[str], dialect: Dialect
) -> list[str]:
    """Rows may end in a delimiter, or start with a row name that the header has no cell for."""
    names = list(map(as_text, header))
    width = statistics.mode(map(len, body)) if body else len(names)
    if width == len(names) + 1:
        if not any(row[-1].strip() for row in body):
            return [*names, ""]
        if lines[0].startswith(dialect.quote) or _start_with_row_names(body, dialect):
            return ["", *names]
    return names[:width] if not any(names[width:]) else names


def _start_with_row_names(body: list[list[str]], dialect: Dialect) -> bool:
    """Row names all differ. But the extra cell may also be part of a number that was split."""
    if len({row[0] for row in body}) < len(body):
        return False
    if dialect.delimiter not in ", ":
        return True
    columns = list(zip(*body[:ROWS_SEARCHED], strict=False))[1:]
    thousands = any(all(re.fullmatch(r"\d{3}([.,]\d+)?", cell) for cell in x) for x in columns)
    has_points = any(re.fullmatch(r"-?\d*\.\d+", cell) for x in columns for cell in x)
    counts_from_1 = all(row[0] == str(i + 1) for i, row in enumerate(body))
    if dialect.delimiter == " ":
        return counts_from_1 or not thousands
    return has_points and not thousands


def _columns(rows: Sequence[Sequence[str]], width: int) -> Columns:
    """Rows of cells as columns, with null for an empty cell."""
    padded = ([*row, *[""] * (width - len(row))] for row in rows)
    columns = list(zip(*padded, strict=False)) or [()] * width
    return [pa.array([cell or None for cell in column], pa.string()) for column in columns[:width]]


def _stream(layout: _Layout, drop_blank: bool) -> Iterator[Columns]:
    """Stream every column. It is an error if a row does not have one cell for each."""
    path, dialect = layout.path, layout.dialect
    ragged: list[arrow_csv.InvalidRow] = []
    count, last = 0, None
    try:
        for batch in _batches(layout, ragged):
            columns = without_blank_rows(batch.columns) if drop_blank else batch.columns
            if (row := row_with_open_quote(columns, dialect)) is not None:
                raise _open_quote(path, f"data row {count + row + 1}")
            if len(columns[0]):
                count, last = count + len(columns[0]), columns
                yield columns
    except UnicodeError:
        raise _wrong_encoding(path, layout.encoding) from None
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged_row(layout) from None
        raise DiscrimError(
            f"Cannot read {path.name} after data row {count}. The next row may have a quote that "
            f"is not closed. ({error})"
        ) from None
    if last and ends_inside_quotes(last, path, layout.encoding, dialect):
        raise _open_quote(path, f"data row {count}")


def _batches(layout: _Layout, ragged: list[Any], threads: bool = True) -> Iterable[pa.RecordBatch]:
    """A row of the wrong length is put in `ragged`, and then Arrow raises an error."""

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if not row.text.replace(layout.dialect.delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    reading = arrow_csv.ReadOptions(use_threads=threads, block_size=layout.block)
    reading.column_names = list(map(str, range(layout.width)))
    parsing = arrow_csv.ParseOptions(
        delimiter=layout.dialect.delimiter,
        quote_char=layout.dialect.quote,
        escape_char=layout.dialect.escape or False,
        newlines_in_values=True,
        ignore_empty_lines=layout.width > 1,
        invalid_row_handler=on_ragged,
    )
    converting = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(reading.column_names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        check_utf8=False,  # this check is slow, so `_checked` does it only where it is needed
    )
    if layout.aligned:
        sources: Iterable[Any] = _blocks_with_single_spaces(layout)
    else:
        sources = [layout.path]
        reading.skip_rows, reading.encoding = layout.above, layout.encoding
    for source in sources:
        with arrow_csv.open_csv(source, reading, parsing, converting) as batches:
            yield from batches


def _blocks_with_single_spaces(layout: _Layout) -> Iterator[pa.BufferReader]:
    with io.TextIOWrapper(pa.input_stream(layout.path), layout.encoding, newline="") as text:
        for _ in range(layout.above):
            text.readline()
        while lines := text.readlines(layout.block):
            if (block := "".join(map(_with_single_spaces, lines))).strip():
                yield pa.BufferReader(block.encode())


def _open_quote(path: Path, row: str) -> DiscrimError:
    return DiscrimError(
        f"In {path.name}, a quote in {row} is not closed, so the lines after it would be read as "
        "one cell. Remove that quote. To keep it, double it and put the whole cell in quotes."
    )


def _ragged_row(layout: _Layout) -> DiscrimError:
    """The file is read again on one thread, as only then does Arrow count the rows."""
    ragged: list[arrow_csv.InvalidRow] = []
    with contextlib.suppress(pa.ArrowInvalid):
        for _ in _batches(layout, ragged, threads=False):
            pass
    row = ragged[0]
    # In an aligned file, Arrow counts the rows of each block separately.
    is_counted = row.number is not None and not layout.aligned
    position = f" (data row {row.number - layout.above})" if is_counted else ""
    first_line, *more = row.text.splitlines()
    if more and first_line.count(layout.dialect.quote) % 2:
        return _open_quote(layout.path, f"the row {first_line[:200]!r}{position}")
    return DiscrimError(
        f"{layout.path.name} has a row of {row.actual_columns} cells under a header of "
        f"{row.expected_columns}: {row.text[:200]!r}{position}. Fix or remove it, or "
        "set the delimiter or the rows to skip (--delimiter, --skip)."
    )


def _checked(column: pa.Array, layout: _Layout) -> pa.Array:
    try:
        column.validate(full=bool(bytes_of(column).max(initial=0) > 127))
    except pa.ArrowInvalid:
        raise _wrong_encoding(layout.path, layout.encoding) from None
    return column
