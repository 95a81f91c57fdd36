"""Files as people save them give the model of the clean table, or a message with the cause."""

import gzip
import tracemalloc
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from pyarrow import parquet
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import discrim
from discrim import LDA, QDA, DiscrimError, DiscrimWarning, File, Stepwise
from textbook import close, posterior, random_table

X, CODES = random_table(0)
X = (X * [1, 10, 2000, 1] + [0, 5, 5000, 0]).round(2)
NAMES, GROUP = ["año", "température", "доход, тыс", "面积"], "catégorie"
Y = np.array(["aîné", "b", "цена"])[CODES]
FRAME = pd.DataFrame(X, columns=NAMES).assign(**{GROUP: Y})


def lines(delimiter=",", number=str, frame=FRAME):
    def cell(x):
        text = number(x) if isinstance(x, float) else str(x)
        return f'"{text}"' if delimiter in text else text

    return [delimiter.join(map(cell, row)) for row in [frame.columns, *frame.to_numpy().tolist()]]


def text(rows, end="\n"):
    return end.join(rows) + end


def comma(x):
    return str(x).replace(".", ",")


CLEAN, SEMICOLONS = lines(), lines(";", comma)
SAVED = {
    "clean": text(CLEAN),
    "semicolons and decimal commas": text(SEMICOLONS),
    "tabs and decimal commas": text(lines("\t", comma)),
    "quoted decimal commas": text(lines(",", comma)),
    "byte-order mark and CRLF": "\ufeff" + text(CLEAN, "\r\n"),
    "no final newline": "\n".join(CLEAN),
    "title": text(["Ventes, par région", "", *CLEAN]),
    "title from a spreadsheet": text(["\ufeffVentes;;;;", "Date;2024;;;", ";;;;", *SEMICOLONS]),
    "empty rows": text([*CLEAN[:9], "", ",,,,", "  ", *CLEAN[9:], ",,,,", ""]),
    "padding": text([" " + row.replace(";", " ; ") + "\u00a0" for row in SEMICOLONS]),
    "trailing delimiter": text([CLEAN[0], *(row + "," for row in CLEAN[1:])]),
    "row numbers": text(["," + CLEAN[0], *(f"{i},{row}" for i, row in enumerate(CLEAN[1:]))]),
    "row names of R": text([CLEAN[0], *(f'"{i}",{row}' for i, row in enumerate(CLEAN[1:]))]),
    "thousands": text(lines(",", "{:,.2f}".format)),
    "thousands in French": text(lines(";", lambda x: comma(f"{x:_.2f}").replace("_", "\u202f"))),
    "thousands in Spanish": text(lines(";", lambda x: comma(f"{x:_.2f}").replace("_", "."))),
    "typeset minus": text(CLEAN).replace("-", "−"),
    "decomposed accents": unicodedata.normalize("NFD", text(CLEAN)),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("discrim.data.formats.delimited._BLOCK_BYTES", 1)
    monkeypatch.setattr("discrim.data.formats.delimited._HEAD_CHARACTERS", 1)


def is_the_clean_model(source):
    model = LDA().fit(source, GROUP)
    assert list(model.feature_names_in_) == NAMES
    assert list(model.classes_) == sorted(set(Y))
    close(model.predict_proba(source), posterior(X, Y))
    assert model.score(source, GROUP) == np.mean(model.predict(FRAME[NAMES]) == Y)


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("batches", [False, True])
def test_csv_as_people_save_it(way, batches, saved, request):
    if batches:
        request.getfixturevalue("small_batches")
    is_the_clean_model(saved(SAVED[way]))


def test_compressed(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text(SEMICOLONS).encode()))
    is_the_clean_model(tmp_path / "t.csv.gz")


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "utf-16-le"])
def test_other_encodings_need_the_option(encoding, saved):
    path = saved(text(CLEAN), encoding=encoding)
    with pytest.raises(DiscrimError, match=r"not UTF-8.*--encoding"):
        LDA().fit(path, GROUP)
    is_the_clean_model(File(path, encoding=encoding))


def test_wrong_encoding_far_down(saved):
    rows = "x,g\n" + "1,a\n2,a\n3,b\n5,b\n" * 30_000 + "4,é\n"
    with pytest.raises(DiscrimError, match="--encoding"):
        LDA().fit(saved(rows, encoding="cp1252"), "g")


