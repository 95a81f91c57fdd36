"""Whole pipelines in SQL and ONNX must give what the pipeline itself gives, on every row."""

import unicodedata
import warnings

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyreadstat
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import discrim
from databases import database_named, in_duckdb, in_sqlite
from discrim import LDA, QDA, BoxCox, Coder, DiscrimError, Prepare, Stepwise
from discrim.cli import main
from textbook import close

# The words below differ in case on purpose.
pytestmark = pytest.mark.filterwarnings("ignore:.*which count as different")

SHARED = ["duckdb", "sqlite", "postgresql"]
OTHERS = ["mysql", "bigquery", "spark"]
WORDS = [
    "it's",
    'a "b"',
    "back\\slash\\",
    "100%",
    "1000",
    "цена",
    "é",
    "e",
    "E",
    "${env:HOME}",
    "`",
]
LABELS = np.array(["a'); --\\", 'b"', "цена"])
COSTS = [[0, 9, 1], [1, 0, 1], [4, 1, 0]]
TABLE = "my `table`"


def by_onnx(model, rows, dtype=None):
    graph = discrim.to_onnx(model, dtype)
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())

    def cells(given):
        column = rows if given.name == "X" else rows[[given.name]]
        if given.type == "tensor(string)":
            return column.to_numpy(object, na_value="")
        return column.to_numpy(dtype or float, na_value=np.nan)

    return session.run(None, {x.name: cells(x) for x in session.get_inputs()})


def by_sql(database, dialect, model, rows):
    query = discrim.to_sql(model, TABLE, "id", dialect=dialect)
    found = database(query, TABLE, rows.assign(id=np.arange(len(rows))))
    found = found.astype({"id": int}).sort_values("id")
    return found["predicted"].to_numpy(), found.iloc[:, 2:].astype(float).to_numpy()


@pytest.fixture(params=[*SHARED, *OTHERS, "onnx"])
def run(request):
    """A function of a model and some rows, which gives the labels and posteriors of its export."""
    if request.param == "onnx":
        return by_onnx
    database = database_named(request.param, request)
    return lambda *given: by_sql(
        database, None if request.param in SHARED else request.param, *given
    )


def agree(found, model, rows, tolerance=1e-9):
    with warnings.catch_warnings(action="ignore", category=discrim.DiscrimWarning):
        labels, posteriors = model.predict(rows), model.predict_proba(rows)
    np.testing.assert_allclose(found[1], posteriors, rtol=0, atol=tolerance)
    assert list(found[0]) == list(labels)


def no_results(found):
    assert np.isnan(found[1]).all()
    assert not set(found[0]) & set(LABELS)


