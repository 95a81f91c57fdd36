"""Converting labels of any ordinary type to class codes, and back."""

import functools
import numbers
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from ..runtime.arrays import Array, Indices, is_foreign, namespace, to_device, to_host
from ..runtime.errors import DiscrimError, Status, counted, first, listing
from ..runtime.kernels import cpu_kernel
from ..runtime.parallel import blocks, in_order
from ..runtime.tracing import compiles
from ..runtime.transfers import all_to_host, host_view, may_leave_library
from .factors import (
    BLOCK_ROWS,
    MISSING,
    Factors,
    as_array,
    factors_of,
    is_missing,
    needs_its_library,
)

_SAMPLE_ROWS = 4096


class Encoded(NamedTuple):
    """`classes[codes]` are the labels. Classes are sorted; a missing label has code -1."""

    classes: Array
    codes: Array
    n_missing: int = 0
    are_texts: bool = False  # made by `texts_of`, and then not sorted

    def subset(self, rows: NDArray[Any]) -> "Encoded":
        codes = self.codes[rows]
        return self._replace(codes=codes, n_missing=int(np.count_nonzero(codes < 0)))

    def refuse_missing(self, row_name: Callable[[int], str] = "row {}".format) -> None:
        if self.n_missing:
            raise DiscrimError(
                f"y has {counted(self.n_missing, 'missing label')} (NaN or None), "
                f"the first in {row_name(first(self.codes == MISSING))}.",
                Status.NOT_FINITE,
            )


class OneGroup:
    """Stands for y where the rows need no labels."""


def encode(y: Any) -> Encoded:
    if isinstance(y, Encoded):
        return y
    if is_foreign(y):
        return _encode_on_device(y)
    if not needs_its_library(y):
        y = as_array(y)
        if y.dtype.kind in "biu" and (encoded := _already_codes(y)):
            return encoded
    found = _in_blocks(len(y), factors_of(y))
    if nw.dependencies.is_polars_series(y) and isinstance(next(iter(found.classes), None), str):
        return found._replace(classes=found.classes.astype(str))
    return found


