"""The CUDA kernels against their portable twins: in the simulator, or on a GPU if there is one.

The simulator must be chosen before numba loads, so it runs this file again in a new process.
"""

import importlib.util
import os
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import discrim
from discrim.rows.score_function import Output, ScoreFunction, score_block
from discrim.rows.scoring import score_with_cuda_kernel
from discrim.rows.summation import centre_by_class
from discrim.runtime.arrays import namespace
from libraries import ON_GPU
from textbook import close, random_table

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
if not ON_GPU and not importlib.util.find_spec("numba_cuda"):
    pytest.skip("needs numba-cuda", allow_module_level=True)

if SIMULATED:
    sys.setswitchinterval(2e-4)  # the simulator polls its threads, and they wait for their turn

xp = importlib.import_module("cupy") if ON_GPU else np
runs_kernels = (lambda test: test) if SIMULATED else pytest.mark.gpu
outside_the_simulator = pytest.mark.skipif(SIMULATED, reason="needs the real compiler")


def host(array):
    return array.get() if ON_GPU else array


def score_kernel():
    from discrim_kernels.cuda import score

    return score


def random_function(kind, p, k):
    rng = np.random.default_rng(0)
    shape = {"linear": (1, p, k), "pooled": (1, p, 2), "quadratic": (k, p, p)}[kind]
    matrices = rng.normal(size=shape) / p**0.5
    function = ScoreFunction(
        rng.normal(size=p), True, matrices, np.r_[rng.normal(size=k - 1), -np.inf][::-1]
    )
    if kind == "linear":
        return function
    function = replace(function, points=rng.normal(size=(k, shape[2])), scale=-0.5)
    return (
        replace(function, matrices=np.triu(matrices), triangular=True) if shape[0] > 1 else function
    )


@runs_kernels
@pytest.mark.parametrize("output", [*Output, "least cost"])
@pytest.mark.parametrize(
    ("kind", "p", "k", "dtype", "order"),
    [("linear", 5, 9, "f4", "C"), ("pooled", 3, 4, "f8", "F"), ("quadratic", 10, 3, "f8", "C")],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_scoring_kernel(output, kind, p, k, dtype, order):
    function, X = random_function(kind, p, k), random_table(0, 131, p)[0].astype(dtype, order)
    X[3, 1], X[130, 0] = np.nan, np.inf
    if output == "least cost":
        function, output = (
            replace(function, costs=np.random.default_rng(0).random((k, k))),
            Output.LABEL,
        )
    rows = xp.asarray(X)
    found = host(
        score_with_cuda_kernel(score_kernel(), function.to_device(rows, rows.dtype), rows, output)
    )
    expected = score_block(function.to_device(X, X.dtype), X, output)
    assert found.dtype == expected.dtype
    tolerance = 1e-5 if dtype == "f4" else 1e-12
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@runs_kernels
@pytest.mark.parametrize(("n", "p", "weighted"), [(300, 3, True), (20, 70, False)])
def test_centring_kernel(n, p, weighted):
    from discrim_kernels.cuda import centre

    X, y = random_table(0, n, p)
    X, weights = (X + 1e4).astype("f4"), np.arange(n) % 3 * 1.0 if weighted else None
    if weighted:
        X[0, 0] = np.nan  # its weight is 0
    on_device = (None if array is None else xp.asarray(array) for array in (X, y, weights))
    found = centre.centre_by_class(*on_device, 4, namespace(xp.zeros(1)))
    totals, rows, anchors, offsets, centred = map(host, found)
    expected = centre_by_class(X.astype("f8"), y, weights, 4)
    close([totals, rows], expected[:2])
    close(anchors + offsets, expected[2] + expected[3], 1e-14)
    used = weights > 0 if weighted else slice(None)
    close(centred[used], expected[4][used], 1e-12)
    assert np.isfinite(centred).all()


@runs_kernels
def test_wide_rule_is_left_to_cublas():
    rows = xp.zeros((5, 400))
    function = random_function("linear", 400, 3).to_device(rows, rows.dtype)
    assert score_with_cuda_kernel(score_kernel(), function, rows, Output.POSTERIOR) is None


@outside_the_simulator
def test_kernels_in_the_simulator():
    command = [sys.executable, "-m", "pytest", "-q", "-x", __file__]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout
    assert "21 passed" in done.stdout


def ptx_for_hopper(kernel, *signature):
    from numba import cuda

    card = SimpleNamespace(compute_capability=(9, 0))
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=card):
        ptx, _ = cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))
    assert ".target sm_90" in ptx
    # The block's number must be widened to 64 bits before it is multiplied into a row's.
    blocks = re.findall(r"mov\.[ub]32\s+(%r\d+), %ctaid\.x", ptx)
    uses = [re.findall(rf"(\S+)\s+%\w+, [^;]*{block}\b", ptx) for block in blocks]
    assert uses
    assert all(re.match(r"(mul|mad)\.wide|cvt\.[su]64|setp", use) for each in uses for use in each)
    return ptx


