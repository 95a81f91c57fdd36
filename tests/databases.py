"""Ways to run a query. Each takes the query, a table's name and its rows, and gives a frame."""

import os
import sqlite3
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq


def database_named(name, request):
    """Those that need a server have a fixture in export/conftest.py."""
    if name == "postgresql":
        return request.getfixturevalue("server").query
    plain = {"duckdb": in_duckdb, "sqlite": in_sqlite, "bigquery": as_bigquery}
    return plain.get(name) or request.getfixturevalue(name)


def in_duckdb(query, table, frame):
    import duckdb  # not at the top, as the GPU check loads this file on machines that lack it

    with duckdb.connect() as connection:
        connection.register(table, frame)
        return connection.sql(query).df()


def in_sqlite(query, table, frame):
    connection = sqlite3.connect(":memory:")
    frame.to_sql(table, connection, index=False)
    found = pd.read_sql(query, connection)
    connection.close()
    return found


def as_bigquery(query, table, frame):
    """BigQuery itself is not run. sqlglot parses the query by its rules, and DuckDB runs that."""
    import sqlglot

    return in_duckdb(sqlglot.transpile(query, "bigquery", "duckdb")[0], table, frame)


class MySQL:
    def __init__(self, programs, socket):
        self.client = programs / "mysql", "--no-defaults", f"--socket={socket}", "--user=root"

    def run(self, script):
        manner = "--protocol=socket", "--default-character-set=utf8mb4", "--xml", "--binary-mode"
        return subprocess.run([*self.client, *manner], input=script.encode(), capture_output=True)

    def query(self, query, table, frame):
        def name(text):
            return "`" + text.replace("`", "``") + "`"

        def cell(value):  # text as bytes, so that nothing depends on quoting
            if pd.isna(value) or value in (float("inf"), -float("inf")):
                return "NULL"
            return f"_utf8mb4 X'{value.encode().hex()}'" if isinstance(value, str) else str(value)

        types = {"b": "boolean", "i": "bigint", "f": "double", "O": "text"}
        columns = ", ".join(f"{name(x)} {types[frame[x].dtype.kind]}" for x in frame)
        rows = ", ".join(f"({', '.join(map(cell, row))})" for row in frame.astype(object).values)
        done = self.run(
            f"DROP DATABASE IF EXISTS d; CREATE DATABASE d; USE d;"
            f"CREATE TABLE {name(table)} ({columns}); INSERT INTO {name(table)} VALUES {rows};"
            f"CREATE TABLE results AS {query}; SELECT * FROM results"  # a warning stops this
        )
        assert done.returncode == 0, done.stderr[-2000:]
        found = ElementTree.fromstring(done.stdout)
        return pd.DataFrame([{x.get("name"): x.text for x in row} for row in found])


@contextmanager
def running_mysql(programs):
    """A server in a temporary folder, and on a socket there alone."""
    with tempfile.TemporaryDirectory() as folder:
        server = [programs / "mysqld", "--no-defaults", f"--datadir={folder}/data"]
        server += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        socket = Path(folder, "socket")
        options = f"--socket={socket}", "--skip-networking", "--mysqlx=OFF", "--skip-log-bin"
        with subprocess.Popen([*server, *options], stderr=subprocess.DEVNULL) as process:
            try:
                started = MySQL(programs, socket)
                while started.run("SELECT 1").returncode:
                    assert process.poll() is None, "MySQL did not start."
                    time.sleep(0.2)
                yield started.query
            finally:
                process.terminate()


@contextmanager
def running_spark(folder):
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.warehouse.dir": str(folder),
    }
    with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:

        def in_spark(query, table, frame):
            # NaN stays NaN in a column of floats, and does not become NULL.
            cells = {x: pa.array(frame[x], from_pandas=frame[x].dtype.kind != "f") for x in frame}
            pq.write_table(pa.table(cells), path := folder / f"{time.time_ns()}.parquet")
            view = "`" + table.replace("`", "``") + "`"
            session.read.parquet(str(path)).createOrReplaceTempView(view)
            return pd.DataFrame([row.asDict() for row in session.sql(query).collect()])

        yield in_spark
