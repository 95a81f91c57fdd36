"""`drift` names what has moved, and nothing else."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from population import customers
from sklearn.pipeline import make_pipeline

import discrim
from discrim import (
    LDA,
    QDA,
    BoxCox,
    Coder,
    DiscrimError,
    KernelDA,
    NeighborsDA,
    Prepare,
    Ranks,
    Stepwise,
    drift,
)

TRAINING, Y = customers(0, 3000)
NEW, NEW_Y = customers(1, 1500)
NUMBERS = ["age", "income", "debt", "children", "owner"]


@functools.cache
def prepared():
    return make_pipeline(Prepare(), LDA()).fit(TRAINING, Y)


CHANGES = {
    "rescaled": ("income", lambda x: x * 100, "higher"),
    "divided": ("income", lambda x: x / 100, "lower"),
    "mostly zero": ("debt", lambda x: x * 100, "higher"),
    "mostly zero, divided": ("debt", lambda x: x / 100, "lower"),
    "shifted": ("age", lambda x: x + 6, "higher"),
    "wider": ("age", lambda x: 2 * x - 40, "other spread"),
    "count": ("children", lambda x: x + 1, "higher"),
    "binary, rescaled": ("owner", lambda x: x * 100, "higher"),
    "binary, as 1 and 2": ("owner", lambda x: x + 1, "higher"),
    "binary, reversed": ("owner", lambda x: 1 - x, "higher"),
    "empty": ("age", lambda x: x * np.nan, "empty"),
    "gaps": ("age", lambda x: x.where(x.index % 4 > 0), "more gaps"),
    "filled": ("income", lambda x: x.ffill().bfill(), "fewer gaps"),
    "empty text": ("region", lambda x: None, "empty"),
    "recoded": ("region", lambda x: x.str.upper(), "new categories"),
    "as numbers": ("region", lambda x: x.factorize()[0], "new categories"),
    "one renamed": ("region", lambda x: x.replace("west", "W"), "new categories"),
    "merged": ("region", lambda x: x.replace("west", "east"), "other shares"),
    "many, recoded": ("shop", lambda x: "#" + x, "new categories"),
}


@pytest.mark.parametrize(("column", "change", "words"), CHANGES.values(), ids=CHANGES)
def test_the_changed_column_is_named(column, change, words):
    moved = drift(prepared(), NEW.assign(**{column: change(NEW[column])}))
    assert moved.shifted == [column]
    assert moved.flagged
    assert f"1 column has moved: {column} ({words})." in moved.verdict


def test_figures_against_direct_counts():
    new = NEW.assign(region=NEW.region.where(NEW.index >= 150, "abroad"))
    moved = drift(prepared(), new)
    table = moved.table.to_frame()
    assert list(table.index) == list(TRAINING)
    assert moved.rows == 1500
    np.testing.assert_allclose(table["gaps"], new.isna().mean())
    np.testing.assert_allclose(table["gaps in training"], TRAINING.isna().mean())
    assert table.loc["region", "new levels"] == pytest.approx(0.1)
    counts = TRAINING.shop.value_counts()  # the rare shops are too many to be kept
    unknown = ~new.shop.isin(counts.index[counts >= 20])
    assert table.loc["shop", "new levels"] == pytest.approx(unknown.mean())
    unknown_if_left_out = TRAINING.shop.map(counts) - 1 < 20
    assert table.loc["shop", "new in training"] == pytest.approx(unknown_if_left_out.mean())
    a, b = (x.owner.value_counts(normalize=True) for x in (TRAINING, new))
    assert table.loc["owner", "psi"] == pytest.approx(((a - b) * np.log(a / b)).sum())
    typicality = prepared()[-1].typicality(prepared()[0].transform(new))
    assert moved.atypical.now == pytest.approx((typicality.max(axis=1) < 0.01).mean())


def test_index_of_a_shifted_normal_column():
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(1000, 1)), rng.normal(0.5, size=(5000, 1))
    model = LDA().fit(X, np.arange(1000) % 2)
    deciles = np.quantile(X, np.linspace(0.1, 0.9, 9))
    shares = np.bincount(deciles.searchsorted(new[:, 0])) / 5000
    moved = drift(model, new)
    assert moved.table["psi"][0] == pytest.approx((shares - 0.1) @ np.log(shares / 0.1), abs=0.005)
    assert moved.shifted == [0]


MODELS = {
    "lda": lambda: LDA(missing="drop"),
    "qda": lambda: QDA(missing="drop", shrinkage="auto", pooling=0.3),
    "robust": lambda: make_pipeline(Ranks(missing="drop"), LDA(missing="drop", robust=True)),
    "neighbours": lambda: NeighborsDA(missing="drop"),
    "kernel": lambda: KernelDA(missing="drop"),
    "box-cox": lambda: make_pipeline(
        BoxCox(columns=["income"], missing="drop"), LDA(missing="drop")
    ),
    "stepwise": lambda: make_pipeline(Stepwise(missing="drop"), LDA(missing="drop")),
    "coder": lambda: make_pipeline(Coder(["children"], missing="drop"), LDA(missing="drop")),
    "prepare": lambda: make_pipeline(Prepare(), Ranks(), Stepwise(), QDA()),
    "grid": lambda: discrim.GridSearch(LDA(missing="drop"), {"shrinkage": [0, 0.5]}),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model(name, tmp_path):
    columns = ["age", "income", "children"]
    model = MODELS[name]().fit(TRAINING[columns], Y)
    same, rescaled = NEW[columns], NEW[columns].assign(income=NEW.income * 100)
    assert not drift(model, same).flagged
    moved = drift(model, rescaled)
    assert (moved.shifted, moved.score_shifted) == (["income"], True)
    discrim.save(model, tmp_path / "model")
    for copy in pickle.loads(pickle.dumps(model)), discrim.load(tmp_path / "model"):
        found = drift(copy, rescaled)
        assert (found.table.to_dict(), found.verdict) == (moved.table.to_dict(), moved.verdict)


@pytest.mark.parametrize("options", [{}, {"categorical": ["region"]}, {"missing": "fill"}])
def test_a_study_describes_its_incomplete_rows_too(options):
    data = TRAINING.assign(y=Y)
    variables = NUMBERS + options.get("categorical", [])
    model = discrim.analyze(data, "y", variables, **options).model
    moved = drift(model, NEW)
    assert not moved.flagged
    np.testing.assert_allclose(moved.table["gaps in training"], data[variables].isna().mean())


def test_only_selected_columns_matter():
    model = make_pipeline(Prepare(), Stepwise(max_features=1), LDA()).fit(TRAINING, Y)
    assert list(drift(model, NEW[["income"]]).table["column"]) == ["income"]
    assert not drift(model, NEW.assign(age=0)).flagged


@pytest.mark.filterwarnings("ignore:.*constant:discrim.DiscrimWarning")
@pytest.mark.parametrize("steps", [(LDA(),), (Prepare(), LDA())])
@pytest.mark.parametrize("value", [0, 0.1, -3e12])
def test_a_constant_column_is_compared_if_it_is_there(steps, value):
    model = make_pipeline(*steps).fit(TRAINING[["age"]].assign(rate=value), Y)
    assert not drift(model, NEW.assign(rate=np.float32(value))).flagged
    for other in 1.01 * value + 1e-9, 0.99 * value - 1e-9, np.nan:
        moved = drift(model, NEW.assign(rate=other))
        assert (moved.shifted, moved.score_shifted) == (["rate"], False)
    assert list(drift(model, NEW).table["column"]) == ["age"]


def test_a_broken_correlation_shows_only_in_whole_rows():
    rng = np.random.default_rng(0)
    X, new = rng.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], (2, 2000))
    model = LDA().fit(X, X[:, 0] - X[:, 1] > rng.normal(size=2000))
    moved = drift(model, rng.permuted(new, axis=0))
    assert (moved.shifted, moved.score_shifted, moved.more_atypical) == ([], True, True)
    assert "More rows are atypical" in moved.verdict


def test_many_classes_are_compared_by_the_likeliest():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=2000)
    X = rng.normal(size=(2000, 4)) + 2 * np.eye(4)[y]
    model = LDA().fit(X[:1000], y[:1000])
    assert not drift(model, X[1000:]).flagged
    assert "score has moved (other shares" in drift(model, X[1000:][y[1000:] > 0]).verdict


def test_wide_table():
    rng = np.random.default_rng(0)
    X, new = rng.lognormal(size=(2, 60, 1500))
    model = LDA(shrinkage="auto").fit(X, np.arange(60) % 2)
    new[:, 700] *= 100
    moved = drift(pickle.loads(pickle.dumps(model)), new)
    assert moved.shifted == [700]
    assert "The score could not be compared." in moved.verdict
    assert repr(moved).splitlines()[3].startswith("700 ")
    assert len(repr(moved).splitlines()) < 50


def test_every_kind_of_input(tmp_path):
    import dask.dataframe as dd
    import polars as pl

    new = NEW.assign(income=NEW.income * 100)
    new.to_csv(tmp_path / "t.csv", index=False)
    new.to_parquet(tmp_path / "t.parquet")
    expected = drift(prepared(), new)
    for X in [
        tmp_path / "t.csv",
        tmp_path / "t.parquet",
        pl.scan_parquet(tmp_path / "t.parquet"),
        pl.read_parquet(tmp_path / "t.parquet"),
        dd.from_pandas(new, npartitions=3),
        lambda: (new[start : start + 400] for start in range(0, 1500, 400)),
        new[new.columns[::-1]].assign(more=1).sort_values("age"),
    ]:
        assert repr(drift(prepared(), X)) == repr(expected)


@pytest.mark.parametrize(("scale", "origin"), [(1e-120, 0), (1e120, 0), (1, 1e9)])
def test_units_and_origin_do_not_matter(scale, origin):
    def indices(change):
        model = LDA(missing="drop").fit(change(TRAINING[NUMBERS]), Y)
        return drift(model, change(NEW[NUMBERS])).table["psi"]

    np.testing.assert_allclose(indices(lambda X: X * scale + origin), indices(lambda X: X))


def test_bad_input():
    with pytest.raises(DiscrimError, match="income"):
        drift(prepared(), NEW.drop(columns="income"))
    with pytest.raises(DiscrimError, match="no rows"):
        drift(prepared(), NEW[:0])
    with pytest.raises(DiscrimError, match="infinity in row 7, column 'age'"):
        drift(prepared(), NEW.assign(age=NEW.age.where(NEW.index != 7, np.inf)))
    with pytest.raises(DiscrimError, match="'age' should hold numbers"):
        drift(prepared(), NEW.assign(age="old"))
    with pytest.raises(DiscrimError, match="must end in a classifier"):
        drift(prepared()[0], NEW)
    with pytest.raises(DiscrimError, match="no summary"):
        drift(LDA.from_parameters([[0], [1]], [[1]]), np.zeros((5, 1)))
    assert not drift(prepared(), NEW[:1]).flagged


def test_plot_keeps_names_as_text():
    from matplotlib.figure import Figure

    X = pd.DataFrame({"$a$\x1b": TRAINING.age, "b": TRAINING.children})
    moved = drift(LDA().fit(X, Y), X * [2, 1])
    ax = moved.plot(Figure().add_subplot())
    assert [x.get_text() for x in ax.get_yticklabels()] == ["the score", r"\$a\$ ", "b"]
    assert [bar.get_width() for bar in ax.patches] == [moved.score_psi, *moved.table["psi"]]
    assert "\x1b" not in repr(moved)
