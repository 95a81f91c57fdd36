"""One row of results for each row of a file, in order, beside the file's own ids."""

import os
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...runtime.arrays import to_host
from ..atomic import PathLike, refuse_overwriting
from ..labels import as_list
from .numbers import is_text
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
    with writing(output, schema, verbatim) as writer, writer.queue() as write:
        for prepared, rows, gaps in reading.map(work, variables, ids):
            write(prepared)
            n, empty = n + rows, empty + gaps
    return n, empty


def classification(
    classes: Any,
    posterior: NDArray[Any],
    codes: NDArray[Any],
    **more: tuple[list[Any], NDArray[Any]],
) -> Results:
    """The labels, the posteriors and `more` tables by their headings; empty where a code is -1."""
    gaps = codes < 0 if (codes < 0).any() else None
    labels = pa.array(to_host(classes))
    predicted = pa.DictionaryArray.from_arrays(pa.array(codes.astype(np.int32), mask=gaps), labels)
    results = [("predicted", predicted if is_text(labels) else predicted.dictionary_decode())]
    for prefix, (headings, values) in {"p": (as_list(classes), posterior), **more}.items():
        columns = (pa.array(column, mask=gaps) for column in np.ascontiguousarray(values.T))
        results += zip((f"{prefix}_{heading}" for heading in headings), columns, strict=True)
    return results
