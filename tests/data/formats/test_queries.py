"""Queries and Arrow streams give the results of the same rows in a frame."""

import errno
import gc
import io
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from adbc_driver_sqlite import dbapi
from pyarrow import dataset, parquet
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import discrim
from discrim import LDA, QDA, DiscrimError, DiscrimWarning, File, Stepwise
from discrim.data.file import as_file
from textbook import close, posterior, random_table

X, CODES = random_table(0)
Y, NAMES = np.array(["ash", "elm", "oak"])[CODES], ["a", "b", "c", "d"]
WEIGHTS = np.random.default_rng(0).integers(1, 4, len(Y))
TABLE = pa.table(dict(zip(NAMES, X.T, strict=True)) | {"g": Y})
EXPECTED = posterior(X, Y, X, False)


class Exporter:
    """Has only the protocol."""

    def __init__(self, data):
        self.data = data

    def __arrow_c_stream__(self, requested_schema=None):
        return self.data.__arrow_c_stream__(requested_schema)


class SlottedExporter:
    """Allows no weak reference, like many classes of extension modules."""

    __slots__ = ("data",)
    __init__, __arrow_c_stream__ = Exporter.__init__, Exporter.__arrow_c_stream__


def reader_of(table, rows=7):
    return table.to_reader(rows)


@pytest.fixture
def cursor():
    with closing(dbapi.connect()) as connection, closing(connection.cursor()) as cursor:
        yield cursor


@pytest.fixture(
    params=["polars", "duckdb", "dataset", "scanner", "reader", "cursor", "once", "again"]
)
def query(request, cursor):
    """Makes each kind of source from an Arrow table."""

    def executed(table):
        cursor.adbc_ingest("t", table, mode="replace")
        cursor.execute("select * from t")
        return cursor

    return {
        "polars": pl.LazyFrame,
        "duckdb": lambda table: duckdb.connect().from_arrow(table),
        "dataset": dataset.dataset,
        "scanner": lambda table: dataset.Scanner.from_batches(reader_of(table)),
        "reader": reader_of,
        "cursor": executed,
        "once": lambda table: Exporter(reader_of(table)),
        "again": Exporter,
    }[request.param]


def test_fit_and_score_with_one_object(query):
    source = query(TABLE)
    model = LDA().fit(source, "g")
    close(model.predict_proba(source), EXPECTED)
    labels = model.classes_[EXPECTED.argmax(axis=1)]
    assert model.predict(source).tolist() == labels.tolist()
    close(model.score(source, "g"), np.mean(labels == Y))
    close(model.transform(source), LDA().fit(X, Y).transform(X))


def test_weights_and_partial_fit(query):
    table, model = TABLE.append_column("w", [WEIGHTS]), QDA()
    for part in table[:50], table[50:]:
        model.partial_fit(query(part), "g", sample_weight="w")
    close(model.predict_proba(TABLE), posterior(X.repeat(WEIGHTS, 0), Y.repeat(WEIGHTS), X, True))


def test_jobs_with_several_passes(query):
    source, selecting = query(TABLE), make_pipeline(Stepwise(max_features=2), LDA())
    close(selecting.fit(source, "g").predict_proba(source), selecting.fit(X, Y).predict_proba(X))
    for model, cv in (LDA(), 5), (QDA(), "loo"), (selecting, 3), (LDA(), KFold(3, shuffle=False)):
        found = discrim.cross_validate(model, source, "g", cv=cv)
        close(found.posterior, discrim.cross_validate(model, X, Y, cv=cv).posterior)
    search = discrim.GridSearch(selecting, {"lda__shrinkage": [0.1, 0.9]}, cv=3)
    scores = search.fit(source, "g").cv_results_["mean_test_score"]
    close(scores, search.fit(X, Y).cv_results_["mean_test_score"])


def test_study_tree_and_scored_file(query, tmp_path):
    ids = [f"{i:04}" for i in range(len(Y))]
    source = query(TABLE.append_column("id", [ids]))
    model = discrim.analyze(source, "g", NAMES, ids="id").model
    assert discrim.score_file(model, source, tmp_path / "s.parquet", "id") == (len(Y), 0)
    scored = pd.read_parquet(tmp_path / "s.parquet")
    assert scored["id"].tolist() == ids
    close(scored[["p_ash", "p_elm", "p_oak"]].to_numpy(), EXPECTED)
    assert (discrim.cluster(File(source, NAMES)).cut(4) == discrim.cluster(X).cut(4)).all()


def test_options_and_messages(query):
    table = TABLE.set_column(0, "a", [np.where(np.arange(len(Y)) == 8, -99, X[:, 0])])
    source = query(table)
    model = LDA(missing="drop").fit(File(source, ["A", "c"], na=-99), "g")
    kept = np.delete(X[:, [0, 2]], 8, axis=0)
    close(model.predict_proba(kept), posterior(kept, np.delete(Y, 8), kept, False))
    title = "the (Polars|DuckDB|Arrow|ADBC) [a-z ]+"
    with pytest.raises(DiscrimError, match=f"9 of the data in {title}"):
        LDA().fit(File(source, na=-99), "g")
    with pytest.raises(DiscrimError, match=f"{title} has no column 'e'.* 'a', 'b', 'c', 'd', 'g'"):
        LDA().fit(File(source, ["a", "e"]), "g")


