"""Arrays that NumPy cannot read, for tests that are too slow to run on every library."""

import importlib

import pytest

from libraries import CuPy, Strict, Torch

every_device = pytest.mark.parametrize(
    "Device", [Strict, Torch, pytest.param(CuPy, marks=pytest.mark.gpu)]
)


def counts_of(work):
    """What the emulator counts while `work()` runs, once the kernels have passed their probes."""
    work()
    with importlib.import_module("gpu_on_cpu").counting() as counts:
        work()
    return counts
