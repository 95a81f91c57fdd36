import datetime
import decimal
import io
import json
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import discrim
from discrim import LDA, QDA, BoxCox, Coder, DiscrimError, KernelDA, NeighborsDA, Ranks, Stepwise
from textbook import close, posterior, random_table

X, Y = random_table(0)
LABELS = np.array(["aîné", "b'", "цена"])[Y]
FRAME = pd.DataFrame(X, columns=["año", 'b"', "c", "面积"])
MIXED = FRAME.assign(size=np.array(list("SML"))[(Y + (X[:, 0] > 1)) % 3])
WIDE = pd.DataFrame(random_table(0, 14, 200)[0]).add_prefix("x")
MODELS = {
    "lda": LDA({"aîné": 0.2, "b'": 0.3, "цена": 0.5}, {("b'", "цена"): 4}, "auto", 1),
    "qda": QDA(np.array([0.2, 0.3, 0.5]), pooling=0.3, missing="drop"),
    "robust": LDA(robust=True),
    "neighbors": make_pipeline(Ranks(), NeighborsDA(7, "equal")),
    "kernel": KernelDA("biweight", pooled=False),
    "wide": QDA(shrinkage=0.9),
    "pipeline": make_pipeline(Coder(), BoxCox("spread", 9), Stepwise(forced=[1]), LDA()),
}
FORMAT_1, FORMAT_2 = (Path(__file__).parents[1] / "models" / f"format-{i}" for i in (1, 2))
SINCE_FORMAT_2 = {
    "wide-lda": LDA(shrinkage="auto"),
    "indicators": make_pipeline(
        Coder(nominal="indicators"), Stepwise(blocks={"size": [4, 5]}), LDA()
    ),
}
FIXTURES = [(FORMAT_1, name) for name in MODELS] + [
    (FORMAT_2, name) for name in MODELS | SINCE_FORMAT_2
]
every_fixture = pytest.mark.parametrize(
    ("folder", "name"), FIXTURES, ids=lambda x: getattr(x, "name", x)
)


def rows_for(name):
    return {"pipeline": MIXED, "indicators": MIXED, "wide": WIDE, "wide-lda": WIDE}.get(name, FRAME)


def fitted(name):
    return clone((MODELS | SINCE_FORMAT_2)[name]).fit(rows_for(name), LABELS[: len(rows_for(name))])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.discrim"


def reloaded(model, path, **options):
    discrim.save(model, path)
    return discrim.load(path, **options)


@pytest.mark.parametrize("name", MODELS)
def test_round_trip(name, path):
    model, rows = fitted(name), rows_for(name)
    loaded = reloaded(model, path)
    assert repr(loaded) == repr(model)
    close(loaded.predict_proba(rows), model.predict_proba(rows), 1e-14)
    assert (loaded.predict(rows) == model.predict(rows)).all()
    assert list(loaded.feature_names_in_) == list(rows)
    if name == "pipeline":
        np.testing.assert_equal(loaded[2].steps_, model[2].steps_)
        np.testing.assert_equal(loaded[2].variables_, model[2].variables_)


@every_fixture
def test_every_format_opens_for_good(folder, name):
    """The files, and the answers of their models before saving, date from the format's start."""
    model, rows = discrim.load(folder / f"{name}.discrim"), rows_for(name)
    posteriors, labels = json.loads((folder / "answers.json").read_text())[name]
    close(model.predict_proba(rows[:12]), posteriors)
    assert model.predict(rows[:12]).tolist() == labels


@pytest.mark.parametrize(
    "classes",
    [
        [False, True, True],
        np.array([1, 2, 3], np.uint8),
        [2**70, 2**70 + 1, 5],
        [b"a", b"b", b"c"],
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        np.arange(3).astype("datetime64[ns]"),
        [decimal.Decimal(i) for i in range(3)],
    ],
    ids=lambda classes: type(classes[0]).__name__,
)
def test_labels_keep_their_type(classes, path):
    model = LDA().fit(pd.DataFrame(X), [classes[code] for code in Y])
    loaded = reloaded(model, path)
    assert repr(loaded.classes_) == repr(model.classes_)
    with pytest.raises(DiscrimError, match="same order"):
        loaded.predict(pd.DataFrame(X).iloc[:, ::-1])


