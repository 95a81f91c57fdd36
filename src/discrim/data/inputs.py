"""The one way in: whatever the user passed, as a source to fit or as rows to score."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np

from ..rows.table import Missing, Table
from ..runtime.arrays import Array, Indices, is_foreign, namespace, to_device
from ..runtime.dtypes import to_indices, widest_float
from ..runtime.errors import DiscrimError, Status, check_choice
from .columns import ColumnMatcher, Columns
from .file import as_file, is_file, with_variables
from .frames import NamedColumns, is_dask, named_table, read_table
from .labelled import label
from .labels import OneGroup
from .loading import default_variables, load_columns, load_variables
from .raw import RawReader, Reader
from .sources import InMemory, Source, only_columns
from .streams import CHUNKS_ARE_READ_AGAIN, Chunks, FileSource, RawFileSource, each_chunk, open_file
from .unread import NamedMatrix, Unread, UnreadArray
from .unused import warn_of_unused

_MOST_CELLS_EXPANDED = 2**22  # 32 MB


def missing_policy(missing: Any) -> Missing:
    check_choice("missing", missing, ("raise", "drop"))
    return cast(Missing, missing)


def is_streamed(X: Any, y: Any) -> bool:
    """Whether X is a file, a Dask collection or chunks, and not a table in memory."""
    if type(X) is np.ndarray:
        return False
    if isinstance(X, Unread):
        return not isinstance(X, UnreadArray)
    if is_file(X) or is_dask(X) or isinstance(X, Source):
        return True
    return (y is None or isinstance(y, OneGroup)) and (
        _is_list_of_chunks(X) or callable(X) or isinstance(X, Iterator)
    )


def _is_list_of_chunks(X: Any) -> bool:
    """A chunk is a tuple that starts with a table. A row may be a tuple too, but of cells."""
    first = X[0][0] if isinstance(X, list) and X and isinstance(X[0], tuple) and X[0] else ""
    has_length = hasattr(first, "__len__") and not isinstance(first, str | bytes)
    return has_length or getattr(first, "ndim", 0) == 2


def holds_its_labels(X: Any, y: Any) -> bool:
    return isinstance(y, str) or is_streamed(X, y)


def source_of(X: Any, y: Any, weights: Any, missing: str, fitted: Reader | None = None) -> Source:
    """Labelled rows. With `fitted`, the columns are those of a model, and else they are chosen."""
    missing = missing_policy(missing)
    if isinstance(y, str) and isinstance(X, NamedMatrix) and X.origin is not None:
        X = X.origin
    if isinstance(X, Unread):
        if not X.names:
            raise DiscrimError(
                "X has 0 feature(s): the step before selected no column.", Status.NO_SPREAD
            )
        X.reader.refuse_as_variables(y, weights)
        X, fitted = X.X, X.reader
    if not is_streamed(X, y):
        return _in_memory(X, y, weights, missing, fitted)
    if isinstance(X, Source):
        return X
    variables = fitted.used_names if fitted else None
    raw = fitted if isinstance(fitted, RawReader) else None
    if is_file(X):
        file = as_file(X, variables, [name for name in (y, weights) if isinstance(name, str)])
        if raw:
            return RawFileSource(file, y, weights, missing, raw)
        return FileSource(file, y, weights, missing, fitted.columns.conventions if fitted else None)
    if is_dask(X):
        from .dask_collections import Partitions

        return Partitions(X, y, weights, missing, variables, raw)
    if isinstance(X, Iterator) or weights is not None:
        raise DiscrimError(CHUNKS_ARE_READ_AGAIN)
    return Chunks(X, missing, fitted, isinstance(y, OneGroup))


def _in_memory(X: Any, y: Any, weights: Any, missing: Missing, fitted: Reader | None) -> Source:
    variables = None
    if isinstance(y, str) and NamedColumns.can_hold(X):
        X = NamedColumns(X)
        if not (fitted and fitted.columns.names):
            variables = default_variables(X, y, weights)
        y, weights = X[y], X.numbers(weights) if isinstance(weights, str) else weights
    X = X if variables is None else named_table(X, variables, missing)
    table = fitted.read(X, missing) if fitted else read_table(X, missing)
    return InMemory(label(table, y, weights, partial=fitted is not None))


def unlabelled_table(X: Any, most_rows: int | None) -> Table:
    """An array, a frame or a file, in memory. A file of more than `most_rows` is refused."""
    if not is_file(X):
        return read_table(X, "raise")
    loaded = load_columns(as_file(X, roles=()), most_rows=most_rows)
    warn_of_unused(loaded.unused)
    return loaded.columns.table(loaded.variables)


def map_rows(
    work: Callable[[Table], Array],
    X: Any,
    fitted: ColumnMatcher,
    missing: Missing,
    result_names: Callable[[], Sequence[Any]],
) -> Array:
    """`work` on the rows of any X. A Dask frame stays lazy, and gets the `result_names`."""
    if type(X) is np.ndarray or not is_streamed(X, None):
        return work(fitted.read(X, missing))
    reader: Reader = fitted
    if isinstance(X, Unread):
        X, reader = X.X, X.reader.then(functools.partial(fitted.read, missing=missing))
    width = fitted.columns.width
    if is_dask(X):
        from .dask_collections import map_lazily

        return map_lazily(work, X, reader, missing, result_names(), width)
    parts = list(map_tables(work, X, reader, missing))
    return np.concatenate(parts) if parts else work(Table(np.empty((0, width))))


def map_tables[T](
    work: Callable[[Table], T], X: Any, reader: Reader, missing: Missing
) -> Iterator[T]:
    """`work` on each batch of a file, or on each of some chunks."""
    if not is_file(X):
        return (work(reader.read(chunk[0], missing)) for chunk in each_chunk(X))
    reading = open_file(as_file(X, reader.used_names, ()), reader.columns.conventions)
    names = reader.names_in_file(reading)

    def run(batch: Any) -> T:
        return work(reader.read_batch(batch, names, missing))

    return reading.map(run, names, texts=reader.texts_among(names))


def unread(
    X: Any, reader: RawReader, names: Sequence[Any], like: Any = None, holds_labels: bool = False
) -> Any:
    """What `reader` gives: an array if that is small, and otherwise rows to read when needed.

    An array is on the device of `like`, which is X by default.
    """
    if is_streamed(X, None):
        return Unread(X, reader, names)
    rows, like = UnreadArray(reader.encoded(X), reader, names), X if like is None else like
    if is_foreign(like):
        return to_device(np.asarray(rows), like, widest_float(like))
    return (
        rows if holds_labels or len(rows) * len(names) > _MOST_CELLS_EXPANDED else rows.expanded()
    )


def used_columns_of(X: Any, fitted: ColumnMatcher) -> Any:
    """A file or a Dask collection with just the used columns, still unread; else None."""
    if isinstance(X, Unread):
        fitted.require_width(len(X.names))
        names = [X.names[j] for j in fitted.used]
        return X.then(only_columns(fitted.used), names)
    if is_file(X):
        names = fitted.used_names or fitted.names_in_file(open_file(X, fitted.columns.conventions))
        return with_variables(X, names)
    if not is_dask(X):
        return None
    from .dask_collections import used_columns

    return used_columns(X, fitted)


def named_columns_of(X: Any, fitted: Columns | None, coded: Sequence[Any]) -> NamedColumns | None:
    """A frame with its text and its categories as they are. None for an array.

    A file can be read so only for a `fitted` model, which knows the columns that are `coded`.
    """
    if is_file(X) and fitted is not None and fitted.names is not None:
        return load_variables(X, fitted.names, coded, None, remembered=fitted.conventions).columns
    if is_file(X) or is_dask(X):
        raise DiscrimError("Coder needs a table in memory; Prepare takes files and Dask.")
    return NamedColumns(X) if NamedColumns.can_hold(X) else None


def count_rows(X: Any) -> int:
    return X.n if isinstance(X, Table) else int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Indices) -> Any:
    """Some rows of a table in memory, in its own type."""
    if isinstance(X, Table | NamedColumns):
        return X.subset(rows)
    if nw.dependencies.is_into_dataframe(X) or nw.dependencies.is_into_series(X):
        return nw.from_native(X, eager_only=True, allow_series=True)[rows].to_native()
    if is_foreign(X):
        return namespace(X).take(X, to_indices(rows, X), axis=0)
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.tocsr()[rows] if hasattr(X, "tocsr") else np.asanyarray(X)[rows]
