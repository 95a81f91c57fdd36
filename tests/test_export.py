"""Exported rules, run in DuckDB, SQLite and ONNX Runtime."""

import json
import sqlite3

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import discrim
from discrim import LDA, QDA, DiscrimError, Stepwise
from textbook import close, posterior, random_table

NAMES = ['a"; DROP TABLE t; --', "select", "s0", "面 积"]
LABELS = np.array(["a'); --", 'b"', "цена"])
TABLE = 'my "table"'


def in_duckdb(query, frame):
    with duckdb.connect() as connection:
        connection.register(TABLE, frame)
        return connection.sql(query).df()


def in_sqlite(query, frame):
    connection = sqlite3.connect(":memory:")
    frame.to_sql(TABLE, connection, index=False)
    found = pd.read_sql(query, connection)
    connection.close()
    return found


def by_sql(engine):
    def run(model, rows):
        frame = rows.assign(id=np.arange(len(rows)))
        found = engine(discrim.to_sql(model, TABLE, "id"), frame).sort_values("id")
        assert list(found) == ["id", "predicted", *(f"p_{label}" for label in model.classes_)]
        return found["predicted"].to_numpy(), found.iloc[:, 2:].to_numpy(float)

    return run


def by_onnx(model, rows, dtype=np.float64):
    graph = discrim.to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    assert json.loads(graph.metadata_props[0].value) == list(rows)
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(
        None, {"X": rows.to_numpy(dtype)}
    )


everywhere = pytest.mark.parametrize(
    "run", [by_sql(in_duckdb), by_sql(in_sqlite), by_onnx], ids=["duckdb", "sqlite", "onnx"]
)


@everywhere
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


@everywhere
@pytest.mark.parametrize(
    "model",
    [
        LDA(costs=[[0, 9, 1], [1, 0, 1], [4, 1, 0]]),
        LDA([0.5, 0, 0.5]),
        LDA([0.5, 0, 0.5], [[0, 0.1, 9], [1, 0, 1], [9, 0.1, 0]]),
        LDA(n_functions=1),
        QDA(decision="nearest", pooling=0.2),
        QDA(robust=True),
        make_pipeline(Stepwise(max_features=2), QDA()),
    ],
    ids=range(7),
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


@everywhere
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


def test_sqlite_reads_neither_text_nor_a_wrong_name_as_zero():
    X, y = random_table(0, p=1)
    query = discrim.to_sql(LDA().fit(X, y), TABLE)
    found = in_sqlite(query, pd.DataFrame({"x0": ["", "word", "1.5"]}))
    assert found["predicted"].isna().tolist() == [True, True, False]
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        in_sqlite(query, pd.DataFrame({"x1": [1.5]}))


@pytest.mark.parametrize("export", [discrim.to_sql, discrim.to_onnx])
def test_other_models_are_refused(export):
    with pytest.raises(DiscrimError, match="this model has Ranks"):
        export(make_pipeline(discrim.Ranks(), LDA()).fit(*random_table(0)))
