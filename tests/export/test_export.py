"""Exported rules, run in DuckDB, SQLite, PostgreSQL and ONNX Runtime."""

import json
import re

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import discrim
from databases import database_named, in_sqlite
from discrim import LDA, QDA, DiscrimError, Stepwise
from textbook import close, posterior, random_table

NAMES = ['a"; DROP TABLE t; --', "select", "s0", "面 积"]
LABELS = np.array(["a'); --", 'b"', "цена"])
TABLE = 'my "table"'


@pytest.fixture(params=["duckdb", "sqlite", "postgresql"])
def database(request):
    """A function of a query, a table's name and its rows."""
    return database_named(request.param, request)


@pytest.fixture(params=["duckdb", "sqlite", "postgresql", "onnx"])
def run(request):
    """A function of a model and some rows, which gives the labels and posteriors of its export."""
    if request.param == "onnx":
        return by_onnx
    database = database_named(request.param, request)

    def by_sql(model, rows):
        frame = rows.assign(id=np.arange(len(rows)))
        found = database(discrim.to_sql(model, TABLE, "id"), TABLE, frame).sort_values("id")
        assert list(found) == ["id", "predicted", *(f"p_{label}" for label in model.classes_)]
        return found["predicted"].to_numpy(), found.iloc[:, 2:].to_numpy(float)

    return by_sql


def by_onnx(model, rows, dtype=np.float64):
    graph = discrim.to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    assert json.loads(graph.metadata_props[0].value) == list(rows)
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(
        None, {"X": rows.to_numpy(dtype)}
    )


@pytest.mark.parametrize("Model", [LDA, QDA])
@pytest.mark.parametrize(("k", "p", "offset"), [(2, 4, 0), (3, 4, 1e6), (2, 1, 0), (20, 30, 0)])
def test_posteriors_are_the_textbook_s(run, Model, k, p, offset):
    X, y = random_table(0, 80 * k, p, k)
    rows = pd.DataFrame(X + offset, columns=NAMES if p == 4 else [f"x{j}" for j in range(p)])
    y = LABELS[y] if p == 4 else y
    labels, found = run(Model().fit(rows, y), rows)
    expected = posterior(X, y, quadratic=Model is QDA)
    close(found, expected, 1e-8)
    assert (labels == np.unique(y)[expected.argmax(axis=1)]).all()


@pytest.mark.parametrize(
    "model",
    [
        LDA(costs=[[0, 9, 1], [1, 0, 1], [4, 1, 0]]),
        LDA([0.5, 0, 0.5]),
        LDA([0.5, 0, 0.5], [[0, 0.1, 9], [1, 0, 1], [9, 0.1, 0]]),
        LDA(n_functions=1),
        QDA(decision="nearest", pooling=0.2),
        QDA(robust=True),
        LDA(costs=np.array([[0, 9, 1], [1, 0, 1], [4, 1, 0]]) * 1e-40),
        make_pipeline(Stepwise(max_features=2), QDA()),
    ],
    ids=range(8),
)
def test_settings_far_rows_and_gaps(run, model):
    X, y = random_table(0)
    rows = pd.DataFrame(X, columns=NAMES)
    model.fit(rows, LABELS[y])
    rows.iloc[1] *= 1e4
    labels, found = run(model, pd.concat([rows, rows[:1] * np.nan, rows[:1] * np.inf]))
    close(found[:-2], model.predict_proba(rows))
    assert (labels[:-2] == model.predict(rows)).all()
    assert np.isnan(found[-2:]).all()
    assert not set(labels[-2:]) & set(LABELS)


def test_one_far_class(run):
    X, y = random_table(0)
    rows = pd.DataFrame(X + 1e7 * (y == 2)[:, None], columns=NAMES)
    model = LDA().fit(rows, y)
    close(run(model, rows)[1], model.predict_proba(rows), 1e-7)


def test_float32_graph():
    X, y = random_table(0, k=2)
    rows = pd.DataFrame((X + 100).astype(np.float32), columns=NAMES)
    found = by_onnx(LDA().fit(rows, y), rows, np.float32)[1]
    assert found.dtype == np.float32
    close(found, posterior(rows.to_numpy(), y), 1e-5)


@pytest.mark.parametrize("boolean", [False, True])
def test_sqlite_reads_neither_text_nor_a_wrong_name_as_zero(boolean):
    X, y = random_table(0, p=1)
    query = discrim.to_sql(LDA().fit(X > 0 if boolean else X, y), TABLE)
    found = in_sqlite(query, TABLE, pd.DataFrame({"x0": ["", "word", ".", "-", "1.5"]}))
    assert found["predicted"].isna().tolist() == [True, True, True, True, False]
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        in_sqlite(query, TABLE, pd.DataFrame({"x1": [1.5]}))