@outside_the_simulator
@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize("output", ["POSTERIOR", "LOG_POSTERIOR", "LABEL"])
def test_scoring_kernel_compiles_and_stays_in_float32(linear, output):
    from numba import float32, int64

    from discrim_kernels.cuda.score import build

    shape, labels = (1, 50, 5) if linear else (5, 50, 50), output == "LABEL"
    kernel = build(np.dtype("f4"), shape, 5, linear, not linear, output, labels, True, 128)
    vector, matrix, stack = float32[::1], float32[:, ::1], float32[:, :, ::1]
    out = int64[::1] if labels else vector
    ptx = ptx_for_hopper(kernel, matrix, vector, stack, matrix, float32, vector, matrix, out)
    assert "fma.rn.f32" in ptx
    assert ".f64" not in ptx


@outside_the_simulator
@pytest.mark.parametrize("weighted", [True, False])
def test_centring_kernels_compile_without_atomics(weighted):
    from numba import float32, float64, int64

    from discrim_kernels.cuda.centre import build_centring, build_sums

    rows = float32[:, ::1], int64[::1], (float64 if weighted else int64)[::1], float64[:, ::1]
    assert "atom." not in ptx_for_hopper(build_sums(5, 50, weighted), *rows, float64[:, :, ::1])
    assert "sub.f64" in ptx_for_hopper(build_centring(50, weighted), *rows, *rows[-1:] * 2)


@outside_the_simulator
def test_launch_uses_the_callers_stream_and_does_not_wait(monkeypatch):
    from discrim_kernels.cuda import launch

    cupy, cuda, kernel = mock.MagicMock(), mock.MagicMock(), mock.MagicMock()
    array = mock.MagicMock(__cuda_array_interface__={})
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(launch, "cuda", cuda)
    launch.launch(kernel, 7, 128, array, 0.5)
    cuda.external_stream.assert_called_once_with(cupy.cuda.get_current_stream().ptr)
    cuda.as_cuda_array.assert_called_once_with(array, sync=False)
    kernel.__getitem__.assert_called_once_with((7, 128, cuda.external_stream.return_value))


@pytest.mark.gpu
def test_work_stays_on_the_callers_stream():
    X, y = random_table(0, 2_000_000, 20)
    rule = discrim.linear_rule(discrim.scatter(X, y))
    with xp.cuda.Stream(non_blocking=True), discrim.options(engine="kernels"):
        rows = xp.asarray(X)
        for _ in range(200):  # a kernel on any other stream would read the rows too soon
            rows = -rows
        found = rule.posterior(rows).get()
    close(found, rule.posterior(X))


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["portable", "kernels"])
def test_more_than_two_billion_cells(engine):
    X, y = random_table(0, 1000, 50)
    rule, rows = discrim.linear_rule(discrim.scatter(X, y)), xp.zeros((45_000_000, 50), "f4")
    rows[-1000:] = xp.asarray(X)
    with discrim.options(engine=engine):
        close(rule.posterior(rows)[-1000:].get(), rule.posterior(X), 1e-4)
