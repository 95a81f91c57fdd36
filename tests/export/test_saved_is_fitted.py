"""A saved model is the fitted model, and a fitted model is nobody else's to change."""

import io
import tracemalloc
import zipfile
from dataclasses import replace

import duckdb
import jax
import numpy as np
import onnxruntime
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import discrim
from discrim import LDA, QDA, BoxCox, DiscrimError, KernelDA, NeighborsDA, Ranks, Stepwise
from discrim.cli import main
from discrim.export.model_file import write_model
from discrim.runtime.arrays import to_host
from libraries import CPU_LIBRARIES
from textbook import close, posterior, random_table

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")

X, Y = random_table(0, 150)
COSTS = [[0, 1, 4], [2, 0, 1], [1, 3, 0]]
METHODS = "predict_log_proba", "decision_function", "mahalanobis", "typicality", "transform"
ATTRIBUTES = "support_", "shrinkage_", "priors_", "means_", "coef_", "eigenvalues_", "covariance_"
MODELS = [
    LDA(),
    LDA("equal", COSTS, "auto", 1),
    LDA(n_functions=1, divisor="n"),
    LDA(decision="nearest", shrinkage=0.2, shrinkage_target="identity"),
    QDA(),
    QDA(costs=COSTS, shrinkage="auto", pooling=0.4),
    NeighborsDA(),
    KernelDA(pooled=False),
    make_pipeline(Stepwise(), LDA()),
    make_pipeline(Ranks(), QDA(shrinkage=0.1)),
    make_pipeline(BoxCox(shift=20), LDA(shrinkage="auto")),
]
SPARE_COLUMNS = {
    "none": lambda rows, rng: rows[:, :0],
    "constant": lambda rows, rng: np.full((len(rows), 1), 0.1),
    "sum": lambda rows, rng: rows[:, :1] + rows[:, 1:2],
    "one-hot": lambda rows, rng: np.eye(3)[rng.integers(3, size=len(rows))],
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reloaded(model, like=None, **options):
    discrim.save(model, "model", **options)
    return discrim.load("model", like)


def assert_same(loaded, model, rows, tolerance, names=METHODS + ATTRIBUTES):
    for name in filter(lambda name: hasattr(model, name), names):
        found, expected = (getattr(each, name) for each in (loaded, model))
        found, expected = (found(rows), expected(rows)) if name in METHODS else (found, expected)
        close(to_host(found), to_host(expected), tolerance)
    assert (to_host(loaded.predict(rows)) == to_host(model.predict(rows))).all()


# Outside jit, JAX compiles every operation again for the shapes of each random example.
ON_JAX = [pytest.param(name, marks=pytest.mark.simulation) for name in ("jit", "jax in 32 bits")]


@pytest.mark.parametrize("name", ["numpy", "strict", "torch", *ON_JAX])
@settings(max_examples=12)
@given(
    model=st.sampled_from(MODELS),
    spare=st.sampled_from(list(SPARE_COLUMNS)),
    dtype=st.sampled_from([np.float32, np.float64]),
    in_chunks=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_loaded_model_gives_the_results_of_the_fitted_one(
    name, model, spare, dtype, in_chunks, seed
):
    narrow = name == "jax in 32 bits"
    library = CPU_LIBRARIES["jit" if narrow else name]()
    rows, y = random_table(seed, 120)
    rows = np.hstack([rows, SPARE_COLUMNS[spare](rows, np.random.default_rng(seed))]).astype(dtype)
    with jax.enable_x64(not narrow):
        model, table = clone(model), library.array(rows)
        if in_chunks and hasattr(model, "partial_fit"):
            model = reloaded(model.partial_fit(table[:3, :], y[:3]), table)
            model.partial_fit(table[3:, :], y[3:])
        else:
            model.fit(table, y)
        tolerance = 2e-4 if narrow or dtype == np.float32 else 1e-10
        for like in None, table:
            assert_same(reloaded(model, like), model, table, tolerance)


@pytest.mark.parametrize("seed", range(8))
def test_float32_sums_keep_their_precision_on_the_host(seed):
    """In float64, their rounding would pass for a real column, or for a perfect separator."""
    rows, y = random_table(seed, 200)
    block = np.eye(3)[np.random.default_rng(seed).integers(3, size=200)]
    whole, lean = np.hstack([rows, block]), np.hstack([rows, block[:, :2]])
    with jax.enable_x64(False):
        model = LDA().fit(jax.numpy.asarray(whole[:150]), y[:150])
        close(
            discrim.manova(model.scatter_).wilks,
            discrim.manova(discrim.scatter(lean[:150], y[:150])).wilks,
            1e-4,
        )
        loaded = reloaded(model)
    close(loaded.partial_fit(whole[150:], y[150:]).predict_proba(whole), posterior(lean, y), 1e-4)


@pytest.mark.parametrize("Model", [LDA, QDA, NeighborsDA, KernelDA])
def test_arrays_changed_after_fitting(Model):
    priors, costs, rows = np.array([0.2, 0.3, 0.5]), np.array(COSTS, float), X.copy()
    model = Model(priors=priors, costs=costs).fit(rows, Y)
    expected = Model(priors=priors.copy(), costs=costs.copy()).fit(X, Y)
    priors[:], costs[:], rows[:] = [7, 1, 1], costs.T * 9, 0
    for name in *ATTRIBUTES, "classes_", "intercept_", "scalings_", "log_determinants_":
        if isinstance(value := getattr(model, name, None), np.ndarray):
            value[...] = 0
    if Model is LDA:
        model.canonical_.coefficients[...] = model.scatter_.products[..., 0, 0] = 0
    for found in model, reloaded(model):
        assert_same(found, expected, X, 1e-12)
    close(reloaded(model).costs, COSTS)


WIDE, WIDE_Y = random_table(0, 24, 260)


@pytest.mark.parametrize(
    "change", [{"robust": True}, {"shrinkage": None}, {"priors": "equal"}, {"decision": "nearest"}]
)
@pytest.mark.parametrize("Model", [LDA, QDA])
@pytest.mark.parametrize(("rows", "y"), [(X, Y), (WIDE, WIDE_Y)], ids=["tall", "wide"])
def test_settings_changed_after_fitting(Model, rows, y, change):
    model = Model(costs=COSTS, shrinkage=0.5).fit(rows, y).set_params(**change)
    assert_same(reloaded(model, keep_rows=True), model, rows * 0.7, 1e-9)


@pytest.mark.parametrize("options", [{}, {"n_functions": 1}, {"decision": "nearest"}])
def test_wide_lda_is_saved_without_its_rows(options, tmp_path):
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(90, 5000)) + 3, np.arange(90) % 3
    model = LDA(shrinkage="auto", **options).fit(rows, y)
    loaded, new = reloaded(model), rng.normal(size=(20, 5000)) + 3
    names = "predict_log_proba", "decision_function", "transform", *ATTRIBUTES[:-1]
    for found in loaded, reloaded(loaded):
        assert_same(found, model, new, 1e-9, names)
    write_model(tmp_path / "rule", [replace(model.fitted_, training=None)])
    assert (size := (tmp_path / "rule").stat().st_size) < rows.nbytes / 7
    assert (tmp_path / "model").stat().st_size < size + 64 * 5000  # the summary of each column
    with zipfile.ZipFile("model") as archive:
        arrays = [np.load(io.BytesIO(archive.read(x))) for x in archive.namelist()[1:]]
    assert not any(np.isin(rows[:, :50], array).any() for array in arrays)
    assert not hasattr(loaded, "scatter_")
    assert "LDA" in loaded._repr_html_()
    for call in loaded.typicality, lambda rows: loaded.partial_fit(rows, y[:20]):
        with pytest.raises(DiscrimError, match="keep_rows=True"):
            call(new)


def run(command):
    assert main(command.split()) == 0


def scored(model, path):
    run(f"score {model} {path} --output out.csv")
    return pd.read_csv("out.csv").filter(like="p_").to_numpy()


FRAME = pd.DataFrame(X, columns=list("abcd")).assign(g=Y)


@pytest.mark.parametrize("options", ["", "--stepwise", "--transform ranks", "--rule kernel"])
def test_model_remembers_its_missing_codes(options):
    frame = FRAME.assign(a=np.where(np.arange(150) < 5, -99, X[:, 0]))
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    run(f"fit t.csv --group g --na=-99 --model m {options}")
    model = discrim.load("m")
    expected = model.predict_proba(frame.iloc[5:, :4])
    for path in "t.csv", "t.parquet":
        found = scored("m", path)
        assert np.isnan(found[:5]).all()
        close(found[5:], expected)
    assert np.isnan(model.predict_proba(frame)[:5]).all()
    model.set_params(**{name: "raise" for name in model.get_params() if name.endswith("missing")})
    for rows in frame.iloc[:, :4], "t.csv":
        with pytest.raises(DiscrimError, match=r"missing value.*column 'a'"):
            model.predict(rows)


def test_exports_know_the_missing_codes():
    customers = FRAME.assign(a=np.where(np.arange(150) < 5, -99, X[:, 0]))
    customers.to_csv("t.csv", index=False)
    model = reloaded(LDA(missing="drop").fit(discrim.File("t.csv", na="-99"), "g"))
    session = onnxruntime.InferenceSession(discrim.to_onnx(model).SerializeToString())
    by_onnx = session.run(None, {"X": customers.to_numpy()[:, :4]})[1]
    for found in by_onnx, duckdb.sql(discrim.to_sql(model)).df().filter(like="p_").to_numpy():
        assert np.isnan(found[:5]).all()
        close(found[5:], posterior(X[5:], Y[5:]))


def test_labels_and_their_codes_are_the_same_categories():
    labels = {1: "owner", 2: "tenant", 3: "lodger"}
    codes = FRAME.assign(home=(Y + (X[:, 0] > 1)) % 3 + 1)
    pyreadstat.write_sav(codes, "t.sav", variable_value_labels={"home": labels})
    codes.to_csv("codes.csv", index=False)
    codes.assign(home=codes["home"].map(labels)).to_csv("labels.csv", index=False)
    expected = posterior(np.hstack([X, np.eye(4)[codes["home"]][:, 2:]]), Y)
    run("fit t.sav --group g --categorical home --model m")
    for path in "t.sav", "codes.csv", "labels.csv":
        close(scored("m", path), expected)
    close(discrim.load("m").predict_proba(codes.drop(columns="g")), expected)
    run("fit codes.csv --group g --categorical home --model m")
    close(scored("m", "t.sav"), expected)
    close(discrim.load("m").predict_proba("t.sav"), expected)


def test_true_and_false_in_a_frame_and_in_a_file():
    frame = FRAME.assign(flag=X[:, 0] + Y > 1)
    discrim.save(discrim.analyze(frame, "g", categorical="flag").model, "m")
    frame.assign(flag=np.where(frame["flag"], "true", "false")).to_csv("t.csv", index=False)
    close(scored("m", "t.csv"), posterior(np.column_stack([X, frame["flag"]]), Y))


@pytest.mark.parametrize("options", ["", "--rule quadratic", "--transform ranks", "--rule kernel"])
def test_file_need_not_have_a_column_that_the_fit_dropped(options):
    frame = FRAME.assign(flat=2.5).iloc[:, [0, 5, 1, 2, 3, 4]]
    frame.to_csv("t.csv", index=False)
    FRAME.to_csv("lean.csv", index=False)
    run(f"fit t.csv --group g --model m {options}")
    model = discrim.load("m")
    expected = model.predict_proba(frame.drop(columns="g"))
    close(scored("m", "lean.csv"), expected)
    if "transform" not in options:
        close(model.predict_proba("lean.csv"), expected)
        assert model.score("lean.csv", "g") == np.mean(expected.argmax(axis=1) == Y)


@pytest.mark.parametrize("model", [LDA(), QDA(), LDA(robust=True), LDA(shrinkage=0)], ids=repr)
@pytest.mark.parametrize("constant", [0, 500])
def test_too_few_rows_are_refused_without_the_covariance_matrix(model, constant):
    rows = np.random.default_rng(0).normal(size=(100, 8000))
    rows[:, :constant] = 1
    tracemalloc.start()
    with pytest.raises(DiscrimError, match=r"Too few rows.*at most 98 columns.*8000.*shrinkage"):
        model.fit(rows, np.arange(100) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 8000**2 / 4


def test_many_columns_that_are_only_copies_still_fit():
    rows, y = random_table(0, 30, 3)
    close(LDA().fit(np.tile(rows, 150), y).predict_proba(np.tile(rows, 150)), posterior(rows, y))


def test_origin_beyond_the_range_of_float32():
    close(
        QDA().fit((X + 9) * 1e120, Y).predict_proba((X + 9) * 1e120),
        posterior(X, Y, quadratic=True),
    )
