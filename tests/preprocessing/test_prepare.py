"""`Prepare`, against the same steps written out with pandas."""

import contextlib
import pickle
import sqlite3
import tracemalloc

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import estimator_checks

import discrim
from applicants import applicants, by_hand
from discrim import LDA, QDA, BoxCox, DiscrimError, DiscrimWarning, Prepare, Stepwise
from discrim.data import inputs

X, Y = applicants()
NEW = applicants(300, seed=1)[0]
NEW.loc[:4, "job"], NEW.loc[5:9, "home"], NEW.loc[10:12, "age"] = "pilot", "tent", np.nan
EXPECTED = LDA().fit(by_hand(X, X), Y).predict_proba(by_hand(X, NEW))


def linear():
    return make_pipeline(Prepare(), LDA())


@pytest.fixture
def never_expanded(monkeypatch):
    """Every frame is treated as a large one."""
    monkeypatch.setattr(inputs, "_MOST_CELLS_EXPANDED", 0)


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
@estimator_checks.parametrize_with_checks([Prepare()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_outputs_and_their_names(engine):
    step, expected = Prepare().fit(X, Y), by_hand(X, NEW)
    assert list(step.get_feature_names_out()) == list(expected.columns)
    found = step.transform(NEW)
    assert isinstance(found, np.ndarray)
    assert_allclose(found, expected, rtol=1e-14)
    assert step.blocks_ == {"job": [1, 2, 3, 4], "income": [5, 6]}
    frame = step.set_output(transform="pandas").transform(NEW)
    pd.testing.assert_frame_equal(frame, expected)


def test_with_no_rare_levels_it_equals_scikit_learns_imputer_and_encoder():
    frame = X[["age", "income", "job"]]
    peer = make_column_transformer(
        (SimpleImputer(add_indicator=True), ["age", "income"]),
        (OneHotEncoder(drop="first", sparse_output=False), ["job"]),
    )
    peer = make_pipeline(peer, LinearDiscriminantAnalysis(solver="lsqr")).fit(frame, Y)
    ours = make_pipeline(Prepare(min_count=1), LDA(divisor="n")).fit(frame, Y)
    assert_allclose(ours.predict_proba(frame), peer.predict_proba(frame), atol=1e-9)


def as_source(kind, frame, folder):
    if kind in ("csv", "parquet", "xlsx"):
        path = folder / f"rows{len(frame)}.{kind}"
        if kind == "xlsx":
            pl.from_pandas(frame).write_excel(path)
        else:
            getattr(frame, f"to_{kind}")(path, index=False)
        return path
    texts = [name for name in ("job", "home") if name in frame]
    return {
        "pandas": lambda: frame,
        "objects": lambda: frame.astype(dict.fromkeys(texts, object)),
        "categories": lambda: frame.astype(dict.fromkeys(texts, "category")),
        "nullable": frame.convert_dtypes,
        "polars": lambda: pl.from_pandas(frame),
        "polars-categories": lambda: pl.from_pandas(frame).cast(
            dict.fromkeys(texts, pl.Categorical)
        ),
        "arrow": lambda: pa.Table.from_pandas(frame),
        "dict": lambda: {name: frame[name].tolist() for name in frame},
        "dask": lambda: dd.from_pandas(frame, npartitions=4),
        "lazy": lambda: pl.from_pandas(frame).lazy(),
        "duckdb": lambda: duckdb.from_df(frame),
        "stream": lambda: pa.Table.from_pandas(frame).to_reader(100),
    }[kind]()


KINDS = "pandas objects categories nullable polars polars-categories arrow dict"
KINDS += " csv parquet xlsx dask lazy duckdb stream"


@pytest.mark.parametrize("kind", KINDS.split())
def test_every_source_gives_the_same_model(kind, engine, tmp_path, never_expanded):
    model = linear().fit(as_source(kind, X.assign(status=Y), tmp_path), "status")
    found = np.asarray(model.predict_proba(as_source(kind, NEW, tmp_path)))
    assert_allclose(found, EXPECTED, atol=1e-8)
    assert_allclose(model.predict_proba(NEW), EXPECTED, atol=1e-8)


def test_chunks_whose_first_has_one_class_and_an_empty_column():
    order = np.lexsort([Y, X["job"].notna()])
    chunks = [(X.iloc[rows], Y[rows]) for rows in np.split(order, [10, 10, 700])]
    chunks[0] = chunks[0][0].assign(job=np.nan), chunks[0][1]
    model = linear().fit(chunks)
    assert_allclose(model.predict_proba(NEW), EXPECTED, atol=1e-8)
    assert_allclose(model.predict_proba(lambda: iter([NEW[:7], NEW[7:]])), EXPECTED, atol=1e-8)
    assert model.score(chunks) == np.mean(model.predict(X) == Y)


@pytest.mark.parametrize("rule", [LDA(), QDA(), LDA(costs=1 - np.eye(3), shrinkage="auto")])
@pytest.mark.parametrize("columns", [list(X), ["job", "home"], ["age", "income"]])
def test_a_table_that_is_not_expanded_equals_its_matrix(rule, columns, engine, never_expanded):
    frame, y = applicants(40_000, classes="abc")
    frame, weights = frame[columns], np.random.default_rng(0).uniform(0, 2, len(y)).round(1)
    rows = Prepare().fit_transform(frame, y)
    matrix = np.asarray(rows).copy()
    found, expected = (pickle.loads(pickle.dumps(rule)).fit(x, y, weights) for x in (rows, matrix))
    assert_allclose(found.means_, expected.means_, rtol=1e-12)
    assert_allclose(found.scatter_.products, expected.scatter_.products, rtol=1e-7, atol=1e-6)
    assert_allclose(found.predict_proba(rows), expected.predict_proba(matrix), atol=1e-9)
    assert_allclose(found.mahalanobis(rows), expected.mahalanobis(matrix), rtol=1e-8)
    assert_array_equal(found.predict(rows), found.predict(matrix))


def test_a_large_frame_takes_memory_of_the_order_of_the_output():
    rng, n = np.random.default_rng(0), 400_000
    levels = np.array([f"level {i}" for i in range(100)], object)
    frame = pd.DataFrame({name: levels[rng.integers(0, 100, n)] for name in "abc"})
    frame["x"], y = rng.normal(size=n), rng.integers(0, 2, n)
    linear().fit(frame[:50_000], y[:50_000]).predict_proba(frame[:50_000])  # loads the kernels
    tracemalloc.start()
    try:
        with discrim.options(threads=2):
            linear().fit(frame, y).predict_proba(frame)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50e6  # the indicators would take 950 MB


def test_the_bits_do_not_depend_on_the_threads(never_expanded):
    frame, y = applicants(150_000)

    def posteriors(threads):
        with discrim.options(threads=threads):
            return linear().fit(frame, y).predict_proba(frame)

    assert_array_equal(posteriors(1), posteriors(3))


def test_other_libraries_get_an_array_from_a_large_frame(never_expanded):
    rows, expected = Prepare().fit_transform(X, Y), by_hand(X, X).to_numpy()
    assert rows.shape == expected.shape
    assert_allclose((2 * rows).mean(axis=0), 2 * rows.mean(axis=0))
    assert_allclose(rows[5:9, 1], expected[5:9, 1])
    model = make_pipeline(Prepare(), RidgeClassifier()).fit(X, Y)
    assert_allclose(model[-1].coef_, RidgeClassifier().fit(expected, Y).coef_, atol=1e-9)


@pytest.mark.parametrize("kind", ["pandas", "csv", "dask"])
def test_later_steps_read_the_prepared_rows(kind, tmp_path):
    def steps():
        return BoxCox(columns=["income"]), Stepwise(), QDA()

    expected = make_pipeline(*steps()).fit(by_hand(X, X), Y).predict_proba(by_hand(X, NEW))
    model = make_pipeline(Prepare(), *steps())
    model.fit(as_source(kind, X.assign(status=Y), tmp_path), "status")
    assert_allclose(np.asarray(model.predict_proba(as_source(kind, NEW, tmp_path))), expected, 1e-6)
    discrim.save(model, tmp_path / "model")
    loaded = discrim.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(NEW), expected, 1e-6)
    scored = discrim.score_file(loaded, as_source("csv", NEW, tmp_path), tmp_path / "out.csv")
    assert scored == (len(NEW), 0)
    assert_allclose(pd.read_csv(tmp_path / "out.csv")[["p_bad", "p_good"]], expected, 1e-6)


@given(st.lists(st.integers(0, 3), min_size=200, max_size=200).filter(lambda w: sum(w) > 50))
def test_whole_weights_equal_repeated_rows(weights):
    rows = np.repeat(np.arange(200), weights)
    with discrim.runtime.errors.quietly():
        weighted, repeated = (
            Prepare().fit(X[:200], Y[:200], weights),
            Prepare().fit(X.iloc[rows], Y[rows]),
        )
        assert list(weighted.get_feature_names_out()) == list(repeated.get_feature_names_out())
        assert_allclose(weighted.transform(NEW), repeated.transform(NEW), rtol=1e-12)


def test_weights_that_sum_to_one_lose_no_levels():
    step = Prepare().fit(X, Y, np.full(len(X), 1 / len(X)))
    assert_allclose(step.transform(NEW), by_hand(X, NEW), rtol=1e-12)


@pytest.mark.parametrize(
    ("setting", "y", "marked"),
    [
        ("informative", Y, ["income"]),
        ("informative", None, ["income", "debt"]),
        ("all", Y, ["income", "debt"]),
        ("none", Y, []),
    ],
)
def test_which_gaps_get_an_indicator(setting, y, marked):
    names = (
        Prepare(gap_indicators=setting).fit(X[["age", "income", "debt"]], y).get_feature_names_out()
    )
    assert [name.partition("=")[0] for name in names if "=" in name] == marked


def test_gaps_at_random_seldom_get_an_indicator():
    rng, y = np.random.default_rng(0), np.arange(300) % 3 == 0
    tables = (np.where(rng.random((300, 8)) < 0.1, np.nan, 1.0) for _ in range(200))
    assert sum(Prepare().fit_transform(table, y).shape[1] > 8 for table in tables) <= 4


def test_codes_are_matched_by_value_and_text_exactly(tmp_path):
    frame = pd.DataFrame({"code": [1, 2, 3] * 10, "word": ["a", "b"] * 15})
    step = Prepare(categorical="code").fit(frame)
    (tmp_path / "new.csv").write_text("code,word\n2.0, b \n3,B\n,\n")
    expected = [[1, 0, 1], [0, 1, 0.5], [1 / 3, 1 / 3, 0.5]]
    assert_allclose(step.transform(pd.read_csv(tmp_path / "new.csv")), expected)
    rule = LDA().fit(step.transform(frame), np.arange(30) % 7 < 3)
    found = rule.predict_proba(step.transform(tmp_path / "new.csv"))
    assert_allclose(found, rule.predict_proba(np.array(expected)))


def test_na_in_a_text_file_is_a_gap_unless_the_fit_saw_it_as_a_category(tmp_path):
    X.assign(status=Y).to_csv(tmp_path / "r.csv", index=False, na_rep="NA")
    assert_allclose(linear().fit(tmp_path / "r.csv", "status").predict_proba(NEW), EXPECTED, 1e-7)
    countries = X[["age", "home"]].replace({"home": {"rent": "NA"}})
    countries.to_csv(tmp_path / "c.csv", index=False)
    model = linear().fit(countries, Y)
    assert_allclose(model.predict_proba(tmp_path / "c.csv"), model.predict_proba(countries))


def test_a_files_missing_codes_are_gaps_in_later_frames(tmp_path):
    X.fillna({"income": -9, "job": "?"}).assign(g=Y).to_csv(tmp_path / "t.csv", index=False)
    model = linear().fit(discrim.File(tmp_path / "t.csv", na=["-9", "?"]), "g")
    assert_allclose(model.predict_proba(NEW.fillna({"income": -9, "job": "?"})), EXPECTED, 1e-7)


ODD = {
    "names": ([f"person {i}" for i in range(len(X))], "name the rows: 'odd'"),
    "numbering": (np.arange(len(X)), "name the rows: 'odd'"),
    "empty": (np.nan, "'odd'.*empty"),
    "nulls": (None, "'odd'.*empty"),
    "money": ([f"${i % 50}00" for i in range(len(X))], "'odd' .numbers with a unit"),
    "one-category": ("same", "'odd' has only one frequent category"),
    "all-rare": ([f"zip {i % 700}" for i in range(len(X))], "'odd' has only rare categories"),
    "dates": (pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(len(X)) % 9, "D"), "'odd'"),
}


