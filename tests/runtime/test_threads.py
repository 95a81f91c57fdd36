"""Worker threads keep the settings that array libraries hold for the calling thread."""

import importlib
import subprocess
import sys
import threading
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import discrim
from discrim import LDA, QDA
from discrim.runtime.parallel import in_order, in_turn
from textbook import random_table

X, Y = random_table(0)


def seen_by_workers(read):
    """The distinct values of `read()` on the threads of `in_order` and `in_turn`."""
    seen = []

    def work(_):
        assert threading.current_thread() is not threading.main_thread()
        seen.append(read())

    with discrim.options(threads=2), in_turn(work) as submit:
        submit(0)
        list(in_order(work, range(4)))
    assert len(seen) == 5
    return set(seen)


def test_jax_settings():
    def read():
        return jax.numpy.ones(1).dtype.name, jax.config.jax_default_matmul_precision

    with jax.enable_x64(False), jax.default_matmul_precision("highest"):
        assert seen_by_workers(read) == {("float32", "highest")}
    with jax.default_device(device := jax.devices()[-1]):
        assert seen_by_workers(lambda: jax.config.jax_default_device) == {device}


def test_torch_modes():
    torch = pytest.importorskip("torch")

    def read():
        return torch.is_grad_enabled(), torch.is_inference_mode_enabled()

    assert seen_by_workers(read) == {(True, False)}
    with torch.no_grad():
        assert seen_by_workers(read) == {(False, False)}
    with torch.inference_mode():
        assert seen_by_workers(read) == {(False, True)}


@pytest.mark.card
def test_torch_stream():
    torch = importlib.import_module("torch")
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        assert seen_by_workers(torch.cuda.current_stream) == {stream}


@pytest.mark.gpu
def test_cupy_stream_and_allocator():
    cuda = importlib.import_module("cupy").cuda
    with cuda.Stream(non_blocking=True) as stream:
        assert seen_by_workers(lambda: cuda.get_current_stream().ptr) == {stream.ptr}
    with cuda.Stream.ptds:  # which means another stream in each thread
        assert seen_by_workers(lambda: cuda.get_current_stream().ptr) == {cuda.Stream.null.ptr}
    with cuda.using_allocator(allocate := cuda.MemoryPool().malloc):
        assert seen_by_workers(cuda.get_allocator) == {allocate}


@pytest.mark.gpu
def test_cuda_is_left_alone_until_it_has_been_started(monkeypatch):
    cuda = importlib.import_module("cupy").cuda

    def not_started():
        raise RuntimeError("CUDA_ERROR_NOT_INITIALIZED")

    monkeypatch.setattr(cuda, "driver", SimpleNamespace(ctxGetCurrent=not_started))
    monkeypatch.setattr(cuda, "runtime", None)
    assert seen_by_workers(lambda: 1) == {1}


@pytest.mark.gpu
def test_cupy_that_is_only_imported_does_no_harm():
    """Without the emulator there is no driver. On a card, the forked child must have CUDA."""
    script = """if True:
        import os, cupy, discrim
        from discrim.runtime.parallel import in_order
        with discrim.options(threads=2):
            assert list(in_order(abs, [-1, -2])) == [1, 2]
        if os.environ["DISCRIM_TEST_GPU"] == "card":
            if not os.fork():
                os._exit(int(cupy.zeros(1)[0]))
            assert os.wait()[1] == 0
    """
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", script], check=True)


JOBS = {
    "folds": lambda X, y: discrim.cross_validate(LDA(), X, y, 3),
    "leave-one-out": lambda X, y: discrim.leave_one_out(QDA(), X, y),
    "grid": lambda X, y: discrim.GridSearch(LDA(), {"shrinkage": [0.1, 0.5]}, 3).fit(X, y),
    "permutations": lambda X, y: discrim.permutation_test(LDA(), X, y, 3, 1),
    "neighbours": lambda X, y: discrim.leave_one_out(discrim.NeighborsDA(), X, y),
    "study": lambda X, y: discrim.analyze({"y": y, "a": X[:, 0], "b": X[:, 1]}, "y"),
}


@pytest.mark.emulator
@pytest.mark.parametrize("job", JOBS)
def test_every_launch_is_on_the_callers_stream_and_device(job, monkeypatch):
    monkeypatch.setattr("discrim.rows.table.DEVICE_BLOCK_CELLS", 2**8)  # several blocks of rows
    cupy, emulator = map(importlib.import_module, ("cupy", "gpu_on_cpu"))
    with cupy.cuda.Device(1), cupy.cuda.Stream() as stream, discrim.options(threads=2):
        rows, labels = cupy.asarray(X), cupy.asarray(np.array(Y))
        with emulator.counting() as counts:
            JOBS[job](rows, labels)
    assert (counts.streams, counts.devices) == ({stream.ptr}, {1})


@pytest.mark.emulator
def test_a_study_streams_through_the_device_that_is_asked_for():
    """Its columns are on the host, so only `options` sends its rows to a device."""
    emulator = importlib.import_module("gpu_on_cpu")
    with discrim.options(threads=2, gpu=1), emulator.counting() as counts:
        discrim.analyze({"y": Y, **dict(zip("abcd", X.T, strict=True))}, "y")
    assert counts.devices == {1}
