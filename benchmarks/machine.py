"""What this machine is, and the most that it can do."""

import functools
import os
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def description():
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    names = (line.split(": ")[1] for line in info.splitlines() if "model name" in line)
    processor = next(names, platform.processor()) + " with AVX-512" * ("avx512f" in info)
    libraries = "numpy", "numba", "scikit-learn", "scipy", "jax", "onnxruntime", "pandas", "pyarrow"
    return (
        f"{CORES} cores of an {processor}. "
        f"Python {platform.python_version()}, {', '.join(f'{x} {version(x)}' for x in libraries)}."
    )


def best_time(call, rounds=7):
    def once():
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(rounds))


@functools.cache
def limits():
    """Bytes read in a second, and operations in a second by a large BLAS product."""
    parts = np.split(np.ones(2**23 * CORES * 4), CORES)
    with ThreadPoolExecutor(CORES) as pool:
        found = {
            "bytes": sum(x.nbytes for x in parts) / best_time(lambda: list(pool.map(np.max, parts)))
        }
    for dtype in "float64", "float32":
        square = np.ones((2000, 2000), dtype)
        found[dtype] = 2 * 2000**3 / best_time(lambda x=square: x @ x.T.copy())
    return found


def floor(X, operations, written=0):
    """The seconds that a job on X needs for its arithmetic, or else for its memory."""
    return max(operations / limits()[X.dtype.name], (X.nbytes + written) / limits()["bytes"])
