"""Tables into CSV, Parquet and Excel files, a batch at a time."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from ...runtime.errors import DiscrimError, warn
from ...runtime.extras import optional
from ...runtime.parallel import in_turn
from ..atomic import PathLike, replacing
from ..drafts import new_draft, remove_draft
from .numbers import is_text

EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767
_CELLS_AT_A_TIME = 2**16  # as Python objects; an interrupt waits while they are converted

# A sign before digits alone is a number or a telephone's, and can call nothing.
_FORMULA = r"^[=@\t\r]|^[-+](?s:.*)[^\d\s.,()/-]"


class Writer:
    """`prepare` may run on any thread; `write` takes what it gives, in order."""

    def __init__(self, stream: BinaryIO, schema: pa.Schema) -> None:
        self.stream, self.schema = stream, schema

    def prepare(self, batch: pa.RecordBatch) -> Any:
        return batch

    def write(self, prepared: Any) -> None:
        raise NotImplementedError

    def queue(self) -> AbstractContextManager[Callable[[Any], None]]:
        """A context with a function like `write`, which may return before the writing is done."""
        return in_turn(self.write)

    def close(self) -> None:
        """Finish the file."""

    def abandon(self) -> None:
        """Let go of what is held, after a failure."""


class _Delimited(Writer):
    def __init__(self, stream: BinaryIO, schema: pa.Schema, delimiter: str, verbatim: bool) -> None:
        super().__init__(stream, schema)
        self.delimiter, self.verbatim, self.defused = delimiter, verbatim, 0
        if nested := [field.name for field in schema if pa.types.is_nested(field.type)]:
            raise DiscrimError(f"Column {nested[0]!r} holds lists or records: write Parquet.")
        names = self._defused(pa.array(schema.names))[0].to_pylist()
        stream.write(self._text(schema.empty_table().rename_columns(names), header=True))

    def _defused(self, column: pa.Array) -> tuple[pa.Array, int]:
        """Text that a spreadsheet would run gets an apostrophe before it."""
        if self.verbatim or not is_text(column):
            return column, 0
        if pa.types.is_dictionary(column.type):
            if not self._defused(column.dictionary)[1]:
                return column, 0
            column = column.dictionary_decode()
        column = column.cast(pa.string())
        formulas = pc.match_substring_regex(column, _FORMULA)
        if not (count := formulas.true_count):
            return column, 0
        return pc.if_else(formulas, pc.binary_join_element_wise("'", column, ""), column), count

    def _text(self, rows: Any, header: bool) -> Any:
        from pyarrow import csv

        out = pa.BufferOutputStream()
        csv.write_csv(
            rows,
            out,
            csv.WriteOptions(include_header=header, batch_size=8192, delimiter=self.delimiter),
        )
        return out.getvalue()

    def prepare(self, batch: pa.RecordBatch) -> Any:
        columns, counts = zip(*map(self._defused, batch.columns), strict=True)
        return self._text(pa.record_batch(list(columns), batch.schema.names), False), sum(counts)

    def write(self, prepared: Any) -> None:
        self.stream.write(prepared[0])
        self.defused += prepared[1]

    def close(self) -> None:
        if self.defused:
            warn(
                f"{self.defused:,} cells would run as formulas in a spreadsheet, so each got an "
                "apostrophe before it. Parquet, Excel and the verbatim option keep them whole."
            )


class _Parquet(Writer):
    def __init__(self, stream: BinaryIO, schema: pa.Schema) -> None:
        from pyarrow import parquet

        # Posteriors are all different, so neither a dictionary nor compression shrinks them.
        plain = [field.name for field in schema if pa.types.is_floating(field.type)]
        others = [name for name in schema.names if name not in plain]
        self.writer = parquet.ParquetWriter(
            stream,
            schema,
            use_dictionary=[field.name for field in schema if pa.types.is_dictionary(field.type)],
            compression=dict.fromkeys(plain, "none") | dict.fromkeys(others, "snappy"),
            store_schema=False,  # so that readers get plain labels, not our dictionary
        )

    def write(self, prepared: Any) -> None:
        self.writer.write_batch(prepared)

    def close(self) -> None:
        self.writer.close()

    def abandon(self) -> None:
        self.writer.is_open = False


class _Excel(Writer):
    def __init__(self, stream: BinaryIO, schema: pa.Schema) -> None:
        xlsxwriter = optional("xlsxwriter", "files")
        super().__init__(stream, schema)
        self.folder, self.row = new_draft(Path(tempfile.gettempdir())), 0
        try:
            self.folder.mkdir(0o700)
            # ZIP64 is used only if the sheet's XML passes 2 GiB.
            settings = {"constant_memory": True, "tmpdir": self.folder, "use_zip64": True}
            # A file of its own, as an interrupted archive writes its end when it is collected.
            self.book = xlsxwriter.Workbook(self.folder / "book.xlsx", settings)
            self.sheet = self.book.add_worksheet("scores")
            self._write_rows([schema.names])
        except BaseException:
            self.abandon()
            raise

    def queue(self) -> AbstractContextManager[Callable[[Any], None]]:
        """Only the main thread can be interrupted, and another would not make Python faster."""
        return nullcontext(self.write)

    def write(self, prepared: Any) -> None:
        size = max(_CELLS_AT_A_TIME // prepared.num_columns, 1)
        for start in range(0, len(prepared), size):
            columns = prepared.slice(start, size).columns
            self._write_rows(zip(*(column.to_pylist() for column in columns), strict=True))

    def _write_rows(self, rows: Iterable[Sequence[Any]]) -> None:
        for cells in rows:
            if self.row > EXCEL_ROWS or len(cells) > _EXCEL_COLUMNS:
                raise too_large_for_excel()
            for column, cell in enumerate(cells):
                self._cell(column, cell)
            self.row += 1

    def _cell(self, column: int, cell: Any) -> None:
        if isinstance(cell, bool):
            self.sheet.write_boolean(self.row, column, cell)
        elif isinstance(cell, int | float) and abs(cell) < 1e15:  # Excel keeps 15 digits
            self.sheet.write_number(self.row, column, cell)
        elif cell is not None:
            if len(text := str(cell)) > _EXCEL_CHARACTERS:
                raise too_large_for_excel()
            self.sheet.write_string(self.row, column, text)

    def close(self) -> None:
        try:
            self.book.close()
        except optional("xlsxwriter", "files").exceptions.FileCreateError as error:
            raise error.args[0] from None
        with open(self.book.filename, "rb") as book:
            shutil.copyfileobj(book, self.stream)
        remove_draft(self.folder)

    def abandon(self) -> None:
        remove_draft(self.folder)


def too_large_for_excel() -> DiscrimError:
    return DiscrimError(
        f"An Excel sheet holds {EXCEL_ROWS:,} rows, {_EXCEL_COLUMNS:,} columns and "
        f"{_EXCEL_CHARACTERS:,} characters a cell at most. Write CSV or Parquet."
    )


def format_of(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in ("", ".csv", ".txt", ".tsv", ".parquet", ".pq", ".xlsx"):
        raise DiscrimError(f"Cannot write {suffix} files: use .csv, .tsv, .parquet or .xlsx.")
    return suffix


@contextmanager
def writing(output: PathLike | BinaryIO, schema: pa.Schema, verbatim: bool) -> Iterator[Writer]:
    """A writer for a path, in the format of its extension; or of CSV for a stream."""
    if repeated := [name for name in schema.names if len(schema.get_all_field_indices(name)) > 1]:
        raise DiscrimError(f"The output would have two columns named {repeated[0]!r}.")
    is_path = isinstance(output, str | os.PathLike)
    target: Any = output
    suffix = format_of(target) if is_path else ""
    with replacing(target) if is_path else nullcontext(target) as stream:
        if kind := {".parquet": _Parquet, ".pq": _Parquet, ".xlsx": _Excel}.get(suffix):
            writer = kind(stream, schema)
        else:
            writer = _Delimited(stream, schema, "\t" if suffix == ".tsv" else ",", verbatim)
        try:
            yield writer
            writer.close()
        except BaseException:
            writer.abandon()
            raise
