"""Reduce rows to a `Scatter`, by the fastest method for where they are stored."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..runtime.arrays import Array, is_foreign, namespace, numerical, to_device, to_host
from ..runtime.cuda_kernels import cuda_kernel
from ..runtime.dtypes import widest_float, widest_integer
from ..runtime.errors import Checks, DiscrimError, Names, Status
from ..runtime.gpu_streaming import stream, using_gpu
from ..runtime.kernels import cpu_kernel, uses_cpu_kernel
from ..runtime.options import current_options
from ..runtime.tracing import compiled_whole, compiles, is_traced
from .compiled import reduce_compiled
from .cpu_reducing import reduce_with_cpu_kernel
from .cuda_reducing import reduce_by_kernel, reduce_with_cuda_kernel
from .row_values import check_codes_and_weights, per_row
from .summation import sum_block
from .sums import Scatter, Sums, belongs_on_host, on_host
from .table import Table, as_table

LARGEST_SCATTER_BYTES = 2**32

_CACHED_CELLS = 2**18  # the total size of the matrices that one pass can keep in cache


@numerical
def scatter(
    X: Any, codes: Any, n_classes: int | None = None, weights: Any = None, *, pooled: bool = False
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
        Frequencies, 0 or more. A row of weight 0 is ignored.
    pooled
        Keep one matrix of cross-products, not one for each class. A linear rule needs no more.
    """
    table = as_table(X)
    s = scatter_of(table, codes, n_classes, weights, pooled)
    return s if table.xp is np or is_foreign(s.weights) else s.to_device(table.like)


@numerical
def scatter_of(
    table: Table, codes: Any, n_classes: int | None, weights: Any, pooled: bool
) -> Scatter:
    """As `scatter`, but the result is on the host if the work that follows belongs there."""
    if table.xp is np and (traced := next(filter(is_traced, (codes, weights)), None)) is not None:
        table = table.to_traced(traced)
    codes = per_row("codes", codes, table)
    weights = None if weights is None else per_row("weights", weights, table)
    like, view = table.like, table.on_host(codes, weights)
    if view is not None:
        table, codes, weights = view, to_host(codes), None if weights is None else to_host(weights)
    k = _count_classes(codes, n_classes)
    refuse_oversize(1 if pooled else k, table.p)
    s = reduce_rows(table, codes, weights, k, pooled)
    returns = is_foreign(like) and not is_foreign(s.weights)
    if returns and widest_float(like) == namespace(like).float32:  # the sums must fit there too
        _require_finite(s.products.astype(np.float32), table, weights, Checks(s.status))
    return s


@functools.singledispatch
def reduce_rows(table: Table, codes: Array, weights: Array, k: int, pooled: bool) -> Scatter:
    """The first operation on rows. Another kind of table can register its own version."""
    ends_on_host = table.xp is np or belongs_on_host(table.p, table.data, codes, weights)
    checks = Checks.starting_on(np.empty(0) if ends_on_host else table.like)
    streams = table.xp is np and current_options().gpu is not None
    if found := None if streams else reduce_by_a_kernel(table, codes, weights, k, pooled, parts=1):
        (result,) = found
    else:
        check_codes_and_weights(codes, weights, k, checks)
        reduce = _reduce_on_gpu if streams else _reduce_portably
        result = reduce(table, codes, weights, k, pooled)
    return _checked(on_host(result) if ends_on_host else result, table, weights, checks)


@functools.singledispatch
def reduce_by_a_kernel(
    table: Table, codes: Array, weights: Array, classes: int, pooled: bool, parts: int
) -> list[Scatter] | None:
    """A scatter on the host for each part, or None if no kernel applies."""
    if table.xp is not np:
        return reduce_with_cuda_kernel(table, codes, weights, classes, pooled, parts)
    if kernel := cpu_kernel("reduce", table.n, max(table.p, classes)):
        return reduce_with_cpu_kernel(kernel, table, codes, weights, classes, pooled, parts)
    return None


@numerical
def scatters_by_part(
    table: Table, codes: Array, weights: Array | None, k: int, parts: Sequence[Array], pooled: bool
) -> list[Scatter] | None:
    """The scatter of each part of the rows, from one pass in order. The parts must not overlap.

    The result is None if it is faster to gather the rows of each part.
    """
    if sum(map(len, parts)) != table.n or not _one_pass_pays(table, k, parts, pooled):
        return None
    cells = np.full(table.n, len(parts) * k, np.min_scalar_type((len(parts) + 1) * k))
    for i, rows in enumerate(parts):
        cells[rows] = i * k
    if cells.max() == len(parts) * k:
        return None
    cells += codes.astype(cells.dtype, copy=False)
    return scatters_by_cell(table, cells, weights, k, len(parts), pooled)


