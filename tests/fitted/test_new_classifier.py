"""A new classifier needs its own file, nearest_mean.py, and one line in the registry."""

import numpy as np
import pandas as pd
import pytest
from nearest_mean import NearestMean
from scipy.spatial.distance import cdist
from scipy.special import softmax

import discrim
from discrim import registry
from discrim.cli import main
from discrim.registry import Kind
from textbook import close, random_table

X, Y = random_table(0, 60, 3)
FRAME = pd.DataFrame(X, columns=list("abc")).assign(g=Y)


@pytest.fixture(autouse=True)
def registered(monkeypatch, tmp_path):
    line = Kind("nearest_mean:NearestMean", "nearest_mean:NearestMeanFit", "nearest-mean")
    monkeypatch.setattr(registry, "KINDS", [*registry.KINDS, line])
    monkeypatch.chdir(tmp_path)


def by_definition(rows, train):
    means = [X[train][Y[train] == k].mean(axis=0) for k in range(3)]
    return softmax(np.log(np.bincount(Y)) - cdist(rows, means, "sqeuclidean") / 2, axis=1)


EXPECTED = by_definition(X, np.arange(60))
LEFT_OUT = np.vstack([by_definition(X[[i]], np.arange(60) != i) for i in range(60)])


def test_it_is_fitted_saved_and_loaded():
    discrim.save(NearestMean().fit(FRAME, "g"), "model")
    loaded = discrim.load("model")
    assert type(loaded) is NearestMean
    close(loaded.predict_proba(FRAME), EXPECTED)


def test_it_is_validated():
    close(discrim.leave_one_out(NearestMean(), X, Y).posterior, LEFT_OUT)


def test_it_is_reported():
    study = discrim.analyze(FRAME, "g", rule="nearest-mean")
    assert study.verdicts["hit_rate"] == pytest.approx(np.mean(LEFT_OUT.argmax(axis=1) == Y))
    close(study.tables["posteriors"].values, EXPECTED)
    assert "nearest-mean rule" in study.to_html()


def test_it_is_offered_by_the_command(capsys):
    FRAME.to_csv("rows.csv", index=False)
    assert (
        main(["fit", "rows.csv", "--group", "g", "--rule", "nearest-mean", "--model", "model"]) == 0
    )
    assert "NearestMean fitted to 60 rows" in capsys.readouterr().out
    assert main(["score", "model", "rows.csv", "--output", "scored.parquet"]) == 0
    close(pd.read_parquet("scored.parquet").filter(like="p_").to_numpy(), EXPECTED)
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    assert "nearest-mean" in capsys.readouterr().out
