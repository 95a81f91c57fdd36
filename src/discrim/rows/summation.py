"""What reducing computes: the portable code that defines the answer of every reducing kernel."""

import numpy as np

from ..runtime.arrays import Array, namespace
from ..runtime.dtypes import widest_float, widest_integer, working_dtype
from ..runtime.parallel import blocks
from ..runtime.tracing import detach
from .class_means import ClassSizes, divide, effective_size
from .layouts import InOrder, Layout, layout_for
from .sums import Sums


def sum_block(X: Array, codes: Array, weights: Array | None, k: int, pooled: bool) -> Sums:
    """In the widest float, and without waiting for a device."""
    xp, wide = namespace(X), widest_float(X)
    codes = xp.astype(codes, widest_integer(X), copy=False)
    weights = None if weights is None else xp.astype(weights, wide, copy=False)
    # Centring once saves a device two passes, but float32 sums have no digits to spare for it.
    once = xp is not np and wide == xp.float64 and X.shape[0] > 0
    X = xp.astype(X, working_dtype(X) if once else wide, copy=False)
    layout = layout_for(X, codes, weights, k, pooled)
    if once:
        anchors, offsets, products = _centre_once(layout, pooled)
    else:
        anchors, offsets, centred = _centre_twice(layout)
        products = layout.products(centred, pooled)
    if weights is None:
        effective_rows, fractional = layout.totals, layout.totals[0] * 0
    else:
        effective_rows = effective_size(layout.squared_shares())
        fractional = xp.astype(xp.any(weights != xp.round(weights)), wide)
    return Sums(layout.totals, layout.rows, anchors, offsets, products, effective_rows, fractional)


def _centre_twice(layout: Layout) -> tuple[Array, Array, Array]:
    """Rough class means, the means of what is left, and the rows minus both."""
    anchors = detach(layout.means(layout.X))
    rest = layout.minus(layout.X, anchors)
    offsets = layout.means(rest)
    return anchors, offsets, layout.minus(rest, offsets)


def _centre_once(layout: Layout, pooled: bool) -> tuple[Array, Array, Array]:
    """The corrected two-pass formula: the products around the anchors, minus Σ w offset offset'."""
    xp, anchors = namespace(layout.X), _anchors(layout)
    rest = layout.minus(layout.X, anchors)
    offsets = layout.means(rest)
    sums = offsets * layout.totals[:, None]
    excess = sums.mT @ offsets if pooled else sums[:, :, None] * offsets[:, None, :]
    return xp.astype(anchors, offsets.dtype), offsets, layout.products(rest, pooled) - excess


def _anchors(layout: Layout) -> Array:
    """Rough class means in the rows' dtype, or a row's own value where that is about as near.

    The correction loses ε offset², which within `reach` is less than the rounding of the rows.
    A column that is constant, or nearly so, would have nothing else: a row's value centres it
    exactly, whatever the error of the rough mean.
    """
    xp = namespace(layout.X)
    rough, row = detach(layout.means(layout.X)), detach(layout.heaviest_rows())
    limits = xp.finfo(rough.dtype)
    reach = 0.5 if limits.bits == 32 else float(limits.eps) ** 0.5
    underflow = float(limits.smallest_normal / limits.eps)
    return xp.where(xp.abs(row - rough) <= reach * xp.abs(rough) + underflow, row, rough)


def centre_by_class(
    X: Array, codes: Array, weights: Array | None, k: int
) -> tuple[Array, Array, Array, Array, Array]:
    """The classes' weights, row counts, anchors and offsets, and each row minus its class mean."""
    layout = InOrder(X, codes, weights, k)
    return layout.totals, layout.rows, *_centre_twice(layout)


def class_sizes(codes: Array, weights: Array | None, k: int) -> ClassSizes:
    """From codes and weights on the host."""
    totals = np.bincount(codes, weights, k).astype(np.float64)
    rows = totals if weights is None else np.bincount(codes, weights > 0, k)
    return ClassSizes(totals, rows, *summarize_weights(codes, weights, totals))


def summarize_weights(codes: Array, weights: Array | None, totals: Array) -> tuple[Array, Array]:
    """Each class's effective number of rows, and 1 if any weight is not whole. `totals` are Σ w.

    On the host and in blocks, so that nothing is stored for every row.
    """
    if weights is None:
        return totals, totals[0] * 0
    squares, fractional, unit = np.zeros(len(totals)), False, max(totals.max(), 1e-300)
    for rows in blocks(slice(0, len(codes)), 2**14):
        block = weights[rows]
        fractional = fractional or (block.dtype.kind == "f" and (block != np.rint(block)).any())
        scaled = np.divide(block, unit, dtype=np.float64)  # so that the squares stay in range
        squares += np.bincount(codes[rows].astype(np.intp), scaled * scaled, len(totals))
    return effective_size(divide(squares, (totals / unit) ** 2)), np.asarray(fractional, np.float64)
