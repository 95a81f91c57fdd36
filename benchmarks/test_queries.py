"""Queries over a Parquet file, beside collecting their rows for scikit-learn."""

import duckdb
import polars as pl
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import discrim
from shapes import close, simulate

LIBRARIES = {
    "Polars lazy frame": (pl.scan_parquet, pl.LazyFrame.collect),
    "DuckDB relation": (duckdb.read_parquet, lambda relation: relation.df()),
}


@pytest.mark.parametrize("name", LIBRARIES)
def test_query(race, tmp_path, name):
    (scan, collect), path = LIBRARIES[name], tmp_path / "t.parquet"
    X, y = simulate(5_000_000, 20, 3)
    columns = {f"x{j}": column for j, column in enumerate(X.T)}
    pl.DataFrame(columns | {"g": y}).write_parquet(path)
    query = scan(str(path))

    def theirs():
        rows = collect(query)
        return LinearDiscriminantAnalysis("lsqr").fit(rows[list(columns)], rows["g"]).means_

    job, peers = f"LDA fit, {name} of 5,000,000 x 20", {"collected, and scikit-learn": theirs}
    race(job, lambda: discrim.LDA().fit(query, "g").means_, peers, close(1e-8), rounds=3)
    path.unlink()
