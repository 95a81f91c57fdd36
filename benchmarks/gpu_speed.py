"""The GPU benchmarks, which gpu_check.py runs: 20,000,000 x 50 in float32, on the device.

Each figure is written as soon as it is measured, so a later failure loses none.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import cupy
import jax
import numpy as np
import sklearn
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA

import discrim
from discrim.runtime.arrays import to_host
from formulas import quadratic_formula
from shapes import close, simulate

SAMPLE, COPIES, COLUMNS, CLASSES = 1_000_000, 20, 50, 5
figures = {"milliseconds": {}, "ratios": {}}


def save(kind, name, value):
    figures[kind][name] = round(value, 3)
    Path(sys.argv[1]).write_text(json.dumps(figures))
    print(f"{name}: {value:.3f} ({kind})", flush=True)
    return value


def measure(name, call, expected=None, rounds=5):
    """The median milliseconds after a warm-up, whose first rows must be the expected ones."""
    times = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        result = call()
        jax.block_until_ready(result)
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
        if expected is not None and len(times) == 1:
            close(2e-3)(to_host(result[: len(expected)]), expected)
    return save("milliseconds", name, 1e3 * statistics.median(times[1:]))


def time_library(name, X, y, host, expected):
    """Our times on one library: {job: milliseconds}."""
    times = {}
    for kind, Model in ("LDA", discrim.LDA), ("QDA", discrim.QDA):
        model = Model()
        times[f"{kind} fit"] = measure(f"{kind} fit, {name}", lambda m=model: m.fit(X, y), rounds=3)
        close(2e-3)(model.predict_proba(host[: len(expected[kind])]), expected[kind])
        job = f"{kind} posteriors"
        times[job] = measure(f"{job}, {name}", lambda r=model.rule_: r.posterior(X), expected[kind])
    return times


def main():
    host, codes = simulate(SAMPLE, COLUMNS, CLASSES, np.float32)
    on_cpu = {"LDA": discrim.LDA().fit(host, codes), "QDA": discrim.QDA().fit(host, codes)}
    expected = {kind: model.predict_proba(host[:2000]) for kind, model in on_cpu.items()}
    X, y = cupy.tile(cupy.asarray(host), (COPIES, 1)), cupy.tile(cupy.asarray(codes), COPIES)

    # A copy reads and writes X; scoring reads X and writes the posteriors.
    at_copy_speed = measure("copy", X.copy) * (COLUMNS + CLASSES) / (2 * COLUMNS)
    ours = {"CuPy": time_library("CuPy", X, y, host, expected)}
    with discrim.options(engine="kernels"):
        ours["CuPy kernels"] = time_library("CuPy kernels", X, y, host, expected)
    cupy.get_default_memory_pool().free_all_blocks()
    X_torch, y_torch = torch.from_dlpack(X), torch.from_dlpack(y)
    ours["torch"] = time_library("torch", X_torch, y_torch, host, expected)
    with sklearn.config_context(array_api_dispatch=True):
        peer = TheirLDA()
        peer_fit = measure("LDA fit, scikit-learn", lambda: peer.fit(X_torch, y_torch), rounds=1)
        job = "LDA posteriors, scikit-learn"
        peer_scoring = measure(job, lambda: peer.predict_proba(X_torch), expected["LDA"])
    torch.cuda.empty_cache()

    X_jax, y_jax = jax.numpy.from_dlpack(X), jax.numpy.from_dlpack(y.astype("i4"))
    ours["JAX"] = time_library("JAX", X_jax, y_jax, host, expected)
    qda, formula = on_cpu["QDA"], jax.jit(quadratic_formula("predict_proba"))
    whiteners = np.linalg.inv(np.linalg.cholesky(qda.covariance_)).mT
    arrays = jax.device_put(
        (qda.means_, whiteners, np.log(qda.priors_) - qda.log_determinants_ / 2)
    )
    with jax.default_matmul_precision("highest"):
        job = "QDA posteriors, JAX by hand"
        by_hand = measure(job, lambda: formula(X_jax, *arrays), expected["QDA"])

    for name, times in ours.items():
        scoring = times["LDA posteriors"]
        save("ratios", f"{name}: LDA posteriors / copy bandwidth (0.7)", at_copy_speed / scoring)
        save("ratios", f"{name}: LDA posteriors / scikit-learn (2)", peer_scoring / scoring)
        save("ratios", f"{name}: LDA fit / scikit-learn (10)", peer_fit / times["LDA fit"])
        save("ratios", f"{name}: QDA posteriors / by hand (2)", by_hand / times["QDA posteriors"])

    table, labels = np.tile(host, (COPIES, 1)), np.tile(codes, COPIES)
    for name, gpu in ("on the CPU", None), ("streamed", 0):
        with discrim.options(gpu=gpu):
            measure(
                f"QDA fit, host rows {name}", lambda: discrim.QDA().fit(table, labels), rounds=1
            )
            job = f"QDA posteriors, host rows {name}"
            measure(job, lambda: qda.predict_proba(table), expected["QDA"], rounds=1)


if __name__ == "__main__":
    main()
