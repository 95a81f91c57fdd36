"""How many bytes each job moves on the device, and how often the host waits for it."""

import functools

import numpy as np
import pytest

import discrim
from discrim import LDA, QDA

pytestmark = pytest.mark.emulator

JOBS = {
    "posteriors": lambda model, X, y: model.predict_proba(X),
    "labels": lambda model, X, y: model.predict(X),
    "fit": lambda model, X, y: type(model)().fit(X, y),
    "leave-one-out": discrim.leave_one_out,
    "10 folds": discrim.cross_validate,
    "summary of 10 folds": functools.partial(discrim.cross_validate, keep_rows=False),
}


@functools.cache
def table(n, p=50, k=5, rare=False):
    import cupy

    rng = np.random.default_rng(0)
    y = rng.integers(k, size=n)
    if rare:  # too few rows for a sample of the labels to find
        y[y == 2], y[1:4] = 0, 2
    X = rng.standard_normal((n, p), "f4") + rng.standard_normal((k, p), "f4")[y] / 4
    return cupy.asarray(X), cupy.asarray(y)


def counts_of(job, Model, X, y):
    """For a model that has not been used, once the kernels have passed their probes."""
    import gpu_on_cpu

    JOBS[job](Model().fit(X[:2000], y[:2000]), X[:2000], y[:2000])
    model = Model().fit(X, y) if job in ("posteriors", "labels") else Model()
    with gpu_on_cpu.counting() as counts:
        JOBS[job](model, X, y)
    return counts


@pytest.mark.parametrize(
    ("job", "Model", "traffic", "waits"),
    [
        ("posteriors", LDA, 1.2, 1),
        ("posteriors", QDA, 1.2, 1),
        ("labels", LDA, 1.2, 1),
        ("fit", LDA, 2.5, 4),
        ("fit", QDA, 4, 4),
        ("leave-one-out", LDA, 5, 12),
        ("leave-one-out", QDA, 7, 12),
        ("10 folds", LDA, 5, 12),
        ("10 folds", QDA, 7, 12),
        ("summary of 10 folds", LDA, 5, 12),
    ],
)
def test_by_default(job, Model, traffic, waits):
    X, y = table(100_000)
    counts = counts_of(job, Model, X, y)
    assert 1 <= counts.bytes / X.nbytes <= traffic, counts
    assert counts.waits <= waits
    assert counts.to_host < X.nbytes / 4


def test_rare_class_is_found_in_few_waits():
    assert counts_of("fit", LDA, *table(20_000, rare=True)).waits <= 4


def test_linear_rule_of_many_columns_reads_them_once():
    X, y = table(10_000, 300, 10)
    assert counts_of("posteriors", LDA, X, y).bytes <= 1.2 * X.nbytes


@pytest.mark.parametrize(
    ("job", "Model", "traffic"),
    [("posteriors", LDA, 2.4), ("posteriors", QDA, 17.5), ("fit", LDA, 13.5), ("fit", QDA, 21.5)],
)
def test_portable_traffic(job, Model, traffic):
    X, y = table(100_000)
    with discrim.options(engine="portable"):
        counts = counts_of(job, Model, X, y)
    assert counts.bytes / X.nbytes <= traffic, counts


@pytest.mark.parametrize("job", ["labels", "fit", "leave-one-out", "10 folds"])
def test_portable_memory_does_not_grow_with_the_rows(monkeypatch, job):
    monkeypatch.setattr("discrim.rows.table.DEVICE_BLOCK_CELLS", 2**17)
    import cupy

    with discrim.options(engine="portable"), cupy.cuda.using_allocator(None):  # with no pool
        few, many = (counts_of(job, QDA, *table(n, 20, 3)).peak for n in (14_000, 28_000))
    assert many - few <= 16 * 14_000  # for each row, its label and its code, but not its 80 bytes