def test_labels_must_be_named(query):
    source = query(TABLE)
    for y in Y, pd.Series(Y), None:
        with pytest.raises(DiscrimError, match="name its columns"):
            LDA().fit(source, y)
        with pytest.raises(DiscrimError, match="name its columns"):
            discrim.cross_validate(LDA(), source, y)
    close(LDA().fit(source, "g").predict_proba(X), EXPECTED)


def test_a_model_with_no_names_takes_the_numeric_columns(query):
    close(LDA().fit(X, Y).predict_proba(query(TABLE)), EXPECTED)


@pytest.mark.parametrize("make", [pl.LazyFrame, duckdb.from_arrow, reader_of])
@pytest.mark.parametrize(
    "kind",
    [pa.string_view(), pa.large_string(), pa.dictionary(pa.uint8(), pa.string())],
    ids=str,
)
def test_types_of_columns(make, kind):
    cents, flags = X[:, 0].round(2), X[:, 1] > np.median(X[:, 1])
    columns = {
        "price": pa.array([Decimal(f"{x:.2f}") for x in cents]),
        "flag": flags,
        "nothing": pa.nulls(len(Y)),
        "lists": [[1]] * len(Y),
        "g": pa.array(Y).cast(kind),
    }
    source, rows = make(pa.table(columns)), np.column_stack([cents, flags])
    with pytest.warns(DiscrimWarning, match=r"'nothing' \(empty\), 'lists'"):
        model = LDA().fit(source, "g")
    close(model.predict_proba(source), posterior(rows, Y, rows, False))
    discrim.score_file(model, source, output := io.BytesIO(), "g")
    assert pd.read_csv(io.BytesIO(output.getvalue()))["g"].tolist() == Y.tolist()


def test_enums_and_dictionaries_that_change():
    def coded(batch):
        return batch.set_column(4, "g", batch["g"].dictionary_encode())

    batches = list(map(coded, reader_of(TABLE, 2)))
    for source in (
        pa.RecordBatchReader.from_batches(batches[0].schema, batches),
        pl.LazyFrame(TABLE).cast({"g": pl.Enum(["oak", "unused", "ash", "elm"])}),
        pl.LazyFrame(TABLE).cast({"g": pl.Categorical}),
        duckdb.from_arrow(TABLE).project("a, b, c, d, g::enum('oak', 'unused', 'ash', 'elm') as g"),
    ):
        close(LDA().fit(source, "g").predict_proba(X), EXPECTED)


def test_an_enum_keeps_its_order():
    sizes = np.array(["S", "M", "L", "XL"])[np.argsort(X[:, 0]) % 4]
    source = pl.LazyFrame(TABLE).with_columns(
        size=pl.Series(sizes, dtype=pl.Enum(["S", "M", "L", "XL"]))
    )
    found, expected = (
        discrim.analyze(x, "g", ["b", "size"]).model for x in (source, source.collect())
    )
    close(found[-1].coef_, expected[-1].coef_)


def test_names_stay_text():
    names = ['a", 1 as "b', "^.*$", "*", "#1"]
    table = TABLE.rename_columns([*names, "g"]).add_column(0, "other", [Y])
    for source in pl.LazyFrame(table), duckdb.from_arrow(table):
        close(LDA().fit(File(source, names), "g").predict_proba(source), EXPECTED)


def test_only_the_needed_columns_are_computed():
    model = LDA().fit(TABLE, "g")
    for source in (
        pl.LazyFrame(TABLE).with_columns(bad=pl.col("g").cast(pl.Int64)),
        duckdb.from_arrow(TABLE).project("*, g::integer as bad"),
    ):
        close(LDA().fit(File(source, NAMES), "g").predict_proba(source), EXPECTED)
        model.score(source, "g")
        discrim.score_file(model, source, io.BytesIO(), "g")
        discrim.analyze(source, "g", NAMES)
        with pytest.raises(Exception, match=r"(?i)conver"):
            LDA().fit(source, "g")


def test_the_size_of_the_batches_changes_no_bit(tmp_path):
    rng = np.random.default_rng(1)
    y = rng.integers(0, 3, 300_000)
    table = pa.table({"a": rng.normal(y), "b": rng.normal(-y), "g": y})
    parquet.write_table(table, tmp_path / "t.parquet")
    expected = discrim.cross_validate(QDA(), tmp_path / "t.parquet", "g", cv=3).posterior
    tiny_first = [*reader_of(table[:3000], 1), *reader_of(table[3000:], 200_000)]
    for batches in reader_of(table, 2048), tiny_first:
        source = pa.RecordBatchReader.from_batches(table.schema, batches)
        assert (discrim.cross_validate(QDA(), source, "g", cv=3).posterior == expected).all()