@numerical
def scatters_by_cell(
    table: Table, cells: Array, weights: Array | None, k: int, parts: int, pooled: bool
) -> list[Scatter] | None:
    """The same, where a row of class c in part i is in cell i * k + c. None with no kernel."""
    each = reduce_by_a_kernel(table, cells, weights, k, pooled, parts)
    return each and [_checked(s, table, weights, Checks(s.status)) for s in each]


def _one_pass_pays(table: Table, k: int, parts: Sequence[Array], pooled: bool) -> bool:
    if table.xp is not np:
        return cuda_kernel("reduce", table.data) is not None
    if not uses_cpu_kernel("reduce", table.n, table.p) or current_options().gpu is not None:
        return False
    in_place = parts[0][-1] - parts[0][0] < 3 * len(parts[0])  # such rows need no gathering
    return not in_place and len(parts) * (1 if pooled else k) * table.p**2 <= _CACHED_CELLS


def _checked(result: Scatter, table: Table, weights: Array | None, checks: Checks) -> Scatter:
    _require_finite(result.products, table, weights, checks)
    if not is_foreign(result.weights):
        return result
    sums = {name: checks.nan_if_failed(getattr(result, name)) for name in Sums._fields}
    return replace(result, **sums, status=checks.status)


def _require_finite(products: Array, table: Table, weights: Array | None, checks: Checks) -> None:
    """NaN and infinity show in the sums, so the rows are searched only when there is one."""
    xp = namespace(products)

    def explain() -> str:
        table.refuse_bad_cell(None if weights is None else weights > 0)
        overflowed = ~xp.all(xp.isfinite(xp.linalg.diagonal(products)), axis=0)
        columns = Names(table.names).columns_where(overflowed)
        raise DiscrimError(f"Sums of squares overflow in {columns}: rescale.", Status.OUT_OF_RANGE)

    checks.require(xp.all(xp.isfinite(products)), Status.NOT_FINITE, explain)


def _count_classes(codes: Array, n_classes: int | None) -> int:
    xp = namespace(codes)
    if not xp.isdtype(codes.dtype, "integral") and codes.shape[0]:
        raise DiscrimError(f"codes must be integers, not {codes.dtype}.", Status.BAD_CODE)
    if n_classes is None:
        if is_traced(codes) or not codes.shape[0]:
            raise DiscrimError("Give n_classes: it cannot be read from these codes.")
        return max(int(xp.max(codes)), 0) + 1
    if operator.index(n_classes) < 1:
        raise DiscrimError(f"n_classes must be 1 or more; got {n_classes}.")
    return int(n_classes)


def refuse_oversize(matrices: int, p: int, error: type[DiscrimError] = DiscrimError) -> None:
    if (size := 8 * matrices * p * p) > LARGEST_SCATTER_BYTES:
        raise error(
            f"{matrices:,} covariance matrices of {p:,} columns would take {size / 2**30:,.1f} GiB;"
            f" the limit is {LARGEST_SCATTER_BYTES >> 30} GiB. Use fewer columns or classes."
        )


def _reduce_portably(table: Table, codes: Array, weights: Array, k: int, pooled: bool) -> Scatter:
    like, resolution = table.like, tuple(table.resolution())

    def on_device(values: Array, dtype: Any) -> Array:
        return values if is_foreign(values) else to_device(values, like, dtype)

    def block(rows: slice) -> tuple[Array, Array, Array | None]:
        return (
            table.read(rows, table.dtype),
            on_device(codes[rows], widest_integer(like)),
            None if weights is None else on_device(weights[rows], widest_float(like)),
        )

    if compiles(like):
        reduce = compiled_whole(reduce_compiled, like, static=(3, 4, 5))
        return reduce(*block(slice(0, table.n)), k, pooled, resolution)
    width = k if pooled else max(k, 2 * table.p, 64)
    pieces = table.blocks(width=width if table.xp is np else 4 * max(table.p, 16))
    parts = (sum_block(*block(rows), k, pooled).scatter(resolution, pooled) for rows in pieces)
    return functools.reduce(operator.add, parts)


def _reduce_on_gpu(table: Table, codes: Array, weights: Array, k: int, pooled: bool) -> Scatter:
    resolution = table.resolution()

    def work(X: Array, codes: Array, weights: Array | None) -> Sums:
        found = reduce_by_kernel(X, codes, weights, k, 1 if pooled else k)
        return found.sums if found else sum_block(X, codes, weights, k, pooled)

    with using_gpu():
        chunks = stream(table, [codes, weights], 4 * k, work)
        parts = (Sums._make(x.copy() for x in sums) for _, sums in chunks)
        return functools.reduce(operator.add, (sums.scatter(resolution, pooled) for sums in parts))
