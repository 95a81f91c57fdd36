"""Reducing by the fused kernel, for rows on a CUDA device."""

from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array, device, is_foreign, namespace, numerical, to_device, total
from ..runtime.cuda_kernels import CudaKernel, cuda_kernel, require_agreement
from ..runtime.errors import Checks
from ..runtime.tracing import detach
from ..runtime.transfers import all_to_host, contiguous
from .probe import probe_rows
from .row_values import check_codes_and_weights
from .summation import sum_block
from .sums import Scatter, Sums, merge, merge_means, split_parts
from .table import Table


class Reduced(NamedTuple):
    sums: Sums
    suspect: Array  # 1 if a code or a weight was not valid; such rows were left out

    def to_host(self) -> "Reduced":
        *sums, suspect = all_to_host([*self.sums, self.suspect])
        return Reduced(Sums(*sums), suspect)


def reduce_with_cuda_kernel(
    table: Table, codes: Array, weights: Array, classes: int, pooled: bool, parts: int
) -> list[Scatter] | None:
    k, each = parts * classes, []
    if not cuda_kernel("reduce", table.data, weights):
        return None
    for rows in [slice(0, table.n)] if table.holds_floats else table.blocks():
        X = table.data if table.holds_floats else table.read(rows, table.dtype)
        labels = codes[rows], None if weights is None else weights[rows]
        if not (found := reduce_by_kernel(X, *labels, k, parts if pooled else k)):
            return None
        sums, suspect = found.to_host()
        if suspect:
            check_codes_and_weights(codes, weights, k, Checks.starting_on(suspect))
        each.append(sums.scatter(table.resolution(), pooled))
    return split_parts(merge(each), parts)


def reduce_by_kernel(
    X: Array, codes: Array, weights: Array | None, k: int, matrices: int
) -> Reduced | None:
    """On the device, and without waiting for it. None if the portable code must do it.

    Each of the `matrices` of cross-products is the sum over as many consecutive classes.
    """
    if not (kernel := cuda_kernel("reduce", X, weights)) or not X.shape[0]:
        return None
    X = detach(X)
    if (plan := kernel.module.plan(X, k)) is None:
        return None
    if not kernel.passes((plan.variant, plan.threads, plan.teams), lambda: _probe(kernel, plan, X)):
        return None
    return _launch(kernel, plan, X, codes, weights, k, matrices)


def codes_for_kernel(codes: Array, like: Array) -> Array:
    """As int16 on the device of `like`. A code that int16 cannot hold stays out of range."""
    xp = namespace(codes)
    if xp.iinfo(codes.dtype).max >= 2**15:
        codes = xp.clip(xp.astype(codes, xp.int64, copy=False), -1, 2**15 - 1)
    elif not is_foreign(codes) and codes.dtype.itemsize == 1:
        codes = to_device(codes, like, getattr(namespace(like), codes.dtype.name))  # fewer bytes
    return contiguous(to_device(codes, like, namespace(like).int16))


def weights_for_kernel(weights: Array | None, like: Array) -> Array | None:
    return (
        None if weights is None else contiguous(to_device(weights, like, namespace(like).float64))
    )


def _launch(
    kernel: CudaKernel, plan: Any, X: Array, codes: Array, weights: Array, k: int, matrices: int
) -> Reduced:
    xp, p = namespace(X), X.shape[1]
    shapes = (3, k, plan.ranges), (2, k, plan.ranges, p), (plan.ranges, plan.teams, k, p, p)
    sizes, means, products = (xp.empty(x, dtype=xp.float64, device=device(X)) for x in shapes)
    flags = xp.zeros(2, dtype=xp.float64, device=device(X))
    labels = codes_for_kernel(codes, X), weights_for_kernel(weights, X)
    kernel.module.reduce(kernel.queue, plan, X, *labels, sizes, means, products, flags)
    merged = merge_means(sizes[0], sizes[2], means[0], means[1], matrices)
    within = xp.sum(xp.reshape(products, (-1, matrices, k // matrices, p, p)), axis=(0, 2))
    rows = total(sizes[1])[:, 0]
    sums = Sums(
        merged.weights,
        rows,
        merged.anchors,
        merged.offsets,
        within + merged.products,
        rows if weights is None else merged.effective_rows,
        flags[kernel.module.FRACTIONAL],
    )
    return Reduced(sums, flags[kernel.module.SUSPECT])


@numerical
def _probe(kernel: CudaKernel, plan: Any, X: Array) -> None:
    """Two ranges of rows, with an empty class, with weights and without them.

    The first class has more rows in a range than the kernel can list at once.
    """
    rng, (host, rows) = np.random.default_rng(0), probe_rows(X, 3001, plan.variant.row_major)
    codes, weights = (rng.random(len(host)) < 0.1).astype(int), rng.random(len(host)).round(1)
    weights[0] = 0  # so its NaN must not matter
    for some, w in (slice(None), weights), (slice(1, 200), None):
        found = _launch(kernel, plan._replace(ranges=2), rows[some], codes[some], w, 3, 3).to_host()
        expected = sum_block(host[some], codes[some], w, 3, pooled=False)
        for x, y in zip(_comparable(found.sums), _comparable(expected), strict=True):
            require_agreement(x, y, np.float64)
        require_agreement(found.suspect, 0, np.float64)


def _comparable(sums: Sums) -> tuple[Array, ...]:
    products = sums.products / sums.weights.sum()
    sizes = sums.weights, sums.rows, sums.effective_rows, sums.fractional
    return *sizes, sums.anchors + sums.offsets, products