@pytest.mark.parametrize("Model", [LDA, QDA])
def test_a_row_out_of_range_has_no_result_and_spares_the_others(database, Model):
    X, y = random_table(0)
    rows = pd.DataFrame(X, columns=NAMES)
    model = Model().fit(rows, y)
    rows.iloc[:6, 1] = 1e200, -1e200, 1.7e308, -np.inf, np.inf, 1e8
    found = database(discrim.to_sql(model, TABLE), TABLE, rows)
    assert found[:5].isna().all(axis=None)
    close(found.iloc[5:, 1:].to_numpy(float), posterior(X, y, rows[5:], Model is QDA))


def test_graph_gives_no_label_beside_nan():
    X, y = random_table(0)
    rows = pd.DataFrame(X, columns=NAMES)
    model = QDA().fit(rows, LABELS[y])
    rows.iloc[0, 1] = 1e200
    labels, found = by_onnx(model, rows[:1])
    assert list(labels) == [""]
    assert np.isnan(found).all()


@pytest.mark.parametrize("Model", [LDA, QDA])
def test_tiny_values_do_not_underflow(run, Model):
    half = np.array([[1.0, 200], [-2, 100], [3, 300]])
    X = np.concatenate([half, -half, 2 * half + [1, 0], -2 * half + [1, 0]])  # class 0 has mean 0
    y = np.arange(12) // 6
    rows = pd.DataFrame([[1e-200, 0], [5e-324, -5e-324], [0, 1e-170]], columns=["a", "b"])
    model = Model().fit(pd.DataFrame(X, columns=["a", "b"]), y)
    close(run(model, rows)[1], posterior(X, y, rows, Model is QDA))


@pytest.mark.parametrize("unit", [1e-120, 1e30])
def test_units_do_not_matter(run, unit):
    X, y = random_table(0)
    rows = pd.DataFrame(X * [unit, 1, 1, unit], columns=NAMES)
    close(run(QDA().fit(rows, y), rows)[1], posterior(X, y, quadratic=True))


def with_a_flag():
    X, y = random_table(0)
    X = np.column_stack([X[:, 0] > 0, (X[:, 1:3] * 8).round(), (X[:, 3] * 8).round() / 4])
    return pd.DataFrame(X, columns=list("abcd")), y


@pytest.mark.parametrize("model", [LDA(), QDA(), LDA(shrinkage=0.3)], ids=repr)
@pytest.mark.parametrize("kind", [bool, int, float])
def test_boolean_column(database, model, kind):
    rows, y = with_a_flag()
    model.fit(rows, y)
    found = database(discrim.to_sql(model, TABLE), TABLE, rows.astype({"a": kind}))
    close(found.iloc[:, 1:], model.predict_proba(rows))


def test_boolean_column_after_a_dropped_one(database):
    rows, y = with_a_flag()
    wider = rows.assign(constant=7.0)[["constant", *rows]].astype({"a": bool})
    with pytest.warns(discrim.DiscrimWarning, match="constant"):
        model = LDA().fit(wider, y)
    close(database(discrim.to_sql(model, TABLE), TABLE, wider).iloc[:, 1:], posterior(rows, y))


def test_other_values_in_a_column_that_was_boolean(database):
    rows, y = with_a_flag()
    new = rows[:6].assign(a=[np.nan, np.inf, 1e200, -2.5, 1e-7, 0.5])
    found = database(discrim.to_sql(QDA().fit(rows, y), TABLE), TABLE, new)
    assert found[:3].isna().all(axis=None)
    close(found.iloc[3:, 1:].to_numpy(float), posterior(rows, y, new[3:], True))


def test_postgresql_s_types_and_nan(server):
    rows, y = with_a_flag()
    query = discrim.to_sql(QDA().fit(rows, y), TABLE)
    typed = rows.astype({"a": bool, "b": int, "c": object, "d": object})
    typed.loc[0, "c"] = typed.loc[1, "d"] = "NaN"
    found = server.query(query, TABLE, typed, {"b": "smallint", "c": "numeric", "d": "real"})
    assert found[:2].isna().all(axis=None)
    close(found.iloc[2:, 1:], posterior(rows, y, rows[2:], True))


@pytest.mark.parametrize("settings", [{}, {"decision": "nearest"}, {"priors": "equal"}], ids=str)
def test_many_classes(run, settings):
    rng, y = np.random.default_rng(0), np.arange(900) % 300
    rows = pd.DataFrame(rng.normal(size=(900, 2)) + rng.normal(size=(300, 2))[y] * 9)
    rows.columns = "a", "b"
    labels, found = run(LDA(**settings).fit(rows, y), pd.concat([rows[:300], rows[:1] * np.nan]))
    expected = posterior(rows, y, rows[:300])
    close(found[:-1], expected)
    assert (labels[:-1] == expected.argmax(axis=1)).all()
    assert np.isnan(found[-1]).all()