@pytest.mark.parametrize("rows", [2, 50])
def test_loaded_model_goes_on_learning(rows, path):
    loaded = reloaded(QDA().partial_fit(X[:rows], Y[:rows]), path)
    close(loaded.partial_fit(X[rows:], Y[rows:]).predict_proba(X), posterior(X, Y, quadratic=True))


def test_any_library_saves_and_loads(library, path):
    rows = library.array(X)
    loaded = reloaded(LDA().fit(rows, library.array(Y)), path, like=rows)
    close(library.host(loaded.means_), LDA().fit(X, Y).means_)
    close(library.host(loaded.predict_proba(rows)), posterior(X, Y))
    close(discrim.load(path).predict_proba(X), posterior(X, Y))


def test_grid_search_saves_its_best(path):
    grid = discrim.GridSearch(LDA(), {"shrinkage": [0.1, 0.9]}, 3).fit(X, Y)
    assert reloaded(grid, path).shrinkage == grid.best_params_["shrinkage"]


def test_what_cannot_be_saved(path):
    with pytest.raises(NotFittedError):
        discrim.save(LDA(), path)
    with pytest.raises(TypeError, match="StandardScaler"):
        discrim.save(make_pipeline(StandardScaler(), LDA()).fit(X, Y), path)
    assert not path.exists()


def rewritten(path, name, change, folder=FORMAT_2, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(folder / f"{name}.discrim") as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w", compression) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return path


def test_newer_format(path):
    def newer(members):
        members["model.json"] = json.dumps(json.loads(members["model.json"]) | {"version": 3})

    with pytest.raises(DiscrimError, match=r"format 3.*Upgrade"):
        discrim.load(rewritten(path, "lda", newer))


def test_pickles_are_never_opened(path, monkeypatch):
    content = io.BytesIO()
    np.save(content, np.array(list("abc"), object))
    rewritten(path, "lda", lambda members: members.update({"1.npy": content.getvalue()}))
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(DiscrimError, match="damaged"):
        discrim.load(path)


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2], ids=["1", "2"])
def test_damage_is_refused_or_harmless(folder, path):
    whole, rng = (folder / "qda.discrim").read_bytes(), np.random.default_rng(0)
    expected, refused = fitted("qda").predict_proba(FRAME), 0
    for place in rng.integers(len(whole), size=150):
        flipped = whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        for content in whole[:place], flipped:
            path.write_bytes(content)
            try:
                close(discrim.load(path).predict_proba(FRAME), expected)
            except DiscrimError as error:
                refused += "damaged" in str(error)
    assert refused > 240


@every_fixture
def test_arrays_of_other_shapes_are_refused(folder, name, path):
    content = io.BytesIO()
    np.save(content, np.zeros((2, 7)))
    with zipfile.ZipFile(folder / f"{name}.discrim") as archive:
        last = archive.namelist()[-2]
    with pytest.raises(DiscrimError, match="damaged"):
        discrim.load(rewritten(path, name, lambda m: m.update({last: content.getvalue()}), folder))


@pytest.mark.parametrize("padding", [b"{},", b"[],", b"0,", b" "])
def test_padded_description_is_refused_before_it_is_parsed(padding, path):
    def pad(members):
        members["model.json"] = (
            b'{"pad": [' + padding * 3_000_000 + b"0]," + members["model.json"][1:]
        )
        members["random"] = np.random.default_rng(0).bytes(100_000)

    rewritten(path, "lda", pad, compression=zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    with pytest.raises(DiscrimError, match="damaged"):
        discrim.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6


def test_file_that_was_zipped_again_opens(path):
    rewritten(path, "wide-lda", lambda members: None, compression=zipfile.ZIP_DEFLATED)
    close(discrim.load(path).predict_proba(WIDE), fitted("wide-lda").predict_proba(WIDE))


@pytest.mark.parametrize("name", ["float32", "robust-after-wide", "nearest-after-costs"])
def test_format_1_files_that_could_not_be_solved_again_open(name):
    """Each holds the rows to score, and the answers of its model before saving."""
    rows, posteriors, labels = json.loads((FORMAT_1 / f"{name}.json").read_text())
    model = discrim.load(FORMAT_1 / f"{name}.discrim")
    close(model.predict_proba(rows), posteriors, 1e-5)
    assert model.predict(rows).tolist() == labels