@pytest.mark.parametrize("kind", ["pandas", "polars", "csv", "parquet"])
@pytest.mark.parametrize("case", ODD)
def test_a_useless_column_is_left_out_and_named(case, kind, tmp_path):
    values, message = ODD[case]
    with pytest.warns(DiscrimWarning, match=message):
        model = linear().fit(as_source(kind, X.assign(odd=values, g=Y), tmp_path), "g")
    assert_allclose(model.predict_proba(NEW), EXPECTED, atol=1e-8)


def test_of_very_many_categories_the_frequent_ones_are_kept_and_the_others_forgotten():
    codes = np.append(np.arange(100_000), np.repeat([7, 8, 9], [300, 200, 100]))
    frame = pd.DataFrame(
        {"shop": [f"s{code}" for code in np.random.default_rng(0).permutation(codes)]}
    )
    step = Prepare(categorical="shop", max_levels=2).fit(frame)
    assert list(step.get_feature_names_out()) == ["shop=s8", "shop=(other)"]
    assert len(pickle.dumps(step)) < 10_000


@pytest.mark.parametrize("kind", ["pandas", "polars", "csv", "parquet"])
def test_a_column_that_changes_its_type(kind, tmp_path):
    model = linear().fit(X, Y)
    as_text = NEW.assign(age=NEW["age"].map(repr, na_action="ignore"))
    assert_allclose(model.predict_proba(as_source(kind, as_text, tmp_path)), EXPECTED, atol=1e-8)
    with pytest.raises(DiscrimError, match=r"'age'.*'old'"):
        model.predict(as_source(kind, NEW.assign(age="old"), tmp_path))
    with pytest.raises(DiscrimError, match=r"'home'.*now holds numbers"):
        model.predict(as_source(kind, NEW.assign(home=np.arange(300) % 2), tmp_path))
    with pytest.warns(DiscrimWarning, match=r"'home'.*coded in another way"):
        model.predict(as_source(kind, NEW.assign(home=NEW["home"].str.upper()), tmp_path))
    empty = NEW.assign(job=np.nan, income=None)
    expected = model[-1].predict_proba(by_hand(X, empty.astype({"job": object, "income": float})))
    assert_allclose(model.predict_proba(as_source(kind, empty, tmp_path)), expected, atol=1e-8)