def test_ambiguous_mark_needs_the_option(saved):
    path = saved("x;g\n1.200;a\n950;a\n2.300;b\n3.100;b\n")
    with pytest.raises(DiscrimError, match=r"row 1 of column 'x' is '1.200'.*--decimal"):
        LDA().fit(path, "g")
    close(LDA().fit(File(path, decimal=","), "g").means_, [[1075], [2700]])
    close(LDA().fit(File(path, decimal="."), "g").means_, [[475.6], [2.7]])


@pytest.mark.parametrize("row", [1, 80])
@pytest.mark.parametrize("word", ["oops", "1,5", "12 kg"])
def test_stray_word_is_reported_with_its_row(row, word, saved, small_batches):
    frame = FRAME.astype(object)
    frame.iloc[row - 1, 1] = word
    path = saved(text(lines(frame=frame)))
    for use in LDA().fit, discrim.analyze:
        with pytest.raises(DiscrimError, match=f"row {row} of column 'température' is '{word}'"):
            use(path, GROUP)
    assert LDA(missing="drop").fit(File(path, na=word), GROUP).n_incomplete_ == 1


@pytest.mark.parametrize("gap", ["", "NA", ".", " ", "-99.0"])
def test_missing_values(gap, saved, small_batches):
    frame = FRAME.astype(object)
    frame.iloc[70, 0], frame.iloc[3, 4] = gap, ""
    file = File(saved(text(lines(frame=frame))), na="-99")
    with pytest.raises(DiscrimError, match="row 4 of the data"):
        LDA().fit(file, GROUP)
    model, kept = LDA(missing="drop").fit(file, GROUP), np.delete(np.arange(90), [3, 70])
    assert model.n_incomplete_ == 2
    found = model.predict_proba(file)
    assert np.isnan(found).any(axis=1).nonzero()[0].tolist() == [70]
    close(found[kept], posterior(X[kept], Y[kept]))
    with pytest.raises(DiscrimError, match=r"row 71 of the data in table\.csv, column 'año'"):
        model.set_params(missing="raise").predict(file)


@pytest.mark.parametrize(
    ("labels", "na", "classes"),
    [
        (["1", "2", "10", "NA"], None, [1, 2, 10]),
        (["1.0", "2.0", "2"], None, [1, 2]),
        (["01", "1", "2"], None, ["01", "1", "2"]),
        (["EU", "NA"], [], ["EU", "NA"]),
        (["EU", "NA", "AS"], ["NA"], ["AS", "EU"]),
    ],
)
def test_types_of_groups(labels, na, classes, saved):
    path = saved(text(lines(frame=FRAME.assign(**{GROUP: np.resize(labels, 90)}))))
    assert LDA(missing="drop").fit(File(path, na=na), GROUP).classes_.tolist() == classes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,g\n", "no rows"),
        ("x,y\n1,2\n", "no column 'g'. Its columns are 'x', 'y'"),
        ("x,x,g\n1,2,a\n", "2 columns named 'x'"),
        ("x,g\n1,EU\n2,NA\n", "row 2 of column 'g' is 'NA'.*--na"),
        ("x,g\n1,a\n2,a\n3,b,c\n4,b\n", "row of 3 cells under a header of 2: '3,b,c'"),
        ('x,g\n1,a\n2,a\n3,"b\n4,b\n5,b\n', "not closed"),
        ('x,g,note\n1,a,"big\n2,a,ok\n3,b,5" disk\n4,b,ok\n', "not closed"),
        ('x,note,g\n1,"big,a\n2,5",a\n3,ok,b', "not closed"),
        ("x,g\n1,4,a\n2,6,b\n", "--skip"),
        ('x,g\n"4,126",a\n"3,875",b\n', "--decimal"),
        ("x,g\n1,a\ninf,b\n", "infinity in row 2"),
        ("x,g\n" + "".join(f"{i % 7},c{i}\n" for i in range(50)), "looks like an id"),
        ((",".join(["g", *(f"x{j}" for j in range(100_000))]) + "\n") * 3, "limit is 20,000"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(content, message, saved):
    with pytest.raises(DiscrimError, match=message):
        LDA().fit(File(saved(content), ["x"] if "note" in content else None), "g")


def test_unused_columns_are_named(saved):
    extra = FRAME.assign(zip=[f"{i:05}" for i in range(90)], note="fine", blank="")
    with pytest.warns(DiscrimWarning, match=r"'zip' \(codes.*'note', 'blank' \(empty\)"):
        assert LDA().fit(saved(text(lines(frame=extra))), GROUP).n_features_in_ == 4


def test_parquet_folder_in_natural_order(tmp_path):
    for i, rows in enumerate(np.array_split(np.arange(90), 12)):
        FRAME.iloc[rows].to_parquet(tmp_path / f"part.{i}.parquet")
    (tmp_path / "_SUCCESS").touch()
    is_the_clean_model(tmp_path)


def test_group_in_the_folders_names(tmp_path):
    parquet.write_to_dataset(pa.table(FRAME), tmp_path, partition_cols=[GROUP])
    close(LDA().fit(tmp_path, GROUP).predict_proba(X), posterior(X, Y))


def test_excel_with_a_cover_sheet_and_a_title(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("cover").write("A1", "Read me")
        sheet = book.add_worksheet("données")
        sheet.write("B1", "Ventes")
        for i, row in enumerate([list(FRAME), *FRAME.to_numpy().tolist()]):
            sheet.write_row(2 + i + (i > 9), 1, list(map(str, row)) if i == 5 else row)
    is_the_clean_model(tmp_path / "t.xlsx")
    with pytest.raises(DiscrimError, match="only 'cover', 'données'"):
        LDA().fit(File(tmp_path / "t.xlsx", sheet="x"), GROUP)


@pytest.mark.parametrize("suffix", ["sav", "dta", "xpt"])
def test_statistical_packages(suffix, tmp_path):
    frame, path = (
        pd.DataFrame(X, columns=list("abcd")).assign(g=CODES + 1),
        tmp_path / f"t.{suffix}",
    )
    labels = {"variable_value_labels": {"g": {1: "aîné", 2: "b", 3: "цена"}}}
    if suffix == "sav":
        frame.loc[0, "a"] = -99
        pyreadstat.write_sav(frame, path, missing_ranges={"a": [-99]}, **labels)
    elif suffix == "dta":
        frame["a"] = ["b", *frame["a"][1:]]
        pyreadstat.write_dta(frame, path, missing_user_values={"a": ["b"]}, **labels)
    else:
        frame.loc[0, "a"] = np.nan
        pyreadstat.write_xport(frame, path)
    model = LDA(missing="drop").fit(path, "g")
    assert model.classes_.tolist() == ([1, 2, 3] if suffix == "xpt" else sorted(set(Y)))
    close(model.predict_proba(X), posterior(X[1:], Y[1:], X))


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "sav", "sas7bdat", "dta"])
def test_damaged_file(suffix, saved):
    with pytest.raises(DiscrimError, match=f"Cannot read t.{suffix}"):
        LDA().fit(saved(text(CLEAN), f"t.{suffix}"), GROUP)


