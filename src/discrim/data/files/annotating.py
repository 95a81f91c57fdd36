"""One row of results for each row of a file, in order, beside the file's own ids."""

import os
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import pyarrow as pa

from ..atomic import PathLike, refuse_overwriting
from .reading import Batch, Reading
from .writers import EXCEL_ROWS, format_of, too_large_for_excel, writing

Results = list[tuple[str, pa.Array]]


def annotate(
    reading: Reading,
    variables: Sequence[Any],
    ids: Sequence[Any],
    results_for: Callable[[Batch], Results],
    output: PathLike | BinaryIO,
    verbatim: bool,
) -> tuple[int, int]:
    """Gives the number of rows, and of those whose first result is empty."""
    if isinstance(output, str | os.PathLike):
        refuse_overwriting([reading.file.path], [output])
        if format_of(output) == ".xlsx" and reading.contents.n > 1.5 * EXCEL_ROWS:
            raise too_large_for_excel()

    def rows_for(batch: Batch) -> pa.RecordBatch:
        columns = [*((str(name), batch.columns[name]) for name in ids), *results_for(batch)]
        return pa.record_batch([column for _, column in columns], [name for name, _ in columns])

    def work(batch: Batch) -> tuple[Any, int, int]:
        rows = rows_for(batch)
        return writer.prepare(rows), batch.n, rows.column(len(ids)).null_count

    names, n, empty = [*variables, *ids], 0, 0
    schema = rows_for(Batch(reading, 0, 0, {name: reading.head(name)[:0] for name in names})).schema
    with writing(output, schema, verbatim) as writer:
        for prepared, rows, gaps in reading.map(work, names, reading.filled_column(variables)):
            writer.write(prepared)
            n, empty = n + rows, empty + gaps
    return n, empty
