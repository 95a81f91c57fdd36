"""Reasons in scored files, against the largest Shapley values by brute force."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import discrim
from customers import brute_force, customers
from discrim import LDA, QDA, BoxCox, Coder, DiscrimError, Prepare, Ranks, Stepwise

THREE = "bad", "fair", "good"


@pytest.fixture
def score(tmp_path):
    def run(model, X, reasons=5, **options):
        X.to_parquet(tmp_path / "x.parquet")
        paths = tmp_path / "x.parquet", tmp_path / "out.parquet"
        discrim.score_file(model, *paths, reasons=reasons, **options)
        return pd.read_parquet(paths[1])

    return run


def reasons_in(scored):
    """A list for each row."""
    return [[x for x in row if isinstance(x, str)] for row in scored.filter(like="reason_").values]


def leading(values, names, count):
    return [[names[j] for j in np.argsort(-row)[:count] if row[j] > 1e-6] for row in values]


def named(scored):
    return [[text.split()[0] for text in row] for row in reasons_in(scored)]


@pytest.mark.parametrize("classes", [("bad", "good"), THREE], ids=["two", "three"])
@pytest.mark.parametrize("rule", [LDA, QDA])
@pytest.mark.parametrize("target", [None, "bad"])
def test_reasons_are_the_largest_contributions_for_the_class(score, rule, classes, target):
    X, y = customers(classes=classes)
    costs = {("bad", other): 4 for other in classes[1:]}
    model = make_pipeline(Prepare(), rule(costs=costs)).fit(X, y)
    scored, logs = score(model, X, 3, reasons_for=target), model.predict_log_proba(X)
    assert list(scored)[-3:] == ["reason_1", "reason_2", "reason_3"]
    codes = np.searchsorted(classes, model.predict(X))
    assert (codes != logs.argmax(axis=1)).any()
    codes = np.zeros_like(codes) if target else codes
    rival = np.where(np.arange(len(classes)) == codes[:, None], -np.inf, logs).argmax(axis=1)
    expected = leading(brute_force(model, X, X, codes, rival)[0], X.columns, 3)
    assert named(scored) == expected
    assert min(map(len, expected)) < 3


def all_phrases(score, model, X):
    """A contribution that is not 0 counts for one of the two classes."""
    for_each = (reasons_in(score(model, X, reasons_for=label)) for label in model.classes_)
    return [sorted(these + those) for these, those in zip(*for_each, strict=True)]


def test_the_words(score):
    X, y = customers()
    model = make_pipeline(Prepare(), LDA()).fit(X, y)
    rows = [
        [np.nan, "partime", 20, "boat", True],
        [900, None, np.nan, "a", False],
        [X["income"].mean() - 0.1, "fixed", 70, None, False],
        [1, "new", 1, "rent", False],
    ]
    rare = "home is a rare or new category"
    assert all_phrases(score, model, pd.DataFrame(rows, columns=X.columns)) == [
        ["age is low", rare, "income is missing", "job is partime", "phone is 1"],
        [rare, "income is high", "job is missing", "phone is 0"],
        ["age is high", "income is not missing", "job is fixed", "phone is 0"],
        ["age is low", "home is rent", "income is low", "phone is 0"],
    ]


def test_the_words_after_other_steps(score):
    X, y = customers()
    X, y = X.dropna(), y[X.notna().all(axis=1)]
    X = X[["income", "job"]].assign(zone=np.where(y == "bad", 1, 2) + np.arange(len(y)) % 3)
    new = pd.DataFrame({"income": [5, 900, 50], "job": ["fixed", "partime", None], "zone": 2})
    coder, drop = {"categorical": "zone", "missing": "drop"}, {"missing": "drop"}
    for steps in [Coder(**coder), BoxCox(columns=[0], **drop)], [Coder(**coder), Ranks(**drop)]:
        assert all_phrases(score, make_pipeline(*steps, LDA()).fit(X, y), new) == [
            ["income is low", "job is fixed", "zone is 2"],
            ["income is high", "job is partime", "zone is 2"],
            [],
        ]
    late = make_pipeline(BoxCox(columns=[0]), Prepare(categorical=[1]), LDA())
    late.fit(X[["income", "zone"]], y)
    assert all_phrases(score, late, new)[0] == ["income is low", "zone has this value"]


def test_a_column_that_counts_only_by_its_gaps(score):
    y = np.arange(400) % 2
    X = pd.DataFrame({"debt": np.where(np.arange(400) % 6 < 1, np.nan, np.arange(400) // 6 % 5)})
    model = make_pipeline(Prepare(), Stepwise(), LDA()).fit(X, y)
    assert list(model[:-1].get_feature_names_out()) == ["debt=(missing)"]
    assert all_phrases(score, model, X[:2]) == [["debt is missing"], ["debt is not missing"]]


def test_a_category_may_have_the_words_of_a_gap(score):
    X, y = customers()
    X = X[["job"]].replace("partime", "missing")
    phrases = all_phrases(score, make_pipeline(Prepare(), LDA()).fit(X, y), X)
    assert phrases == [[f"job is {job}"] for job in X["job"].fillna("missing")]


def test_a_model_with_no_names_uses_those_of_the_file(score):
    X, y = customers()
    X = X[["income", "age"]]
    model = QDA(missing="drop").fit(X.to_numpy(), y)
    scored = score(model, X, 4)
    assert set(scored["reason_1"].dropna()) == {f"{x} is {y}" for x in X for y in ("low", "high")}
    assert scored.loc[X.isna().any(axis=1)].isna().all(axis=None)
    assert scored[["reason_3", "reason_4"]].isna().all(axis=None)


def test_many_levels_need_no_indicator_matrix_and_batches_agree(score):
    X, y = customers(150_000)
    X["shop"] = np.random.default_rng(9).integers(400, size=len(X)).astype(str).astype(object) + "s"
    model = make_pipeline(Prepare(max_levels=400), LDA()).fit(X, y)
    scored = score(model, X, 2)
    some = np.arange(0, len(X), 997)
    assert reasons_in(scored.iloc[some]) == reasons_in(score(model, X.iloc[some], 2))
    assert list(score(model, X[:0], 2)) == list(scored)
    tracemalloc.start()
    discrim.explain(model, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) * 400 * 8 / 10


def test_text_stays_text(tmp_path):
    X, y = customers()
    X = X[["job"]].fillna("x").replace("partime", 'a,"b"\nc').rename(columns={"job": "=1+1"})
    model, source = make_pipeline(Prepare(), LDA()).fit(X, y), tmp_path / "x.parquet"
    X.to_parquet(source)
    with pytest.warns(discrim.DiscrimWarning, match="formulas"):
        discrim.score_file(model, source, tmp_path / "o.csv", reasons=1, reasons_for="bad")
    assert '\'=1+1 is a,"b"\nc' in set(pd.read_csv(tmp_path / "o.csv")["reason_1"])
    discrim.score_file(model, source, tmp_path / "o.xlsx", reasons=1, reasons_for="bad")
    assert '=1+1 is a,"b"\nc' in set(pd.read_excel(tmp_path / "o.xlsx", engine="calamine").reason_1)


def test_errors(score):
    X, y = customers()
    model = make_pipeline(Prepare(), LDA()).fit(X, y)
    for count in -1, 1.5, 10**9, "3":
        with pytest.raises(DiscrimError, match="reasons must be a whole number"):
            score(model, X, count)
    with pytest.raises(DiscrimError, match="reasons must be a whole number"):
        score(model, X, 0, reasons_for="bad")
    with pytest.raises(DiscrimError, match="reasons_for names 'ugly', which is not a class"):
        score(model, X, reasons_for="ugly")
    with pytest.raises(DiscrimError, match="need LDA or QDA"):
        score(make_pipeline(Prepare(), discrim.KernelDA()).fit(X, y), X)


def test_the_command_gives_the_same_and_loads_no_slow_library(score, tmp_path):
    X, y = customers(classes=(0, 1))
    discrim.save(model := make_pipeline(Prepare(), LDA()).fit(X, y), tmp_path / "m")
    X.to_csv(tmp_path / "x.csv", index=False)
    script = """if True:
        import sys
        from discrim.cli import main
        assert main("score m x.csv --reasons 2 --reasons-for 0 --output o.csv".split()) == 0
        assert not {"sklearn", "matplotlib"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = score(model, X, 2, reasons_for=0)
    assert reasons_in(pd.read_csv(tmp_path / "o.csv")) == reasons_in(expected)
