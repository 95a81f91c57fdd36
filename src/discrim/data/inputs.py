"""Telling files, Dask collections and chunks from tables in memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..runtime.errors import DiscrimError
from .conventions import Conventions
from .file import as_file, is_file
from .frames import read_table
from .labelled import label
from .sources import Chunks, FileSource, InMemory, Missing, Source


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def is_streamed(X: Any, y: Any) -> bool:
    if type(X) is np.ndarray:
        return False
    if is_file(X) or is_dask(X) or isinstance(X, Source):
        return True
    listed = isinstance(X, list) and bool(X) and isinstance(X[0], tuple)
    return y is None and (listed or callable(X) or isinstance(X, Iterator))


def source_of(
    X: Any, y: Any, weights: Any, missing: Missing, remembered: Conventions | None = None
) -> Source:
    if not is_streamed(X, y):
        return InMemory(label(read_table(X, missing), y, weights).to_host())
    if isinstance(X, Source):
        return X
    if is_file(X):
        return FileSource(as_file(X), y, weights, missing, remembered)
    if is_dask(X):
        from .dask_collections import Partitions

        return Partitions(X, y, weights, missing)
    if isinstance(X, Iterator) or weights is not None:
        raise DiscrimError(
            "Chunks may be read more than once, so give a list, or a function that returns an "
            "iterator. Each is (X, y) or (X, y, weights)."
        )
    return Chunks(X, missing)
