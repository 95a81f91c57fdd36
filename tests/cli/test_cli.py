"""The command line, and scoring one file into another."""

import errno
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook

import discrim
from discrim import LDA, QDA
from discrim.cli import main
from textbook import close, posterior, random_table

X, Y = random_table(0)
VARIABLES = list("abcd")
FRAME = pd.DataFrame(X, columns=VARIABLES).assign(id=[f"{i:04}" for i in range(90)], g=Y + 1)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """In a folder with t.csv, and its model m."""
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("t.csv", index=False)
    discrim.save(LDA().fit(FRAME[VARIABLES], Y + 1), "m")

    def run(command, code=0):
        try:
            found = main(command.split())
        except SystemExit as exit_:
            found = exit_.code
        printed = capfd.readouterr()
        assert found == code, printed.err
        return printed

    return run


def read(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str})


def test_fit_then_score_by_name(run):
    out, err = run("fit t.csv --group g --model new")
    assert "Variables used: 'a', 'b', 'c', 'd'" in out
    assert "'id' (codes with leading zeros)" in err
    shuffled = FRAME[["d", "id", "b", "a", "c"]].copy()
    shuffled.loc[5, "b"], shuffled.loc[6, VARIABLES] = np.nan, np.nan
    shuffled.to_csv("new.csv", index=False)
    out, err = run("score new new.csv --id id --scores --typicality")
    assert "90 rows; 2 incomplete" in err
    found, model = read(out), LDA().fit(X, Y + 1)
    assert list(found["id"]) == list(FRAME["id"])
    assert found.loc[[5, 6]].drop(columns="id").isna().all(axis=None)
    expected = [model.predict(X), posterior(X, Y), model.transform(X), model.typicality(X)]
    close(found.drop(index=[5, 6], columns="id"), np.delete(np.column_stack(expected), [5, 6], 0))
    assert list(found)[:6] == ["id", "predicted", "p_1", "p_2", "p_3", "score_1"]


def test_row_of_gaps_keeps_its_place_where_nothing_else_marks_it(run):
    rows = FRAME[VARIABLES].copy()
    rows.loc[3] = np.nan
    rows.to_csv("new.csv", index=False)
    assert read(run("score m new.csv").out)["predicted"].isna().tolist() == [
        i == 3 for i in range(90)
    ]


COSTS = [[0, 5, 1], [1, 0, 1], [1, 1, 0]]
OPTIONS = {
    "--priors equal --rule quadratic --shrinkage auto": {
        "priors": "equal",
        "rule": "quadratic",
        "shrinkage": "auto",
    },
    "--priors 1=.2,3=.5,2=.3 --costs 1:2=5": {"priors": [0.2, 0.3, 0.5], "costs": COSTS},
    "--costs 0,5,1;1,0,1;1,1,0 --weights w": {"costs": COSTS, "weights": "w"},
    "--stepwise --max-features 2": {"stepwise": discrim.Stepwise(max_features=2)},
    "--robust": {"robust": True},
    "--rule neighbors --neighbors 7 --metric diagonal": {
        "rule": discrim.NeighborsDA(7, metric="diagonal")
    },
    "--transform box_cox --shift 9 --power-by spread": {"transform": discrim.BoxCox("spread", 9)},
    "--rule kernel --radius 0.8 --transform ranks": {
        "rule": discrim.KernelDA(radius=0.8),
        "transform": "ranks",
    },
    "--transform box_cox --shift 9 --stepwise": {
        "transform": discrim.BoxCox(shift=9),
        "stepwise": True,
    },
    "--categorical w --ordered size=S,M,L --stepwise": {
        "categorical": "w",
        "ordered": {"size": list("SML")},
        "stepwise": True,
    },
}


@pytest.mark.parametrize("options", OPTIONS)
def test_options_mean_what_they_do_in_python(options, run):
    frame = FRAME.assign(
        w=np.arange(90) % 4 + 1, size=np.array(list("SML"))[(Y + (X[:, 0] > 1)) % 3]
    )
    frame.loc[7, "d"] = np.nan
    frame.to_csv("t.csv", index=False)
    study = discrim.analyze(frame, "g", VARIABLES, **OPTIONS[options])
    common = f"t.csv --group g --variables a,b,c,d {options}"
    run(f"fit {common} --model m")
    found = read(run("score m t.csv").out).drop(index=7)
    expected = study.tables["posteriors"].to_frame().drop(index=7)
    close(found.iloc[:, 1:], expected)
    if "categorical" in options:
        frame.drop(index=7).to_csv("whole.csv", index=False)
        close(discrim.load("m").predict_proba("whole.csv"), expected)
    assert (found["predicted"] == np.delete(study.tables["casewise"]["predicted"], 7)).all()
    assert run(f"analyze {common} --json s.json").out == f"{study}\n"
    with open("s.json", encoding="utf-8") as stream:
        assert json.load(stream)["summary"] == study.summary


