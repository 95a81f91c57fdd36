"""What Parquet, SPSS, Stata and SAS files say about their columns, and files that are no tables."""

import gzip
import io
import pickle
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import feather, parquet

import discrim
from commands import command as command
from discrim import LDA, DiscrimError, DiscrimWarning, File
from textbook import close, posterior, random_table

X, CODES = random_table(0, 60)
Y = np.array(["ash", "elm", "érable"])[CODES]
NAMES = list("abcd")
FRAME = pd.DataFrame(X, columns=NAMES).assign(g=Y)
NUMBERED = FRAME.assign(g=CODES)
WRITERS = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}


def scores(printed):
    return pd.read_csv(io.StringIO(printed.out)).iloc[:, 1:]


def fits_the_clean_table(command, path, options=""):
    """Returns what `fit` wrote to standard error."""
    err = command(f"fit {path} --group g --model m {options}").err
    assert list(discrim.load("m").feature_names_in_) == NAMES
    close(scores(command(f"score m {path} {options}")), posterior(X, Y))
    assert "60 " in command(f"analyze {path} --group g {options}").out
    assert len(scores(command(f"cluster {path} {options}"))) == 60
    return err


@pytest.mark.parametrize("suffix", ["sav", "zsav", "por"])
def test_weight_of_spss_is_named_and_is_no_variable(suffix, command):
    path = Path(__file__).parents[2] / "written_by_pspp" / f"weighted.{suffix}"
    group, weight, x = ("G", "FREQ", "X") if suffix == "por" else ("g", "freq", "x")
    for line in "analyze", "fit --model m":
        err = command(f"{line} '{path}' --group {group}").err
        assert f"by '{weight}', but they are not weighted here" in err
    assert list(discrim.load("m").feature_names_in_) == [x]
    assert f"weights of the cases: '{weight}'" in command(f"cluster '{path}'").err
    err = command(f"fit '{path}' --group {group} --weights {weight} --model m").err
    assert "weight" not in err
    close(discrim.load("m").means_, [[15 / 6], [46.5 / 7]])


JOBS = dict(enumerate(["clerk", "nurse", "cook", "baker", "judge", "pilot"], 1))
WITH_JOBS = FRAME.assign(job=np.arange(60) % 6 + 1)


def write_jobs(measure, labels=JOBS):
    about = {"variable_value_labels": {"job": labels}, "variable_measure": {"job": measure}}
    pyreadstat.write_sav(WITH_JOBS, "t.sav", **about)


@pytest.mark.parametrize("variables", ["", "--variables a,b,c,d,job"])
def test_nominal_variable_with_labels_is_a_category(variables, command):
    write_jobs("nominal")
    WITH_JOBS.replace({"job": JOBS}).to_csv("t.csv", index=False)
    command(f"fit t.sav --group g --model sav {variables}")
    command("fit t.csv --group g --model csv --categorical job")
    close(scores(command("score sav t.sav")), scores(command("score csv t.csv")))
    expected = command("analyze t.csv --group g --categorical job").out
    assert command(f"analyze t.sav --group g {variables}").out == expected


@pytest.mark.parametrize(
    ("measure", "labels"), [("scale", JOBS), ("ordinal", JOBS), ("nominal", {1: "low", 6: "high"})]
)
def test_other_labelled_variables_are_numbers(measure, labels, command):
    write_jobs(measure, labels)
    rows = WITH_JOBS.drop(columns="g").to_numpy()
    close(LDA().fit("t.sav", "g").predict_proba(rows), posterior(rows, Y))


def test_labelled_variable_of_stata_gets_a_note(command):
    WITH_JOBS.replace({"job": JOBS}).astype({"job": "category"}).to_stata("t.dta", version=118)
    assert "values have labels: 'job'" in command("fit t.dta --group g --model m").err
    assert "labels" not in command("fit t.dta --group g --model m --categorical job").err


def test_nominal_variable_where_categories_cannot_be_coded(command):
    write_jobs("nominal")
    assert "'job' (codes of categories)" in command("cluster t.sav").err
    with pytest.raises(DiscrimError, match=r"'job' holds categories.*list the variables"):
        LDA().fit("t.sav", "g")
    means = WITH_JOBS.groupby("g")[["job"]].mean()
    close(LDA().fit(File("t.sav", ["job"]), "g").means_, means)


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [("sav", "DATE11"), ("sav", "DATETIME20"), ("dta", "%td"), ("dta", "%tc"), ("xpt", "DATE9")],
)
def test_date_past_9999_blocks_only_its_own_column(suffix, kind, command):
    dates = np.r_[np.full(59, 86400.0), 1e15]
    frame = NUMBERED.assign(day=dates, g=Y if suffix != "xpt" else np.array(list("xyz"))[CODES])
    WRITERS[suffix](frame, f"t.{suffix}", variable_format={"day": kind})
    assert "'day' (cannot be read)" in fits_the_clean_table(command, f"t.{suffix}")
    assert "Cannot read column 'day'" in command(f"score m t.{suffix} --id day", 1).err