def _already_codes(labels: NDArray[Any]) -> Encoded | None:
    """Consecutive integers, all of which occur in a sample, need no search."""
    if not len(labels) or (highest := int(labels.max())) >= _SAMPLE_ROWS:
        return None
    if (lowest := int(labels.min())) < 0:
        return None
    sample = labels[:: len(labels) // _SAMPLE_ROWS | 1].astype(np.intp)
    if not np.bincount(sample, minlength=highest + 1)[lowest:].all():
        return None
    classes = np.arange(lowest, highest + 1).astype(labels.dtype)
    if not lowest:
        return Encoded(classes, labels)
    return Encoded(classes, np.subtract(labels, lowest, dtype=np.int16, casting="unsafe"))


def _in_blocks(n: int, factorize: Callable[[slice], Factors]) -> Encoded:
    """Factorize block by block, so that only one small integer is kept for each row."""

    def compact(rows: slice) -> Factors:
        distinct, places = factorize(rows)
        return Factors(distinct, places.astype(np.min_scalar_type(-len(distinct) - 1)))

    return _joined(list(in_order(compact, blocks(slice(0, n), BLOCK_ROWS))))


def join_encoded(parts: Sequence[Encoded]) -> Encoded:
    """Concatenate labels that were encoded in pieces."""
    return _joined([Factors(part.classes, part.codes) for part in parts])


def _joined(parts: Sequence[Factors]) -> Encoded:
    known = [~is_missing(part.distinct) for part in parts]
    found = [part.distinct[mask] for part, mask in zip(parts, known, strict=True)]
    classes = sorted_classes(found)
    ends = np.cumsum([len(part.places) for part in parts])
    codes = np.empty(ends[-1], np.min_scalar_type(-len(classes) - 1))
    for end, part, mask, values in zip(ends, parts, known, found, strict=True):
        lookup = np.full(len(mask) + 1, MISSING, codes.dtype)  # the last is for place -1
        lookup[:-1][mask] = places_in(classes, values)
        lookup.take(part.places, out=codes[end - len(part.places) : end], mode="wrap")
    return Encoded(classes, codes, int(np.count_nonzero(codes < 0)))


def _kind(label: Any) -> str:
    if isinstance(label, bool | np.bool):
        return "bool"
    if isinstance(label, numbers.Real):
        return "number"
    return "text" if isinstance(label, str) else type(label).__name__


def sorted_classes(groups: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The sorted union of some arrays of labels, which must all be of one kind."""
    groups = [group for group in groups if len(group)] or groups
    samples = [label for group in groups for label in group[: None if group.dtype == object else 1]]
    kinds = {_kind(label): label for label in samples}
    if len(kinds) > 1:
        examples = listing(f"{label!r} ({kind})" for kind, label in kinds.items())
        raise DiscrimError(f"The labels are of mixed types: {examples}.")
    if len({group.dtype for group in groups}) > 1 and "number" in kinds:
        groups = [group.astype(object) for group in groups]  # int64 with uint64 would be float
    try:
        classes = np.unique(np.concatenate(groups))
    except TypeError:
        raise DiscrimError(f"Labels of type {next(iter(kinds))} cannot be sorted.") from None
    if classes.dtype == object and kinds.keys() & {"bool", "number"}:
        # scikit-learn's metrics refuse numbers as objects, so narrow them if nothing is lost.
        narrow = np.array(classes.tolist())
        classes = narrow if narrow.tolist() == classes.tolist() else classes
    if classes.dtype.kind in "fc":
        _refuse_continuous(classes)
    return classes


class _Continuous(DiscrimError):
    pass


def _refuse_continuous(classes: NDArray[Any]) -> None:
    if (odd := ~np.isfinite(classes) | (classes != np.round(classes.real))).any():
        raise _Continuous(
            f"Unknown label type: continuous. y holds {classes[odd][0]}, which looks like a "
            "measurement, not a class. If it is a class, pass the labels as text."
        )


def _encode_on_device(y: Array) -> Encoded:
    xp = namespace(y)
    if may_leave_library(y) and (view := host_view(y)) is not None:
        return (found := encode(view))._replace(classes=to_device(found.classes, y))
    labels = xp.astype(y, xp.int8) if y.dtype == xp.bool else y
    if xp.isdtype(labels.dtype, "integral") and (values := _few_consecutive(labels)):
        codes = xp.astype(labels - values[0] if values[0] else labels, xp.int8)
        return Encoded(xp.astype(to_device(list(values), labels), y.dtype), codes)
    known = labels == labels
    classes = xp.sort(xp.unique_values(labels[known]))
    _refuse_continuous(to_host(classes))
    codes = xp.where(known, xp.searchsorted(classes, labels), MISSING)
    return Encoded(xp.astype(classes, y.dtype), codes, int(xp.count_nonzero(~known)))


def _few_consecutive(labels: Array) -> range | None:
    """The distinct integers, if they can be found without a sort, which would gather sharded ones.

    A sample shows most of them, so that a GPU is seldom waited for twice.
    """
    xp, n = namespace(labels), labels.shape[0]
    if not n:
        return None
    sample = [] if compiles(labels) else [labels[:: n // _SAMPLE_ROWS | 1]]
    lowest, highest, *seen = all_to_host([xp.min(labels), xp.max(labels), *sample])
    if int(highest) - int(lowest) >= 64:
        return None
    values = range(int(lowest), int(highest) + 1)
    unseen = [xp.any(labels == value) for value in values[1:-1] if value not in np.array(seen)]
    return values if not unseen or all(all_to_host(unseen)) else None


def as_list(classes: Array) -> list[Any]:
    """Labels as Python values. Times keep their NumPy type, as `tolist` gives integers."""
    host = to_host(classes)
    return list(host) if host.dtype.kind in "mM" else list(host.tolist())


def places_in(classes: NDArray[Any], labels: Array) -> Indices:
    """The positions of some labels among sorted classes that include them."""
    return np.searchsorted(classes, to_host(labels).astype(classes.dtype))


def encode_target(y: Any, n: int) -> Encoded:
    """As `encode`, for the y of a table of n rows."""
    if y is None:
        raise DiscrimError("Fitting requires y to be passed, but the target y is None.")
    if isinstance(y, Encoded):
        return y
    if isinstance(y, OneGroup):
        return Encoded(np.zeros(1, int), np.zeros(n, np.int8))
    if isinstance(y, str):
        raise DiscrimError(f"y is the column name {y!r}, but this step needs X and y separately.")
    if not hasattr(y, "__len__") and not is_foreign(y):
        y = np.asarray(y)
    nested = isinstance(y, list) and y and isinstance(y[0], list)
    shape = np.shape(y) if nested else tuple(getattr(y, "shape", (0,)))
    if shape[1:] == (1,):
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        y = [row[0] for row in y] if nested else (y if is_foreign(y) else np.asanyarray(y))[:, 0]
    elif len(shape) != 1:
        raise DiscrimError(f"y should be a 1d array of labels, but its shape is {shape}.")
    labels = encode(y)
    if labels.codes.shape[0] != n:
        raise DiscrimError(f"X has {n} rows, but y has {labels.codes.shape[0]} labels.")
    return labels


def labels_with_missing(classes: Array, codes: Array) -> NDArray[Any]:
    """Labels on the host. Code -1 gives NaN if the labels are numbers, and None otherwise."""
    if not ((codes := to_host(codes)) < 0).any():
        return np.asarray(to_host(classes).take(codes))
    labels = [*as_list(classes), None]
    if to_host(classes).dtype.kind in "iuf" and max(map(abs, as_list(classes))) < 2**53:
        return np.asarray(np.array(labels, np.float64).take(codes))
    return np.asarray(np.fromiter(labels, object, len(labels)).take(codes))


def decoder(classes: Array, like: Array) -> Callable[[Array], Array] | None:
    """A function from codes to labels, or None if they are equal.

    The labels are on the device of `like` if its library can hold them.
    """
    host = to_host(classes)
    if host.dtype == np.intp and host[0] == 0 and host[-1] == len(host) - 1:
        return None
    if is_foreign(like) and host.dtype.kind in "biuf":
        xp = namespace(like)
        available = xp.__array_namespace_info__().dtypes()
        for name in host.dtype.name, "int64", "int32":
            if name in available and (host.astype(name) == host).all():
                return functools.partial(_labels_on_device, host.astype(name), available[name])
    return lambda codes: host.take(to_host(codes), mode="wrap")


def _labels_on_device(classes: NDArray[Any], dtype: Any, codes: Array) -> Array:
    if may_leave_library(codes) and (view := host_view(codes)) is not None:
        return to_device(classes.take(view), codes, dtype)
    return namespace(codes).take(to_device(classes, codes, dtype), codes)


def by_code(codes: NDArray[Any]) -> list[Indices]:
    """The rows that have each code, for the codes that occur."""
    count = int(codes.max()) + 1
    codes = codes.astype(np.min_scalar_type(count), copy=False)
    if count <= 256 and (kernel := cpu_kernel("counting", len(codes))):
        ends, rows = np.zeros(256, np.intp), np.empty(len(codes), np.intp)
        kernel.sort_by_code(np.dtype(np.uint8))(np.ascontiguousarray(codes, np.uint8), ends, rows)
        parts = np.split(rows, ends[:count])[:count]
    elif count <= 16:  # then a scan for each is quicker than a sort
        parts = [np.flatnonzero(codes == code) for code in range(count)]
    else:
        parts = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return list(filter(len, parts))


def count_codes(codes: NDArray[Any]) -> dict[int, int]:
    """How many rows have each code that occurs, in order of first appearance."""
    if (count := int(codes.max()) + 1) > 16:
        found = [(rows[0], len(rows)) for rows in by_code(codes)]
    else:  # a scan for each is quicker than a sort
        masks = (codes == code for code in range(count))
        found = [(mask.argmax(), int(size)) for mask in masks if (size := np.count_nonzero(mask))]
    return {int(codes[first]): size for first, size in sorted(found)}


def as_text(label: Any) -> str:
    """A name or label without padding, with its accents composed, and with 1.0 as 1."""
    whole = isinstance(label, float) and label.is_integer()
    return unicodedata.normalize("NFC", str(int(label) if whole else label)).strip()


def categories_of(column: Any) -> Encoded:
    """Like `encode`, but for a variable, whose categories may also be fractions."""
    try:
        found = encode(column)
    except _Continuous:
        values = np.asarray(column, float)
        known = ~np.isnan(values)
        distinct = np.unique(values[known])
        found = Encoded(distinct, np.where(known, distinct.searchsorted(values), MISSING))
    return found._replace(codes=np.asarray(found.codes, np.intp))
