"""Host tables through a GPU, in chunks."""

import importlib
import sys

import numpy as np
import pandas as pd
import pytest

import discrim
from discrim import LDA, QDA, DiscrimError
from discrim.rows.table import Table
from discrim.runtime.gpu_streaming import stream
from textbook import close, posterior, random_table

X, Y = random_table(0, 500, 6)
TEXT = np.array(["a", "b", "c"])[Y]


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr("discrim.runtime.gpu_streaming._CHUNK_CELLS", 420)  # 70 rows
    with discrim.options(gpu=0):
        yield importlib.import_module("cupy")


@pytest.mark.gpu
@pytest.mark.parametrize("Model", [LDA, QDA])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_fit_and_score(gpu, Model, form):
    weights = np.arange(500) % 3
    rows = np.repeat(np.arange(500), weights)
    expected = posterior(X[rows], Y[rows], X, Model is QDA)
    model = Model().fit(form(X), TEXT, weights)
    close(model.predict_proba(form(X)), expected)
    assert (model.predict(form(X)) == model.classes_[expected.argmax(axis=1)]).all()


@pytest.mark.gpu
def test_bad_row_is_named(gpu):
    holed = X.copy()
    holed[432, 2] = np.nan
    for use in lambda: LDA().fit(holed, Y), lambda: LDA().fit(X, Y).predict(holed):
        with pytest.raises(DiscrimError, match="row 432, column 2"):
            use()


def doubled(rows):
    return [2 * rows]


def streams_of_a_call(cupy):
    """A generator that streams X, and the streams on which it has worked so far."""
    used = []

    def work(rows):
        used.append(cupy.cuda.get_current_stream())
        return doubled(rows)

    return stream(Table(X), [], 6, work), used


@pytest.mark.gpu
def test_three_chunks_are_in_flight_each_on_its_own_stream(gpu):
    chunks, used = streams_of_a_call(gpu)
    started = []
    for rows, (result,) in chunks:
        started.append(len(used))
        assert (result == 2 * X[rows]).all()
    assert started == [3, 4, 5, 6, 7, 8, 8, 8]
    assert len({queue.ptr for queue in used}) == 3
    assert used[3:] == used[:-3]


@pytest.mark.gpu
def test_results_arrive_in_pinned_memory(gpu):
    runtime = gpu.cuda.runtime
    for _, (result,) in stream(Table(X), [], 6, doubled):
        assert runtime.pointerGetAttributes(result.ctypes.data).type == runtime.memoryTypeHost


@pytest.mark.emulator
def test_the_host_waits_once_for_each_chunk(gpu):
    """A copy that blocks, in either direction, would be one more wait."""
    with importlib.import_module("gpu_on_cpu").counting() as counts:
        list(stream(Table(X), [], 6, doubled))
    assert counts.waits == 1 + 8 + 3  # and at the start, and for each stream at the end
    assert counts.to_device == counts.to_host == X.nbytes


@pytest.mark.gpu
def test_later_calls_take_no_more_memory(gpu):
    model, pool = LDA().fit(X, Y), gpu.get_default_memory_pool()
    model.predict_proba(X)
    before = pool.total_bytes()
    for _ in range(3):
        model.predict_proba(X)
    assert pool.total_bytes() <= before


@pytest.mark.gpu
def test_calls_share_streams_only_one_after_another(gpu):
    (first, of_first), (second, of_second), (third, of_third) = (
        streams_of_a_call(gpu) for _ in range(3)
    )
    next(first), next(second)
    assert not {queue.ptr for queue in of_first} & {queue.ptr for queue in of_second}
    first.close()  # as after an error
    list(third), list(second)
    assert of_third[:3] == of_first


@pytest.mark.emulator
def test_each_device_has_its_own_streams(gpu):
    model = LDA().fit(X, Y)
    with discrim.options(gpu=1), importlib.import_module("gpu_on_cpu").counting() as counts:
        close(model.predict_proba(X), posterior(X, Y))
    assert counts.devices == {1}


def test_missing_cupy_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with discrim.options(gpu=0), pytest.raises(ImportError, match='"cuda" extra'):
        LDA().fit(X, Y)