def test_bad_input_is_named(never_expanded, engine):
    infinite = X.assign(debt=X["debt"].mask(X.index == 77, np.inf))
    with pytest.raises(DiscrimError, match="infinity in row 77, column 'debt'"):
        Prepare().fit(infinite, Y)
    with pytest.raises(DiscrimError, match="infinity in row 77, column 'debt'"):
        linear().fit(X, Y).predict(infinite)
    with pytest.raises(DiscrimError, match="- job"):
        linear().fit(X, Y).predict(X.drop(columns="job"))
    with pytest.raises(DiscrimError, match=r"'income'.*'n\.a\.'"):
        Prepare().fit(X.assign(income=X["income"].astype(object).fillna("n.a.")), Y)
    with pytest.raises(DiscrimError, match="'age' is the group or the weights"):
        linear().fit(X.assign(g=Y), "g", lda__sample_weight="age")
    with pytest.raises(DiscrimError, match="missing label"):
        linear().fit(X.assign(g=pd.Series(Y).mask(X.index == 5)), "g")
    for setting in {"min_count": -1}, {"max_levels": 0}, {"gap_indicators": True}:
        with pytest.raises(DiscrimError, match=next(iter(setting))):
            Prepare(**setting).fit(X, Y)


def test_a_small_frame_may_hold_the_group_and_its_columns_may_move():
    model = linear().fit(X.assign(g=Y), "g")
    assert_allclose(model.predict_proba(NEW.iloc[:, ::-1]), EXPECTED, atol=1e-8)
    assert model.score(X.assign(g=Y), "g") == np.mean(model.predict(X) == Y)


