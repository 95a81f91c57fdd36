"""The commands on a file that has text and gaps."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import discrim
from applicants import applicants
from discrim import LDA, QDA, Prepare, Stepwise
from discrim.cli import main
from textbook import close

X, Y = applicants()
FIT = "fit t.csv --group g --id name --model m"
RAW = f"{FIT} --categorical auto --missing fill"


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    X.assign(g=Y, name=np.where(Y == "bad", "x", "y")).to_csv("t.csv", index=False)

    def run(command, code=0):
        assert main(command.split()) == code
        return capfd.readouterr()

    return run


def scored(run):
    assert "0 incomplete" in run("score m t.csv --output out.csv").err
    return pd.read_csv("out.csv")[["p_bad", "p_good"]]


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ("", [LDA()]),
        ("--rule quadratic", [QDA()]),
        ("--stepwise --max-features 2", [Stepwise(max_features=2), LDA()]),
    ],
)
def test_fit_streams_the_pipeline(run, monkeypatch, options, steps):
    with monkeypatch.context() as patch:
        patch.setattr("discrim.data.sources.MOST_CELLS_IN_MEMORY", 100)
        out = run(f"{RAW} {options}").out
    assert "fitted to 1,500 rows" in out
    assert "Coded 'job' as indicators of" in out
    assert f"In 'income', gaps filled with {X['income'].mean():.6g}, and marked" in out
    if len(steps) == 2:
        steps[0].blocks = Prepare().fit(X, Y).blocks_
    model = make_pipeline(Prepare(), *steps).fit(X, Y)
    close(scored(run), model.predict_proba(X), 1e-6)
    listed = {"categorical": (), "variables": None}
    assert discrim.load("m")[0].get_params() | listed == Prepare().get_params()


@pytest.mark.parametrize(
    "options", [{"rule": "kernel"}, {"rule": "auto"}, {"transform": "ranks"}], ids=str
)
def test_fit_makes_the_rule_of_the_study(run, options):
    run(RAW + "".join(f" --{name} {value}" for name, value in options.items()))
    rows = X.assign(g=Y)
    study = discrim.analyze(rows, "g", categorical="auto", missing="fill", **options)
    close(scored(run), study.tables["posteriors"].values, 1e-6)


def test_analyze_fills(run):
    out = run("analyze t.csv --group g --id name --categorical auto,phone --missing fill").out
    assert "using 1,500 cases" in " ".join(out.split())
    assert "Levels of the categories" in out


@pytest.mark.parametrize("options", ["", "--rule auto"])
def test_dropping_leads_to_the_options(run, options):
    gaps = X[["income", "debt"]].isna().any(axis=1)
    out, kept = (np.mean(Y[rows] == "bad") for rows in (gaps, ~gaps))
    err = run(f"{FIT} {options}").err
    assert f"{out:.0%} of the rows left out are 'bad', against {kept:.0%} of the rest" in err
    assert "--missing fill" in err
    assert "--categorical auto" in err
    assert "--missing fill" in run("score m t.csv").err
    assert "tied" not in run(f"{FIT} {options} --variables age,debt").err


def test_filling_needs_no_scikit_learn(run):
    script = f"""if True:
        import sys
        from discrim.cli import main
        assert main("{RAW}".split()) == main("score m t.csv".split()) == 0
        assert "sklearn" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
