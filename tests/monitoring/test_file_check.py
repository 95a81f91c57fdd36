"""The warning of scoring, and the drift command."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from population import customers

import discrim
from discrim.cli import main

NEW = customers(1, 30_000)[0]
FIT = "fit train.csv --group y --model m"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    def run(command, status=0):
        assert main(command.split()) == status
        return capfd.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("discrim.data.formats.parquet.batch_rows", lambda _: 4096)
    X, y = customers(0, 2000)
    X.assign(y=y).to_csv("train.csv", index=False)
    run(f"{FIT} --categorical auto --missing fill")
    return run


@pytest.mark.parametrize("options", [None, "", "--rule neighbors", "--categorical region"])
def test_score_names_the_columns(run, options):
    if options is not None:
        run(f"{FIT} {options}")
    NEW[:3000].to_parquet("same.parquet")
    NEW[:3000].assign(income=NEW.income * 100, debt=NEW.debt * 100).to_parquet("cents.parquet")
    assert "plainly" not in run("score m same.parquet --output out.csv").err
    said = run("score m cents.parquet --output out.csv").err
    assert "in columns 'income' (higher), 'debt' (higher). The" in said
    assert len(pd.read_csv("out.csv")) == 3000


def test_ordinary_files_give_no_warning(run):
    model = discrim.load("m")
    ordered = [NEW.sort_values(name) for name in ("income", "region")]
    small = [NEW[100 * n : 101 * n] for n in (0, 1, 2, 3, 5, 10, 30)]
    for rows in *ordered, *small, NEW.assign(age=NEW.age + 4):
        rows.to_parquet("t.parquet")
        assert discrim.score_file(model, "t.parquet", "out.parquet") == (len(rows), 0)


def test_score_file_warns_of_a_change_in_part_of_a_file(run):
    NEW.assign(age=np.where(NEW.index < 20_000, NEW.age, -NEW.age)).to_parquet("t.parquet")
    with pytest.warns(discrim.DiscrimWarning, match=r"in column 'age' \(lower\)"):
        assert discrim.score_file(discrim.load("m"), "t.parquet", "out.parquet") == (30_000, 0)


def test_drift_command(run):
    NEW[:500].assign(age=NEW.age + 9).to_csv("t.txt", sep=";", decimal=",", na_rep="?")
    printed = run("drift m t.txt --na ? --plot drift.png").out
    assert printed == f"{discrim.drift(discrim.load('m'), discrim.File('t.txt', na='?'))}\n"
    assert "1 column has moved: age (higher)." in printed
    assert Path("drift.png").read_bytes().startswith(b"\x89PNG")
    assert ".png, .svg or .pdf" in run("drift m t.txt --plot drift.doc", 1).err


def test_a_model_with_no_summary_still_scores(run):
    discrim.save(discrim.LDA.from_parameters([[0], [1]], [[1]]), "m")
    NEW[["income"]][:100].to_csv("t.csv", index=False)
    assert "plainly" not in run("score m t.csv").err
    assert "no summary of its training data" in run("drift m t.csv", 1).err


def test_the_commands_load_no_large_library(run):
    script = """if True:
        import sys
        from discrim.cli import main
        assert main("score m train.csv".split()) == main("drift m train.csv".split()) == 0
        assert not {"sklearn", "matplotlib"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