def test_categories_named_like_our_own_levels_get_distinct_names(tmp_path):
    frame = X.replace({"job": {"partime": "(other)", "freelance": "(missing)"}})
    discrim.save(model := linear().fit(frame, Y), tmp_path / "model")
    assert len(set(model[0].get_feature_names_out())) == model[-1].n_features_in_
    found = discrim.load(tmp_path / "model").predict_proba(frame)
    assert_allclose(found, linear().fit(X, Y).predict_proba(X), atol=1e-9)


def test_codes_match_after_pandas_drops_their_leading_zeros(tmp_path):
    frame = X[["age"]].assign(zip=np.resize(["01234", "90210", "02138"], len(X)), g=Y)
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    model = linear().fit(path, "g")
    assert_allclose(model.predict_proba(pd.read_csv(path)), model.predict_proba(path))


def test_the_values_of_a_column_that_is_not_used_are_not_kept():
    surnames = [f"surname {i % 700}" for i in range(len(X))]
    with pytest.warns(DiscrimWarning, match="only rare"):
        assert b"surname" not in pickle.dumps(Prepare().fit(X.assign(who=surnames), Y))


def in_databases(model, frame):
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("frame", database)
        query = discrim.to_sql(model, "frame")
        return [
            x[["p_bad", "p_good"]] for x in (pd.read_sql(query, database), duckdb.sql(query).df())
        ]


