"""The one way in: whatever the user passed, as a source to fit or as rows to score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np

from ..rows.table import Missing, Table
from ..runtime.arrays import Array, Indices, is_foreign, namespace
from ..runtime.dtypes import to_indices
from ..runtime.errors import DiscrimError, check_choice
from .columns import ColumnMatcher, Columns
from .file import as_file, is_file
from .frames import NamedColumns, is_dask, named_table, read_table
from .labelled import label
from .loading import default_variables, load_columns, load_variables
from .sources import InMemory, Source
from .streams import Chunks, FileSource, open_file
from .unused import warn_of_unused


def missing_policy(missing: Any) -> Missing:
    check_choice("missing", missing, ("raise", "drop"))
    return cast(Missing, missing)


def is_streamed(X: Any, y: Any) -> bool:
    """Whether X is a file, a Dask collection or chunks, and not a table in memory."""
    if type(X) is np.ndarray:
        return False
    if is_file(X) or is_dask(X) or isinstance(X, Source):
        return True
    return y is None and (_is_list_of_chunks(X) or callable(X) or isinstance(X, Iterator))


def _is_list_of_chunks(X: Any) -> bool:
    """A chunk is a tuple that starts with a table. A row may be a tuple too, but of cells."""
    first = X[0][0] if isinstance(X, list) and X and isinstance(X[0], tuple) and X[0] else ""
    has_length = hasattr(first, "__len__") and not isinstance(first, str | bytes)
    return has_length or getattr(first, "ndim", 0) == 2


def holds_its_labels(X: Any, y: Any) -> bool:
    return isinstance(y, str) or is_streamed(X, y)


def source_of(
    X: Any, y: Any, weights: Any, missing: str, fitted: ColumnMatcher | None = None
) -> Source:
    """Labelled rows. With `fitted`, the columns are those of a model, and else they are chosen."""
    missing = missing_policy(missing)
    if not is_streamed(X, y):
        return _in_memory(X, y, weights, missing, fitted)
    if isinstance(X, Source):
        return X
    variables = fitted.used_names if fitted else None
    if is_file(X):
        file = as_file(X) if variables is None else replace(as_file(X), variables=variables)
        return FileSource(file, y, weights, missing, fitted.columns.conventions if fitted else None)
    if is_dask(X):
        from .dask_collections import Partitions

        return Partitions(X, y, weights, missing, variables)
    if isinstance(X, Iterator) or weights is not None:
        raise DiscrimError(
            "Chunks may be read more than once, so give a list, or a function that returns an "
            "iterator. Each is (X, y) or (X, y, weights)."
        )
    return Chunks(X, missing, fitted)


def _in_memory(
    X: Any, y: Any, weights: Any, missing: Missing, fitted: ColumnMatcher | None
) -> Source:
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
    loaded = load_columns(as_file(X), most_rows=most_rows)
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
    if type(X) is np.ndarray or not (is_file(X) or is_dask(X)):
        return work(fitted.read(X, missing))
    if is_dask(X):
        from .dask_collections import map_lazily

        return map_lazily(work, X, fitted, missing, result_names())
    reading = open_file(X, fitted.columns.conventions)
    names = fitted.names_in_file(reading)
    parts = list(reading.map(lambda batch: work(fitted.padded(batch.table(names, missing))), names))
    return np.concatenate(parts) if parts else work(Table(np.empty((0, fitted.columns.width))))


def used_columns_of(X: Any, fitted: ColumnMatcher) -> Any:
    """A file or a Dask collection with just the used columns, still unread; else None."""
    if is_file(X):
        names = fitted.names_in_file(open_file(X, fitted.columns.conventions))
        return replace(as_file(X), variables=names)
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
        raise DiscrimError("Coder needs a table in memory; analyze and discrim fit take files.")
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
