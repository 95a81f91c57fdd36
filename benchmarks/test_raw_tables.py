"""Tables with text and gaps, beside scikit-learn's imputer, one-hot encoder and LDA."""

import functools
import os

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import discrim
from shapes import close
from test_files import python

LEVELS = 2, 3, 4, 5, 6, 8, 12, 20
NUMBERS, TEXTS = [f"x{j}" for j in range(12)], [f"t{j}" for j in range(len(LEVELS))]


@functools.lru_cache(1)
def raw_table(n, seed=0):
    """12 columns of numbers and 8 of text, each with 5% gaps, and then the group."""
    rng = np.random.default_rng(seed)
    y, columns = rng.random(n) < 0.3, {}
    for name in NUMBERS:
        columns[name] = pa.array(rng.normal(0.2 * y).round(4), mask=rng.random(n) < 0.05)
    for name, count in zip(TEXTS, LEVELS, strict=True):
        codes = (count * rng.random(n) ** (1.5 + 0.5 * y)).astype(int)
        words = pa.array([f"{name} level {i}" for i in range(count)])
        columns[name] = words.take(pa.array(codes, mask=rng.random(n) < 0.05))
    return pa.table(columns | {"g": pa.array(["good", "bad"]).take(y.astype(int))})


def ours():
    return make_pipeline(discrim.Prepare(), discrim.LDA(divisor="n"))


def theirs():
    encoder = OneHotEncoder(drop="first", sparse_output=False)  # a gap is a category
    columns = make_column_transformer((SimpleImputer(), NUMBERS), (encoder, TEXTS))
    return make_pipeline(columns, LinearDiscriminantAnalysis("lsqr"))


@pytest.mark.parametrize(
    ("n", "kind"),
    [(5_000_000, "pandas"), (1_000_000, "Polars"), (1_000_000, "objects"), (3_000, "pandas")],
)
def test_fit_and_score(race, n, kind):
    frame = raw_table(n).to_pandas()
    X, y = frame.drop(columns="g"), frame["g"]
    X = X.astype(dict.fromkeys(TEXTS, object)) if kind == "objects" else X
    X = pl.from_pandas(X) if kind == "Polars" else X
    peers = {"scikit-learn": lambda: theirs().fit(X, y).predict_proba(X)}
    job = f"fit and posteriors, {n:,} rows, {'pandas with objects' if kind == 'objects' else kind}"
    target = 10 if n == 5_000_000 else None
    race(job, lambda: ours().fit(X, y).predict_proba(X), peers, close(1e-6), target, rounds=5)


def test_one_row(race):
    frame = raw_table(3_000).to_pandas()
    models = [make().fit(frame.drop(columns="g"), frame["g"]) for make in (ours, theirs)]
    own, peer = (functools.partial(x.predict_proba, frame[:1].drop(columns="g")) for x in models)
    race("posteriors of one row, pandas", own, {"scikit-learn": peer}, close(1e-6), repeat=20)


def test_folds(race):
    frame = raw_table(500_000).to_pandas()
    X, y, cv = (
        frame.drop(columns="g"),
        frame["g"],
        StratifiedKFold(10, shuffle=True, random_state=0),
    )
    peers = {
        "scikit-learn": lambda: cross_val_predict(theirs(), X, y, cv=cv, method="predict_proba")
    }
    validate = functools.partial(discrim.cross_validate, ours(), X, y, cv)
    race("10 folds, 500,000 rows", lambda: validate().posterior, peers, close(1e-4), rounds=5)


def test_parquet(race, tmp_path):
    """scikit-learn cannot hold these rows, so the peer is the reading alone."""
    millions = int(os.environ.get("MILLIONS", 50))
    with parquet.ParquetWriter(tmp_path / "t.parquet", raw_table(10**6).schema) as writer:
        for _ in range(millions):
            writer.write_table(raw_table(10**6))
    commands = [
        "fit t.parquet --group g --categorical auto --missing fill --model m",
        "score m t.parquet --output ours.parquet",
    ]
    reading = f"""if True:
        from pyarrow import parquet
        texts = {[*TEXTS, "g"]}
        for _ in range(3):
            file = parquet.ParquetFile("t.parquet", read_dictionary=texts, pre_buffer=False)
            assert sum(map(len, file.iter_batches(2**17))) == {millions} * 10**6
    """

    def fit_and_score():
        return max(python(tmp_path, *command.split()) for command in commands)

    def agree(*_):
        assert parquet.read_metadata(tmp_path / "ours.parquet").num_rows == millions * 10**6

    job = f"`discrim fit` and `score`, Parquet of {millions},000,000 rows, in {fit_and_score()} MB"
    peers = {"Arrow, only reading it three times": lambda: python(tmp_path, reading)}
    race(job, fit_and_score, peers, agree, rounds=1)
    for path in tmp_path.iterdir():
        path.unlink()