def test_na_is_a_gap_however_the_file_is_read(tmp_path):
    X.assign(status=Y).to_csv(path := tmp_path / "r.csv", index=False, na_rep="NA")
    model, expected = linear().fit(path, "status"), linear().fit(X, Y).predict_proba(X)
    assert_allclose(model.predict_proba(duckdb.read_csv(str(path))), expected, atol=1e-8)
    assert_allclose(
        model.predict_proba(pd.read_csv(path, keep_default_na=False)), expected, atol=1e-8
    )
    assert not discrim.drift(model, pl.scan_csv(path)).shifted
    for found in in_databases(model, X.fillna({"job": "NA", "home": "NA"})):
        assert_allclose(found, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (["no", "yes"], [False, True]),
        (["False", "True"], [False, True]),
        (["1", "2", "4+"], ["1.0", "2.0", "4+"]),
    ],
)
def test_truth_values_and_numbers_among_words_match_by_value(fitted, given):
    codes = (np.arange(len(X)) % 5 + (Y == "bad")) // 2 % len(fitted)
    old, new = (X[["age"]].assign(kind=np.array(x)[codes]) for x in (fitted, given))
    model = linear().fit(old, Y)
    for found in model.predict_proba(new), *in_databases(model, new):
        assert_allclose(found, model.predict_proba(old), atol=1e-9)


