"""CSV and TSV. DuckDB finds the delimiter, and Arrow streams the cells as text."""

import csv
import io
import itertools
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from ...core.status import DiscrimError
from ..labels import as_text
from .contents import Columns, Contents, find_header, text_columns

_HEAD_CHARACTERS = 2**18
_BLOCK_BYTES = 2**22


def open_delimited(
    path: Path, encoding: str | None, delimiter: str | None, skip: int | None
) -> Contents:
    lines, whole = _first_lines(path, encoding, skip or 0)
    delimiter = delimiter or _sniff(lines[skip or 0 :])
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        parsed = [(row, reader.line_num) for row in reader]
    except csv.Error as error:
        raise DiscrimError(f"Line {reader.line_num} of {path.name}: {error}.") from None
    start = find_header([row for row, _ in parsed], skip)
    header, above = parsed[start]
    body = [row for row, _ in parsed[start + 1 : None if whole else -1] if "".join(row).strip()]
    names = _aligned(list(map(as_text, header)), body)
    block = max(_BLOCK_BYTES, 16 * max(map(len, lines)))
    options = arrow_csv.ReadOptions(
        block_size=block,
        skip_rows=above,
        column_names=list(map(str, range(len(names)))),
        encoding=encoding or "utf-8",
    )
    n = len(body) if whole else len(lines) * path.stat().st_size // sum(map(len, lines))

    def read(places: Sequence[int]) -> Iterator[Columns]:
        return _stream(path, options, delimiter, places) if body or not whole else iter(())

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


def _aligned(names: list[str], body: list[list[str]]) -> list[str]:
    """A name for each cell of a row. Rows may end in a delimiter, and R heads no row names."""
    width = statistics.mode(map(len, body)) if body else len(names)
    if width == len(names) + 1:
        return ["", *names] if all(row[-1].strip() for row in body) else [*names, ""]
    return names[:width] if not any(names[width:]) else names


def _stream(path: Path, options: Any, delimiter: str, places: Sequence[int]) -> Iterator[Columns]:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    wanted, last = [str(j) for j in places], options.column_names[-1]
    included = list(dict.fromkeys([*wanted, last]))
    parsing = arrow_csv.ParseOptions(
        delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged
    )
    converting = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(included, pa.string()),
        include_columns=included,
        null_values=[""],
        strings_can_be_null=True,
        check_utf8=False,  # cell by cell it is slow: see `_checked`
    )
    final: Any = b""
    try:
        with arrow_csv.open_csv(path, options, parsing, converting) as batches:
            for batch in filter(len, batches):
                final = batch[last][-1].as_buffer() or b""
                yield [_checked(batch[name]) for name in wanted]
    except (pa.ArrowInvalid, UnicodeError) as error:
        if ragged:
            row = ragged[0]
            raise DiscrimError(
                f"{path.name} has a row of {row.actual_columns} cells under a header of "
                f"{row.expected_columns}: {row.text[:200]!r}. Mend or remove it, or set the "
                "delimiter or the rows to skip (--delimiter, --skip)."
            ) from None
        if isinstance(error, UnicodeError) or "UTF8" in str(error).replace("-", ""):
            raise _wrong_encoding(path, options.encoding) from None
        raise DiscrimError(f"Cannot read {path.name}; is a quote left open? {error}") from None
    final = bytes(final).decode(errors="replace")
    if delimiter in final.partition("\n")[2] and final.endswith("\n"):
        raise DiscrimError(f"In {path.name}, the quote before {final[:60]!r} is never closed.")


def _checked(column: pa.Array) -> pa.Array:
    if np.frombuffer(column.buffers()[2] or b"", np.uint8).max(initial=0) > 127:
        column.validate(full=True)
    return column
