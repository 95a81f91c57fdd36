"""Scoring by the fused kernel, for rows on a CUDA device."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..runtime.arrays import Array, Indices, device, namespace, numerical, to_device, to_host
from ..runtime.cuda_kernels import CudaKernel, cuda_kernel, require_agreement, require_same_labels
from ..runtime.dtypes import to_indices
from ..runtime.tracing import detach
from ..runtime.transfers import contiguous
from .probe import probe_rows
from .score_function import Output, ScoreFunction, blank_output, score_block


class Scored(NamedTuple):
    results: Array
    any_unscored: Array | None  # one number, which may still be on the device


class Parts(NamedTuple):
    """Sets of rows, end to end on the device. Set i is `rows[bounds[i] : bounds[i + 1]]`."""

    rows: Array
    bounds: Array
    host_bounds: list[int]

    @property
    def longest(self) -> int:
        return int(np.diff(self.host_bounds).max())

    @classmethod
    def of(cls, sets: Sequence[Indices], like: Array) -> "Parts":
        bounds = np.cumsum([0, *map(len, sets)])
        on_device = to_indices(np.concatenate(sets), like), to_indices(bounds, like)
        return cls(*on_device, bounds.tolist())


def score_by_kernel(
    functions: Sequence[ScoreFunction],
    X: Array,
    output: Output,
    dtype: Any,
    parts: Parts | None = None,
) -> Scored | None:
    """One function on all rows, or each on its own part of them, with the parts end to end.

    X may be of a narrower `dtype` than the work. None if the portable code must do it.
    """
    first, listed = functions[0], parts is not None
    kernel = cuda_kernel("score", X, [vars(function) for function in functions])
    if (
        not kernel
        or 0 in (X.shape[0], *first.matrices.shape)
        or len(set(map(_form, functions))) > 1
    ):
        return None
    X, linear = detach(X), first.points is None
    like = to_device(np.empty(0), X, dtype)
    plan = kernel.module.plan(X, like, first.bias.shape[0], linear, listed)
    if plan is None:
        return None
    form = linear, first.triangular, first.matrices.shape[0] > 1
    case = plan.variant, plan.height, plan.piece < X.shape[1], form
    if not kernel.passes(case, lambda: _probe(kernel, plan, first, X, like, listed)):
        return None
    return _launch(kernel, plan, functions, X, output, like, parts)


def _form(function: ScoreFunction) -> tuple[Any, ...]:
    """What the functions of one launch must share."""
    return function.matrices.shape, function.points is None, function.triangular, function.scale


def _launch(
    kernel: CudaKernel,
    plan: Any,
    functions: Sequence[ScoreFunction],
    X: Array,
    output: Output,
    like: Array,
    parts: Parts | None,
) -> Scored:
    xp, first = namespace(X), functions[0]

    def stacked(name: str) -> Array:
        each = [getattr(function, name) for function in functions]
        if each[0] is None:
            return None
        whole = namespace(each[0]).stack(each) if len(each) > 1 else each[0][None, ...]
        return contiguous(to_device(whole, like))

    out = blank_output((parts.rows if parts else X).shape[0], first, output, like)
    unscored = xp.zeros(1, dtype=xp.int32, device=device(X))
    arrays = map(stacked, ("origin", "matrices", "bias", "points"))
    costs = None if first.costs is None else contiguous(to_device(first.costs, like))
    settings = float(first.scale), first.triangular, costs, output.name
    kernel.module.score(kernel.queue, plan, X, parts, out, unscored, *arrays, *settings)
    return Scored(out, unscored)


@numerical
def _probe(
    kernel: CudaKernel, plan: Any, function: ScoreFunction, X: Array, like: Array, listed: bool
) -> None:
    """Every output of a random function of this shape, on rows of which one is not finite."""
    rng, k = np.random.default_rng(0), function.bias.shape[0]
    host, rows = probe_rows(X, 301, plan.variant.row_major)
    each = [_random_like(function, rng) for _ in range(1 + listed)]
    parts = np.split(rng.permutation(len(host)), [170]) if listed else [np.arange(len(host))]
    jobs = [(output, None) for output in Output if k > 1 or output is not Output.LOG_ODDS]
    for output, costs in [*jobs, (Output.LABEL, rng.random((k, k)))]:
        functions = [replace(function, costs=costs) for function in each]
        found = _launch(
            kernel, plan, functions, rows, output, like, Parts.of(parts, X) if listed else None
        )
        pairs = zip(functions, parts, strict=True)
        expected = np.concatenate([score_block(f, host[part], output) for f, part in pairs])
        results, real = to_host(found.results), to_host(like).dtype
        if output is Output.LABEL:
            require_same_labels(results, expected)
        else:
            require_agreement(results, expected, real)
        require_agreement(found.any_unscored, 1, real)


def _random_like(function: ScoreFunction, rng: np.random.Generator) -> ScoreFunction:
    """Its scores are of about size 1."""
    (g, p, r), k = function.matrices.shape, function.bias.shape[0]
    linear = function.points is None
    matrices = rng.normal(size=(g, p, r)) / (p if linear else p * r) ** 0.5
    matrices = np.triu(matrices) if function.triangular else matrices
    points = None if linear else rng.normal(size=(k, r)) / r**0.5
    fields = matrices, rng.normal(size=k), points, None, -0.5, function.triangular
    return ScoreFunction(rng.normal(size=p), True, *fields)
