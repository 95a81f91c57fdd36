"""The distinct values of a column of any library, and each row's place among them."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import Flags
from ..runtime.kernels import cpu_kernel

MISSING = -1
BLOCK_ROWS = 2**18
_MANY_OBJECTS = 4096  # for fewer, loading Arrow would cost more than it saves


class Factors(NamedTuple):
    distinct: NDArray[Any]  # in any order
    places: NDArray[Any]  # of each row, in `distinct`


def factors_of(column: Any) -> Callable[[slice], Factors]:
    """A function that gives the distinct values of some rows, and each row's place among them."""
    if needs_its_library(column):
        if nw.dependencies.is_pandas_series(column):
            return lambda rows: _factorize_pandas(column.array[rows])
        series = nw.from_native(column, series_only=True)
        return lambda rows: _factorize_series(series[rows])
    values = as_array(column)
    return lambda rows: _factorize(values[rows], len(values))


def needs_its_library(y: Any) -> bool:
    return type(y) is not np.ndarray and nw.dependencies.is_into_series(y) and not _is_plain(y)


def _is_plain(series: Any) -> bool:
    """Whether NumPy can view the series as it is."""
    if nw.dependencies.is_pandas_series(series):
        return isinstance(series.dtype, np.dtype)
    wrapped = nw.from_native(series, series_only=True)
    return bool(wrapped.dtype.is_integer() and not wrapped.null_count())


def as_array(y: Any) -> NDArray[Any]:
    if isinstance(y, np.ma.MaskedArray) and y.mask.any():
        return np.where(y.mask, np.array(None), y.data.astype(object))
    if hasattr(y, "__array__"):
        return np.asarray(y)
    # NumPy would turn [1, "1"] and ["a", nan] into text, and large ids with a NaN into floats.
    labels = list(y)
    alike = len(set(map(type, labels))) == 1
    plain = alike and isinstance(labels[0], str | bytes | float | np.generic)
    if plain or (alike and isinstance(labels[0], int) and max(map(abs, labels)) < 2**63):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def _factorize(labels: NDArray[Any], total: int) -> Factors:
    """Equal bytes are equal labels. For objects the bytes are addresses, so some values repeat."""
    if labels.dtype.kind == "T":
        labels = labels.astype(object)
    if _are_separate_objects(labels) and (found := _factorize_texts(labels)):
        return found
    if len(labels) and labels.itemsize and (kernel := cpu_kernel("factorize", total)):
        firsts, places = kernel.factorize(labels)
        labels = labels[firsts]
    else:
        places = np.arange(len(labels))
    if labels.dtype != object:
        distinct, inverse = np.unique(labels, return_inverse=True)
    else:
        seen: dict[Any, int] = {}  # keyed with the type, as 1 == True
        keys = zip(map(type, labels), labels, strict=True)
        inverse = np.array([seen.setdefault(key, len(seen)) for key in keys], np.intp)
        distinct = np.fromiter((label for _, label in seen), object, len(seen))
    return Factors(distinct, inverse[places])


def _are_separate_objects(labels: NDArray[Any]) -> bool:
    """Whether there are many, and their addresses would not show which are equal."""
    if labels.dtype != object or len(labels) < _MANY_OBJECTS:
        return False
    return len(set(map(id, labels[:256].tolist()))) > 128


def _factorize_pandas(array: Any) -> Factors:
    places, distinct = array.factorize()
    if hasattr(distinct, "categories"):
        distinct = distinct.categories.take(distinct.codes)
    return Factors(np.asarray(distinct), places)


def _factorize_series(series: nw.Series[Any]) -> Factors:
    """Nulls get place -1. A categorical type may list values that these rows lack."""
    native = series.to_native()
    if series.implementation.is_pyarrow() and series.dtype == nw.Categorical:
        series = nw.from_native(native.cast(native.type.value_type), series_only=True)
    elif series.dtype == nw.Categorical or series.dtype == nw.Enum:
        series = series.cast(nw.String)
    if series.dtype == nw.String:
        return _factorize_arrow(as_arrow(series))
    values = series.drop_nulls().unique()
    places = series.replace_strict(
        values.to_list(), range(len(values)), default=MISSING, return_dtype=nw.Int32
    )
    return Factors(values.to_numpy(), places.fill_null(MISSING).to_numpy())


def as_arrow(series: nw.Series[Any]) -> Any:
    """A chunked array. One of Polars keeps its own buffers."""
    import pyarrow as pa

    native = series.to_native()
    return pa.chunked_array(
        [pa.array(native)] if series.implementation.is_pandas_like() else native
    )


def _factorize_arrow(column: Any) -> Factors:
    """The chunks of an encoded array share one dictionary."""
    if not len(column):
        return Factors(np.empty(0, object), np.empty(0, np.intp))
    chunks = column.dictionary_encode().chunks
    places = np.concatenate([chunk.indices.fill_null(MISSING).to_numpy() for chunk in chunks])
    return Factors(chunks[-1].dictionary.to_numpy(zero_copy_only=False), places)


def _factorize_texts(labels: NDArray[Any]) -> Factors | None:
    """For objects that are all text or missing. Arrow hashes them with no Python for each."""
    import pyarrow as pa

    with contextlib.suppress(pa.ArrowException, UnicodeError, OverflowError):
        if pa.types.is_string((texts := pa.array(labels, from_pandas=True)).type):
            return _factorize_arrow(pa.chunked_array([texts]))
    return None


def is_missing(values: NDArray[Any]) -> Flags:
    if values.dtype != object:
        return np.asarray(values != values)
    # NaN and NaT are unequal to themselves, and pandas.NA compares to NA.
    same = (value is not None and value == value for value in values)
    return np.array([not (isinstance(flag, bool | np.bool) and flag) for flag in same], bool)
