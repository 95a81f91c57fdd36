"""The rows on which a GPU kernel is compared with the portable code, before its first use."""

import numpy as np

from ..runtime.arrays import Array, Floats, to_device, to_host
from ..runtime.transfers import contiguous


def probe_rows(like: Array, n: int, row_major: bool = True) -> tuple[Floats, Array]:
    """Random rows on the host, and the same with the width, dtype and device of `like`.

    Row 0 has a NaN.
    """
    values = np.random.default_rng(1).normal(size=(n, like.shape[1]))
    values[0, -1] = np.nan
    rows = to_device(values, like)
    return to_host(rows).astype(float), rows if row_major else contiguous(rows.mT).mT
