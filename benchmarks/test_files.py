"""The command line and Dask. Times of commands include starting Python."""

import os
import subprocess
import sys
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from pyarrow import csv, parquet

import discrim
from shapes import close, simulate

PANDAS = """
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
rows = pd.read_csv("t.csv")
model = LinearDiscriminantAnalysis("lsqr").fit(rows.drop(columns=["id", "g"]), rows["g"])
rows = pd.read_csv("t.csv")
X = rows.drop(columns=["id", "g"])
out = pd.DataFrame(model.predict_proba(X))
out.insert(0, "predicted", model.predict(X))
out.insert(0, "id", rows["id"])
out.to_csv("theirs.csv", index=False)
"""
# The same reading and writing as ours, with columns of the input standing in for the results.
ONLY_PARQUET = """
import pyarrow as pa
from pyarrow import parquet
def batches():
    return parquet.ParquetFile("t.parquet", buffer_size=2**18, pre_buffer=False).iter_batches(2**16)
schema = [batch.select(["id", "g", "x0", "x1", "x2"]).schema for batch in batches()][0]
with parquet.ParquetWriter("theirs.parquet", schema, use_dictionary=["g"], compression="none") as w:
    for batch in batches():
        w.write_batch(batch.select(schema.names))
"""


def write_table(path, millions, Writer):
    X, y = simulate(1_000_000, 20, 3)
    columns = {f"x{j}": column.round(6) for j, column in enumerate(X.T)}
    columns["g"] = np.array(["gone", "loyal", "new"])[y]
    tables = (pa.table({"id": np.arange(len(y)) + i * len(y)} | columns) for i in range(millions))
    first = next(tables)
    with Writer(path, first.schema) as writer:
        for table in first, *tables:
            writer.write_table(table)


def python(folder, *arguments):
    """Gives the process's peak memory in megabytes, by its own account."""
    script = (
        "import atexit, runpy; atexit.register(lambda: print(open('/proc/self/status').read()))"
    )
    launch = f"{script}; runpy.run_module('discrim', run_name='__main__')"
    command = [sys.executable, "-c", *(arguments if len(arguments) == 1 else [launch, *arguments])]
    printed = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    return int(printed.partition("VmHWM:")[2].partition("kB")[0] or 0) // 1024


def fit_and_score(folder, suffix):
    return max(
        python(folder, *f"fit t.{suffix} --group g --id id --model m".split()),
        python(folder, *f"score m t.{suffix} --id id --output ours.{suffix}".split()),
    )


def test_csv(race, tmp_path):
    write_table(tmp_path / "t.csv", 5, csv.CSVWriter)

    def agree(*_):
        ours, theirs = (pd.read_csv(tmp_path / f"{x}.csv", nrows=9999) for x in ("ours", "theirs"))
        close(1e-5)(ours.iloc[:, 2:], theirs.iloc[:, 2:])

    peers = {"pandas and scikit-learn": lambda: python(tmp_path, PANDAS)}
    job = "`discrim fit` and `score`, CSV of 5,000,000 x 20"
    race(job, lambda: fit_and_score(tmp_path, "csv"), peers, agree, 5, rounds=3)
    for path in tmp_path.iterdir():
        path.unlink()


def test_parquet(race, tmp_path):
    millions = int(os.environ.get("MILLIONS", 50))
    write_table(
        tmp_path / "t.parquet", millions, lambda *x: parquet.ParquetWriter(*x, use_dictionary=["g"])
    )
    peak = fit_and_score(tmp_path, "parquet")

    def agree(*_):
        assert parquet.read_metadata(tmp_path / "ours.parquet").num_rows == millions * 10**6

    peers = {"Arrow, only reading and writing": lambda: python(tmp_path, ONLY_PARQUET)}
    job = f"`discrim fit` and `score`, Parquet of {millions},000,000 x 20, in {peak} MB"
    race(job, lambda: fit_and_score(tmp_path, "parquet"), peers, agree, 1 / 1.5, rounds=3)
    for path in tmp_path.iterdir():
        path.unlink()


def test_help(race):
    def run(*arguments):
        return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout

    def agree(ours, _):
        assert b"score" in ours

    race(
        "`discrim --help`",
        lambda: run("-m", "discrim", "--help"),
        {"bare Python": lambda: run("-c", "")},
        agree,
    )


@pytest.fixture(scope="module")
def on_workers():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with mock.patch.dict(os.environ):  # Dask would leave OMP_NUM_THREADS=1 set in this process
        cluster = LocalCluster(n_workers=2, **settings)
    with cluster, Client(cluster):
        X, y = simulate(250_000, 50, 5)
        parts = [dask.delayed(simulate, nout=2)(*X.shape, 5) for _ in range(32)]
        tall = [
            da.concatenate([da.from_delayed(part[i], x.shape, x.dtype) for part in parts])
            for i, x in enumerate((X, y))
        ]
        yield *dask.persist(*tall), np.tile(X, (32, 1)), np.tile(y, 32)


@pytest.mark.parametrize("job", ["fit", "labels", "leave-one-out", "10 folds"])
def test_dask(race, on_workers, job):
    model = discrim.LDA().fit(*simulate(250_000, 50, 5))
    work = {
        "fit": lambda X, y: discrim.LDA().fit(X, y).coef_,
        "labels": lambda X, y: np.asarray(model.predict(X).mean()),
        "leave-one-out": lambda X, y: discrim.leave_one_out(model, X, y, keep_rows=False).accuracy,
        "10 folds": lambda X, y: discrim.cross_validate(model, X, y, keep_rows=False).accuracy,
    }[job]
    local = {"ours in memory": lambda: work(*on_workers[2:])}
    title = f"LDA {job}, 8,000,000 x 50 on 2 Dask workers"
    race(title, lambda: work(*on_workers[:2]), local, close(1e-9), rounds=3)
