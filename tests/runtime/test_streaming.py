"""Host tables through a GPU: on a real one if there is one, else on a stand-in for CuPy."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import discrim
from discrim import LDA, QDA, DiscrimError
from textbook import close, posterior, random_table

X, Y = random_table(0, 5000, 6)
TEXT = np.array(["a", "b", "c"])[Y]


class FakeCuPy:
    """Computes at once, in NumPy, but a copy to the host lands only when its stream is awaited."""

    def __init__(self):
        self.log, self.pinned, self.active = [], [], []
        fake = self

        class Stream:
            def __init__(self, non_blocking=False):
                self.copies = []

            def __enter__(self):
                fake.active.append(self)

            def __exit__(self, *error):
                fake.active.pop()

            def synchronize(self):
                fake.log += ["wait"] * bool(self.copies)
                while self.copies:
                    np.copyto(*self.copies.pop())

        class Array(np.ndarray):
            def set(self, source, stream):
                assert stream is fake.active[-1] is not fake.active[0]
                assert any(source is buffer for buffer in fake.pinned)
                fake.log += ["upload"] * (source.ndim == 2)
                self[...] = source

            def get(self, out, blocking):
                assert not blocking
                assert any(out is buffer for buffer in fake.pinned)
                fake.active[-1].copies.append((out, self))

        self.active.append(Stream())
        self.ndarray = type("NotOurs", (), {})
        self.empty = lambda shape, dtype=float: np.empty(shape, dtype).view(Array)
        self.ascontiguousarray = lambda x: np.ascontiguousarray(x).view(Array)
        self.cuda = SimpleNamespace(
            Stream=Stream, Device=contextlib.nullcontext, get_current_stream=lambda: self.active[-1]
        )

    def empty_pinned(self, shape, dtype):
        self.pinned.append(np.full(shape, 77, dtype))
        return self.pinned[-1]


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    monkeypatch.setattr("discrim.runtime.gpu_streaming._CHUNK_CELLS", 4200)  # 700 rows
    fake = FakeCuPy() if request.param == "stand-in" else None
    if fake:
        monkeypatch.setitem(sys.modules, "cupy", fake)
        monkeypatch.setitem(sys.modules, "cupyx", fake)
    with discrim.options(gpu=0):
        yield fake


@pytest.mark.parametrize("Model", [LDA, QDA])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame])
def test_fit_and_score(gpu, Model, form):
    weights = np.arange(5000) % 3
    rows = np.repeat(np.arange(5000), weights)
    expected = posterior(X[rows], Y[rows], X, Model is QDA)
    model = Model().fit(form(X), TEXT, weights)
    close(model.predict_proba(form(X)), expected)
    assert (model.predict(form(X)) == model.classes_[expected.argmax(axis=1)]).all()


def test_bad_row_is_named(gpu):
    holed = X.copy()
    holed[4321, 2] = np.nan
    for use in lambda: LDA().fit(holed, Y), lambda: LDA().fit(X, Y).predict(holed):
        with pytest.raises(DiscrimError, match="row 4321, column 2"):
            use()


@pytest.mark.parametrize("gpu", ["stand-in"], indirect=True)
def test_three_chunks_are_in_flight(gpu):
    LDA().fit(X, Y)
    assert gpu.log == ["upload"] * 3 + ["wait", "upload"] * 5 + ["wait"] * 3


def test_missing_cupy_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with discrim.options(gpu=0), pytest.raises(ImportError, match='"cuda" extra'):
        LDA().fit(X, Y)
