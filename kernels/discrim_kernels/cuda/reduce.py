"""Rows to the weights, means and centred cross-products of their classes, in one read of X.

A block takes the rows of one class from one range of the table, 32 at a time. It updates the mean
row by row, by Welford's method: a row of weight w, at a distance d from the mean of earlier rows of
weight W, adds d d' w W / (W + w) to the cross-products. No sum of squares is ever reduced.
Each thread keeps 4 x 4 of the products in registers, and 16 multiply-adds take 8 loads.

Expected bound: columns² / 2 multiply-adds a row in float64, at about half the card's rate, as
loading and centring the rows take as many instructions again.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float64, int64, uint64

from .launch import WARP, Grid, Queue, array, cuda, device_function, dtype_of, is_row_major, strided
from .tiles import block, loader, thread

_SIDE = 4
# With these, 16 neighbouring columns fall in different banks, and so do 16 neighbouring pieces.
_COLUMN_PITCH, _PIECE_PITCH = 36, 145
_MOST_THREADS = 512  # with more, a thread would have too few registers
_MOST_COLUMNS = 124  # their triangle has a piece for each thread; more belong to cuBLAS
_MOST_CLASSES = 4096  # each class reads all the codes
_LISTED = 1024  # rows that have been found and not yet added
_RUNNING = _MOST_COLUMNS + 1, 2  # the two parts of each mean, and then those of the size
_PARTIAL_BYTES = 2**26  # for the blocks' own products, unless one set of them needs more
_EVERY_LANE = 0xFFFFFFFF
FRACTIONAL, SUSPECT = range(2)  # the flags: a weight is not whole; a code or a weight is not valid


class Variant(NamedTuple):
    stored: np.dtype[Any]
    row_major: bool


class Plan(NamedTuple):
    variant: Variant
    ranges: int
    threads: int
    teams: int  # if there are threads to spare, each team takes its own rows of a tile


def plan(X: Any, k: int) -> Plan | None:
    """It depends on the shape alone, so the bits do not depend on the card."""
    n, p = X.shape
    if p > _MOST_COLUMNS or k > _MOST_CLASSES or 8 * k * p * p > 4 * _PARTIAL_BYTES:
        return None
    side = -(-p // _SIDE)
    pieces = side * (side + 1) // 2
    threads = max(-(-pieces // WARP), 2) * WARP
    teams = min(threads // pieces, 8)
    blocks = min(n // 1024, 4096, _PARTIAL_BYTES // (8 * teams * p * p))
    return Plan(Variant(dtype_of(X), is_row_major(X)), max(blocks // k, 1), threads, teams)


@device_function
def _place(i: int, j: int, piece_pitch: int) -> int:
    """The tile is stored by columns, so the products find their cells at constant distances."""
    return (j >> 2) * piece_pitch + (j & 3) * _COLUMN_PITCH + i


@device_function
def _running_sum(value: Any) -> Any:
    """The sum over this lane of the warp and those before it."""
    for bit in range(5):
        earlier = cuda.shfl_up_sync(_EVERY_LANE, value, 1 << bit)
        value += earlier if cuda.laneid >= 1 << bit else 0
    return value


@device_function
def _find_rows(codes: Any, weights: Any, c: int, k: int, rows: Any, flags: Any) -> int:
    """A bit for each of the `rows` that is of class c and has weight."""
    found, row = 0, rows[0]
    while row < rows[1]:
        code = codes[uint64(row)]
        weight = weights[uint64(row)] if len(weights) and code == c else 1.0
        if code < 0 or code >= k or not 0 <= weight < math.inf:
            flags[SUSPECT] = 1
        elif code == c and weight > 0:
            found |= 1 << (row - rows[0])
        row += 1
    return found


@device_function
def _list_rows(found: int, first: int, listed: Any, end: int, by_warp: Any) -> int:
    """Append every thread's rows to the circular list, in order. Returns its new end."""
    (me, threads), count = thread(), cuda.popc(found)
    so_far = _running_sum(numba.int32(count))
    if cuda.laneid == WARP - 1:
        by_warp[me // WARP] = so_far
    cuda.syncthreads()
    place = end + so_far - count
    for other in range(threads // WARP):
        place += by_warp[other] if other < me // WARP else 0
        end += by_warp[other]
    while found:
        listed[place & _LISTED - 1] = first + cuda.popc((found & -found) - 1)
        found, place = found & found - 1, place + 1
    cuda.syncthreads()
    return end


@device_function
def _weigh(weight: float, size: Any, steps: Any) -> None:
    """For one warp, with a row in each lane: the factors of each row's update.

    It also updates `size`, which is Σ w and Σ (w / Σ w)².
    """
    total, squares = size[0], size[1]
    after = total + _running_sum(weight)
    before = cuda.shfl_up_sync(_EVERY_LANE, after, 1)
    before = before if cuda.laneid else total
    steps[0, cuda.laneid], steps[1, cuda.laneid] = weight / after, before / after
    steps[2, cuda.laneid] = math.sqrt(weight * (before / after))
    new_total = cuda.shfl_sync(_EVERY_LANE, after, WARP - 1)
    added = cuda.shfl_sync(_EVERY_LANE, _running_sum((weight / new_total) ** 2), WARP - 1)
    cuda.syncwarp()
    if cuda.laneid == 0:
        size[0], size[1] = new_total, squares * (total / new_total) ** 2 + added


@device_function
def _centre(column: Any, count: int, steps: Any, mean: Any) -> None:
    """Turn a column's values into d √(w W / (W + w)). Its `mean` is an anchor plus an offset."""
    anchor, offset, i = mean[0], mean[1], 0
    while i < count:
        x = column[uint64(i)]
        share, rest, root = steps[0, uint64(i)], steps[1, uint64(i)], steps[2, uint64(i)]
        gap = (x - anchor) - offset
        column[uint64(i)] = gap * root
        if share > 0.5:  # this row outweighs the earlier ones, so the mean lies near it
            anchor, offset = x, -gap * rest
        else:
            offset += gap * share
        i += 1
    mean[0], mean[1] = anchor, offset


@device_function
def _add_products(tile: Any, a: int, b: int, sums: Any) -> None:
    for u in range(_SIDE):
        for v in range(_SIDE):
            sums[u, v] += tile[uint64(a + u * _COLUMN_PITCH)] * tile[uint64(b + v * _COLUMN_PITCH)]


@device_function
def _write_products(sums: Any, a: int, b: int, products: Any) -> None:
    for u in range(_SIDE):
        for v in range(_SIDE):
            i, j = uint64(a * _SIDE + u), uint64(b * _SIDE + v)
            if i < len(products) and j < len(products):
                products[i, j] = products[j, i] = sums[u, v]


def build(variant: Variant) -> tuple[Any, Any, int]:
    load = loader(float64, 4, variant.row_major, listed=True, place=_place)

    def reduce_rows(
        X: Any,
        codes: Any,
        weights: Any,
        sizes: Any,
        means: Any,
        products: Any,
        flags: Any,
    ) -> None:
        n, (ranges, teams, k, p, _) = len(codes), products.shape
        me, threads = thread()
        # The classes of one range start together, so they share the cache.
        part, c = block(k)
        if part >= ranges:
            return
        tile, steps = cuda.shared.array(0, float64), cuda.shared.array((3, WARP), float64)
        listed, by_warp = cuda.shared.array(_LISTED, int64), cuda.shared.array(WARP, numba.int32)
        side = (p + _SIDE - 1) // _SIDE
        pieces = side * (side + 1) // 2
        team, a, b = me // pieces, 0, me % pieces
        while b >= side:  # this thread's piece of the upper triangle
            a, b = a + 1, b - side + a + 1
        own_rows = numba.int32(team * WARP // teams), numba.int32((team + 1) * WARP // teams)
        sums = cuda.local.array((_SIDE, _SIDE), float64)
        for cell in range(_SIDE * _SIDE):
            sums[cell // _SIDE, cell % _SIDE] = 0
        running = cuda.shared.array(_RUNNING, float64)
        if me <= p:
            running[me, 0] = running[me, 1] = 0
        start, stop = n * part // ranges, n * (part + 1) // ranges
        each, done, end = (_LISTED - WARP) // threads, 0, 0

        while start < stop or done < end:
            if start < stop and end - done < WARP:
                mine = start + me * each, min(start + (me + 1) * each, stop)
                found = _find_rows(codes, weights, c, k, mine, flags)
                end, start = (
                    _list_rows(found, mine[0], listed, end, by_warp),
                    start + threads * each,
                )
                continue
            count, first = min(WARP, end - done), done & _LISTED - 1
            load(X, listed, first, (count, p), tile, tile, _PIECE_PITCH)
            if me < WARP:
                weight = 0.0
                if me < count:
                    weight = weights[listed[first + me]] if len(weights) else 1.0
                if weight != math.floor(weight):
                    flags[FRACTIONAL] = 1
                _weigh(weight, running[uint64(p)], steps)
            cuda.syncthreads()
            if me < p:
                _centre(tile[_place(0, me, _PIECE_PITCH) :], count, steps, running[me])
            cuda.syncthreads()
            i = own_rows[0]
            while i < min(count, own_rows[1]):
                _add_products(tile, a * _PIECE_PITCH + i, b * _PIECE_PITCH + i, sums)
                i += 1
            cuda.syncthreads()
            done += count

        if me == p:
            total, squares = running[me, 0], running[me, 1]
            sizes[0, c, part], sizes[1, c, part] = total, end
            sizes[2, c, part] = 1 / squares if len(weights) and end else end
        if me < p:
            means[0, c, part, me], means[1, c, part, me] = running[me, 0], running[me, 1]
        if team < teams:
            _write_products(sums, a, b, products[part, team, c])

    rows = strided(variant.stored), array(np.int16, 1), array(np.float64, 1)
    results = *(array(np.float64, ndim) for ndim in (3, 4, 5)), array(np.float64, 1)
    return reduce_rows, (*rows, *results), _MOST_THREADS


def reduce(
    queue: Queue,
    chosen: Plan,
    X: Any,
    codes: Any,
    weights: Any,
    sizes: Any,
    means: Any,
    products: Any,
    flags: Any,
) -> None:
    """Fill the sums of each class in each range. Rows whose code is no class are left out.

    `sizes` (3, classes, ranges) are the weights, the rows and the effective rows; `means` (2,
    classes, ranges, columns) the anchors and offsets; `products` are (ranges, teams, classes,
    columns, columns). `flags` must start as two zeros.
    """
    tile_bytes = 8 * _PIECE_PITCH * -(-X.shape[1] // _SIDE)
    grid = Grid(chosen.ranges * sizes.shape[1], chosen.threads, tile_bytes)
    queue.launch(build, chosen.variant, grid, X, codes, weights, sizes, means, products, flags)
