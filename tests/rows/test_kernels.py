"""The kernels against their definitions at awkward sizes, and in awkward processes."""

import functools
import multiprocessing
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest

import discrim
from discrim import LDA, QDA
from discrim_kernels.cpu.jit import kernel, writes
from textbook import close, distances, estimates, posterior, random_table

both_models = pytest.mark.parametrize("Model", [LDA, QDA])
SIZES = [(67, 1, 2), (130, 3, 5), (257, 8, 4), (600, 17, 9), (1500, 33, 17), (2001, 70, 3)]
SIZES += [(1100, 128, 2), (4099, 5, 37)]


@both_models
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-10), ("f4", 1e-4)])
@pytest.mark.parametrize(("n", "p", "k"), SIZES)
def test_sizes_around_the_register_and_tile_widths(Model, order, dtype, tolerance, n, p, k):
    X, y = random_table(p, n, p, k)
    X = np.asarray(X, dtype, order=order)
    _, means, separate, pooled = estimates(X, y)
    covariance, expected = separate if Model is QDA else pooled, posterior(X, y, None, Model is QDA)
    with discrim.options(engine="kernels"):
        model = Model().fit(X, y)
        close(model.covariance_, covariance, tolerance)
        close(model.predict_proba(X), expected, tolerance)
        close(model.predict_log_proba(X), np.log(expected), tolerance * 10)
        close(model.mahalanobis(X), distances(X, means, covariance), tolerance)
        close(expected[np.arange(n), model.predict(X)], expected.max(axis=1), tolerance)


@pytest.mark.parametrize(("dtype", "reach"), [("f8", 700), ("f4", 80)])
def test_exponential_is_accurate_over_its_whole_range(dtype, reach):
    x = np.arange(0, reach, 2.0**-7).astype(dtype)  # exact, and so are the log odds, -x
    with discrim.options(engine="kernels"):
        found = LDA.from_parameters([[0.5], [-0.5]], [[1]]).predict_proba(x[:, None])[:, 1]
    exact = 1 / (1 + np.exp(x.astype(np.longdouble)))
    # Adding the log prior rounds the scores by up to half an ulp of x.
    assert (abs(found / exact - 1) <= (4 + x) * np.finfo(dtype).eps).all()


@functools.cache
def long_table():
    X, y = random_table(0, 300_000, 20, 4)
    X.flags.writeable = y.flags.writeable = False
    return X, y


def fit_and_score(Model=LDA, dtype="f8"):
    X, y = long_table()
    return Model().fit(X.astype(dtype), y).predict_proba(X.astype(dtype))


@both_models
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_same_bits_whatever_the_threads(Model, dtype):
    with discrim.options(threads=1):
        alone = fit_and_score(Model, dtype)
    with discrim.options(threads=5):
        assert (fit_and_score(Model, dtype) == alone).all()
    close(alone, posterior(*long_table(), None, Model is QDA), 1e-5)


@pytest.mark.parametrize("threads", [1, 3])
def test_thread_limit(threads, monkeypatch):
    sizes = []

    def pool(size, name):
        sizes.append(size)
        return ThreadPoolExecutor(size, name)

    monkeypatch.setattr("discrim.runtime.parallel.ThreadPoolExecutor", pool)
    monkeypatch.setenv("DISCRIM_NUM_THREADS", str(threads))
    fit_and_score()
    assert max(sizes, default=1) == threads


def test_many_threads_share_one_model():
    X, y = random_table(0, 100_000, 20, 4)
    model = QDA().fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(model.predict_proba, [X] * 8))
    assert (np.array(found) == model.predict_proba(X)).all()


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_joblib(backend):
    X, y = random_table(0, 300_000, 20, 4)
    models = joblib.Parallel(2, backend)(joblib.delayed(LDA().fit)(X, y) for _ in range(2))
    for model in models:
        close(model.predict_proba(X), fit_and_score(), 1e-12)


