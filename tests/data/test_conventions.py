"""Missing codes and value labels of one file are applied to the next, whatever its format."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from discrim import File
from discrim.cli import main
from discrim.data.conventions import Conventions
from discrim.data.loading import load_variables
from discrim.data.streams import open_file

CODES = pd.DataFrame(
    {
        "x": [1.5, -99, 3, -7, 77],
        "job": [1.0, 2, 9, 2, 3],
        "town": ["a", "zz", "b", "b", "a"],
        "g": [1, 1, 2, 2, 2],
    }
)


@pytest.fixture
def sav(tmp_path):
    pyreadstat.write_sav(
        CODES,
        tmp_path / "t.sav",
        variable_value_labels={"job": {1: "clerk", 2: "nurse"}, "g": {1: "no", 2: "yes"}},
        missing_ranges={"x": [{"lo": -np.inf, "hi": -1}], "job": [9], "town": ["zz"]},
    )
    return tmp_path / "t.sav"


def labels(encoded):
    return [None if code < 0 else encoded.classes[code] for code in encoded.codes]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_codes_in_another_format_mean_the_same(name, sav, tmp_path):
    roles = ["x", "job", "town"], ["job"], "g"
    stored = json.dumps(
        load_variables(File(sav, na="77"), *roles).conventions._asdict(), allow_nan=False
    )
    write = {"t.csv": CODES.to_csv, "t.parquet": CODES.to_parquet, "t.xlsx": CODES.to_excel}[name]
    write(tmp_path / name, index=False)
    file = File(tmp_path / name, na="1.5")
    columns = load_variables(file, *roles, remembered=Conventions(**json.loads(stored))).columns
    np.testing.assert_array_equal(columns["x"], [np.nan, np.nan, 3, np.nan, np.nan])
    assert labels(columns["job"]) == ["clerk", "nurse", None, "nurse", "3"]
    assert labels(columns["town"]) == ["a", None, "b", "b", "a"]
    assert labels(columns["g"]) == ["no", "no", "yes", "yes", "yes"]


def test_model_that_knows_codes_gets_them_from_a_labelled_file(sav):
    (found,) = open_file(sav).map(lambda batch: batch.labels("job", known=["1", "2"]), ["job"])
    assert labels(found) == ["1", "2", None, "2", "3"]


def test_frames_have_no_conventions():
    loaded = load_variables(CODES, ["x"], (), "g")
    assert loaded.columns.origin == (0, "", None, {})


@pytest.mark.parametrize("command", ["fit --group g --model m", "analyze --group g", "cluster"])
def test_every_command_counts_rows_from_1(command, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    CODES.assign(x=[np.inf, 2, 3, 5, 4]).to_csv("t.csv", index=False)
    assert main([*command.split(), "t.csv", "--variables", "x"]) == 1
    assert "infinity in row 1 of the data in t.csv" in capfd.readouterr().err
