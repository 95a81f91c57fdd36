"""The rows on which a GPU kernel is compared with the portable code, before its first use."""

import numpy as np

from ..runtime.arrays import Array, Floats, to_device, to_host
from ..runtime.cuda_kernels import is_row_major
from ..runtime.transfers import contiguous


def probe_rows(like: Array, n: int, hole: int) -> tuple[Floats, Array]:
    """Random rows on the host, and the same with the width, dtype, order and device of `like`.

    The row `hole` has a NaN.
    """
    values = np.random.default_rng(1).normal(size=(n, like.shape[1]))
    values[hole, -1] = np.nan
    rows = to_device(values, like)
    return to_host(rows).astype(float), rows if is_row_major(like) else contiguous(rows.mT).mT