def test_a_query_that_differs_in_each_run_is_run_once_in_a_call():
    runs = []

    def sample(frame):
        runs.append(frame.sample(70, shuffle=True, seed=len(runs)))
        return runs[-1]

    source = pl.LazyFrame(TABLE).map_batches(sample)
    for count, cv in enumerate([5, "loo"], 1):
        found = discrim.cross_validate(LDA(), source, "g", cv=cv)
        assert len(runs) == count
        close(found.posterior, discrim.cross_validate(LDA(), runs[-1], "g", cv=cv).posterior)
    model, kept = LDA().fit(TABLE, "g"), as_file(source)
    assert (model.predict_proba(kept) == model.predict_proba(kept)).all()


def test_each_call_sees_the_present_rows(cursor):
    model, connection = LDA().fit(TABLE, "g"), duckdb.connect()
    connection.from_arrow(TABLE).create("t")
    file, exporter = File(connection.table("t")), Exporter(TABLE)
    cursor.adbc_ingest("t", TABLE)
    for n in len(Y), 5:
        connection.execute("delete from t where rowid >= ?", [n])
        exporter.data = TABLE[:n]
        cursor.execute("select * from t limit ?", [n])
        for source in file, exporter, cursor:
            close(model.predict_proba(source), EXPECTED[:n])


def test_relations_share_a_connection_among_threads():
    connection = duckdb.connect()
    rows = "select sin(i) + i % 2 as a, i % 2 as g from range({}) t(i)"
    sizes = [300_000, 200_000, 1000, 140_000]
    relations = [connection.sql(rows.format(n)) for n in sizes]

    def count(relation):
        return len(discrim.leave_one_out(LDA(), relation, "g").posterior)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, relations)) == sizes
    assert connection.sql("select 1").fetchall() == [(1,)]


@pytest.mark.parametrize("make", [pl.LazyFrame, duckdb.from_arrow, dataset.dataset])
def test_an_empty_result(make):
    source, model = make(TABLE[:0]), LDA().fit(TABLE, "g")
    with pytest.raises(DiscrimError, match="has no rows"):
        LDA().fit(source, "g")
    assert model.predict_proba(source).shape == (0, 3)
    assert discrim.score_file(model, source, io.BytesIO(), "g") == (0, 0)


def test_a_stream_that_was_used_up_is_refused(cursor):
    model, reader, slotted = (
        LDA().fit(TABLE, "g"),
        reader_of(TABLE),
        SlottedExporter(reader_of(TABLE)),
    )
    reader.read_all()
    close(model.predict_proba(slotted), EXPECTED)
    for source in reader, reader, slotted:
        with pytest.raises(DiscrimError, match="no rows in the Arrow stream"):
            model.predict(source)
    with pytest.raises(DiscrimError, match="execute a query first"):
        model.predict(cursor)
    cursor.adbc_ingest("t", TABLE)
    for fetch in cursor.fetchone, cursor.fetch_arrow_table:
        cursor.execute("select * from t")
        fetch()
        with pytest.raises(DiscrimError, match="again"):
            model.predict(cursor)


def test_the_rest_of_an_interrupted_stream_is_refused():
    batches = iter([*reader_of(TABLE[:50]), None, *reader_of(TABLE[50:])])

    def interrupted():
        if (batch := next(batches)) is None:
            raise KeyboardInterrupt
        return batch

    reader = pa.RecordBatchReader.from_batches(TABLE.schema, iter(interrupted, 0))
    with pytest.raises(KeyboardInterrupt):
        LDA().fit(reader, "g")
    with pytest.raises(DiscrimError, match="did not finish"):
        LDA().fit(reader, "g")


def test_the_copy_lasts_only_while_it_is_needed(monkeypatch):
    files, new_file = [], tempfile.TemporaryFile

    def recorded(**settings):
        files.append(new_file(**settings))
        return files[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", recorded)
    reader = reader_of(TABLE)
    gc.disable()  # the collector of cycles does not know how large the file is
    try:
        results = [
            job(source, "g")
            for source in (pl.LazyFrame(TABLE), reader)
            for job in (LDA().fit, discrim.GridSearch(LDA(), {}, cv=2).fit, discrim.analyze)
        ]
        assert [file.closed for file in files] == [True, True, True, False]
        del reader
        assert files[-1].closed
        assert len(results) == 6
    finally:
        gc.enable()


def test_a_full_disk(monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    relation = duckdb.connect().from_arrow(TABLE)
    with pytest.raises(DiscrimError, match=r"no room .* the DuckDB relation\. Set TMPDIR"):
        LDA().fit(relation, "g")
    assert len(relation) == len(Y)


def test_polars_and_duckdb_are_optional():
    script = """if True:
        import sys
        sys.modules.update(polars=None, duckdb=None)
        from discrim.data.file import is_file
        assert not is_file([1]) and "pyarrow" not in sys.modules
        import pyarrow as pa
        from discrim.data.streams import open_file
        assert open_file(pa.table({"a": [1, 2]}).to_reader()).contents.n == 2
    """
    subprocess.run([sys.executable, "-c", script], check=True)