@pytest.mark.parametrize("kind", ["pandas", "polars"])
def test_a_large_result_becomes_a_frame_on_request(kind, never_expanded):
    found = Prepare().set_output(transform=kind).fit_transform(X.assign(g=Y), "g")
    assert_allclose(found.to_numpy(), by_hand(X, X))


def test_changing_a_large_result_never_changes_it_in_part(never_expanded):
    rows = doubled = Prepare().fit_transform(X, Y)
    doubled *= 2
    np.asarray(rows)[:] = 0
    with pytest.raises(ValueError, match="read-only"):
        rows.fill(0)
    assert_allclose(doubled, 2 * pd.DataFrame(rows))
    assert_allclose(doubled, 2 * by_hand(X, X))


def test_booleans_that_start_with_many_gaps_are_used():
    phone = X["phone"].astype(object).mask(X.index < 150)
    found = Prepare(gap_indicators="none").fit_transform(X[["age"]].assign(phone=phone))
    assert_allclose(found[:, 1], phone.astype(float).fillna(phone.astype(float).mean()))


@pytest.mark.parametrize("kind", ["pandas", "csv", "parquet"])
def test_a_category_that_repeats_only_after_many_rows_is_no_id(kind, tmp_path):
    weeks = pd.DataFrame(
        {"shop": [f"shop {i}" for i in range(1200)] * 25, "x": np.arange(30_000) % 7}
    )
    assert len(Prepare().fit(as_source(kind, weeks, tmp_path)).codings_["shop"].categories) == 250


def test_many_rare_categories_are_not_kept_and_may_come_in_a_run(tmp_path):
    n = 140_000
    names = np.where(np.arange(n) < 2**17, np.resize(["a", "b"], n), 7000 + np.arange(n))
    frame = pd.DataFrame({"who": names, "x": np.arange(n) % 11, "g": np.arange(n) % 3})
    model = linear().fit(as_source("parquet", frame, tmp_path), "g")
    assert names[-1].encode() not in pickle.dumps(model)
    assert_allclose(
        model.predict_proba(frame[-50:]), linear().fit(frame, "g").predict_proba(frame)[-50:]
    )


def test_chunks_in_which_text_turns_into_numbers_are_refused():
    with pytest.raises(DiscrimError, match="'home' holds text in some rows"):
        linear().fit([(X, Y), (X.assign(home=np.arange(len(X)) % 2), Y)])


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_lists_are_left_out_and_numbers_as_text_are_read(kind, tmp_path):
    ages = X["age"].round().clip(18, 89)
    frame = X.assign(age=ages.astype(int).astype(str), tags=[[1, 2]] * len(X))
    with pytest.warns(DiscrimWarning, match="'tags'"):
        found = Prepare().fit_transform(as_source(kind, frame, tmp_path), Y)
    assert_allclose(found, Prepare().fit_transform(X.assign(age=ages), Y))


def test_a_search_that_selects_nothing_is_named():
    model = make_pipeline(Prepare(), Stepwise(p_enter=1e-300), LDA())
    with pytest.warns(DiscrimWarning), pytest.raises(DiscrimError, match="selected no column"):
        model.fit(X.assign(g=Y), "g")


def test_similar_spellings_are_reported():
    with pytest.warns(DiscrimWarning, match="'home' has both 'RENT' and 'rent'"):
        Prepare().fit(X.assign(home=X["home"].mask(X.index == 9, "RENT")))


def test_an_id_with_points_between_its_thousands_is_left_out(tmp_path):
    frame = X[["age"]].round(1).assign(customer=[f"{i:,}".replace(",", ".") for i in X.index + 900])
    frame.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    with pytest.warns(DiscrimWarning, match="name the rows: 'customer'"):
        assert list(Prepare().fit(tmp_path / "t.csv").get_feature_names_out()) == ["age"]
