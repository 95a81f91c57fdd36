"""Rows through a rule: the portable code that defines the answer, and the road to its kernel."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .backend import Array, convert, detach, is_traced, namespace, numerical
from .options import thread_count, wants_kernels
from .parallel import blocks, even_ranges, in_order
from .status import DiscrimError, Status, first
from .table import Table, as_table

_RANGE_WORK = 1e7  # multiply-adds, or their like, that make a range worth a thread's while


class Output(enum.Enum):
    SCORES = enum.auto()
    POSTERIOR = enum.auto()
    LOG_POSTERIOR = enum.auto()
    LABEL = enum.auto()
    LOG_ODDS = enum.auto()  # of the second class against the first


class Form(NamedTuple):
    """Scores as a function of a row. Every rule, distance and projection is one of these.

    With z = (x - origin) @ matrix, class c scores `z[c] + bias[c]` if there are no points, and
    otherwise `scale * |z - points[c]|² + bias[c]`, with one matrix or one for each class.
    """

    origin: Array  # (columns,)
    matrices: Array  # (1 or classes, columns, width)
    bias: Array  # (classes,)
    points: Array | None = None  # (classes, width)
    scale: float = 1.0
    triangular: bool = False  # whether the matrices are zero below the diagonal
    costs: Array | None = None  # labels minimize expected cost, not maximize the score

    def on(self, like: Array, dtype: Any) -> "Form":
        origin, matrices, bias, points, costs = (
            None if field is None else convert(field, like, dtype)
            for field in (self.origin, self.matrices, self.bias, self.points, self.costs)
        )
        return Form(origin, matrices, bias, points, self.scale, self.triangular, costs)


@numerical
def evaluate(
    form: Form, X: Any, output: Output, then: Callable[[Array], Array] | None = None
) -> Array:
    """Score every row of X. `then` is applied to each block of results, while it is in cache."""
    table = as_table(X)
    if table.p != form.origin.shape[0]:
        raise DiscrimError(f"X has {table.p} columns, but the rule has {form.origin.shape[0]}.")
    if table.xp is np and is_traced(form.matrices):
        table = Table(convert(table.data, form.matrices), table.names)
    form = form.on(table.like, table.dtype)
    k, (g, p, r) = form.bias.shape[0], form.matrices.shape
    if table.xp is np:
        fused = wants_kernels(table.n * max(p, k)) and table.n > 0
        score_into = _kernel(form, output) if fused else _portable(form, output)
        work = g * p * r / (1 + form.triangular) + 30 * (p + k) if fused else 0
        result, failed = _on_host(table, form, output, score_into, work, then)
    else:
        pieces = [slice(0, table.n)] if is_traced(table.data) else table.blocks(width=k * r)
        results, finite = zip(
            *(_score_block(form, table.read(rows, table.dtype), output) for rows in pieces),
            strict=True,
        )
        result = results[0] if len(results) == 1 else table.xp.concat(results)
        result = then(result) if then else result
        looked_at = table.missing == "raise" and not is_traced(finite[0])
        failed = looked_at and not all(table.xp.all(block) for block in finite)
    if failed:
        _refuse(table, form)
    return result


def _score_block(form: Form, X: Array, output: Output) -> tuple[Array, Array]:
    """The results, and which rows' scores are finite. The others get NaN, or label -1."""
    xp = namespace(X)
    scores = _scores(form, X)
    finite = xp.all(xp.isfinite(scores), axis=1)
    scores = xp.where(finite[:, None], scores, xp.nan) + form.bias
    if output is Output.LABEL:
        merit = scores if form.costs is None else -(_softmax(scores) @ form.costs)
        return xp.where(finite, xp.argmax(merit, axis=1), -1), finite
    if output is Output.POSTERIOR:
        return _softmax(scores), finite
    if output is Output.LOG_POSTERIOR:
        shifted = scores - detach(xp.max(scores, axis=1, keepdims=True))
        return shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True)), finite
    return (scores[:, 1] - scores[:, 0] if output is Output.LOG_ODDS else scores), finite


def _scores(form: Form, X: Array) -> Array:
    xp = namespace(X)
    if form.points is None:
        return (X - form.origin) @ form.matrices[0, ...]
    g, p, r = form.matrices.shape
    side_by_side = xp.reshape(xp.permute_dims(form.matrices, (1, 0, 2)), (p, g * r))
    gaps = xp.reshape((X - form.origin) @ side_by_side, (X.shape[0], g, r)) - form.points
    return form.scale * xp.sum(gaps * gaps, axis=2)


def _softmax(scores: Array) -> Array:
    xp = namespace(scores)
    odds = xp.exp(scores - detach(xp.max(scores, axis=1, keepdims=True)))
    return odds / xp.sum(odds, axis=1, keepdims=True)


ScoreInto = Callable[[Array, Array], int]  # (rows, out) -> how many rows are not finite


def _portable(form: Form, output: Output) -> ScoreInto:
    def score_into(X: Array, out: Array) -> int:
        out[...], finite = _score_block(form, X, output)
        return len(finite) - int(np.count_nonzero(finite))

    return score_into


def _kernel(form: Form, output: Output) -> ScoreInto:
    from discrim_kernels.cpu.score import Scorer

    return Scorer(*form, output=output.name)


def _on_host(
    table: Table,
    form: Form,
    output: Output,
    score_into: ScoreInto,
    work_per_row: float,
    then: Callable[[Array], Array] | None,
) -> tuple[Array, bool]:
    """Fill one result array, range by range. No work per row means the portable code."""
    k = form.bias.shape[0]
    tail = () if output in (Output.LABEL, Output.LOG_ODDS) else (k,)
    dtype = np.intp if output is Output.LABEL else table.dtype
    result = np.empty((table.n, *tail), then(np.zeros((0, *tail), dtype)).dtype if then else dtype)
    width = k if work_per_row or form.points is None else form.points.size

    def score(rows: slice) -> int:
        direct = work_per_row and not then and table.reads_in_place(table.dtype)
        bad = 0
        for piece in blocks(rows, 2**20) if direct else table.blocks(rows, width):
            out = np.empty((piece.stop - piece.start, *tail), dtype) if then else result[piece]
            bad += score_into(table.read(piece, table.dtype), out)
            if then:
                result[piece] = then(out)
        return bad

    most = table.n * work_per_row / _RANGE_WORK
    ranges = even_ranges(table.n, min(most, 4 * thread_count()) if most > 1 else 1)
    return result, sum(in_order(score, ranges)) > 0


def _refuse(table: Table, form: Form) -> None:
    """Name the first row without a score, unless it is incomplete and that is allowed."""
    xp = table.xp
    among = table.complete_rows() if table.missing == "allow" else None
    table.refuse_bad_cell(among)
    for rows in table.blocks(width=form.matrices.shape[2] * form.bias.shape[0]):
        lost = ~_score_block(form, table.read(rows, table.dtype), Output.SCORES)[1]
        if xp.any(lost := lost if among is None else lost & among[rows]):
            if not xp.all(xp.isfinite(form.matrices)):
                raise DiscrimError(
                    f"The rule is not finite in {form.matrices.dtype}: either its status is not "
                    "OK, or its units need float64 rows.",
                    Status.NOT_FINITE,
                )
            raise DiscrimError(
                f"Row {rows.start + first(lost)} is out of range: its scores overflow.",
                Status.OUT_OF_RANGE,
            )
