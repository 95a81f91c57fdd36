"""Text files and workbooks as programs and people write them, through all four commands.

Each gives the results of the clean table, or a message with the cause.
"""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.datasets import load_iris

import discrim
from commands import command as command
from discrim import LDA, DiscrimError, DiscrimWarning, File
from discrim.data.streams import open_file
from textbook import close, posterior

WRITTEN_BY_R = Path(__file__).parents[2] / "written_by_r"
X = load_iris().data[np.r_[0:20, 50:70, 100:120]]
Y = np.repeat(["setosa", "versicolor", "virginica"], 20)
NAMES = ["Sepal.Length", "Sepal.Width", "Petal.Length", "Petal.Width"]
FRAME = pd.DataFrame(X, columns=NAMES).assign(Species=Y)
CLEAN = FRAME.to_csv(index=False).splitlines()
COMMANDS = ["analyze --group Species", "fit --group Species --model new", "score m", "cluster"]


@pytest.fixture
def run(command):
    """In a folder with the clean table's model, m."""
    discrim.save(LDA().fit(FRAME[NAMES], Y), "m")
    return command


@pytest.fixture(params=["whole", "in batches"])
def batches(request, monkeypatch):
    if request.param == "in batches":
        monkeypatch.setattr("discrim.data.formats.delimited._BLOCK_BYTES", 1)
        monkeypatch.setattr("discrim.data.formats.delimited._HEAD_CHARACTERS", 1)


def save(lines, name="t.csv"):
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return name


def save_sheet(rows, name="t.xlsx"):
    with xlsxwriter.Workbook(name) as book:
        write_rows(book.add_worksheet(), rows)
    return name


def write_rows(sheet, rows, top=0, left=0):
    for i, row in enumerate(rows):
        sheet.write_row(top + i, left, row)


def rows_of(frame):
    return [list(frame), *frame.to_numpy().tolist()]


def table(printed):
    return pd.read_csv(io.StringIO(printed.out))


def gives_the_clean_results(run, path, options=""):
    """Returns what each command wrote to standard error."""
    printed = [
        run(f"analyze {path} --group Species --json s.json {options}"),
        run(f"fit {path} --group Species --model new {options}"),
        run(f"score m {path} {options}"),
        run(f"cluster {path} --linkage ward --clusters 3 {options}"),
    ]
    study = json.loads(Path("s.json").read_text(encoding="utf-8"))
    close(study["tables"]["posteriors"]["data"], posterior(X, Y))
    assert list(discrim.load("new").feature_names_in_) == NAMES
    close(discrim.load("new").predict_proba(X), posterior(X, Y))
    close(table(printed[2]).iloc[:, 1:], posterior(X, Y))
    clusters = pd.factorize(fcluster(linkage(X, "ward"), 3, "maxclust"))[0]
    assert list(table(printed[3])["cluster"]) == list(clusters)
    return [each.err for each in printed]


def every_command_refuses(run, path, message):
    for line in COMMANDS:
        assert message in run(f"{line} {path}", 1).err


@pytest.mark.parametrize("name", sorted(path.name for path in WRITTEN_BY_R.glob("*.[ct]*")))
def test_written_by_r(name, run):
    Path(name).write_bytes((WRITTEN_BY_R / name).read_bytes())
    gives_the_clean_results(run, name)


def test_quotes_in_text_as_r_escapes_them(run):
    path = WRITTEN_BY_R / "write.table-quotes-in-text.txt"
    discrim.score_file(discrim.load("m"), path, "out.csv", "note")
    notes = pd.read_csv("out.csv", keep_default_na=False)["note"]
    assert list(notes[:4]) == ['5" pot', "dry, small", "", 'said "fine"']


