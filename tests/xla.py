"""Quick compilation for JAX on the CPU. The tests compile thousands of programs and run each once.

Optimization can change rounding, so `make test-slow` sets DISCRIM_TEST_XLA_DEFAULTS, which turns
all this off, and runs the tests that are marked `optimized`.
"""

import contextlib
import functools
import importlib
import os
import subprocess
import sys
import warnings

import jax

_FLAGS = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true "
    "--xla_cpu_parallel_codegen_split_count=1"
)


def _set_flags():
    """Workers and other child processes inherit them."""
    flags = {"XLA_FLAGS": f"{_FLAGS} {os.environ.get('XLA_FLAGS', '')}"}
    # XLA ends the process at a flag that it does not know, so another process tries them first.
    trial = [sys.executable, "-c", "import jax; jax.devices('cpu')"]
    done = subprocess.run(trial, env=os.environ | flags, capture_output=True, text=True)
    if done.returncode == 0:
        os.environ.update(flags)
    else:
        warnings.warn(f"The JAX tests will be slow: {done.stderr[:500]}", stacklevel=1)


def compile_quickly():
    """Call this before JAX first computes."""
    if os.environ.get("DISCRIM_TEST_XLA_DEFAULTS"):
        return
    if _FLAGS not in os.environ.get("XLA_FLAGS", ""):
        _set_flags()
    # The rest saves fixed costs of each compilation. A later JAX may lack these names.
    with contextlib.suppress(AttributeError):
        jax.config.update("jax_use_shardy_partitioner", False)  # there is only one device
    with contextlib.suppress(AttributeError, ImportError):
        mlir = importlib.import_module("jax._src.interpreters.mlir")
        mlir.make_ir_context = functools.cache(mlir.make_ir_context)
