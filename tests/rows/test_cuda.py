"""The CUDA kernels against the textbook and their portable twins, on a card or on the emulator."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import discrim
from discrim import LDA, QDA, DiscrimError
from discrim.rows.cuda_reducing import reduce_by_kernel
from discrim.rows.cuda_scoring import Parts, score_by_kernel
from discrim.rows.score_function import Output, ScoreFunction, score_block
from discrim.runtime import cuda_kernels
from textbook import close, posterior, random_table

pytestmark = pytest.mark.gpu

LAYOUTS = {
    "rows": lambda cupy, X: cupy.asarray(X),
    "columns": lambda cupy, X: cupy.asarray(X, order="F"),
    "slice": lambda cupy, X: cupy.asarray(np.c_[X * np.nan, X].repeat(2, 0))[::2, X.shape[1] :],
    "backward": lambda cupy, X: cupy.asarray(X[::-1, ::-1].copy())[::-1, ::-1],
}


@pytest.fixture
def cupy():
    import cupy

    return cupy


def random_function(kind, p, k, seed=0):
    rng = np.random.default_rng(seed)
    shape = {"linear": (1, p, k), "pooled": (1, p, 2), "quadratic": (k, p, p)}[kind]
    matrices = rng.normal(size=shape) / (p * shape[2]) ** 0.5
    bias = np.r_[-np.inf, rng.normal(size=k - 1)]
    function = ScoreFunction(rng.normal(size=p), True, matrices, bias)
    if kind == "linear":
        return function
    function = replace(function, points=rng.normal(size=(k, shape[2])) / p**0.5, scale=-0.5)
    upper = {"matrices": np.triu(matrices), "triangular": True}
    return replace(function, **upper) if kind == "quadratic" else function


@pytest.mark.parametrize(
    ("kind", "p", "k", "dtype", "layout"),
    [
        ("linear", 1, 2, "f4", "rows"),
        ("linear", 5, 9, "f4", "backward"),
        ("linear", 20, 41, "f4", "slice"),
        ("linear", 300, 32, "f4", "rows"),
        ("linear", 65, 3, "f8", "columns"),
        ("linear", 97, 11, "f8", "rows"),
        ("pooled", 3, 40, "f8", "columns"),
        ("quadratic", 8, 2, "f8", "rows"),
        ("quadratic", 17, 3, "f4", "columns"),
        ("quadratic", 150, 2, "f4", "slice"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_scoring_kernel(cupy, kind, p, k, dtype, layout):
    plain, X = random_function(kind, p, k), random_table(0, 331, p)[0].astype(dtype)
    costly = replace(plain, costs=np.random.default_rng(0).random((k, k)))
    assert not score_by_kernel([plain], cupy.asarray(X), Output.SCORES, dtype).any_unscored
    X[3, -1], X[330, 0] = np.nan, np.inf
    for function, output in [*((plain, output) for output in Output), (costly, Output.LABEL)]:
        found = score_by_kernel([function], LAYOUTS[layout](cupy, X), output, dtype)
        expected = score_block(function.to_device(X, X.dtype), X, output)
        assert found.results.dtype == expected.dtype
        assert found.any_unscored
        tolerance = 1e-5 if dtype == "f4" else 1e-12
        np.testing.assert_allclose(found.results.get(), expected, tolerance, tolerance)


def test_each_part_is_scored_by_its_own_function(cupy):
    X, rng = random_table(0, 700, 9)[0], np.random.default_rng(0)
    sets = [rng.integers(700, size=n) for n in (300, 0, 1, 128)]
    functions = [random_function("quadratic", 9, 3, seed) for seed in range(4)]
    rows = cupy.asarray(X)
    found = score_by_kernel(functions, rows, Output.POSTERIOR, X.dtype, Parts.of(sets, rows))
    each = (score_block(f, X[x], Output.POSTERIOR) for f, x in zip(functions, sets, strict=True))
    close(found.results.get(), np.concatenate(list(each)), 1e-12)


@pytest.mark.parametrize(
    ("n", "p", "k", "dtype", "layout"),
    [
        (1, 1, 1, "f8", "rows"),
        (9000, 3, 2, "f4", "columns"),
        (5000, 22, 4, "f4", "backward"),
        (3000, 45, 300, "f8", "slice"),
        (200, 124, 2, "f4", "rows"),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_reducing_kernel(cupy, n, p, k, dtype, layout, weighted):
    rng = np.random.default_rng(0)
    X, y = (rng.normal(size=(n, p)) + 1e4).astype(dtype), rng.integers(k, size=n)
    w = rng.integers(4, size=n) * rng.lognormal(0, 3, n) if weighted else np.ones(n)
    rows = LAYOUTS[layout](cupy, np.where(w[:, None] > 0, X, np.nan))
    sums, suspect = reduce_by_kernel(rows, y, w if weighted else None, k + 1, k + 1).to_host()
    assert (suspect, sums.fractional) == (0, weighted and w.any())
    assert (sums.rows == np.bincount(y, w > 0, k + 1)).all()
    close(sums.weights, np.bincount(y, w, k + 1), 1e-13)
    assert not sums.products[k].any()
    for c in np.flatnonzero(sums.rows):
        own, weights = X[y == c].astype(float) - 1e4, w[y == c]
        mean = np.average(own, 0, weights)
        close((sums.anchors[c] - 1e4) + sums.offsets[c], mean, 1e-13)
        shares = weights / weights.sum()
        close(sums.products[c] / weights.sum(), (own - mean).T * shares @ (own - mean), 1e-13)
        close(sums.effective_rows[c], weights.sum() ** 2 / (weights @ weights), 1e-13)


def test_far_row_of_tiny_weight_costs_no_digits(cupy):
    X, y = random_table(0, 600, 3)
    far, weights = np.r_[np.full((40, 3), 1e12), X], np.r_[np.full(40, 1e-50), np.ones(600)]
    found = discrim.scatter(cupy.asarray(far), np.r_[y[:40], y], 3, weights).to_host()
    close(found.products, discrim.scatter(X, y).products, 1e-13)


@pytest.mark.parametrize("code", [-1, 3, 2**16 + 1, 2**32])
def test_code_out_of_range_is_named(cupy, code):
    X, y = random_table(0)
    y[17] = code
    for codes in y, cupy.asarray(y):
        with pytest.raises(DiscrimError, match=f"Row 17 has class code {code},"):
            discrim.scatter(cupy.asarray(X), codes, 3)


@pytest.mark.parametrize("dtype", ["f2", "i4", "?"])
def test_other_dtypes_are_converted_by_blocks(cupy, monkeypatch, dtype):
    monkeypatch.setattr("discrim.rows.table.DEVICE_BLOCK_CELLS", 700)
    X, y = random_table(0, 500)
    X = (np.sin(9 * X) > 0 if dtype == "?" else X * 9).astype(dtype)
    rows = cupy.asarray(X)
    close(QDA().fit(rows, y).predict_proba(rows).get(), posterior(X * 1.0, y, quadratic=True), 1e-5)


def test_wide_rule_is_left_to_cublas(cupy):
    rows, function = cupy.zeros((5, 200)), random_function("quadratic", 200, 3)
    assert score_by_kernel([function], rows, Output.POSTERIOR, rows.dtype) is None
    assert reduce_by_kernel(rows, np.zeros(5, int), None, 1, 1) is None


@pytest.mark.parametrize("Model", [LDA, QDA])
@pytest.mark.parametrize("cv", ["loo", 4, 0.3])
@pytest.mark.parametrize("weighted", [False, True])
def test_validation_by_blocks_equals_the_hosts(cupy, monkeypatch, Model, cv, weighted):
    monkeypatch.setattr("discrim.rows.table.DEVICE_BLOCK_CELLS", 9000)
    X, y = random_table(0, 2500)
    X[7] *= 1e4  # leave-one-out must refit without this row
    weights = np.random.default_rng(0).integers(3, size=2500) / 2 if weighted else None
    model = Model(costs=[[0, 1, 5], [2, 0, 1], [1, 3, 0]])
    expected = discrim.cross_validate(model, X, y, cv, weights)
    for keep_rows in True, False:
        found = discrim.cross_validate(model, cupy.asarray(X), y, cv, weights, keep_rows=keep_rows)
        close(found.confusion, expected.confusion)
        close(found.log_loss, expected.log_loss)
        close(found.fold_accuracies, expected.fold_accuracies)
        if keep_rows:
            assert (found.predicted == expected.predicted).all()
            close(found.posterior, expected.posterior)


@pytest.mark.parametrize("cv", ["loo", 4])
def test_grid_equals_the_hosts(cupy, cv):
    X, y = random_table(0, 400)
    grid = {"priors": [None, [0.8, 0.1, 0.1]], "shrinkage": [None, 0.5]}
    search = discrim.GridSearch(LDA(), grid, cv, "neg_log_loss")
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    close(search.fit(cupy.asarray(X), y).cv_results_["mean_test_score"], expected)
    assert isinstance(search.best_estimator_.coef_, cupy.ndarray)


@pytest.mark.parametrize("name", ["reduce", "score", "leave_out", "tally"])
@pytest.mark.parametrize("fault", ["does not compile", "is wrong"])
def test_faulty_kernel_is_replaced_with_one_warning(cupy, monkeypatch, name, fault):
    from discrim_kernels.cuda.launch import Queue

    launch, faults = Queue.launch, []

    def faulty(queue, build, variant, grid, *arguments):
        if build.__module__.endswith(name):
            faults.append(name)
            if fault == "does not compile":
                raise RuntimeError("no compiler")
            arguments[0][1] *= 1.001
        launch(queue, build, variant, grid, *arguments)

    monkeypatch.setattr(Queue, "launch", faulty)
    monkeypatch.setattr(cuda_kernels, "_passed", set())
    monkeypatch.setattr(cuda_kernels, "_failed_devices", set())
    X, y = random_table(0)
    with pytest.warns(discrim.DiscrimWarning, match=f"The {name} kernel failed") as warnings:
        found = [discrim.leave_one_out(QDA(), cupy.asarray(X), y) for _ in range(2)]
    assert len(warnings) == len(faults) == 1
    for each in found:
        close(each.posterior, discrim.leave_one_out(QDA(), X, y).posterior)


def test_lack_of_memory_does_not_turn_the_kernels_off(cupy):
    class OutOfMemoryError(RuntimeError):
        """As torch defines it."""

    def probe():
        raise OutOfMemoryError

    with pytest.raises(OutOfMemoryError):
        cuda_kernels.cuda_kernel("score", cupy.empty(1)).passes("a new case", probe)
    assert cuda_kernels.cuda_kernel("score", cupy.empty(1))


def test_no_scores_need_no_kernel(cupy):
    X, y = random_table(0)
    assert LDA().fit(X, y).canonical_.transform(cupy.asarray(X), 0).shape == (90, 0)


@pytest.mark.filterwarnings("error")
def test_small_table_gives_no_warning_about_its_grid(cupy):
    X, y = random_table(0)
    close(
        LDA().fit(cupy.asarray(X), y).predict_proba(cupy.asarray(X[:1])).get(), posterior(X, y)[:1]
    )


@pytest.mark.emulator
def test_torch_tensors_take_the_kernels_in_place(monkeypatch):
    """The emulator's device memory is the host's, so a CPU tensor can pass for a CUDA one."""
    import gpu_on_cpu

    torch = pytest.importorskip("torch")

    def interface(x):
        return x.numpy().__array_interface__ | {"version": 2}

    monkeypatch.setattr(torch.Tensor, "__cuda_array_interface__", property(interface))
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda _: 0)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=77))
    X, y = random_table(0, 500)
    rows, labels = torch.tensor(X, requires_grad=True), torch.tensor(y)
    with torch.no_grad(), gpu_on_cpu.counting() as counts:
        model = QDA().fit(rows, labels, torch.ones(500, requires_grad=True))
        close(model.predict_proba(rows), posterior(X, y, quadratic=True))
        for cv in "loo", 5:
            found = discrim.cross_validate(QDA(), rows, labels, cv)
            close(found.posterior, discrim.cross_validate(QDA(), X, y, cv).posterior)
    assert (len(counts.launches_by_kernel), counts.streams) == (4, {77})
    with gpu_on_cpu.counting() as counts:
        assert QDA().fit(rows, labels).predict_proba(rows).requires_grad
    assert not counts.launches


@pytest.mark.card
def test_work_stays_on_the_callers_stream(cupy):
    X, y = random_table(0, 2_000_000, 20)
    rule = discrim.linear_rule(discrim.scatter(X, y))
    rule.posterior(cupy.asarray(X[:9]))  # compiling would give the other work time to finish
    with cupy.cuda.Stream(non_blocking=True):
        rows = cupy.asarray(X)
        for _ in range(200):  # a kernel on any other stream would read the rows too soon
            rows = -rows
        found = rule.posterior(rows).get()
    close(found, rule.posterior(X))


@pytest.mark.card
@pytest.mark.parametrize("engine", ["portable", "kernels"])
def test_more_than_two_billion_cells(cupy, engine):
    X, y = random_table(0, 1000, 50)
    rows, weights = cupy.zeros((45_000_000, 50), "f4"), cupy.zeros(45_000_000)
    rows[-1000:], weights[-1000:] = cupy.asarray(X), 1
    with discrim.options(engine=engine):
        model = LDA().fit(rows, np.r_[np.zeros(45_000_000 - 1000, int), y], weights)
        close(model.predict_proba(rows)[-1000:].get(), posterior(X, y), 1e-4)