def test_only_the_selected_columns_are_needed(run):
    run("fit t.csv --group g --model m --stepwise --max-features 2 --transform ranks")
    names = discrim.load("m")[-1].feature_names_in_
    FRAME[names].to_csv("new.csv", index=False)
    assert run("score m new.csv").out == run("score m t.csv").out


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
def test_output_formats_keep_text_as_text(suffix, run):
    ids = ["=1+1", "@SUM(A1)", "-cmd|x", "+34 600 123", "007", 'a,"b"\nc', *FRAME["id"][6:]]
    FRAME.assign(id=ids).to_csv("t.csv", index=False)
    err = run(f"score m t.csv --id id --output out.{suffix}").err
    if suffix == "xlsx":
        names, *rows = (
            CalamineWorkbook.from_path("out.xlsx")
            .get_sheet_by_name("scores", load_merged_cells=False)
            .to_python()
        )
        found = pd.DataFrame(rows, columns=names)
    elif suffix == "parquet":
        found = pd.read_parquet("out.parquet")
    else:
        assert "3 cells would run as formulas" in err
        assert list(read(run("score m t.csv --id id --verbatim").out)["id"]) == ids
        found = pd.read_csv(
            f"out.{suffix}", sep={"csv": ",", "tsv": "\t"}[suffix], dtype={"id": str}
        )
        ids[:3] = ["'" + text for text in ids[:3]]
    assert list(found["id"]) == ids
    close(found.iloc[:, 2:], posterior(X, Y))


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
@pytest.mark.parametrize(
    "command",
    [
        "score m t.csv --output old.csv",
        "score m t.csv --output old.parquet",
        "score m t.csv --output old.xlsx",
        "fit t.csv --group g --model old.discrim",
        "analyze t.csv --group g --json old.json",
        "export m --output old.onnx",
    ],
)
def test_failure_leaves_the_old_file_whole(command, failure, run, tmp_path, monkeypatch):
    def fail(_):
        raise type(failure)(*failure.args)

    old = tmp_path / command.split()[-1]
    old.write_text("precious")
    before = set(tmp_path.iterdir())
    monkeypatch.setattr("os.fsync", fail)
    err = run(command, 1 if isinstance(failure, OSError) else 130).err
    assert err.endswith(("interrupted\n", f"{old.name}: No space left\n"))
    assert old.read_text() == "precious"
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("score m t.csv --output ./t.csv", 1, "overwrite the input"),
        ("score m t.csv --output link.csv", 1, "overwrite the input"),
        ("score m t.csv --output m", 1, "overwrite the input"),
        ("fit t.csv --group g --model t.csv", 1, "overwrite the input"),
        ("analyze t.csv --group g --html x --json x", 1, "overwrite another output"),
        ("fit t.csv --group g --model nowhere/m", 1, "no folder"),
        ("fit lost.csv --group g --model m", 1, "lost.csv: No such file"),
        ("fit t.csv --group G --model m", 1, "no column 'G'"),
        ("fit t.csv --group id --model m", 1, "looks like an id"),
        ("fit t.csv --group g --model m --priors 1=.5,7=.5", 1, "'7', which is not a class"),
        ("fit t.csv --group g --model m --priors half", 2, "invalid priors"),
        ("fit t.csv --group g --model m --radius 1", 2, "needs --rule kernel"),
        ("fit t.csv --group g --model m --transform box_cox", 1, "needs positive values"),
        ("score t.csv m", 1, "not a discrim model"),
        ("score m t.csv --output x.doc", 1, "Cannot write .doc"),
        ("score m t.csv --id nobody", 1, "no column 'nobody'"),
        ("cluster t.csv --linkage centroid --metric cityblock", 1, "cannot take the cityblock"),
    ],
)
def test_mistakes(command, code, message, run, tmp_path):
    (tmp_path / "link.csv").symlink_to("t.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    out, err = run(command, code)
    assert message in err
    assert not out
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_export(run):
    assert (
        run("export m --table t --id id").out == discrim.to_sql(discrim.load("m"), "t", "id") + "\n"
    )
    discrim.save(QDA().fit(X, Y), "q")
    run("export q --output q.onnx")
    with open("q.onnx", "rb") as stream:
        assert stream.read() == discrim.to_onnx(discrim.load("q")).SerializeToString()


def test_export_renames(run):
    query = run("export m --columns a=first,b=second --results predicted=segment").out
    assert 't."first"' in query
    assert 't."second"' in query
    assert 'AS "segment"' in query


def test_cluster_then_score(run, tmp_path):
    frame = FRAME.assign(a=X[:, 0] + 30 * Y).drop(columns="g")
    frame.loc[89, "b"] = np.nan
    frame.to_csv("t.csv", index=False)
    out, err = run("cluster t.csv --id id --html r.html --model m")
    assert "Found 3 clusters" in err
    found = read(out)
    assert list(found["id"]) == list(FRAME["id"])
    assert list(found["cluster"][:89]) == list(pd.factorize(Y)[0][:89])
    assert read(run("score m t.csv").out)["predicted"].equals(found["cluster"])
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Dendrogram" in page
    assert "Significance tests are left out" in page
    found = read(
        run("cluster t.csv --of variables --metric correlation --clusters 2 --html r.html").out
    )
    assert list(found["variable"]) == VARIABLES
    assert found["representative"].sum() == 2


def test_help_loads_no_library():
    command = [sys.executable, "-X", "importtime", "-m", "discrim", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert "--shrinkage" in done.stdout
    assert "numpy" not in done.stderr
