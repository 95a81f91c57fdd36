"""A column that numbers the rows is never a variable by default. A measurement always is."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import discrim
from commands import command as command
from discrim import LDA, DiscrimError, DiscrimWarning
from discrim.data.loading import load_variables
from discrim.data.streams import open_file
from textbook import close, posterior

RNG = np.random.default_rng(0)
N = 90
X, Y = RNG.normal(size=(N, 2)), np.repeat(["a", "b", "c"], N // 3)
NOISE = pd.DataFrame(X, columns=["x", "y"]).assign(g=Y)
FORMS = ["pandas", "polars", "dict", "csv", "parquet", "xlsx"]


def as_form(frame, form, folder):
    if form in ("pandas", "polars", "dict"):
        return {"pandas": frame, "polars": pl.from_pandas(frame), "dict": frame.to_dict("list")}[
            form
        ]
    write = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[form]
    write(folder / f"t.{form}", index=False)
    return folder / f"t.{form}"


def far_apart(n=N):
    return RNG.choice(10**8, n, replace=False)


IDS = {
    "customer_id": np.arange(N),
    "from 1001": np.arange(N) + 1001,
    "in tens": np.arange(N) * 10,
    "downwards": -np.arange(N),
    "as floats": np.arange(N) + 1.0,
    "with gaps": np.sort(RNG.choice(130, N, replace=False)),
    "with a jump": np.arange(N) + 10_000 * (Y == "c"),
    "with a missing one": np.where(np.arange(N) == 5, np.nan, np.arange(N)),
    "shuffled": RNG.permutation(N),
    "shuffled in fives": RNG.permutation(N) * 5,
    "Unnamed: 0": np.arange(N) % 5,
    "PassengerId": far_apart(),
    "ID": far_apart(),
    "userid": far_apart(),
    "Case No.": far_apart(),
    "customer": far_apart(),
    "subject_id": np.repeat(far_apart(N // 3), 3),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", IDS)
def test_ids_are_left_out_unless_named(name, form, tmp_path):
    data = as_form(NOISE.assign(**{name: IDS[name]}), form, tmp_path)
    loaded = load_variables(data, None, (), "g")
    assert (loaded.variables, loaded.unused) == (["x", "y"], {name: "identifies the rows"})
    assert load_variables(data, ["x", name], (), "g").variables == ["x", name]


MEASUREMENTS = {
    "age": np.arange(N) + 5,
    "customer_age": RNG.permutation(N) + 5,
    "a sum of money": np.sort(RNG.choice(np.arange(18_000, 90_000), N, replace=False)),
    "rounded money": np.sort(RNG.integers(180, 900, N)) * 100,
    "number of children": np.sort(RNG.poisson(2, N)),
    "body_mass_index": RNG.choice(10**4, N, replace=False),
    "acid": RNG.choice(10**4, N, replace=False),
    "paid": RNG.choice(10**4, N, replace=False),
    "month": np.arange(N) % 12 + 1,
    "region_id": np.arange(N) % 4,
    "in halves": np.arange(N) / 2,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [N, 12, 5])
def test_measurements_are_used(rows, form, tmp_path):
    frame = NOISE.assign(**MEASUREMENTS).drop(columns="month" if rows == 12 else [])[:rows]
    loaded = load_variables(as_form(frame, form, tmp_path), None, (), "g")
    assert (loaded.variables, loaded.unused) == (list(frame.drop(columns="g")), {})


@pytest.mark.parametrize("n", [4, 8, 15, 30, 100, 3000])
@pytest.mark.parametrize("spread", [10, 60, 1000, 10**6])
def test_random_whole_numbers_are_used_even_if_sorted(n, spread):
    values = np.sort(np.random.default_rng(n).integers(0, spread, (n, 100)), axis=0)
    assert not load_variables(pd.DataFrame(values), None, (), None).unused


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "reference").glob("*/data.csv"))
)
def test_reference_tables_lose_only_their_id(path):
    for data in path, pd.read_csv(path):
        assert list(load_variables(data, None, (), "group").unused) == ["id"]


@pytest.mark.parametrize("form", ["pandas", "csv", "parquet"])
def test_shuffled_ids_of_a_long_table(form, tmp_path):
    rng, n = np.random.default_rng(0), 120_000
    frame = pd.DataFrame({"k": rng.permutation(n), "cents": rng.integers(0, 10**7, n)})
    assert load_variables(as_form(frame, form, tmp_path), None, (), None).variables == ["cents"]


@pytest.mark.parametrize("form", ["pandas", "csv"])
@pytest.mark.parametrize("values", [np.arange(N) % 30, 5_000_000 + RNG.integers(1, 99, N).cumsum()])
def test_unclear_column_stops_the_study(values, form, tmp_path):
    data = as_form(NOISE.assign(k=values), form, tmp_path)
    with pytest.raises(DiscrimError, match=r"'k' may be an id or a measurement.*--id.*--variables"):
        discrim.analyze(data, "g")
    assert load_variables(data, None, (), "g", ids="k").variables == ["x", "y"]


def test_stored_index_of_pandas(tmp_path):
    frame = NOISE.set_index(pd.Index(far_apart(), name="k"))
    frame.to_parquet(tmp_path / "t.parquet")
    for data in tmp_path / "t.parquet", pa.table(frame):
        assert load_variables(data, None, (), "g").unused == {"k": "identifies the rows"}


def test_stored_index_with_no_name(tmp_path):
    frame = NOISE.set_index(far_apart())
    frame.to_parquet(tmp_path / "t.parquet")
    for data in tmp_path / "t.parquet", pa.table(frame), pl.read_parquet(tmp_path / "t.parquet"):
        assert load_variables(data, None, (), "g").variables == ["x", "y"]


def test_row_index_of_polars_in_a_small_table():
    frame = pl.from_pandas(NOISE[:6]).with_row_index()
    assert load_variables(frame, None, (), "g").variables == ["x", "y"]


def test_noise_sorted_by_group_is_not_classified_by_its_id(command):
    NOISE.assign(customer_id=range(N)).to_csv("t.csv", index=False)
    for line in "analyze --group g --json s.json", "cluster", "fit --group g --model m":
        err = command(f"{line} t.csv").err
        assert "number or name the rows: 'customer_id'. To use a column, list it" in err
    posteriors = json.loads(Path("s.json").read_text(encoding="utf-8"))["tables"]["posteriors"]
    close(posteriors["data"], posterior(X, Y))
    close(pd.read_csv(io.StringIO(command("score m t.csv").out)).iloc[:, 1:], posterior(X, Y))
    with pytest.warns(DiscrimWarning, match="'customer_id'"):
        assert LDA().fit("t.csv", "g").n_features_in_ == 2


def test_id_alone_is_refused_with_the_way_to_use_it():
    with pytest.raises(DiscrimError, match=r"no numeric column.*'k'.*variables="):
        discrim.analyze({"k": range(N), "g": Y}, "g")


def test_model_without_names(tmp_path):
    path = as_form(NOISE.assign(k=range(N)), "csv", tmp_path)
    close(LDA().fit(X, Y).predict_proba(path), posterior(X, Y))
    assert open_file(path).by_position(2) == ["x", "y"]
    assert open_file(path).by_position(3) == ["x", "y", "k"]


def test_wide_file_is_not_read_once_for_each_column(tmp_path, monkeypatch):
    monkeypatch.setattr("discrim.data.formats.delimited._HEAD_CHARACTERS", 1)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 5000, (300, 50))).add_prefix("gene ")
    reading = open_file(as_form(frame.assign(k=rng.permutation(300)), "csv", tmp_path))
    read, passes = reading.contents.read, []
    reading.contents = reading.contents._replace(read=lambda *x: passes.append(x) or read(*x))
    assert list(reading.choose([]).unused) == ["k"]
    assert len(passes) == 1
