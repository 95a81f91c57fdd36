"""The closed form of leave-one-out by the fused kernel, for distances on a CUDA device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..rows.cuda_reducing import codes_for_kernel
from ..rows.probe import probe_rows
from ..runtime.arrays import Array, numerical, to_device
from ..runtime.cuda_kernels import CudaKernel, cuda_kernel, require_agreement
from ..runtime.transfers import contiguous


class Terms(NamedTuple):
    """The arguments of `downdate`, but `apart` is between all the classes."""

    codes: Array
    constants: Array
    apart: Array | None
    by_class: bool  # whether the constants have a column for each class, and not for each row
    p: Array
    least: float


def downdate_by_kernel(distances: Array, terms: Terms, portable: Callable[..., Array]) -> bool:
    """In place. False if the `portable` code, which the probe compares with, must do it."""
    if not (kernel := cuda_kernel("leave_out", distances, terms)) or not distances.shape[0]:
        return False
    if (plan := kernel.module.plan(distances)) is None:
        return False
    if not kernel.passes(plan.variant, lambda: _probe(kernel, plan, distances, portable)):
        return False
    _launch(kernel, plan, distances, terms)
    return True


def _launch(kernel: CudaKernel, plan: Any, distances: Array, terms: Terms) -> None:
    codes = codes_for_kernel(terms.codes, distances)
    constants = contiguous(to_device(terms.constants, distances))
    apart = None if terms.apart is None else contiguous(to_device(terms.apart, distances))
    settings = terms.by_class, int(terms.p), terms.least
    kernel.module.downdate(kernel.queue, plan, distances, codes, constants, apart, *settings)


@numerical
def _probe(kernel: CudaKernel, plan: Any, like: Array, portable: Callable[..., Array]) -> None:
    """With one covariance and constants by class, and with one for each class and by row."""
    rng, k, n = np.random.default_rng(0), like.shape[1], 201
    codes, constants = rng.integers(k, size=n), rng.uniform(0.3, 0.6, (3, k))
    by_row = constants[:, codes]
    for apart, given in (rng.random((k, k)), constants), (None, by_row):
        host, distances = probe_rows(like, n)
        _launch(kernel, plan, distances, Terms(codes, given, apart, given is constants, 3, 0.2))
        gaps = None if apart is None else apart[codes]
        require_agreement(distances, portable(host, codes, by_row, gaps, 3, 0.2), np.float64)
