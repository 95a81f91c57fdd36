"""Writing tables to CSV, Parquet and Excel files, a batch at a time."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...runtime.errors import DiscrimError, optional, warn
from ..atomic import PathLike, replacing
from ..drafts import new_draft, remove_draft
from .numbers import is_text

EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767
_CELLS_AT_A_TIME = 2**16  # as Python objects; an interrupt waits while they are converted

# A sign followed only by digits is a number or a telephone number, which calls no function.
_FORMULA = r"^[=@\t\r]|^[-+](?s:.*)[^\d\s.,()/-]"


class Writer(NamedTuple):
    """`prepare` may run on any thread. `write` takes its results, in the order of the batches."""

    write: Callable[[Any], object]
    prepare: Callable[[pa.RecordBatch], Any] = lambda batch: batch
    in_background: bool = True  # whether `write` may run on another thread


@contextmanager
def _delimited(
    stream: BinaryIO, schema: pa.Schema, delimiter: str, verbatim: bool
) -> Iterator[Writer]:
    from pyarrow import csv

    if nested := [field.name for field in schema if pa.types.is_nested(field.type)]:
        raise DiscrimError(f"Column {nested[0]!r} holds lists or records: write Parquet.")
    escaped: list[int] = []  # the number of formulas in each column of each batch

    def escape(column: pa.Array) -> pa.Array:
        if verbatim or not is_text(column):
            return column
        if pa.types.is_dictionary(column.type) and not _formulas(column.dictionary).true_count:
            return column
        column = column.cast(pa.string())
        if not (formulas := _formulas(column)).true_count:
            return column
        escaped.append(formulas.true_count)
        return pc.if_else(formulas, pc.binary_join_element_wise("'", column, ""), column)

    def as_csv(rows: pa.Table | pa.RecordBatch, header: bool) -> pa.Buffer:
        options = csv.WriteOptions(include_header=header, batch_size=8192, delimiter=delimiter)
        text = pa.BufferOutputStream()
        csv.write_csv(rows, text, options)
        return text.getvalue()

    def prepare(batch: pa.RecordBatch) -> pa.Buffer:
        return as_csv(pa.record_batch(list(map(escape, batch.columns)), schema.names), False)

    names = escape(pa.array(schema.names)).to_pylist()
    stream.write(as_csv(schema.empty_table().rename_columns(names), header=True))
    escaped.clear()  # the warning does not count the header
    yield Writer(stream.write, prepare)
    if escaped:
        warn(
            f"{sum(escaped):,} cells would run as formulas in a spreadsheet, so each now starts "
            "with an apostrophe. Parquet, Excel and the verbatim option leave them unchanged."
        )


def _formulas(column: pa.Array) -> pa.Array:
    """A mask of the cells that a spreadsheet would run."""
    return pc.match_substring_regex(column.cast(pa.string()), _FORMULA)


@contextmanager
def _parquet(stream: BinaryIO, schema: pa.Schema) -> Iterator[Writer]:
    from pyarrow import parquet

    # Posteriors are all different, so neither a dictionary nor compression shrinks them.
    codecs = {f.name: "none" if pa.types.is_floating(f.type) else "snappy" for f in schema}
    writer = parquet.ParquetWriter(
        stream,
        schema,
        use_dictionary=[field.name for field in schema if pa.types.is_dictionary(field.type)],
        compression=codecs,
        store_schema=False,  # so that readers get plain labels, not our dictionary
    )
    try:
        yield Writer(writer.write_batch)
        writer.close()
    finally:
        writer.is_open = False  # after a failure, garbage collection must not finish the file


@contextmanager
def _excel(stream: BinaryIO, schema: pa.Schema) -> Iterator[Writer]:
    xlsxwriter = optional("xlsxwriter", "files")
    row_numbers = itertools.count(1)

    def write(batch: pa.RecordBatch) -> None:
        size = max(_CELLS_AT_A_TIME // batch.num_columns, 1)
        for start in range(0, len(batch), size):
            columns = batch.slice(start, size).columns
            for cells in zip(*(column.to_pylist() for column in columns), strict=True):
                _write_row(sheet, next(row_numbers), cells)

    folder = new_draft(Path(tempfile.gettempdir()))
    try:
        folder.mkdir(0o700)
        # ZIP64 is used only if the sheet's XML is larger than 2 GiB.
        settings = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        # The book has its own file, because an interrupted archive writes to it when collected.
        book = xlsxwriter.Workbook(folder / "book.xlsx", settings)
        sheet = book.add_worksheet("scores")
        _write_row(sheet, 0, schema.names)
        # Only the main thread can be interrupted, and another would not make Python faster.
        yield Writer(write, in_background=False)
        book.close()
        with open(book.filename, "rb") as finished:
            shutil.copyfileobj(finished, stream)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None
    finally:
        remove_draft(folder)


def _write_row(sheet: Any, row: int, cells: Sequence[Any]) -> None:
    if row > EXCEL_ROWS or len(cells) > _EXCEL_COLUMNS:
        raise too_large_for_excel()
    for column, cell in enumerate(cells):
        if isinstance(cell, bool):
            sheet.write_boolean(row, column, cell)
        elif isinstance(cell, int | float) and abs(cell) < 1e15:  # Excel keeps 15 digits
            sheet.write_number(row, column, cell)
        elif cell is not None:
            if len(text := str(cell)) > _EXCEL_CHARACTERS:
                raise too_large_for_excel()
            sheet.write_string(row, column, text)


def too_large_for_excel() -> DiscrimError:
    return DiscrimError(
        f"An Excel sheet holds {EXCEL_ROWS:,} rows, {_EXCEL_COLUMNS:,} columns and "
        f"{_EXCEL_CHARACTERS:,} characters per cell at most. Write CSV or Parquet."
    )


def format_of(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in ("", ".csv", ".txt", ".tsv", ".parquet", ".pq", ".xlsx"):
        raise DiscrimError(f"Cannot write {suffix} files: use .csv, .tsv, .parquet or .xlsx.")
    return suffix


@contextmanager
def writing(output: PathLike | BinaryIO, schema: pa.Schema, verbatim: bool) -> Iterator[Writer]:
    """A writer for a path, in the format of its extension. A stream gets CSV."""
    if repeated := [name for name in schema.names if len(schema.get_all_field_indices(name)) > 1]:
        raise DiscrimError(f"The output would have two columns named {repeated[0]!r}.")
    with ExitStack() as stack:
        suffix = ""
        if isinstance(output, str | os.PathLike):
            suffix = format_of(output)
            output = stack.enter_context(replacing(output))
        if kind := {".parquet": _parquet, ".pq": _parquet, ".xlsx": _excel}.get(suffix):
            yield stack.enter_context(kind(output, schema))
        else:
            delimiter = "\t" if suffix == ".tsv" else ","
            yield stack.enter_context(_delimited(output, schema, delimiter, verbatim))