def customers(n=900, gaps=0.1):
    rng = np.random.default_rng(0)
    y = np.arange(n) % 3

    def drawn(values):
        """Each class has its own shares."""
        return np.array(values)[(rng.integers(len(values), size=n) + y) // 2 * 2 % len(values)]

    def some(values):
        return np.where(rng.random(n) < 0.3, drawn(values), rng.choice(values, n))

    rows = pd.DataFrame({
        "income": np.exp(rng.normal(7 + y / 2)),
        "the job": some(WORDS),
        "debt": rng.gamma(2 + y) ** 0.5,
        "owner": rng.random(n) < 0.3 + y / 5,
        "region": some([-3, 0, 1, 12, 12345678]),
        "rate": some([0.1, 2.5, 3.0, 1e-7]),
        "sex": some(["m", "f"]),
    })  # fmt: skip
    for name in "income", "the job", "rate":
        rows[name] = rows[name].mask(rng.random(n) < gaps * (1 + y))
    if gaps:
        rows.loc[:59, "the job"] = [f"rare {i // 2}" for i in range(60)]
    return rows, LABELS[y]


def with_cells(rows, changes):
    """Some of the rows, and after them one row for each changed cell."""
    more = [
        rows[i : i + 1].assign(**{x: cell}) for x in changes for i, cell in enumerate(changes[x])
    ]
    return pd.concat([rows[50:150], *more], ignore_index=True).astype(rows.dtypes)


CODES = ["region", "rate"]
ODD_CELLS = {
    "the job": [
        "new",
        "  it's ",
        "цена ",
        unicodedata.normalize("NFD", "é"),
        "ЦЕНА",
        "IT'S",
        "1-2",
    ],
    "sex": ["x", "M", " F"],
    "region": [7, 12345679],
    "rate": [float(np.float32(0.1)), 0.1001, 3.000001, -1.0],
}
GAPS = {"the job": ["", "   ", None], "sex": [None, ""], "debt": [np.nan], "rate": [np.nan]}


@pytest.mark.parametrize(
    "steps",
    [
        [Prepare(CODES), LDA(costs=COSTS)],
        [Prepare(CODES), LDA(decision="nearest")],
        [Prepare(CODES, max_levels=3), QDA(shrinkage=0.1)],
        [Prepare([*CODES, "owner"]), Stepwise(max_features=6), LDA()],
        [Prepare(CODES), BoxCox(shift=1), Stepwise(), LDA()],
        [Prepare(variables=["the job"]), LDA()],
    ],
    ids=range(6),
)
def test_gaps_and_new_levels(run, steps):
    rows, y = customers()
    model = clone(make_pipeline(*steps)).fit(rows, y)
    new = pd.concat([with_cells(rows, ODD_CELLS), with_cells(rows, GAPS)], ignore_index=True)
    agree(run(model, new), model, new)


@pytest.mark.parametrize(
    "steps",
    [
        [Coder([*CODES, "the job"]), QDA()],
        [Coder([*CODES, "the job"], nominal="indicators"), LDA()],
        [Coder([*CODES, "the job"]), BoxCox(columns=["income", "debt"]), Stepwise(), LDA()],
    ],
    ids=range(3),
)
def test_coder_matches_other_spellings_and_fills_no_gap(run, steps):
    rows, y = customers(gaps=0)
    model = clone(make_pipeline(*steps)).set_output(transform="pandas").fit(rows, y)
    new = with_cells(rows, ODD_CELLS)
    gaps = with_cells(
        rows, {"income": [np.nan], "region": [], "rate": [np.nan], "the job": ["", None]}
    )
    labels, posteriors = run(model, pd.concat([new, gaps[100:]]))
    agree((labels[: len(new)], posteriors[: len(new)]), model, new)
    if len(steps) == 2:
        no_results((labels[len(new) :], posteriors[len(new) :]))


def test_prepare_fills_the_gaps_of_coder_which_saw_a_blank(run):
    rows, y = customers()
    rows = rows[["income", "rate", "sex"]].assign(sex=rows["sex"].mask(rows["debt"] > 2, ""))
    model = make_pipeline(Coder("rate", missing="drop"), Prepare(), LDA()).fit(rows, y)
    # A string input of a graph has no other gap than a blank.
    new = with_cells(rows, {"sex": ["", " ", "x"] + ([] if run is by_onnx else [None])})
    agree(run(model, new), model, new)


def test_a_category_that_coder_would_refuse_gets_no_result(run):
    rows, y = customers(gaps=0)
    model = make_pipeline(Coder("the job", nominal="indicators", unseen="raise"), LDA()).fit(
        rows, y
    )
    no_results(run(model, with_cells(rows, {"the job": ["new"], "sex": ["x"]})[100:]))


@pytest.mark.parametrize("power", [-2.0, -1e-9, 0.0, 9e-5, 2e-4, 0.5, 3.0])
def test_box_cox(run, power):
    rows, y = customers(gaps=0)
    rows = rows[["income", "debt"]]
    box_cox = BoxCox(shift=[0, 2]).fit(rows, y)
    box_cox.fitted_.each[0] = box_cox.fitted_.each[0]._replace(power=power, log_scale=7.0)
    model = make_pipeline(box_cox, QDA().fit(box_cox.transform(rows), y))
    new = with_cells(rows, {"debt": [-1.5], "income": [0, -1, np.nan, np.inf]})
    labels, posteriors = run(model, new)
    agree((labels[:-4], posteriors[:-4]), model, new[:-4])
    no_results((labels[-4:], posteriors[-4:]))


def test_prepare_fills_what_box_cox_cannot_transform(run):
    rows, y = customers()
    rows = rows[["income", "debt"]]
    model = make_pipeline(BoxCox(missing="drop"), Prepare(), LDA()).fit(rows, y)
    new = with_cells(rows, {"income": [0, -1]})
    agree(run(model, new), model, new)


@pytest.mark.parametrize("target", [*SHARED, "spark", "onnx"])
def test_an_infinity_is_not_a_gap(request, target):
    rows, y = customers()
    model = make_pipeline(Prepare(CODES), BoxCox(shift=1), LDA()).fit(rows, y)
    new = with_cells(rows, {"income": [np.inf, -np.inf]})[100:]
    if target == "onnx":
        return no_results(by_onnx(model, new))
    return no_results(by_sql(database_named(target, request), target, model, new))


def test_nan_and_text_among_numbers(server):
    rows, y = customers()
    model = make_pipeline(Prepare(CODES), LDA()).fit(rows, y)
    rows, types = rows[:99].assign(id=range(99)), {"income": "numeric", "rate": "real"}
    nans = rows.astype(dict.fromkeys(types, object)).fillna(dict.fromkeys(types, "NaN"))
    found = server.query(query := discrim.to_sql(model, TABLE), TABLE, nans, types)
    close(found.iloc[:, 1:], expected := model.predict_proba(rows))
    close(in_sqlite(query, TABLE, nans.replace("NaN", " ")).iloc[:, 1:], expected)
    assert in_sqlite(query, TABLE, rows.assign(income="word")).isna().all(axis=None)


@pytest.mark.parametrize("dialect", [*SHARED, "mysql", "spark"])
def test_a_named_dialect_trims_tabs_and_line_ends(request, dialect):
    rows, y = customers()
    model = make_pipeline(Prepare(), LDA()).fit(rows, y)
    new = with_cells(rows, {"the job": ["\tit's\r\n", "\xa0e", "\t"]})
    agree(by_sql(database_named(dialect, request), dialect, model, new), model, new)


def test_long_codes_keep_every_digit(run):
    codes = 2**60 + np.arange(300) % 3
    y = np.where(np.arange(300) % 7, LABELS[codes % 3], LABELS[np.arange(300) % 2])
    model = make_pipeline(Prepare("code"), LDA()).fit(pd.DataFrame({"code": codes}), y)
    new = pd.DataFrame({"code": 2**60 + np.arange(5)})
    agree(run(model, new), model, new)


@pytest.mark.parametrize("step", [Prepare(), Coder("code", unseen="allow")], ids=repr)
def test_text_that_looks_like_numbers(run, step):
    rows, y = customers(gaps=0)
    codes = dict(zip(np.unique(rows["region"]), ["01", "1", "2.5", "007", "1-2"], strict=True))
    rows = rows[["debt"]].assign(code=rows["region"].map(codes))
    model = make_pipeline(clone(step), LDA()).fit(rows, y)
    new = with_cells(rows, {"code": ["001", "1.0", "7", "2,5", "1e", "--1", "1..2", "-", "1e+999"]})
    agree(run(model, new), model, new)


@pytest.mark.parametrize("words", [("no", "yes"), ("No", "Yes"), ("F", "T")])
def test_words_that_duckdb_imports_as_booleans(tmp_path, words):
    rows, y = customers()
    rows = rows[["debt"]].assign(owner=np.array(words)[rows["owner"].astype(int)])
    model = make_pipeline(Prepare(), LDA()).fit(rows, y)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    imported = duckdb.read_csv(tmp_path / "rows.csv").df()
    assert imported["owner"].dtype == bool
    agree(by_sql(in_duckdb, None, model, imported), model, rows)


def test_boolean_column_before_box_cox(run):
    rows, y = customers(gaps=0)
    model = make_pipeline(BoxCox(shift=1), LDA()).fit(rows := rows[["income", "owner"]], y)
    agree(run(model, rows[:30]), model, rows[:30])


def test_missing_codes_and_value_labels_of_the_fitted_file(run, tmp_path):
    rows, y = customers(gaps=0)
    rng = np.random.default_rng(1)
    coded = pd.DataFrame({
        "debt": rows["debt"].mask(rng.random(900) < 0.3 * (y == y[0]), -99),
        "home": np.where(y == y[1], rng.choice([1, 2, 97], 900), rng.choice([1, 2, 3, 99], 900)),
        "group": y,
    })  # fmt: skip
    names = {1: "own", 2: "rent", 3: "other"}
    missing = {"debt": [-99], "home": [{"lo": 90, "hi": 99}]}
    path = tmp_path / "rows.sav"
    pyreadstat.write_sav(coded, path, variable_value_labels={"home": names}, missing_ranges=missing)
    model = make_pipeline(Prepare("home"), LDA()).fit(path, "group")
    new = coded[["debt", "home"]][:60].astype(float)
    new.loc[:2, "home"] = 95, np.nan, 4
    plain = new.assign(
        debt=new["debt"].replace(-99, np.nan), home=new["home"].map(names | {4: "new"})
    )
    for given in new, plain:
        agree(run(model, given), model, plain)


def many_levels(count):
    rng = np.random.default_rng(0)
    codes = np.arange(30 * count) % count
    rows = pd.DataFrame({"x": rng.normal(size=len(codes)), "town": [f"t{x}" for x in codes]})
    return rows.assign(code=rng.permutation(codes)), LABELS[rng.integers(2, size=len(codes))]


def test_many_levels_need_no_column_each(run):
    rows, y = many_levels(250)
    model = make_pipeline(Prepare("code"), LDA()).fit(rows, y)
    assert discrim.to_sql(model).count("\n") < 60
    assert len(discrim.to_onnx(model).graph.node) < 100
    agree(run(model, rows[:250]), model, rows[:250])


def test_inputs_of_a_graph_are_the_columns_in_use():
    rows, y = customers()
    rows = rows.rename(columns={"sex": "label", "debt": "constant0"}).assign(unused=1.0)
    model = make_pipeline(Prepare(CODES, variables=list(rows)[:-1]), LDA()).fit(rows, y)
    session = onnxruntime.InferenceSession(discrim.to_onnx(model).SerializeToString())
    kinds = {x.name: (x.type[7:-1], x.shape) for x in session.get_inputs()}
    assert kinds == {
        x: ("string" if x in ("the job", "label") else "double", ["rows", 1])
        for x in list(rows)[:-1]
    }
    assert [x.name for x in session.get_outputs()] == ["label_", "probabilities"]
    feed = {x: rows[[x]].to_numpy(object if kinds[x][0] == "string" else float) for x in kinds}
    agree(session.run(None, feed), model, rows)  # the gaps of text are NaN here
    blank = rows[:2].assign(label=["", " "])
    agree(by_onnx(model, blank), model, blank)
    assert by_onnx(model, rows[:0])[1].shape == (0, 3)


def test_float32_graph_of_a_raw_table():
    rows, y = customers()
    model = make_pipeline(Prepare(CODES), BoxCox(shift=1), LDA()).fit(rows, y)
    found = by_onnx(model, rows, np.float32)
    assert found[1].dtype == np.float32
    close(found[1], model.predict_proba(rows), 1e-5)


def test_an_array_of_numbers_keeps_one_input():
    rows, y = customers()
    rows = rows[["income", "debt", "region"]].set_axis(["x0", "x1", "x2"], axis=1)
    model = make_pipeline(Prepare([2]), Stepwise(), LDA()).fit(X := rows.to_numpy(), y)
    assert [x.name for x in discrim.to_onnx(model).graph.input] == ["X"]
    agree(by_onnx(model, rows), model, X)
    agree(by_sql(in_duckdb, None, model, rows), model, X)


@pytest.mark.parametrize("dialect", OTHERS)
@pytest.mark.parametrize("model", [LDA(costs=COSTS), QDA()], ids=repr)
def test_plain_rule_in_other_dialects(request, dialect, model):
    rows, y = customers()
    rows = rows[["income", "owner", "region"]].set_axis(["a`b", "select", "面 \\积'"], axis=1)
    complete = rows.notna().all(axis=1).to_numpy()
    model.fit(rows[complete], y[complete])
    labels, posteriors = by_sql(database_named(dialect, request), dialect, model, rows)
    agree((labels[complete], posteriors[complete]), model, rows[complete])
    no_results((labels[~complete], posteriors[~complete]))


def test_what_cannot_be_exported_is_refused():
    rows, y = customers(gaps=0)
    recoded = make_pipeline(Prepare(), Coder([0]), LDA()).fit(rows[["region", "debt"]], y)
    with pytest.raises(DiscrimError, match="Coder takes column 'region' as categories after"):
        discrim.to_sql(recoded)
    model = LDA().fit(rows[["income", "debt"]], y)
    with pytest.raises(DiscrimError, match="dialect"):
        discrim.to_sql(model, dialect="oracle")
    with pytest.raises(DiscrimError, match="only in case"):
        discrim.to_sql(model, columns=["é", "É"], dialect="mysql")
    with pytest.raises(DiscrimError, match="variable"):
        discrim.to_sql(model, "${x}", dialect="spark")


def test_command(tmp_path, capsys):
    rows, y = customers()
    discrim.save(model := make_pipeline(Prepare(), LDA()).fit(rows, y), path := tmp_path / "model")
    main(["export", str(path), "--dialect", "mysql"])
    assert capsys.readouterr().out == discrim.to_sql(model, dialect="mysql") + "\n"
    main(["export", str(path), "--output", str(tmp_path / "rule.onnx")])
    assert onnx.load(tmp_path / "rule.onnx") == discrim.to_onnx(model)