def run_python(code, **environment):
    """Run a script with `X`, `y` and `check()` at hand, in a new process."""
    prelude = (
        "import gc; gc.disable()\n"  # numba compiles sooner without it
        "import discrim, numpy as np, textbook\n"
        "X, y = textbook.random_table(0, 200_003, 21, 5)\n"
        "def check(X=X, tolerance=1e-10):\n"
        "    found = discrim.linear_rule(discrim.scatter(X, y)).posterior(X)\n"
        "    textbook.close(found, textbook.posterior(X, y), tolerance)\n"
    )
    command, tests = (
        [sys.executable, "-c", prelude + code],
        os.path.dirname(os.path.dirname(__file__)),
    )
    subprocess.run(command, env=os.environ | environment, cwd=tests, check=True, timeout=300)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_fork_after_use():
    run_python(
        "import multiprocessing; check()\n"
        "with multiprocessing.get_context('fork').Pool(2) as pool: pool.starmap(check, [(), ()])"
    )


def test_nowhere_to_write_a_cache():
    # With only this locator and a path under a file, numba has no place, even for root.
    run_python(
        "check()\n"
        "from discrim_kernels.cpu.reduce import compiled\n"
        "assert compiled(X.dtype).stats.cache_path is None",
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
        NUMBA_CACHE_DIR=os.path.join(__file__, "cache"),
    )


DAMAGES = {
    "truncated": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
    "garbage": lambda data: np.random.default_rng(0).bytes(len(data)),
    "zeros within": lambda data: data[:200] + bytes(len(data[200:900])) + data[900:],
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_damaged_cache_is_compiled_and_saved_again(suffix, damage, tmp_path, monkeypatch):
    def double(values):
        values[0] *= 2

    def loaded_from_cache():
        double.__qualname__ = "double"  # as in a new process
        compiled = kernel(lambda real: (writes(real, 1),))(double)(np.float64)
        values = np.array([21.0])
        compiled(values)
        assert values[0] == 42
        return bool(compiled.stats.cache_hits)

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert [loaded_from_cache(), loaded_from_cache()] == [False, True]
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(DAMAGES[damage](file.read_bytes()))
    assert [loaded_from_cache(), loaded_from_cache()] == [False, True]


@pytest.mark.skipif(
    not np._core._multiarray_umath.__cpu_features__.get("AVX2"), reason="needs AVX2"
)
@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx,+avx2,+fma"), ("x86-64", "+sse2")])
def test_narrower_registers(cpu, features):
    run_python(
        "check(); check(np.asfortranarray(X)); check(X.astype('f4'), 1e-5)",
        NUMBA_CPU_NAME=cpu,
        NUMBA_CPU_FEATURES=features,
    )


FORMS = {
    "row-major": lambda X: X,
    "column-major": np.asfortranarray,
    "int16": lambda X: (X * 100).astype("i2"),
    "big-endian": lambda X: X.astype(">f4"),
    "pandas": lambda X: pd.DataFrame(X).astype({0: "f8"}),
    "nulls": lambda X: pd.DataFrame(X).astype("Float32").mask(pd.Series(range(len(X))) == 5),
    "polars": lambda X: pl.concat([pl.DataFrame(X[:99]), pl.DataFrame(X[99:])], rechunk=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_working_memory(engine, form):
    rng = np.random.default_rng(0)
    y = rng.integers(20, size=1_000_000)
    X = FORMS[form](rng.random((1_000_000, 20), np.float32))  # X, and rows x classes, are 80 MB
    with discrim.options(threads=2):
        model = LDA(missing="drop" if form == "nulls" else "raise")
        model.fit(X[:9999], y[:9999]).predict(X[:9999])
        tracemalloc.start()
        try:
            labels = model.fit(X, y).predict(X)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak - labels.nbytes < 32e6


@pytest.mark.parametrize("order", ["C", "F"])
def test_unaligned_rows_are_not_copied(order):
    """A Dask partition that came from another worker may be unaligned."""
    rng, shape = np.random.default_rng(0), (100_000, 100)
    X = np.ndarray(shape, float, bytearray(8 * 10**7 + 1), offset=1, order=order)
    X[:], y = rng.random(shape), rng.integers(2, size=len(X))

    def work(X):
        return LDA().fit(X, y).coef_, discrim.cross_validate(LDA(), X, y).posterior

    with discrim.options(threads=2):
        expected = work(X.copy())
        tracemalloc.start()
        try:
            found, peak = work(X), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < X.nbytes / 2
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-10)