ESTIMATORS = {
    "LDA": LDA(),
    "QDA": QDA(shrinkage=0.2),
    "stepwise": make_pipeline(Stepwise(), LDA()),
    "neighbours": discrim.NeighborsDA(),
    "robust": LDA(robust=True),
}


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(
    "cv", [4, "loo", 0.3, KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(2)], ids=str
)
def test_validation_equals_that_in_memory(name, cv, saved, small_batches):
    if (name, cv) == ("robust", "loo"):
        cv = 2
    weights = np.arange(90) % 3 + 1
    path = saved(text(lines(frame=FRAME.assign(w=weights))))
    expected = discrim.cross_validate(ESTIMATORS[name], X, Y, cv, weights)
    found = discrim.cross_validate(ESTIMATORS[name], path, GROUP, cv, "w")
    close(found.posterior, expected.posterior)
    summary = discrim.cross_validate(ESTIMATORS[name], path, GROUP, cv, "w", keep_rows=False)
    for field in "rows", "codes", "weights":
        assert (getattr(found, field) == getattr(expected, field)).all()
    assert (summary.confusion == expected.confusion).all()
    assert summary.size == expected.size


def test_selection_grids_and_studies(saved, small_batches):
    path = saved(text(SEMICOLONS))
    for criterion in "wilks", "loo_error":
        found, expected = (Stepwise(criterion=criterion).fit(*x) for x in ((path, GROUP), (X, Y)))
        close([s.criterion for s in found.steps_], [s.criterion for s in expected.steps_])
    pipeline = make_pipeline(Stepwise(max_features=2), LDA()).fit(path, GROUP)
    close(pipeline.predict_proba(path), posterior(X[:, np.sort(pipeline[0].selected_)], Y))
    grid = discrim.GridSearch(QDA(), {"pooling": [0, 0.5, 1]}, 3, "neg_log_loss")
    close(grid.fit(path, GROUP).best_score_, grid.fit(X, Y).best_score_)
    assert str(discrim.analyze(path, GROUP)) == str(discrim.analyze(FRAME, GROUP))
    close(
        LDA().partial_fit(path, GROUP).partial_fit(path, GROUP).scatter_.rows,
        2 * np.bincount(CODES),
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_memory_does_not_grow_with_the_rows(suffix, tmp_path, monkeypatch):
    from pyarrow import csv

    monkeypatch.setattr("discrim.data.formats.delimited._BLOCK_BYTES", 2**18)
    monkeypatch.setattr("discrim.data.formats.parquet.batch_rows", lambda _: 4096)
    rows, y = random_table(0, 500_000, 8)
    table = pa.table({f"x{j}": column.round(3) for j, column in enumerate(rows.T)} | {"g": y})
    path, out = tmp_path / f"t.{suffix}", tmp_path / f"out.{suffix}"
    write = csv.write_csv if suffix == "csv" else parquet.write_table

    def work():
        discrim.cross_validate(LDA(), path, "g", 3, keep_rows=False)
        return discrim.score_file(LDA().fit(path, "g"), path, out)

    write(table[:50_000], path)
    work()  # loads the kernels
    write(table, path)
    with discrim.options(threads=2):
        tracemalloc.start()
        assert work() == (500_000, 0)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < rows.nbytes / 4


@pytest.mark.parametrize("note", ["x; y", "a|b", "Dear Sir,\n\nyes, no, 5, maybe\nBye"])
def test_marks_within_a_cell(note, tmp_path):
    FRAME.assign(note=note).to_csv(tmp_path / "t.csv", index=False)
    is_the_clean_model(File(tmp_path / "t.csv", NAMES))


def test_only_the_columns_in_use_settle_the_decimal_mark(saved):
    with pytest.raises(DiscrimError, match="--decimal"):
        LDA().fit(File(saved("x;version;g\n4,125;2.1;a\n6,250;2.1;b\n"), ["x"]), "g")


def test_numbers_of_excel_beside_text_with_decimal_commas(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([list(FRAME), *FRAME.to_numpy().tolist()]):
            sheet.write_row(
                i, 0, [comma(x) if j == 1 or (j == 2 and i % 2) else x for j, x in enumerate(row)]
            )
    is_the_clean_model(tmp_path / "t.xlsx")


def test_no_row_with_any_content_is_dropped(saved):
    model = LDA(missing="drop").fit(saved("x,g\n1,a\n2,a\n4,b\n6,b\n"), "g")
    rows = "region,id,x\n" + "n,1,1\n" * 1200 + ",2,\n,,\nn,3,6\n"
    assert model.predict(saved(rows))[1199:].tolist() == ["a", None, "b"]
    assert model.predict(saved("x\n1\n\n6\n")).tolist() == ["a", None, "b"]


def test_missing_code_of_a_group_in_any_spelling(saved):
    path = saved("x,g\n1,1.0\n2,1.0\n4,2.0\n6,2.0\n3,-99.0\n")
    assert LDA(missing="drop").fit(File(path, na=-99), "g").classes_.tolist() == [1, 2]


def test_ids_and_codes_of_other_formats_stay_whole(tmp_path):
    frame = pd.DataFrame({"id": 1e10 + np.arange(90), "x": X[:, 0], "g": CODES})
    pyreadstat.write_sav(
        frame, tmp_path / "t.sav", variable_value_labels={"g": {0: "other", 1: "other"}}
    )
    model = LDA().fit(File(tmp_path / "t.sav", ["x"]), "g")
    assert model.classes_.tolist() == ["2", "other (0)", "other (1)"]
    discrim.score_file(model, tmp_path / "t.sav", tmp_path / "out.csv", "id")
    assert "\n10000000000," in (tmp_path / "out.csv").read_text()
    parquet.write_to_dataset(
        pa.table(frame.assign(zip="01234")), tmp_path / "t", partition_cols=["zip"]
    )
    discrim.score_file(model, tmp_path / "t", tmp_path / "out.csv", "zip")
    assert '\n"01234",' in (tmp_path / "out.csv").read_text()


def test_model_without_names_takes_neither_ids_nor_a_row_for_a_header(saved, tmp_path):
    model, out = LDA().fit(X[:, :2], Y), tmp_path / "out.csv"
    with pytest.raises(DiscrimError, match="has 1 numeric"):
        discrim.score_file(model, saved("id,a\n1,4\n2,5\n"), out, "id")
    with pytest.raises(DiscrimError, match="no header"):
        discrim.score_file(model, saved("4,1200\n5,1300\n"), out)