def test_unreadable_catalogue_does_not_block_the_data(command, monkeypatch):
    # No library writes .sas7bdat, so a transport file stands in for it.
    pyreadstat.write_xport(NUMBERED, "t.sas7bdat")
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", pyreadstat.read_xport)
    Path("formats.sas7bcat").write_text("damaged")
    with pytest.warns(DiscrimWarning, match=r"Cannot read formats\.sas7bcat"):
        close(LDA().fit("t.sas7bdat", "g").predict_proba(X), posterior(X, Y))


@pytest.mark.parametrize("version", [5, 8])
def test_transport_file_with_two_data_sets(version, command):
    frame = FRAME.assign(g=np.array(list("xyz"))[CODES])
    for name, rows in ("one", frame), ("two", frame[:20]):
        pyreadstat.write_xport(rows, f"{name}.xpt", table_name=name, file_format_version=version)
    library_header = 240
    both = Path("one.xpt").read_bytes() + Path("two.xpt").read_bytes()[library_header:]
    Path("t.xpt").write_bytes(both)
    assert "several data sets" in fits_the_clean_table(command, "t.xpt")


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("latin-1", "érable"),
        ("latin_1", "érable"),
        ("iso8859_15", "œil"),
        ("windows-1252", "œil"),
        ("mac_roman", "érable"),
        ("koi8_r", "клён"),
        ("shift_jis", "楓"),
        ("euc_kr", "단풍"),
        ("utf_8_sig", "érable"),
    ],
)
def test_encodings_go_by_the_names_of_python(suffix, encoding, label, command):
    path, encoded = Path(f"t.{suffix}"), label.encode(encoding.removesuffix("_sig"))
    stand_in = "Q" * len(encoded)
    WRITERS[suffix](FRAME.assign(g=np.array(["a", "b", stand_in])[CODES]), path)
    path.write_bytes(path.read_bytes().replace(stand_in.encode(), encoded))
    assert LDA().fit(File(path, encoding=encoding), "g").classes_.tolist() == ["a", "b", label]


@pytest.mark.parametrize("suffix", WRITERS)
def test_file_that_is_cut_short(suffix, command):
    WRITERS[suffix](NUMBERED, path := Path(f"t.{suffix}"))
    path.write_bytes(path.read_bytes()[:-1003])
    assert f"Cannot read t.{suffix}" in command(f"cluster {path}", 1).err


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_parquet_in_any_encoding(encoding, command):
    encodings = {"g": encoding, "a": "BYTE_STREAM_SPLIT"}
    options = {"use_dictionary": False, "column_encoding": encodings, "row_group_size": 50}
    parquet.write_table(pa.table(FRAME), "t.parquet", **options)
    fits_the_clean_table(command, "t.parquet")


@pytest.mark.parametrize("path", ["year=2024/month=01/t.parquet", "year=2024/month=01"])
@pytest.mark.parametrize("start", ["", "./"])
def test_folders_above_parquet_give_no_columns(path, start, command):
    Path("year=2024/month=01").mkdir(parents=True)
    FRAME.to_parquet("year=2024/month=01/t.parquet")
    assert not fits_the_clean_table(command, start + path)


def write_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("t", connection)


def write_duckdb(path):
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS a")


def write_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("t.csv", FRAME.to_csv())


OTHER_FILES = {
    "a SQLite database": write_sqlite,
    "a DuckDB database": write_duckdb,
    "a ZIP archive": write_zip,
    "a Parquet file": FRAME.to_parquet,
    "an Arrow (Feather) file": lambda path: feather.write_feather(FRAME, path),
    "an SPSS file": lambda path: pyreadstat.write_sav(FRAME, path),
    "a Python pickle": lambda path: Path(path).write_bytes(pickle.dumps(FRAME)),
    "compressed": lambda path: Path(path).write_bytes(gzip.compress(b"a,g\n1,x\n")),
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_other_files_are_named_for_what_they_are(kind, command):
    OTHER_FILES[kind]("t.db")
    discrim.save(LDA().fit(FRAME[NAMES], Y), "m")
    for line in "analyze --group g", "fit --group g --model new", "score m", "cluster":
        assert f"it is {kind}" in command(f"{line} t.db", 1).err
