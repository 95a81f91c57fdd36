"""Rows to a `Scatter`: the portable code that defines the answer, and the road to its kernel."""

import functools
import operator
from typing import Any

import numpy as np

from .backend import (
    Array,
    convert,
    detach,
    device,
    dtype_for,
    indices,
    is_foreign,
    is_traced,
    namespace,
    numerical,
    to_numpy,
    widest_float,
)
from .options import wants_kernels
from .parallel import blocks, even_ranges, in_order
from .rank import survives_float32
from .scatter import Scatter, divide, merge
from .status import Checks, DiscrimError, Names, Status, first
from .table import Table, as_table

LARGEST_SCATTER_BYTES = 2**32

_RANGE_WORK = 6e7  # multiply-adds, or their like, that make a range worth a thread's while
_MERGED_MEAN_CELLS = 2**19  # the ranges' means are held together until they merge


@numerical
def scatter(
    X: Any,
    codes: Any,
    n_classes: int | None = None,
    weights: Any = None,
    *,
    pooled: bool = False,
) -> Scatter:
    """Reduce rows to the weight, mean and centred cross-products of each class.

    Parameters
    ----------
    X : (rows, columns)
        An array of any library, layout and real dtype. It is not copied or changed.
    codes : (rows,)
        Each row's class, from 0 to `n_classes - 1`. A class may have no rows.
    n_classes
        By default one more than the largest code. It must be given under `jit`.
    weights : (rows,)
        Frequencies, 0 or more. A row of weight 0 is not looked at.
    pooled
        Keep one matrix of cross-products, not one for each class. A linear rule needs no more.
    """
    table = as_table(X)
    codes = _per_row("codes", codes, table)
    weights = None if weights is None else _per_row("weights", weights, table)
    k = _count_classes(codes, n_classes)
    _refuse_oversize(1 if pooled else k, table.p)
    checks = Checks.starting_on(table.like)
    if table.xp is np and wants_kernels(table.n * max(table.p, k)):
        result = _reduce_with_kernel(table, codes, weights, k, pooled, checks)
    else:
        _check_codes_and_weights(codes, weights, k, checks)
        result = _reduce_portably(table, codes, weights, k, pooled)

    xp = table.xp
    finite = xp.all(xp.isfinite(result.products), axis=(0, 1))

    def explain() -> str:
        table.refuse_bad_cell(None if weights is None else weights > 0)
        overflowed = ~xp.all(xp.isfinite(xp.linalg.diagonal(result.products)), axis=0)
        columns = Names(table.names).columns_where(overflowed)
        raise DiscrimError(f"Sums of squares overflow in {columns}: rescale.", Status.OUT_OF_RANGE)

    checks.require(xp.all(finite), Status.NOT_FINITE, explain)
    sums = result.weights, result.rows, result.anchors, result.offsets, result.products
    total, rows, anchors, offsets, products = map(checks.spoil, sums)
    return Scatter(total, rows, anchors, offsets, products, result.resolution, checks.status)


def _per_row(name: str, values: Any, table: Table) -> Array:
    """One value a row. Host values stay there until checked, as a device might narrow them."""
    if not is_foreign(values):
        values = np.asarray(values)
        if values.dtype.kind not in "biuf":
            raise DiscrimError(f"{name} must be numbers, not {values.dtype}.")
    elif table.xp is np and not is_traced(values):
        values = to_numpy(values)
    elif namespace(values) is not table.xp or device(values) != device(table.data):
        raise DiscrimError(f"X and {name} must be in one array library and on one device.")
    if values.shape != (table.n,):
        raise DiscrimError(f"X has {table.n} rows, but {name} has shape {tuple(values.shape)}.")
    return values


def _count_classes(codes: Array, n_classes: int | None) -> int:
    xp = namespace(codes)
    if not xp.isdtype(codes.dtype, ("integral", "bool")) and codes.shape[0]:
        raise DiscrimError(f"codes must be integers, not {codes.dtype}.", Status.BAD_CODE)
    if n_classes is None:
        if is_traced(codes) or not codes.shape[0]:
            raise DiscrimError("Give n_classes: it cannot be read from these codes.")
        return max(int(xp.max(codes)), 0) + 1
    if operator.index(n_classes) < 1:
        raise DiscrimError(f"n_classes must be 1 or more; got {n_classes}.")
    return int(n_classes)


def _refuse_oversize(matrices: int, p: int) -> None:
    if (size := 8 * matrices * p * p) > LARGEST_SCATTER_BYTES:
        raise DiscrimError(
            f"{matrices:,} covariance matrices of {p:,} columns would take {size / 2**30:,.1f} GiB;"
            f" the limit is {LARGEST_SCATTER_BYTES >> 30} GiB. Use fewer columns or classes."
        )


