"""Searches and sums by a matrix product, against those by differences."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import discrim
from devices import counts_of, every_device
from discrim import KernelDA, NeighborsDA
from discrim.nonparametric.neighbours import TIE
from discrim.nonparametric.portable import searcher, smoother
from libraries import CuPy
from textbook import close, random_table

RNG = np.random.default_rng(0)
PLAIN, GRID = RNG.normal(size=(601, 3)), RNG.integers(0, 3, (601, 3)).astype(float)
HALVES = (np.arange(601) % 2)[:, None]
POINTS = {
    "plain": PLAIN,
    "ties and copies": GRID,
    "far from the origin": PLAIN + 1e9,
    "far halves": PLAIN + 1e5 * HALVES,  # a product keeps 5 digits
    "very far halves": PLAIN + 1e9 * HALVES,  # and here none
    "grid in far halves": GRID + 1e4 / 3 * HALVES,  # many points are on a window's edge
    "one far point": np.vstack([PLAIN[1:], [1e12] * 3]),
}
every_table = pytest.mark.parametrize("points", POINTS.values(), ids=POINTS)


@every_table
@pytest.mark.parametrize("m", [1, 7, 40])
@every_device
def test_nearest(Device, points, m):
    queries = np.vstack([points[-6:], points[:6] + 0.25])
    on_device, expected = Device().array(queries), cdist(queries, points, "sqeuclidean")
    squares, found = searcher(on_device, points)(on_device, m)
    close(squares, np.sort(expected)[:, :m], 1e-14)
    close(np.take_along_axis(expected, found, axis=1), squares, 1e-14)
    assert np.diff(np.sort(found)).all()


@every_table
@pytest.mark.parametrize("power", [-1, 0, 1, 3])
@every_device
def test_kernel_sums(Device, points, power):
    queries = np.vstack([points[:6], points[:6] + 0.25, points[:1] + 500])
    on_device, weights = Device().array(queries), 1.0 + np.arange(601) % 3
    arguments = np.append(np.arange(6), np.full(7, -1)), 1.0, power, TIE
    with np.errstate(all="ignore"):
        found = smoother(on_device, points, weights)(on_device, *arguments)
        close(found, smoother(queries, points, weights)(queries, *arguments), 1e-10)


@pytest.mark.parametrize("power", [0, 1, 2])
@every_device
def test_only_point_is_near_the_edge(Device, power):
    """Its height has few digits in a product, and rounding may move it across the edge."""
    points = np.array([[-30.0], [-30], [30]])
    gaps = np.append(10.0 ** -np.arange(2, 9), np.outer([TIE, -TIE], 1 + np.arange(-5, 6) * 1e-5))
    queries, arguments = 30 + np.sqrt(1 - gaps)[:, None], (np.full(len(gaps), -1), 1.0, power, TIE)
    on_device = Device().array(queries)
    with np.errstate(all="ignore"):
        found = smoother(on_device, points, np.ones(3))(on_device, *arguments)
        close(found, smoother(queries, points, np.ones(3))(queries, *arguments), 1e-10)


@pytest.mark.parametrize("model", [NeighborsDA(), KernelDA(), KernelDA("biweight")])
@every_device
def test_leave_one_out(Device, model):
    rows, y = random_table(0)
    expected = discrim.leave_one_out(model, rows, y).posterior
    close(discrim.leave_one_out(model, Device().array(rows), y).posterior, expected)


@pytest.mark.emulator
@pytest.mark.parametrize(
    ("model", "most"),
    [(NeighborsDA(), 60), (KernelDA(), 65), (KernelDA("uniform"), 65), (KernelDA("biweight"), 140)],
)
def test_bytes_for_each_pair(model, most):
    """As the cost of 100 more queries. Differences of 50 columns would take 2,400 or more."""
    rows, y = random_table(0, 4000, 50)
    model.fit(rows, y)
    few, more = CuPy().array(rows[:4] + 0.1), CuPy().array(rows[:104] + 0.1)
    before, after = (counts_of(lambda X=X: model.predict_proba(X)).bytes for X in (few, more))
    assert (after - before) / (100 * 4000) < most


@pytest.mark.emulator
@pytest.mark.parametrize("model", [NeighborsDA(), KernelDA()])
def test_working_memory_holds_one_block_of_pairs(model, monkeypatch):
    monkeypatch.setattr("discrim.nonparametric.portable.DEVICE_BLOCK_CELLS", 2**16)
    rows, y = random_table(0, 900)
    model, queries = model.fit(rows, y), CuPy().array(rows)
    assert counts_of(lambda: model.predict_proba(queries)).peak < 8 * 900**2 / 5
