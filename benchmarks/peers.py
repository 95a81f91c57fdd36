"""The other ways to score: formulas written by hand under `jax.jit`, and ONNX Runtime."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from skl2onnx import to_onnx

from formulas import linear_formula, quadratic_formula

jax.config.update("jax_enable_x64", True)


def on_device(formula, X, *parameters):
    """The rows are already JAX's, and the result stays there: no transfer is timed."""
    arrays = [jnp.asarray(values, X.dtype) for values in (X, *parameters)]
    compiled = jax.jit(formula)
    return lambda: compiled(*arrays).block_until_ready()


def jax_linear(model, X, method):
    coef, intercept = model.coef_, model.intercept_
    if len(coef) == 1:
        coef, intercept = np.vstack([0 * coef, coef]), np.r_[0, intercept]
    return on_device(linear_formula(method), X, coef.T, intercept)


def jax_quadratic(model, X, method):
    pairs = zip(model.rotations_, model.scalings_, strict=True)
    whiteners = np.stack([rotation / np.sqrt(scaling) for rotation, scaling in pairs])
    bias = np.log(model.priors_) - np.log(model.scalings_).sum(axis=1) / 2
    return on_device(quadratic_formula(method), X, model.means_, whiteners, bias)


def onnx_linear(model, X, method):
    graph = to_onnx(model, X[:1], options={"zipmap": False})
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)
    wanted = ["label" if method == "predict" else "probabilities"]
    return lambda: session.run(wanted, {"X": X})[0]


RSCRIPT = shutil.which(os.environ.get("RSCRIPT", "Rscript"))


def in_r(package, job, answer, X, y, folder):
    """A runner for `fit <- job`, which times that alone and returns the numbers of `answer`."""
    if (
        not RSCRIPT
        or subprocess.run([RSCRIPT, "-e", f"library({package})"], check=False).returncode
    ):
        pytest.skip(f"R with {package} is missing, so this comparison was not made")
    np.c_[y, X].T.tofile(folder / "in")
    script = f"""
        library({package}); cells <- matrix(readBin("in", "double", {X.size + len(y)}), {len(y)})
        X <- cells[, -1]; colnames(X) <- paste0("x", seq_len(ncol(X))); y <- factor(cells[, 1])
        seconds <- system.time(fit <- {job})[["elapsed"]]
        writeBin(c(seconds, as.double({answer})), "out")
    """

    def run():
        subprocess.run([RSCRIPT, "-e", script], cwd=folder, check=True, capture_output=True)
        numbers = np.fromfile(folder / "out")
        return SimpleNamespace(own_seconds=numbers[0], numbers=numbers[1:])

    return run
