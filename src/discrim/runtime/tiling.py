"""Row numbers arranged in tiles of equal height, each for one code, with fixed shapes."""

import functools
from typing import Any

from .arrays import Array, indices, is_jax, namespace

Tiles = tuple[Array, Array]

_MOST_COUNTED = 24  # XLA makes a loop one kernel only if its state is small


def tiles_by_code(codes: Array, k: int, height: int) -> Tiles:
    """The row numbers as tiles x height, padded with -1; and each tile's code.

    Rows keep their order within a code. Those with a negative code are left out.
    """
    by_sorting = functools.partial(_by_sorting, k=k, height=height)
    if not is_jax(codes) or k > _MOST_COUNTED:
        return by_sorting(codes)
    from . import jax_support  # it imports JAX

    by_counting = functools.partial(_by_counting, jax_support, k=k, height=height)
    return jax_support.on_cpu_unless_batched(by_counting, by_sorting, codes)


def _share_out(counts: Array, n: int, height: int) -> tuple[Array, Array]:
    """Each code's first tile, and each tile's code. There are enough tiles for any `counts`."""
    xp, k = namespace(counts), counts.shape[0]
    needed = (counts + height - 1) // height
    firsts = xp.cumulative_sum(needed) - needed
    tiles = indices((n + k * (height - 1)) // height, counts)
    return firsts, xp.sum(xp.astype(firsts[1:, None] <= tiles, counts.dtype), axis=0)


def _by_sorting(codes: Array, k: int, height: int) -> Tiles:
    xp, n = namespace(codes), codes.shape[0]
    keys = xp.sort(codes * n + indices(n, codes), stable=False)  # faster than argsort
    bounds = xp.astype(xp.searchsorted(keys, indices(k + 1, codes) * n), codes.dtype)
    firsts, owners = _share_out(bounds[1:] - bounds[:-1], n, height)
    cells = xp.reshape(indices(owners.shape[0] * height, codes), (-1, height))
    places = cells + xp.take(bounds[:-1] - firsts * height, owners)[:, None]
    inside = places < xp.take(bounds[1:], owners)[:, None]
    rows = xp.take(keys, xp.reshape(xp.where(inside, places, 0), (-1,))) % n
    return xp.where(inside, xp.reshape(rows, inside.shape), -1), owners


def _by_counting(jax_support: Any, codes: Array, k: int, height: int) -> Tiles:
    """On the CPU, XLA takes five times as long to sort as to count."""
    xp, n = namespace(codes), codes.shape[0]
    counts, ranks = jax_support.counts_and_ranks(codes, k)
    firsts, owners = _share_out(counts, n, height)
    places = xp.where(codes >= 0, jax_support.take_rows(firsts, codes) * height + ranks, -1)
    rows = xp.full(owners.shape[0] * height, -1, dtype=codes.dtype)
    rows = rows.at[places].set(indices(n, codes), mode="drop", wrap_negative_indices=False)
    return xp.reshape(rows, (-1, height)), owners
