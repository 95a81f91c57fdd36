"""One row of results for each row of a file, in order, next to the file's own ids."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from ...runtime.arrays import Array, to_host
from ...runtime.parallel import in_turn
from ..atomic import PathLike, refuse_overwriting
from ..labels import as_list
from ..query import Query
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
    texts: Sequence[Any] = (),
) -> tuple[int, int]:
    """Write the results. Returns the number of rows, and how many have an empty first result."""
    if isinstance(output, str | os.PathLike):
        path = reading.file.path
        refuse_overwriting([] if isinstance(path, Query) else [path], [output])
        if format_of(output) == ".xlsx" and reading.contents.n > 1.5 * EXCEL_ROWS:
            raise too_large_for_excel()

    def rows_for(batch: Batch) -> pa.RecordBatch:
        columns = [*((str(name), batch.columns[name]) for name in ids), *results_for(batch)]
        return pa.record_batch([column for _, column in columns], [name for name, _ in columns])

    def work(batch: Batch) -> tuple[Any, int, int]:
        rows = rows_for(batch)
        return writer.prepare(rows), batch.n, rows.column(len(ids)).null_count

    no_rows = Batch(reading, 0, 0, {name: reading.head(name)[:0] for name in [*variables, *ids]})
    n = empty = 0
    with writing(output, rows_for(no_rows).schema, verbatim) as writer:
        queue = in_turn(writer.write) if writer.in_background else nullcontext(writer.write)
        with queue as write:
            for prepared, n_rows, n_empty in reading.map(work, variables, ids, texts=texts):
                write(prepared)
                n += n_rows
                empty += n_empty
    return n, empty


def classification(
    classes: Array, posterior: Array, codes: Array, **more: tuple[list[Any], Array]
) -> Results:
    """The labels, the posteriors and `more` (headings, matrix) pairs. Code -1 gives empty cells."""
    empty = codes < 0 if (codes < 0).any() else None
    labels = pa.array(to_host(classes))
    predicted = pa.DictionaryArray.from_arrays(pa.array(codes.astype(np.int32), mask=empty), labels)
    results = [("predicted", predicted if is_text(labels) else predicted.dictionary_decode())]
    for prefix, (headings, values) in {"p": (as_list(classes), posterior), **more}.items():
        columns = (pa.array(column, mask=empty) for column in np.ascontiguousarray(values.T))
        results += zip((f"{prefix}_{heading}" for heading in headings), columns, strict=True)
    return results


def numbered(prefix: str, texts: Sequence[str], places: Array) -> Results:
    """A column of these texts for each row of `places`, in which -1 gives an empty cell."""
    dictionary = pa.array(texts, pa.string())
    return [
        (f"{prefix}_{i}", pa.DictionaryArray.from_arrays(pa.array(x, mask=x < 0), dictionary))
        for i, x in enumerate(places, 1)
    ]
