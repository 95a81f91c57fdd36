"""The two operations for a library that compiles whole functions, with the loops inside them."""

import functools

from ..runtime.arrays import Array
from ..runtime.tracing import compiles_for_cpu, map_over_blocks, sum_over_blocks
from .score_function import Output, ScoreFunction, score_block
from .summation import sum_block
from .sums import Scatter

_MOST_SCORES_HELD = 2**23  # 64 MB in float64


def reduce_compiled(
    X: Array, codes: Array, weights: Array, k: int, pooled: bool, resolution: tuple[float, ...]
) -> Scatter:
    def summarize(X: Array, codes: Array, weights: Array) -> Scatter:
        return sum_block(X, codes, weights, k, pooled).scatter(resolution, pooled)

    return sum_over_blocks(summarize, (X, codes, weights), max(X.shape[1], k // 2))


def score_compiled(function: ScoreFunction, X: Array, output: Output) -> Array:
    if function.points is None and _needs_no_blocks(X.shape[0] * function.width, output):
        return score_block(function, X, output)
    score = functools.partial(score_block, output=output)
    return map_over_blocks(score, function, X, max(function.width, X.shape[1]))


def _needs_no_blocks(scores: int, output: Output) -> bool:
    """On the CPU, XLA fuses linear posteriors whole, and for labels it holds only the scores.

    A block would cost a copy of its rows.
    """
    posteriors = output in (Output.POSTERIOR, Output.LOG_POSTERIOR)
    few_labels = output is Output.LABEL and scores <= _MOST_SCORES_HELD
    return compiles_for_cpu() and (posteriors or few_labels)
