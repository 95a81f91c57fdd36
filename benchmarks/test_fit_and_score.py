import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as TheirLDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as TheirQDA

import discrim
import peers
from machine import floor
from shapes import agreement, close, same_posteriors, shape, simulate

JOBS = {"predict_proba": "posteriors", "predict": "labels"}


def fit_floor(name):
    X, y = shape(name)
    return floor(X, X.size * (X.shape[1] + 1), y.nbytes)


def scoring_floor(name, method, operations):
    """`operations` are those for each cell and class."""
    X, y = shape(name)
    k = int(y.max()) + 1
    return floor(
        X, X.size * k * operations, y.nbytes if method == "predict" else len(X) * k * X.itemsize
    )


def race_fit(race, job, kind, X, y, target=None, **timing):
    ours, theirs, solvers = {
        "LDA": (discrim.LDA, TheirLDA, ["lsqr", "eigen"]),  # "svd" is 2 to 5 times slower
        "QDA": (discrim.QDA, TheirQDA, ["eigen"]),
    }[kind]
    rivals = {
        f"scikit-learn {solver}": lambda solver=solver: theirs(solver=solver).fit(X, y)
        for solver in solvers
    }
    agree = same_posteriors(X) if isinstance(X, np.ndarray) else same_frame_posteriors(X)
    race(job, lambda: ours(divisor="n").fit(X, y), rivals, agree, target, **timing)


def same_frame_posteriors(frame):
    rows = frame[:2000]
    return lambda ours, theirs: close(1e-8)(ours.predict_proba(rows), theirs.predict_proba(rows))


@pytest.mark.parametrize("name", "ABCD")
def test_lda_fit(race, name):
    race_fit(
        race,
        f"LDA fit {name}",
        "LDA",
        *shape(name),
        6 if name == "D" else 15,
        floor=fit_floor(name),
    )


@pytest.mark.parametrize("name", "ABC")
def test_qda_fit(race, name):
    race_fit(race, f"QDA fit {name}", "QDA", *shape(name), 8, floor=fit_floor(name))


@pytest.mark.parametrize("method", JOBS)
@pytest.mark.parametrize("name", "ABCD")
def test_lda_scoring(race, name, method):
    X, y = shape(name)
    ours, theirs = discrim.LDA(divisor="n").fit(X, y), TheirLDA(solver="lsqr").fit(X, y)
    rivals = {
        "scikit-learn": lambda: getattr(theirs, method)(X),
        "JAX": peers.jax_linear(theirs, X, method),
    }
    if X.dtype == np.float32:
        rivals["ONNX Runtime"] = peers.onnx_linear(theirs, X, method)
    job, target = f"LDA {JOBS[method]} {name}", 1 if name == "D" else 2
    race(
        job,
        lambda: getattr(ours, method)(X),
        rivals,
        agreement(method, X),
        target,
        rounds=11,
        floor=scoring_floor(name, method, 2),
    )


@pytest.mark.parametrize("method", JOBS)
@pytest.mark.parametrize("name", "ABC")
def test_qda_scoring(race, name, method):
    X, y = shape(name)
    ours, theirs = discrim.QDA(divisor="n").fit(X, y), TheirQDA(solver="eigen").fit(X, y)
    rivals = {
        "scikit-learn": lambda: getattr(theirs, method)(X),
        "JAX": peers.jax_quadratic(theirs, X, method),
    }
    job = f"QDA {JOBS[method]} {name}"
    race(
        job,
        lambda: getattr(ours, method)(X),
        rivals,
        agreement(method, X),
        5,
        rounds=5,
        floor=scoring_floor(name, method, X.shape[1] + 1),
    )


def as_users_bring_it(form):
    X, y = shape("A")
    text = np.array(["bronze", "silver", "gold", "platinum", "lapsed"])[y]
    columns = {f"x{j}": X[:, j] for j in range(X.shape[1])}
    return {
        "column-major": lambda: (np.asfortranarray(X), y),
        "int16": lambda: ((X * 100).astype(np.int16), y),
        "NumPy text labels": lambda: (X, text),
        "pandas, text labels": lambda: (pd.DataFrame(columns), pd.Series(text)),
        "Polars, text labels": lambda: (pl.DataFrame(columns), pl.Series(text)),
    }[form]()


@pytest.mark.parametrize(
    "form",
    ["column-major", "int16", "NumPy text labels", "pandas, text labels", "Polars, text labels"],
)
class TestOtherForms:
    def test_fit(self, race, form):
        race_fit(
            race,
            f"LDA fit A, {form}",
            "LDA",
            *as_users_bring_it(form),
            10 if "pandas" in form else None,
            rounds=3,
        )

    def test_posteriors(self, race, form):
        X, y = as_users_bring_it(form)
        ours, theirs = discrim.LDA(divisor="n").fit(X, y), TheirLDA(solver="lsqr").fit(X, y)
        rivals = {"scikit-learn": lambda: theirs.predict_proba(X)}
        race(f"LDA posteriors A, {form}", lambda: ours.predict_proba(X), rivals, close(1e-8))


def test_small_fit(race):
    race_fit(race, "LDA fit, 150 x 4", "LDA", *simulate(150, 4, 3), 3, repeat=100)


def test_one_row(race):
    X, y = simulate(10_000, 50, 5)
    ours, theirs = discrim.LDA(divisor="n").fit(X, y), TheirLDA(solver="lsqr").fit(X, y)
    row = X[:1]
    rivals = {"scikit-learn": lambda: theirs.predict_proba(row)}
    job = "LDA posteriors, one row"
    race(job, lambda: ours.predict_proba(row), rivals, close(1e-8), 8, repeat=1000)


@pytest.mark.parametrize("cache", ["warm", "empty"])
def test_fresh_process(race, cache, tmp_path, monkeypatch):
    X, y = shape("A")
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    runs = iter(range(100))

    def script(model):
        if cache == "empty":
            monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / f"cache{next(runs)}"))
        code = (
            f"import numpy as np; {model}; X, y = np.load('X.npy'), np.load('y.npy');"
            "print(model.fit(X, y).predict_proba(X)[0, 0])"
        )
        return float(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path))

    ours = "import discrim; model = discrim.LDA(divisor='n')"
    theirs = (
        "from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA;"
        "model = LDA('lsqr')"
    )
    rivals = {"scikit-learn lsqr": lambda: script(theirs)}
    job = f"new process fits and scores A, {cache} numba cache"
    race(job, lambda: script(ours), rivals, close(1e-8), 1 if cache == "warm" else None, rounds=3)
