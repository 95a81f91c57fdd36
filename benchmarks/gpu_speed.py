"""The probes and the timings of the GPU check: `gpu_speed.py STEP`.

The table is 20,000,000 x 50 in float32, with 5 classes, on the device. A ratio's name ends with its
target. A job that fails is recorded, and the others still run.
"""

import contextlib
import functools
import importlib
import statistics
import sys
import time
import traceback
import warnings

import numpy as np
import sklearn
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA

import discrim
from discrim.runtime.arrays import to_host
from gpu_report import EMULATED, record
from shapes import close, simulate

SAMPLE, COPIES = (3000, 2) if EMULATED else (1_000_000, 20)
COLUMNS, CLASSES, COMPARED = 50, 5, 2000
# With this divisor, the copies of the sample give the same rule as the sample.
MODELS = {x.__name__: functools.partial(x, divisor="n") for x in (discrim.LDA, discrim.QDA)}
failures, milliseconds = [], {}


@contextlib.contextmanager
def attempted(name):
    try:
        yield
    except Exception:
        failures.append(name)
        record(name, f"failed: {traceback.format_exc()[-1500:]}")


def measure(name, call, wait, check=None, rounds=5):
    """The median time after a warm-up, whose result must pass the `check`."""
    with attempted(name):
        times = []
        for _ in range(1 + (1 if EMULATED else rounds)):
            start = time.perf_counter()
            wait(result := call())
            times.append(1e3 * (time.perf_counter() - start))
            if check and len(times) == 1:
                check(result)
        milliseconds[name] = statistics.median(times[1:])
        record(f"{name}, ms", "ran" if EMULATED else round(milliseconds[name], 3))


def ratio(name, top, bottom, factor=1):
    if top in milliseconds and bottom in milliseconds:
        value = factor * milliseconds[top] / milliseconds[bottom]
        record(name, "ran" if EMULATED else round(value, 2))


@functools.cache
def sample():
    return simulate(SAMPLE, COLUMNS, CLASSES, np.float32)


@functools.cache
def on_cpu(kind):
    return MODELS[kind]().fit(*sample())


@functools.cache
def host_table():
    return np.tile(sample()[0], (COPIES, 1)), np.tile(sample()[1], COPIES)


def validates_as_on_cpu(validate, found):
    close(1e-4)(found.log_loss, validate(*host_table()).log_loss)


def agrees(kind):
    """Checks of posteriors and of a model, against a fit on the CPU."""
    rows = sample()[0][:COMPARED]
    expected, near = on_cpu(kind).predict_proba(rows), close(2e-3)
    return (
        lambda found: near(to_host(found[:COMPARED]), expected),
        lambda model: near(model.predict_proba(rows), expected),
    )


def time_fit_and_scoring(X, y, wait, prefix=""):
    for kind, Model in MODELS.items():
        posteriors, model = agrees(kind)
        measure(f"{prefix}{kind} fit", functools.partial(Model().fit, X, y), wait, model, rounds=3)
        with attempted(job := f"{prefix}{kind} posteriors"):
            measure(job, functools.partial(Model().fit(X, y).predict_proba, X), wait, posteriors)


def time_scikit_learn(X, y, wait):
    with sklearn.config_context(array_api_dispatch=True):
        peer, check = TheirLDA(), agrees("LDA")[0]
        measure("scikit-learn LDA fit", lambda: peer.fit(X, y), wait, rounds=1)
        measure("scikit-learn LDA posteriors", lambda: peer.predict_proba(X), wait, check)
    ratio("LDA fit / scikit-learn (10)", "scikit-learn LDA fit", "LDA fit")
    ratio("LDA posteriors / scikit-learn (2)", "scikit-learn LDA posteriors", "LDA posteriors")


def probes():
    """Every kernel, in each precision and order. A failed probe gives a warning, here an error."""
    import cupy

    host, y = simulate(500, COLUMNS, CLASSES)
    for dtype, order in ("f4", "C"), ("f8", "C"), ("f4", "F"):
        X = cupy.asarray(host, dtype, order)
        for kind, Model in MODELS.items():
            with attempted(name := f"{kind}, {np.dtype(dtype)}, order {order}"):
                expected = Model().fit(host, y).predict_proba(host)
                close(1e-3)(Model().fit(X, y).predict_proba(X).get(), expected)
                for cv in "loo", 10:
                    ours, theirs = (discrim.cross_validate(Model(), x, y, cv) for x in (X, host))
                    close(1e-3)(ours.posterior, theirs.posterior)
                record(name, "agrees")


