"""What reducing computes: the portable code that defines the answer of every reducing kernel."""

import numpy as np

from ..runtime.arrays import Array, indices, namespace, total
from ..runtime.dtypes import widest_float, widest_integer
from ..runtime.parallel import blocks
from ..runtime.tracing import detach
from .class_means import ClassSizes, divide, effective_size
from .sums import Sums

_TILE_ROWS = 512


def sum_block(X: Array, codes: Array, weights: Array | None, k: int, pooled: bool) -> Sums:
    """In the widest float, and without waiting for a device."""
    xp, wide = namespace(X), widest_float(X)
    codes = xp.astype(codes, widest_integer(X), copy=False)
    weights = None if weights is None else xp.astype(weights, wide, copy=False)
    found = centre_by_class(xp.astype(X, wide, copy=False), codes, weights, k)
    totals, rows, anchors, offsets, centred = found
    if pooled:
        products = pooled_products(centred, weights)
    else:
        products = class_products(centred, codes, weights, k)
    effective_rows, fractional = summarize_weights(codes, weights, totals)
    return Sums(totals, rows, anchors, offsets, products, effective_rows, fractional)


def centre_by_class(
    X: Array, codes: Array, weights: Array | None, k: int
) -> tuple[Array, Array, Array, Array, Array]:
    """The classes' weights, row counts, anchors and offsets, and each row minus its class mean.

    This is the corrected two-pass formula: rough means, then the mean of what is left.
    """
    xp = namespace(X)
    members = counted = xp.astype(codes == indices(k, X)[:, None], X.dtype)  # classes x rows
    if weights is not None:
        X = xp.where(weights[:, None] > 0, X, 0.0)
        counted, members = xp.where(weights > 0, members, 0.0), members * weights
    totals = total(members)
    shares = divide(members, totals)
    anchors = detach(shares @ X)
    rest = X - xp.take(anchors, codes, axis=0)
    offsets = shares @ rest
    centred = rest - xp.take(offsets, codes, axis=0)
    return totals[:, 0], total(counted)[:, 0], anchors, offsets, centred


def summarize_weights(codes: Array, weights: Array | None, totals: Array) -> tuple[Array, Array]:
    """Each class's effective number of rows, and 1 if any weight is not whole. `totals` are Σ w."""
    xp = namespace(totals)
    if weights is None:
        return totals, totals[0] * 0
    if xp is np:
        return _summarize_on_host(codes, weights, totals)
    shares = divide(weights, xp.take(totals, codes))
    members = codes == indices(totals.shape[0], totals)[:, None]
    squares = xp.sum(xp.where(members, shares * shares, 0.0), axis=1)
    return effective_size(squares), xp.astype(xp.any(weights != xp.round(weights)), totals.dtype)


def class_sizes(codes: Array, weights: Array | None, k: int) -> ClassSizes:
    """From codes and weights on the host."""
    totals = np.bincount(codes, weights, k).astype(np.float64)
    rows = totals if weights is None else np.bincount(codes, weights > 0, k)
    return ClassSizes(totals, rows, *summarize_weights(codes, weights, totals))


def _summarize_on_host(codes: Array, weights: Array, totals: Array) -> tuple[Array, Array]:
    """In blocks, so that nothing is stored for every row."""
    squares, fractional, unit = np.zeros(len(totals)), False, max(totals.max(), 1e-300)
    for rows in blocks(slice(0, len(codes)), 2**14):
        block = weights[rows]
        fractional = fractional or (block.dtype.kind == "f" and (block != np.rint(block)).any())
        scaled = np.divide(block, unit, dtype=np.float64)  # so that the squares stay in range
        squares += np.bincount(codes[rows].astype(np.intp), scaled * scaled, len(totals))
    return effective_size(divide(squares, (totals / unit) ** 2)), np.asarray(fractional, np.float64)


def pooled_products(centred: Array, weights: Array | None) -> Array:
    weighted = centred if weights is None else centred * weights[:, None]
    return (weighted.mT @ centred)[None, ...]


def class_products(centred: Array, codes: Array, weights: Array | None, k: int) -> Array:
    """Each class's cross-products, at about the cost of the pooled ones and with fixed shapes.

    The rows are sorted into tiles that each hold one class, padded with rows of weight 0.
    """
    xp, (n, p) = namespace(centred), centred.shape
    if k * p <= 64 or n * k * p <= 2**16:  # multiplying by zeros is cheaper than sorting
        members = xp.astype(codes[:, None] == indices(k, codes), centred.dtype)
        members = members if weights is None else members * weights[:, None]
        spread = xp.reshape(members[:, :, None] * centred[:, None, :], (n, k * p))
        return xp.reshape(spread.mT @ centred, (k, p, p))
    height = max(min(max(_TILE_ROWS, p), n // (2 * k)), 1)
    rows, inside, owners = _tiles(codes, k, height)
    tiles = xp.reshape(xp.take(centred, rows, axis=0), (-1, height, p))
    counts = xp.astype(inside, centred.dtype)
    counts = counts if weights is None else counts * xp.take(weights, rows)
    products = (tiles * xp.reshape(counts, (-1, height, 1))).mT @ tiles
    members = xp.astype(owners == indices(k, owners)[:, None], centred.dtype)
    return xp.reshape(members @ xp.reshape(products, (-1, p * p)), (k, p, p))


def _tiles(codes: Array, k: int, height: int) -> tuple[Array, Array, Array]:
    """For each place in the tiles, its row and whether it is real; and each tile's class."""
    xp, n = namespace(codes), codes.shape[0]
    keys = xp.sort(codes * n + indices(n, codes), stable=False)  # faster than argsort
    bounds = xp.astype(xp.searchsorted(keys, indices(k + 1, codes) * n), codes.dtype)
    tiles_needed = (bounds[1:] - bounds[:-1] + height - 1) // height
    tile_bounds = xp.cumulative_sum(tiles_needed, include_initial=True)
    tile = indices((n + k * (height - 1)) // height, codes)
    owners = xp.searchsorted(tile_bounds[1:k], tile, side="right")
    starts = xp.take(bounds, owners) + (tile - xp.take(tile_bounds, owners)) * height
    places = starts[:, None] + indices(height, codes)
    inside = places < xp.take(bounds, owners + 1)[:, None]
    rows = xp.take(keys, xp.reshape(xp.where(inside, places, 0), (-1,))) % n
    return rows, xp.reshape(inside, (-1,)), owners
