"""Work on some of the rows, and loops whose gradient needs little memory, also under `jit`."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, cast

import array_api_compat as compat
import numpy as np

from .arrays import Array, indices, namespace
from .parallel import blocks
from .tracing import branch, compiles

Arrays = tuple[Array, ...]


def on_rows(
    wanted: Array,
    function: Callable[..., Arrays],
    arrays: Sequence[Array],
    otherwise: Arrays,
    most: int = sys.maxsize,
) -> Arrays:
    """`function(*arrays)` in the wanted rows, and `otherwise`, which may be overwritten, elsewhere.

    The function never sees another row, so those may hold NaN without harm to a gradient. It gets
    at `most` so many rows at a time, unless it is compiled.
    """
    xp = namespace(wanted)

    def of(rows: Array) -> Arrays:
        return function(*(xp.take(x, rows, axis=0) for x in arrays))

    if compiles(wanted):  # shapes are fixed, so the first wanted row stands in for the others
        rows = xp.where(wanted, indices(wanted.shape[0], wanted), xp.argmax(wanted))
        return branch(
            xp.any(wanted), lambda: _chosen(wanted, of(rows), otherwise), lambda: otherwise
        )
    rows = xp.nonzero(wanted)[0]
    if not (count := rows.shape[0]):
        return otherwise
    if count == wanted.shape[0] <= most:
        return function(*arrays)
    pieces = [rows[cut] for cut in blocks(slice(0, count), most)]
    if xp is np:
        for piece in pieces:
            for whole, part in zip(otherwise, of(piece), strict=True):
                whole[piece] = part
        return otherwise
    places = xp.clip(xp.cumulative_sum(xp.astype(wanted, rows.dtype)) - 1, 0, None)
    results = (xp.concat(parts) for parts in zip(*map(of, pieces), strict=True))
    return _chosen(wanted, [xp.take(x, places, axis=0) for x in results], otherwise)


def _chosen(wanted: Array, results: Sequence[Array], otherwise: Arrays) -> Arrays:
    xp, pairs = namespace(wanted), zip(results, otherwise, strict=True)
    return tuple(xp.where(xp.reshape(wanted, (-1, *[1] * (x.ndim - 1))), x, y) for x, y in pairs)


def stacked_over(count: int, function: Callable[[Any], Arrays], like: Array) -> Arrays:
    """The results of `function(0)` to `function(count - 1)`, stacked. JAX compiles it only once."""
    if compiles(like):
        return tuple(sys.modules["jax"].lax.map(recomputed(function, like), indices(count, like)))
    return tuple(map(namespace(like).stack, zip(*map(function, range(count)), strict=True)))


def recomputed[F: Callable[..., Any]](function: F, like: Array) -> F:
    """`function`, run again for its gradient, so that its working arrays need not be kept."""
    if compiles(like):
        return cast(F, sys.modules["jax"].checkpoint(function))
    if compat.is_torch_array(like) and like.requires_grad:
        checkpoint = importlib.import_module("torch.utils.checkpoint").checkpoint
        return cast(F, functools.partial(checkpoint, function, use_reentrant=False))
    return function