def cupy():
    import cupy

    def wait(_):
        cupy.cuda.Device().synchronize()

    host, codes = sample()
    X, y = cupy.tile(cupy.asarray(host), (COPIES, 1)), cupy.tile(cupy.asarray(codes), COPIES)
    measure("copy", X.copy, wait)
    time_fit_and_scoring(X, y, wait)
    moved = (COLUMNS + CLASSES) / (2 * COLUMNS)  # a copy reads and writes X
    ratio("LDA posteriors / copy bandwidth (0.7)", "copy", "LDA posteriors", moved)
    for kind, Model in MODELS.items():
        for name, cv in ("leave-one-out", "loo"), ("10 folds", 10):
            validate = functools.partial(discrim.cross_validate, Model(), cv=cv, keep_rows=False)
            check = functools.partial(validates_as_on_cpu, validate)
            measure(f"{kind} {name}", functools.partial(validate, X, y), wait, check, rounds=2)
            ratio(f"{kind} {name}, in fits (at most 5)", f"{kind} {name}", f"{kind} fit")
    time_scikit_learn(X, y, wait)
    with discrim.options(engine="portable"):
        time_fit_and_scoring(X, y, wait, "portable ")
    rows = cupy.arange(len(y))
    skewed = cupy.where(rows % 10, 0, rows // 10 % 100)  # one of 100 classes has nine tenths
    for engine in "auto", "portable":
        with discrim.options(engine=engine):
            job = functools.partial(discrim.scatter, X, skewed, pooled=True)
            measure(f"scatter of skewed classes, {engine}", job, wait, rounds=1)


def torch():
    import torch

    def wait(_):
        return EMULATED or torch.cuda.synchronize()

    X, y = (torch.tensor(x, device="cpu" if EMULATED else "cuda") for x in sample())
    X, y = X.repeat(COPIES, 1), y.repeat(COPIES)
    time_fit_and_scoring(X, y, wait)
    time_scikit_learn(X, y, wait)


def jax():
    import jax

    from formulas import quadratic_formula

    assert EMULATED or jax.default_backend() == "gpu"
    host, codes = map(jax.numpy.asarray, sample())
    X, y = jax.numpy.tile(host, (COPIES, 1)), jax.numpy.tile(codes, COPIES)
    time_fit_and_scoring(X, y, jax.block_until_ready)
    qda, formula = on_cpu("QDA"), jax.jit(quadratic_formula("predict_proba"))
    whiteners = np.linalg.inv(np.linalg.cholesky(qda.covariance_)).mT
    arrays = jax.device_put(
        (qda.means_, whiteners, np.log(qda.priors_) - qda.log_determinants_ / 2)
    )
    with jax.default_matmul_precision("highest"):
        job = "QDA posteriors by hand"
        measure(job, lambda: formula(X, *arrays), jax.block_until_ready, agrees("QDA")[0])
    ratio("QDA posteriors / by hand (2)", job, "QDA posteriors")


def streaming():
    X, y = host_table()
    posteriors, model = agrees("QDA")
    for name, gpu in ("streamed", 0), ("on the CPU", None):
        with discrim.options(gpu=gpu):
            measure(f"QDA fit, {name}", lambda: MODELS["QDA"]().fit(X, y), id, model, rounds=1)
            job = functools.partial(on_cpu("QDA").predict_proba, X)
            measure(f"QDA posteriors, {name}", job, id, posteriors, rounds=1)


if __name__ == "__main__":
    if EMULATED:
        importlib.import_module("gpu_on_cpu")  # it must come before CuPy
    step = {step.__name__: step for step in (probes, cupy, torch, jax, streaming)}[sys.argv[1]]
    # The probes must fail if a kernel does. The timings then go on, with the portable code.
    warnings.simplefilter("error" if step is probes else "always", discrim.DiscrimWarning)
    with discrim.options(engine="kernels" if step is probes else None):
        step()
    sys.exit(f"Failed: {', '.join(failures)}" if failures else 0)
