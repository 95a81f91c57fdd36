"""What NVIDIA's compilers make of the CUDA kernels. This needs numba-cuda, and no GPU."""

import importlib
import re
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

pytest.importorskip("numba_cuda")

F4, F8 = np.dtype("f4"), np.dtype("f8")


def compiled_for_hopper(name, *variant):
    """The PTX, and what `ptxas -v` prints, by the route of `cuda.jit`: link-time optimization."""
    from discrim_kernels.cuda.launch import cuda, signature

    module = importlib.import_module(f"discrim_kernels.cuda.{name}")
    function, kinds, threads = module.build(module.Variant(*variant) if variant[1:] else variant[0])
    card = SimpleNamespace(compute_capability=(9, 0))
    settings = {"cc": (9, 0), "launch_bounds": threads, "device": False, "abi": "numba"}
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=card):
        code, _ = cuda.compile(function, signature(kinds), output="ltoir", **settings)
    return linked(code, "-ptx", "linked_ptx"), linked(code, "-Xptxas=-v", "info_log")


def linked(code, option, result):
    from cuda.bindings import nvjitlink

    linker = nvjitlink.create(3, ["-arch=sm_90", "-lto", option])
    nvjitlink.add_data(linker, nvjitlink.InputType.LTOIR, code, len(code), "kernel")
    nvjitlink.complete(linker)
    text = bytearray(getattr(nvjitlink, f"get_{result}_size")(linker))
    getattr(nvjitlink, f"get_{result}")(linker, text)
    nvjitlink.destroy(linker)
    return text.decode()


def most_multiply_adds_for_a_load(ptx):
    """Among the stretches of code with no branch that read shared memory, and no other memory."""
    stretches = [x for x in re.split(r"\bbra\b|\$L__\w+:", ptx) if "ld.global" not in x]
    return max(x.count("fma.rn") / x.count("ld.shared") for x in stretches if "ld.shared" in x)


@pytest.mark.parametrize(
    ("name", "variant", "multiply_adds"),
    [
        ("score", (F4, F4, True, False, 8), 4),
        ("score", (F4, F4, False, True, 32), 6),
        ("score", (F4, F8, True, False, 16), 3),
        ("reduce", (F4, True), 2),
        ("reduce", (F8, False), 2),
        ("tally", (F4,), 0),
        ("leave_out", (F8,), 0),
    ],
)
def test_kernel_stays_in_registers_and_repeats(name, variant, multiply_adds):
    ptx, report = compiled_for_hopper(name, *variant)
    assert "0 bytes stack frame, 0 bytes spill stores" in report
    assert not re.search(r"\b(atom|red)\.", ptx)
    assert set(re.findall(r"\b(?:ld|st)\.(\w+)", ptx)) == {"param", "global", "shared"}
    assert most_multiply_adds_for_a_load(ptx) >= multiply_adds
    if name == "score":
        assert (".f64" in ptx) == (variant[1] == F8)


def test_numpy_without_row_stack():
    """As NumPy 2.5 is, which numba-cuda does not expect."""
    script = """if True:
        import numpy, numba.np.arrayobj
        vars(numpy).pop("row_stack", None)
        import discrim_kernels.cuda.launch, numba.cuda.np.arrayobj
        assert not hasattr(numpy, "row_stack")
    """
    subprocess.run([sys.executable, "-c", script], check=True)