TWO_LEVELS = FRAME.set_index(pd.MultiIndex.from_product([list("xyz"), range(20)]))
TWO_NUMBERED_LEVELS = FRAME.set_index(pd.MultiIndex.from_product([range(3), range(20)]))
WRITERS = {
    "pandas.csv": FRAME.to_csv,
    "pandas.xlsx": FRAME.to_excel,
    "pandas-two-levels.csv": TWO_LEVELS.to_csv,
    "pandas-two-numbered-levels.csv": TWO_NUMBERED_LEVELS.to_csv,
    "pandas-two-levels.xlsx": TWO_LEVELS.to_excel,
    "pandas-two-levels.parquet": TWO_LEVELS.to_parquet,
    "pandas-short-header.csv": lambda path: FRAME.to_csv(path, index_label=False),
    "pandas-quoted.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", quoting=2),
    "pandas-spaces.txt": lambda path: FRAME.assign(gap=np.nan, z="z").to_csv(path, sep=" "),
    "pandas-printed.txt": FRAME.to_string,
    "polars.csv": pl.from_pandas(FRAME).write_csv,
    "polars.xlsx": pl.from_pandas(FRAME).write_excel,
    "polars-quoted.tsv": lambda path: pl.from_pandas(FRAME).write_csv(
        path, separator="\t", quote_style="non_numeric"
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_written_by_pandas_and_polars(name, run):
    WRITERS[name](name)
    gives_the_clean_results(run, name)


def test_columns_aligned_by_spaces(run, batches):
    lines = FRAME.to_string(index=False, float_format="{:g}".format).splitlines()
    text = "\r\n".join([*lines[:30], "   ", *(line + " " for line in lines[30:])])
    Path("t.txt.gz").write_bytes(gzip.compress(text.encode()))
    close(LDA().fit(File("t.txt.gz", delimiter=" "), "Species").predict_proba(X), posterior(X, Y))


def test_missing_cell_among_aligned_columns_is_an_error(run):
    lines = FRAME.to_string(index=False).splitlines()
    lines[7] = lines[7].replace("3.4", "   ")
    every_command_refuses(run, save(lines), "a row of 4 cells under a header of 5")


def test_number_split_at_its_comma_is_not_a_row_name(run):
    rows = [f"{i},{i * 7 % 50 + 1},{i * 7 % 1000:03},{i % 9}.5,{'ab'[i % 2]}" for i in range(60)]
    assert "5 cells under a header of 4" in run(f"cluster {save(['id,pay,x,g', *rows])}", 1).err


@pytest.mark.parametrize("name", ["x", "body mass"])
def test_one_column(name, run):
    reading = open_file(save([name, "1.5", "2.25", "6.5"]))
    (found,) = reading.map(lambda batch: batch.numbers(name), [name])
    assert found.tolist() == [1.5, 2.25, 6.5]


def test_one_column_with_decimal_commas_is_not_split(run):
    assert "--delimiter" in run(f"cluster {save(['x', '1,5', '2,25', '6,5'])}", 1).err


@pytest.mark.parametrize("footer", [[], ["End of report"], ["", "Source: a, b, c"]])
@pytest.mark.parametrize("row", [10, 59, 60])
def test_open_quote_is_reported_with_its_row(row, footer, run, batches):
    lines = [*CLEAN, *footer]
    lines[row] = lines[row].replace(",s", ',"s').replace(",v", ',"v')
    for line in COMMANDS:
        err = run(f"{line} {save(lines)}", 1).err
        assert "quote" in err
        assert f"data row {row} " in err or f"data row {row}." in err


@pytest.mark.parametrize("column", [0, 2, 4])
@pytest.mark.parametrize("closed_in", [None, 11, 40])
def test_open_quote_in_any_column(column, closed_in, run):
    rows = [line.split(",") for line in CLEAN]
    rows[10][column] = '"' + rows[10][column]
    if closed_in:
        rows[closed_in][4] += '"'
    err = run(f"score m {save(map(','.join, rows))}", 1).err
    assert "not closed" in err
    assert "data row 10" in err


def test_last_cell_may_end_with_a_line_break(run):
    FRAME.assign(note="one\ntwo\n").to_csv("t.csv", index=False)
    gives_the_clean_results(run, "t.csv")


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("frame", [FRAME, FRAME[NAMES], FRAME[NAMES].round()], ids=range(3))
@pytest.mark.parametrize("title", [[], [["Flowers"], []]])
def test_no_header(name, frame, title, run):
    rows = title + rows_of(frame)[1:]
    path = save_sheet(rows) if name == "t.xlsx" else save(",".join(map(str, row)) for row in rows)
    every_command_refuses(run, path, "seems to have no header")


@pytest.mark.parametrize(
    ("names", "options"),
    [
        ([0, 1, 2, 3], ""),
        ([2021, 2022, 2023, 2024], ""),
        ([400.5, 402.5, 404.5, 406.5], ""),
        ([7, 3, 12, 5], "--skip 0"),
    ],
)
def test_numbers_as_names(names, options, run):
    pd.DataFrame(X, columns=names).to_csv("t.csv", index=False)
    assert len(table(run(f"cluster t.csv {options}"))) == 60


def test_numbers_as_names_beside_a_group(run):
    pd.DataFrame(X, columns=[5, 10, 25, 50]).assign(g=Y).to_csv("t.csv", index=False)
    close(LDA().fit("t.csv", "g").predict_proba(X), posterior(X, Y))


def test_gaps_in_the_first_row_do_not_make_it_the_header(run):
    lines = ["," + CLEAN[0], "first,NA,NA,NA,NA,setosa", *(f"r,{line}" for line in CLEAN[1:])]
    assert LDA(missing="drop").fit(save(lines), "Species").n_incomplete_ == 1


def whole_numbers_then(*rows):
    return ["a;b;g", *(f"{i % 7};{i % 5};{'xy'[i % 2]}" for i in range(250)), *rows]


def test_two_decimal_marks_are_an_error(run, batches):
    path = save(whole_numbers_then("1.234;1.234;x", "2,5;2.5;y"))
    for line in "analyze --group g", "fit --group g --model new", "cluster":
        assert "data row 252 of column 'a' is '2,5'" in run(f"{line} {path}", 1).err


@pytest.mark.parametrize(("settling", "value"), [("2,5", 1234), ("2.5", 1.234)])
def test_a_later_cell_of_another_column_settles_the_mark(settling, value, run, batches):
    lines = whole_numbers_then("1.234;1;z", *["1;1;x"] * 100, f"3;{settling};y")
    close(LDA().fit(save(lines), "g").means_[2], [value, 1])


def test_weights_settle_the_mark_too(run):
    model = LDA().fit(save(["x;w;g", "1;1,5;a", "3;0,5;a", "5;1;b", "7;1;b"]), "g", "w")
    close(model.means_, [[1.5], [6]])


def test_late_comma_in_a_file_of_commas_is_not_guessed(run):
    lines = [line.replace(";", ",") for line in whole_numbers_then('"1,234";1;x')]
    with pytest.raises(DiscrimError, match=r"row 251.*--decimal"):
        LDA().fit(save(lines), "g")


SUMS, MEANS, SDS = X.sum(axis=0).round(1), X.mean(axis=0).round(2), X.std(axis=0).round(3)
FOOTERS = {
    "Total": [["", *SUMS, "Total"]],
    "TOTAL": [["TOTAL", *SUMS, ""]],
    "Grand total": [[""] * 6, ["Grand total", *SUMS, ""], [""] * 6],
    "Sum": [[1830, *SUMS, "Sum"]],
    "Итого": [["", *SUMS, "Итого:"]],
    "Average": [["Average", *MEANS, ""]],
    "Mean": [["", *X.max(axis=0), "Max"], ["", *MEANS, "Mean"], ["", *SDS, "SD"]],
    "a row of sums": [["", *SUMS, ""]],
}


@pytest.mark.parametrize("footer", FOOTERS)
@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_summary_rows_are_left_out_with_a_note(footer, name, run):
    rows = rows_of(FRAME.rename_axis("line").reset_index()) + FOOTERS[footer]
    path = save_sheet(rows) if name == "t.xlsx" else save(",".join(map(str, row)) for row in rows)
    for err in gives_the_clean_results(run, path):
        assert f"{footer}" in err.partition("summary of the other rows")[2]


def test_sums_below_a_table_of_numbers_alone(run):
    rows = [NAMES, *X.tolist(), SUMS.tolist()]
    for path in save_sheet(rows), save(",".join(map(str, row)) for row in rows):
        printed = run(f"score m {path}")
        assert "a row of sums" in printed.err
        close(table(printed).iloc[:, 1:], posterior(X, Y))


@pytest.mark.parametrize("n", range(40, 58))
def test_summary_rows_in_any_batch(n, run, monkeypatch):
    monkeypatch.setattr("discrim.data.formats.delimited._BLOCK_BYTES", 1)
    monkeypatch.setattr("discrim.data.formats.delimited._HEAD_CHARACTERS", 1)
    lines = [",".join(map(str, row)) for row in ([*X[:n].sum(0), "Sum"], [*SDS, "SD"])]
    path = save(["a,b,c,d,Species" + " " * 30, *CLEAN[1 : n + 1], *lines])
    with pytest.warns(DiscrimWarning, match="'Sum', 'SD'"):
        assert LDA().fit(path, "Species").scatter_.rows.sum() == n


@pytest.mark.parametrize("label", ["Total", "Subtotal (n=20)", "Median"])
def test_summary_that_does_not_add_up_is_an_error(label, run):
    every_command_refuses(run, save([*CLEAN, f"90,80,70,60,{label}"]), f"labelled {label!r}")


def test_outlier_in_the_last_row_is_kept(run):
    assert len(table(run(f"score m {save([*CLEAN, '300,200,100,50,setosa'])}"))) == 61


@pytest.mark.parametrize("labels", [["Max"], ["average"], ["total", "total"], [""]])
def test_cases_that_resemble_a_summary_are_kept(labels, run):
    path = save([*CLEAN, *(f"6.1,2.2,5.3,0.4,{label}" for label in labels)])
    assert len(table(run(f"score m {path}"))) == 60 + len(labels)


@pytest.mark.parametrize("odd", ["RED OAK", "red  oak", "red oak.", "red_oak", "red\u00a0oak"])
@pytest.mark.parametrize("row", [0, 59])
def test_labels_spelled_in_two_ways_are_named(odd, row, run, batches):
    labels = np.repeat(["red oak", "A+", "A-"], 20).astype(object)
    labels[row] = odd
    FRAME.assign(Species=labels).to_csv("t.csv", index=False)
    first, second = sorted([odd, "red oak"])
    for line in COMMANDS[:2]:
        err = run(f"{line} t.csv").err
        assert f"both {first!r} and {second!r}" in err
        assert "A+" not in err


@pytest.mark.parametrize("rename", [str.upper, lambda name: name.replace(".", " ").lower()])
def test_names_of_a_model_are_matched_in_any_case(rename, run):
    FRAME.rename(columns=rename).to_csv("t.csv", index=False)
    close(table(run("score m t.csv")).iloc[:, 1:], posterior(X, Y))
    close(discrim.load("m").predict_proba("t.csv"), posterior(X, Y))


@pytest.mark.parametrize(
    ("fitted", "scored", "missing"),
    [
        (["d", "D"], ["d", "e"], "D"),
        (["d", "D"], ["D", "e"], "d"),
        (["ab", "c"], ["AB", "Ab", "c"], "ab"),
    ],
)
def test_ambiguous_names_are_not_matched(fitted, scored, missing, run):
    model = LDA().fit(pd.DataFrame(X[:, :2], columns=fitted), Y)
    pd.DataFrame(X[:, : len(scored)], columns=scored).to_csv("t.csv", index=False)
    with pytest.raises(DiscrimError, match=f"no column '{missing}'"):
        model.predict("t.csv")


def test_true_and_false_are_the_same_in_every_format(run):
    frame = FRAME.assign(tall=np.arange(60) % 3 == 0)
    frame.to_parquet("t.parquet")
    frame.to_csv("pandas.csv", index=False)
    frame.to_excel("t.xlsx", index=False)
    pl.from_pandas(frame).write_csv("polars.csv")
    frame.assign(tall=frame["tall"].astype(str).str.upper()).to_csv("r.csv", index=False)
    rows = frame.drop(columns="Species").to_numpy(float)
    run("fit t.parquet --group Species --model parquet")
    for name in "pandas.csv", "t.xlsx", "polars.csv", "r.csv":
        close(table(run(f"score parquet {name}")).iloc[:, 1:], posterior(rows, Y))
        close(LDA().fit(name, "Species").predict_proba(rows), posterior(rows, Y))


def test_true_among_numbers_is_a_mistake(run):
    every_command_refuses(run, save([*CLEAN, "True,1,1,1,setosa"]), "'True', which is not a number")


def test_ticket_codes_are_left_out_with_a_note(run):
    tickets = [f"PC {i}" if i % 4 == 0 else str(17000 + i * i) for i in range(60)]
    FRAME.assign(fare=tickets).to_csv("t.csv", index=False)
    assert "'fare' (codes, some with letters)" in gives_the_clean_results(run, "t.csv")[1]


def test_a_few_words_among_numbers_say_how_to_leave_the_column_out(run):
    FRAME.assign(fare=["LINE", *np.arange(59) % 7]).to_csv("t.csv", index=False)
    assert "leave it out by listing" in run("fit t.csv --group Species --model new", 1).err


@pytest.mark.parametrize("hide", ["hide", "very_hidden"])
def test_first_visible_sheet_with_a_table(hide, run):
    with xlsxwriter.Workbook("t.xlsx") as book:
        old, about, data = map(book.add_worksheet, ["old", "about", "data"])
        write_rows(old, rows_of(FRAME[::2]))
        write_rows(about, [["Author", "Ann"], ["Source", "a garden"], ["Year", 2024]])
        write_rows(data, rows_of(FRAME))
        data.activate()
        getattr(old, hide)()
    assert "Read sheet 'data'" in gives_the_clean_results(run, "t.xlsx")[0]
    assert len(table(run("score m t.xlsx --sheet old"))) == 30


@pytest.mark.parametrize("top", [0, 2, 3, 8])
@pytest.mark.parametrize("left", [0, 12])
def test_notes_beside_a_table(top, left, run):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        write_rows(sheet, rows_of(FRAME), top=2, left=6)
        write_rows(sheet, [["Note", "check", "these", "rows", "again"], ["by", "Ann"]], top, left)
    gives_the_clean_results(run, "t.xlsx")
