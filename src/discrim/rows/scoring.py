"""Apply a `ScoreFunction` to rows, by the fastest method for where they are stored."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime.arrays import Array, namespace, numerical, to_device
from ..runtime.dtypes import widest_integer
from ..runtime.errors import DiscrimError, Status, first
from ..runtime.gpu_streaming import stream, using_gpu
from ..runtime.kernels import cpu_kernel
from ..runtime.options import current_options, thread_count
from ..runtime.parallel import blocks, even_ranges, in_order
from ..runtime.tracing import compiled_whole, compiles, is_traced
from ..runtime.transfers import is_concrete
from .compiled import score_compiled
from .cuda_scoring import Scored, score_by_kernel
from .score_function import Output, ScoreFunction, blank_output, score_block
from .table import Table, as_table

_RANGE_WORK = 2e7  # multiply-adds, or equivalent work, that justify a thread for a range

Postprocess = Callable[[Array], Array] | None


def table_of_width(X: Any, p: int) -> Table:
    if (table := as_table(X)).p != p:
        raise DiscrimError(f"X has {table.p} columns, but the rule has {p}.")
    return table


@numerical
def score_rows(
    function: ScoreFunction, X: Any, output: Output, postprocess: Postprocess = None
) -> Array:
    """Score every row of X. `postprocess` gets each block of results while it is in cache."""
    table = table_of_width(X, function.origin.shape[0])
    if table.xp is np and is_traced(function.matrices):
        table = table.to_traced(function.matrices)
    return score_table(table, function.to_device(table.like, table.dtype), output, postprocess)


@functools.singledispatch
def score_table(
    table: Table, function: ScoreFunction, output: Output, postprocess: Postprocess
) -> Array:
    """The second operation on rows. Another kind of table can register its own version."""
    if table.xp is not np:
        scored = _score_on_device(table, function, output)
        checked = table.missing == "raise" and not is_traced(scored.results)
        if checked and _any_unscored(*scored, output):
            _refuse(table, function)
        return postprocess(scored.results) if postprocess else scored.results
    empty = blank_output(0, function, output, function.bias)
    dtype = (postprocess(empty) if postprocess else empty).dtype
    result = np.empty((table.n, *empty.shape[1:]), dtype)
    score_into = _score_on_host if current_options().gpu is None else _score_on_gpu
    if score_into(result, table, function, output, postprocess):
        _refuse(table, function)
    return result


def _any_unscored(results: Array, known: Array | None, output: Output) -> Array:
    if known is not None:
        return known
    xp = namespace(results)
    return xp.any(results < 0 if output is Output.LABEL else xp.isnan(results))


def _score_on_device(table: Table, function: ScoreFunction, output: Output) -> Scored:
    """It never waits for the device. `any_unscored` is None unless it was found at no cost."""
    X = table.data
    if (view := table.on_host(vars(function))) is not None:
        on_host = function.to_device(view.like, view.dtype)
        result = blank_output(table.n, on_host, output, on_host.bias)
        failed = _score_on_host(result, view, on_host, output, None)
        dtype = widest_integer(X) if output is Output.LABEL else table.dtype
        return Scored(to_device(result, X, dtype), failed)
    if compiles(X):  # as a whole, since slicing would gather sharded rows
        rows = table.read_all()
        return Scored(compiled_whole(score_compiled, X, static=(2,))(function, rows, output), None)
    if table.holds_floats and (scored := score_by_kernel([function], X, output, table.dtype)):
        return scored

    def of_block(rows: slice) -> Array:
        block = table.read(rows, table.dtype)
        scored = not table.holds_floats and score_by_kernel([function], block, output, table.dtype)
        return scored.results if scored else score_block(function, block, output)

    each = map(of_block, pieces := table.blocks(width=table.p + function.width))
    if len(pieces) == 1 or not is_concrete([X, vars(function)]):
        return Scored(next(each) if len(pieces) == 1 else table.xp.concat(list(each)), None)
    result = blank_output(table.n, function, output, function.bias)
    for rows, scored in zip(pieces, each, strict=True):
        result[rows, ...] = scored
    return Scored(result, None)


def _score_on_gpu(
    result: Array, table: Table, function: ScoreFunction, output: Output, postprocess: Postprocess
) -> bool:
    """As `_score_on_host`, with the work done on the GPU that `options` names."""
    failed = False
    with using_gpu() as like:
        resident = function.to_device(like, table.dtype)

        def work(X: Array) -> tuple[Array, Array]:
            scored = _score_on_device(Table(X), resident, output)
            return scored.results, namespace(X).reshape(_any_unscored(*scored, output), (1,))

        for rows, (scored, unscored) in stream(table, [], function.width, work):
            result[rows] = postprocess(scored) if postprocess else scored
            failed |= bool(unscored[0])
    return failed


def _score_on_host(
    result: Array, table: Table, function: ScoreFunction, output: Output, postprocess: Postprocess
) -> bool:
    """Fill `result`, and return whether any row has no score."""
    k = function.bias.shape[0]
    if not table.n or not (kernel := cpu_kernel("score", table.n, max(table.p, k))):
        failed = False
        for rows in table.blocks(width=function.width):
            scored = score_block(function, table.read(rows, table.dtype), output)
            result[rows] = postprocess(scored) if postprocess else scored
            failed |= bool(_any_unscored(scored, None, output))
        return failed
    scorer = kernel.Scorer(*function.for_kernel(output))
    direct = not postprocess and table.reads_in_place(table.dtype)

    def score(rows: slice) -> int:
        unscored = 0
        for piece in blocks(rows, 2**20) if direct else table.blocks(rows, k):
            X = table.read(piece, table.dtype)
            out = blank_output(len(X), function, output, X) if postprocess else result[piece]
            unscored += scorer(X, out)
            if postprocess:
                result[piece] = postprocess(out)
        return unscored

    work = table.n * (function.matrices.size / (1 + function.triangular) + 30 * (table.p + k))
    ranges = even_ranges(table.n, min(work / _RANGE_WORK, 4 * thread_count()))
    return sum(in_order(score, ranges)) > 0


def overflow_error(table: Table, row: int) -> DiscrimError:
    message = f"The scores overflow: {table.row_name(row)} is out of range."
    return DiscrimError(message, Status.OUT_OF_RANGE)


def _refuse(table: Table, function: ScoreFunction) -> None:
    """Name the first row without a score, unless it is incomplete and that is allowed."""
    xp = table.xp
    among = table.complete_rows() if table.missing == "drop" else None
    table.refuse_bad_cell(among)
    if not xp.all(xp.isfinite(function.matrices)):
        raise DiscrimError(
            f"The rule is not finite in {function.matrices.dtype}: either its status is not OK, "
            "or its units need float64 rows.",
            Status.NOT_FINITE,
        )
    for rows in table.blocks(width=function.width):
        lost = score_block(function, table.read(rows, table.dtype), Output.LABEL) < 0
        if xp.any(lost := lost if among is None else lost & among[rows]):
            raise overflow_error(table, rows.start + first(lost))
    if among is None:  # only the kernel's order of summation overflowed
        raise DiscrimError("X is out of range: some scores overflow.", Status.OUT_OF_RANGE)
