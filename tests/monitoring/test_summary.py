"""What a model keeps of its training data: a small summary of all of them, with no rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import discrim
from discrim import LDA, QDA, BoxCox, Coder, DiscrimError, Prepare, drift
from discrim.export.archive import read_archive, write_archive
from discrim.normal.as_if_new import as_if_new


def table(n, p=3, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    return rng.lognormal(size=(n, p)) + 3 * y[:, None], y


def summary(model):
    return model.fitted_.training.summary


@pytest.mark.parametrize(
    "steps", [[LDA()], [QDA()], [BoxCox(), LDA()], [Coder(), LDA()], [Prepare(), LDA()]]
)
def test_no_value_of_a_row_is_stored(steps, tmp_path):
    sizes = []
    for n in 200, 20_000:
        X, y = table(n)
        model = make_pipeline(*steps).fit(X, y)
        discrim.save(model, tmp_path / "model")
        stored = pickle.dumps(model), (tmp_path / "model").read_bytes()
        sizes.append(np.array(list(map(len, stored))))
        for content in stored:
            cells = [np.frombuffer(content[i : i + (len(content) - i) // 8 * 8]) for i in range(8)]
            assert not np.isin(X, np.concatenate(cells)).any()
        assert not np.isin(X, summary(model[0]).columns.edges).any()
    assert (sizes[1] < sizes[0] + 1000).all()


def test_later_changes_to_the_table_do_not_reach_the_summary():
    X, y = table(300)
    model, weights = LDA(), np.ones(300)
    model.fit(rows := X.copy(), labels := y.copy(), weights)
    rows[:], labels[:], weights[:100] = 0, 0, 0
    assert repr(drift(model, X)) == repr(drift(LDA().fit(X, y), X))


def in_parts(X, y, sizes):
    model, ends = LDA(), np.cumsum(sizes)[:-1]
    for rows, labels in zip(np.split(X, ends), np.split(y, ends), strict=True):
        model.partial_fit(rows, labels)
    return model


def from_dask(X, y, _):
    import dask.array as da

    return LDA().fit(da.from_array(X, (5000, 3)), y)


def from_file(X, y, folder):
    pd.DataFrame(X, columns=list("abc")).assign(y=y).to_parquet(folder / "t.parquet")
    return LDA().fit(folder / "t.parquet", "y")


FITS = {
    "array": lambda X, y, _: LDA().fit(X, y),
    "by column": lambda X, y, _: LDA().fit(np.asfortranarray(X), y),
    "chunks": lambda X, y, _: LDA().fit([(X[:50], y[:50]), (X[50:], y[50:])]),
    "partial": lambda X, y, _: in_parts(X, y, [1, 1, 30_000, *[64] * 300, 0]),
    "equal parts": lambda X, y, _: in_parts(X, y, [1024] * 64),
    "dask": from_dask,
    "file": from_file,
}


@pytest.mark.parametrize("name", FITS)
def test_the_sample_covers_a_sorted_table_with_alternating_classes(name, tmp_path):
    X, y = table(2**16)
    X[:, 0] += np.linspace(0, 20, len(X))
    model = FITS[name](X, y, tmp_path)
    moved = drift(model, X)
    assert max(*moved.table["psi"], moved.score_psi) < 0.03
    assert 1000 <= summary(model).columns.sizes[0] < 8193
    assert repr(drift(FITS[name](X, y, tmp_path), X)) == repr(moved)


@pytest.mark.parametrize("n", [300, 20_000])
def test_on_every_library(library, n):
    X, y = table(n)
    model = LDA().fit(library.array(X), library.array(y))
    moved = drift(model, library.array(X * [1, 100, 1]))
    assert moved.shifted == [1]
    assert moved.table["psi"][0] < 0.03


def test_whole_weights_are_repeated_rows():
    X, y = table(200)
    weights = np.random.default_rng(0).integers(5, size=200)
    weighted, repeated = (
        LDA().fit(X, y, weights),
        LDA().fit(X.repeat(weights, 0), y.repeat(weights)),
    )
    new = table(500, seed=1)[0]
    assert repr(drift(weighted, new)) == repr(drift(repeated, new))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_sampling_weights_give_the_population(scale):
    X, y = table(20_000)
    chances = np.where(y, 1, 0.1)
    drawn = np.random.default_rng(0).random(len(y)) < chances
    weights = scale * 1.0000001 / chances[drawn]
    assert not drift(LDA().fit(X[drawn], y[drawn], weights), X).flagged
    assert drift(LDA().fit(X[drawn], y[drawn]), X).shifted == [0, 1, 2]


@pytest.mark.parametrize("first", [1, 400])
def test_partial_fit_goes_on_after_pickling(first):
    X, y = table(1000)
    X[400:, 0] += 2
    model = pickle.loads(pickle.dumps(LDA().partial_fit(X[:first], y[:first])))
    model.partial_fit(X[first:700], y[first:700]).partial_fit(X[700:], y[700:])
    assert drift(model, X).table["psi"].max() < 1e-3
    assert drift(model, X[:400]).shifted == [0]


@pytest.mark.parametrize("model", [LDA(), QDA()])
def test_training_rows_are_scored_as_by_refits(model):
    X, y = table(40)
    model.set_params(priors="equal")
    found = as_if_new(model.fit(X, y).rule_, X, y, np.ones(40))
    log_odds = np.diff(model.predict_log_proba(X) + found.change)
    for i in range(40):
        model.fit(np.delete(X, i, 0), np.delete(y, i))
        assert log_odds[i, 0] == pytest.approx(model.decision_function(X[[i]])[0], rel=1e-9)


@pytest.mark.parametrize(
    "damage",
    [
        lambda x: x["columns"].update(edges=x["columns"]["edges"][:1]),
        lambda x: x["columns"].update(edges=x["columns"]["edges"][:, ::-1]),
        lambda x: x["columns"].update(counts=-1.0 * x["columns"]["counts"]),
        lambda x: x.update(atypical=2),
        lambda x: x.update(score=None),
        lambda x: x.update(scored=0),
        lambda x: x.update(weight="heavy"),
    ],
)
def test_a_damaged_summary_is_refused(damage, tmp_path):
    discrim.save(LDA().fit(*table(100)), path := tmp_path / "model")
    _, steps, _ = read_archive(path)
    damage(steps[0].summary)
    write_archive(path, steps)
    with pytest.raises(DiscrimError, match="damaged"):
        discrim.load(path)