def _check_codes_and_weights(codes: Array, weights: Array | None, k: int, checks: Checks) -> None:
    xp = namespace(codes)
    codes = xp.astype(codes, dtype_for(codes, "signed integer"), copy=False)
    known = (codes >= 0) & (codes < k)
    checks.require(
        xp.all(known),
        Status.BAD_CODE,
        lambda: (
            f"Row {first(~known)} has class code {int(codes[first(~known)])}, outside 0 to {k - 1}."
        ),
    )
    if weights is not None:
        valid = (weights >= 0) & (weights < np.inf)
        checks.require(
            namespace(weights).all(valid),
            Status.BAD_WEIGHT,
            lambda: (
                f"Weights must be finite and not negative, but row {first(~valid)} has "
                f"{float(weights[first(~valid)])}."
            ),
        )


def _reduce_portably(table: Table, codes: Array, weights: Array, k: int, pooled: bool) -> Scatter:
    dtype = widest_float(table.like)
    resolution = convert(table.resolution(), table.like, dtype)

    def reduce(rows: slice) -> Scatter:
        X = table.read(rows, dtype)
        block_codes = convert(codes[rows], X, dtype_for(X, "signed integer"))
        block_weights = None if weights is None else convert(weights[rows], X)
        sums = _reduce_block(X, block_codes, block_weights, k, pooled)
        return Scatter(*sums, resolution, convert(0, X, table.xp.int32))

    traced = any(map(is_traced, (table.data, codes, weights)))
    pieces = [slice(0, table.n)] if traced else table.blocks(width=k)
    return functools.reduce(operator.add, map(reduce, pieces))


def _reduce_block(
    X: Array, codes: Array, weights: Array | None, k: int, pooled: bool
) -> tuple[Array, Array, Array, Array, Array]:
    """The corrected two-pass formula: rough means, then the mean of what is left."""
    xp = namespace(X)
    members = counted = xp.astype(codes == indices(k, X)[:, None], X.dtype)  # classes x rows
    if weights is not None:
        X = xp.where(weights[:, None] > 0, X, 0.0)
        counted, members = xp.where(weights > 0, members, 0.0), members * weights
    totals = xp.sum(members, axis=1)
    shares = divide(members, totals[:, None])
    anchors = detach(shares @ X)
    rest = X - xp.take(anchors, codes, axis=0)
    offsets = shares @ rest
    centred = rest - xp.take(offsets, codes, axis=0)
    if pooled:
        weighted = [centred if weights is None else centred * weights[:, None]]
    else:
        weighted = (centred * members[c, :, None] for c in range(k))  # type: ignore[assignment]
    products = xp.stack([part.mT @ centred for part in weighted])
    return totals, xp.sum(counted, axis=1), anchors, offsets, products


def _reduce_with_kernel(
    table: Table, codes: Array, weights: Array | None, k: int, pooled: bool, checks: Checks
) -> Scatter:
    from discrim_kernels.cpu.reduce import Reduction, compiled

    n, p = table.n, table.p
    resolution = np.array(table.resolution())

    def reduce(dtype: np.dtype[Any], rows: slice) -> Scatter:
        sums = Reduction(k, p, dtype, per_class=not pooled)
        pieces = blocks(rows, 2**17) if table.reads_in_place(dtype) else table.blocks(rows)
        for piece in pieces:
            if not sums.add(
                table.read(piece, dtype),
                np.require(codes[piece], np.intp, ["C", "A"]),
                None if weights is None else np.require(weights[piece], np.float64, ["C", "A"]),
                last=piece is pieces[-1],
            ):
                _check_codes_and_weights(codes, weights, k, checks)
        totals, counts, anchors, offsets, products = (
            np.asarray(field, np.float64) for field in sums.result()
        )
        return Scatter(totals, counts, anchors, offsets, products, resolution, checks.status)

    # The ranges depend on the shape alone, so the bits do not depend on the threads.
    most = min(
        n * (p * p / 2 + 30 * p + 200) / _RANGE_WORK,
        n / (4096 * (1 if pooled else k)),  # rows must outweigh setting up and merging matrices
        max(_MERGED_MEAN_CELLS / (k * p), 2),
        256,
    )

    def reduce_all(dtype: np.dtype[Any]) -> Scatter:
        compiled(dtype)
        return merge(in_order(functools.partial(reduce, dtype), even_ranges(n, most)))

    result = reduce_all(np.dtype(table.dtype))
    if table.dtype == np.float32 and not survives_float32(result):
        return reduce_all(np.dtype(np.float64))
    return result