def test_length_of_query_grows_as_the_classes_do():
    def length(k):
        X = np.random.default_rng(0).normal(size=(3 * k, 2))
        return len(discrim.to_sql(LDA().fit(X, np.arange(3 * k) % k)))

    assert length(600) < 2.2 * length(300)


@pytest.mark.parametrize(("Model", "p", "k"), [(QDA, 50, 3), (LDA, 5, 300)])
def test_postgresql_neither_compiles_nor_repeats_long_expressions(server, Model, p, k):
    X, y = random_table(0, 1200, p, k)
    query = discrim.to_sql(Model().fit(X, y), "t")
    cells = ", ".join(f"random() AS x{j}" for j in range(p))
    plan = server.run(
        f"CREATE TABLE t AS SELECT {cells} FROM generate_series(1, 20000); ANALYZE t;"
        f"EXPLAIN (VERBOSE) {query}"
    )
    cost = re.search(r"cost=[\d.]+\.\.([\d.]+)", plan)[1]
    assert float(cost) < 100_000 / 20  # at 100,000 it compiles, by default
    assert len(plan) < 5 * len(query)
    assert "Parallel" not in plan


LONG = "é" * 31  # 62 bytes


def named(columns=NAMES, labels=LABELS):
    X, y = random_table(0)
    rows = pd.DataFrame(X, columns=columns)
    return LDA().fit(rows, np.array(labels)[y]), rows, posterior(X, np.array(labels)[y])


@pytest.mark.parametrize(
    ("pair", "reason"), [(["d", "D"], "only in case"), ([LONG + "é", LONG + "ü"], "first 63 bytes")]
)
def test_confusable_columns_are_refused_until_renamed(database, pair, reason):
    model, rows, expected = named([*pair, "b", "c"])
    with pytest.raises(DiscrimError, match=f"{reason}.*columns="):
        discrim.to_sql(model)
    query = discrim.to_sql(model, TABLE, columns={pair[1]: "new"})
    assert query == discrim.to_sql(model, TABLE, columns=[pair[0], "new", "b", "c"])
    close(database(query, TABLE, rows.rename(columns={pair[1]: "new"})).iloc[:, 1:], expected)


@pytest.mark.parametrize(
    ("pair", "reason"), [(["A", "a"], "only in case"), ([LONG + "a", LONG + "b"], "first 63 bytes")]
)
def test_confusable_labels_are_refused_until_renamed(database, pair, reason):
    model, rows, expected = named(labels=[*pair, "ü"])
    with pytest.raises(DiscrimError, match=f"{reason}.*results="):
        discrim.to_sql(model)
    query = discrim.to_sql(model, TABLE, results={f"p_{pair[0]}": "first", f"p_{pair[1]}": "next"})
    found = database(query, TABLE, rows)
    close(found[["first", "next", "p_ü"]], expected)
    assert list(found["predicted"]) == list(np.array([*pair, "ü"])[expected.argmax(axis=1)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": "S0"}, "'s0' and 'S0' differ only in case"),
        ({"ids": ["id", "ID"]}, "'id' and 'ID' differ only in case"),
        ({"ids": "Predicted"}, "'Predicted' and 'predicted'.*results="),
        ({"ids": "p_цена"}, "used twice.*results="),
        ({"columns": list("abca")}, "'a' is used twice"),
        ({"columns": {"s1": "x"}}, "renames 's1', which is not one of"),
        ({"results": {"predicted": ""}}, "empty name"),
    ],
)
def test_other_confusable_names_are_refused(options, message):
    with pytest.raises(DiscrimError, match=message):
        discrim.to_sql(named()[0], **options)


def test_selected_column_is_not_confused_with_one_left_out():
    X, y = random_table(0)
    rows = pd.DataFrame({"d": X[:, 0], "D": X[:, 1] + 9 * y})
    with pytest.raises(DiscrimError, match="'d' and 'D'"):
        discrim.to_sql(make_pipeline(Stepwise(max_features=1), LDA()).fit(rows, y))


@pytest.mark.parametrize("table", ["t", "discrim_centred", "Discrim_Scores", "step_scores"])
def test_names_that_the_query_also_uses_or_that_only_look_alike(database, table):
    model, rows, expected = named(["x1", "É", "é", LONG + "long"])
    ids = ["x1", "e0", "best", "label", "id0", "predicted"]
    frame = rows.assign(**{name: np.arange(90) + i for i, name in enumerate(ids[1:])})
    query = discrim.to_sql(model, table, ids, results={"predicted": "e1"})
    found = database(query, table, frame)
    close(found[ids], frame[ids])
    close(found.iloc[:, -3:], expected)
    assert list(found["e1"]) == list(LABELS[expected.argmax(axis=1)])


@pytest.mark.parametrize("export", [discrim.to_sql, discrim.to_onnx])
def test_other_models_are_refused(export):
    with pytest.raises(DiscrimError, match="this model has Ranks"):
        export(make_pipeline(discrim.Ranks(), LDA()).fit(*random_table(0)))
