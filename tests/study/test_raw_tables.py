"""Studies of tables that have text and gaps."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline

import discrim
from applicants import applicants, by_hand
from discrim import LDA, QDA, BoxCox, DiscrimError, DiscrimWarning, Prepare, Stepwise, analyze
from discrim.study.dropped import Dropped
from textbook import close, posterior

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")

X, Y = applicants()
DATA, CODES = X.assign(g=Y), (Y == "good") * 1
NEW = applicants(200, seed=1)[0].replace({"job": {"partime": "pilot"}})
RAW = {"categorical": "auto", "missing": "fill"}
PREPARED = by_hand(X, X)


def words(study):
    return " ".join(study.summary)


def as_form(frame, form, folder):
    if form in ("csv", "parquet"):
        getattr(frame, f"to_{form}")(path := folder / f"t.{form}", index=False)
        return path
    table = pa.Table.from_pandas(frame)
    forms = {"pandas": frame, "arrow": table, "polars": pl.from_arrow(table)}
    return (forms | {"dict": dict(frame), "stream": table.to_reader()})[form]


@pytest.mark.parametrize("form", ["pandas", "polars", "arrow", "dict", "csv", "parquet", "stream"])
def test_every_row_is_fitted_and_scored(form, tmp_path):
    study = analyze(as_form(DATA, form, tmp_path), "g", **RAW)
    assert study.tables["cases"]["rows"].tolist() == [1500, 0, 0, 1500]
    assert study.tables["means"]["variable"].tolist() == list(PREPARED)
    close(study.tables["posteriors"].values, posterior(PREPARED.to_numpy(), CODES), 1e-8)
    discrim.save(study.model, tmp_path / "m")
    expected = posterior(PREPARED.to_numpy(), CODES, by_hand(X, NEW).to_numpy())
    close(discrim.load(tmp_path / "m").predict_proba(NEW), expected, 1e-8)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, [LDA()]),
        ({"rule": "quadratic", "shrinkage": 0.1}, [QDA(shrinkage=0.1)]),
        ({"rule": "neighbors"}, [discrim.NeighborsDA()]),
        ({"rule": "kernel"}, [discrim.KernelDA()]),
        ({"transform": "ranks"}, [discrim.Ranks(columns=["age", "income", "debt"]), LDA()]),
        (
            {"transform": BoxCox(columns="income"), "stepwise": True},
            [
                BoxCox(columns="income"),
                Stepwise(blocks={"job": ["job=*"], "income": ["income=*"]}),
                LDA(),
            ],
        ),
    ],
)
def test_study_is_the_pipeline(options, steps):
    rows, y = X[:400], Y[:400]
    study = analyze(rows.assign(g=y), "g", **RAW, **options)
    model = make_pipeline(Prepare(), *steps)
    close(study.model.predict_proba(NEW), model.fit(rows, y).predict_proba(NEW), 1e-8)
    close(study.tables["posteriors"].values, model.predict_proba(rows), 1e-8)
    with discrim.options(refit=True):
        assert study.verdicts["hit_rate"] == discrim.cross_validate(model, rows, y, 10).accuracy


def test_columns_may_be_named_by_numbers():
    options = RAW | {"transform": "ranks", "stepwise": True}
    numbered = analyze(DATA.set_axis([5, 4, 3, 2, 1, 0, "g"], axis=1), "g", **options)
    assert numbered.verdicts == analyze(DATA, "g", **options).verdicts


def test_weights_ids_and_rows_with_no_group():
    weights, names = np.arange(1500) % 3, np.array(["north", "south"])[CODES]
    data = DATA.assign(w=weights, name=names, g=DATA["g"].mask(np.arange(1500) % 7 == 0))
    study = analyze(data, "g", weights="w", ids="name", **RAW)
    repeated = data.loc[data.index.repeat(weights)].dropna(subset="g")
    model = make_pipeline(Prepare(), LDA()).fit(repeated[X.columns], repeated["g"])
    close(study.tables["posteriors"].values, model.predict_proba(X), 1e-8)


@pytest.mark.parametrize("form", ["pandas", "csv"])
@pytest.mark.parametrize("missing", ["drop", "fill"])
def test_auto_finds_text_beside_listed_codes(form, missing, tmp_path):
    more = {"zone": np.arange(1500) % 3, "day": "2024-01-31", "name": [f"n{i}" for i in X.index]}
    data = as_form(DATA.assign(**more), form, tmp_path)
    found = analyze(data, "g", categorical=["auto", "zone"], missing=missing)
    listed = analyze(data, "g", categorical=["job", "home", "zone"], missing=missing)
    np.testing.assert_array_equal(*(x.tables["posteriors"].values for x in (found, listed)))
    assert "zone=2" in found.tables["means"]["variable"]
    assert "“day” (dates) and “name” (identifies the rows)" in words(found)


@pytest.mark.parametrize("form", ["pandas", "csv"])
def test_column_called_auto_keeps_its_meaning(form, tmp_path):
    data = as_form(DATA[["age", "job", "g"]].assign(auto=np.arange(1500) % 3), form, tmp_path)
    study = analyze(data, "g", categorical="auto")
    assert study.tables["means"]["variable"].tolist() == ["age", "auto=1", "auto=2"]


@pytest.mark.parametrize("form", ["pandas", "csv"])
def test_unused_text_leads_to_auto(form, tmp_path):
    with pytest.warns(DiscrimWarning, match="'job', 'home'.*categorical=\"auto\""):
        assert 'categorical="auto"' in words(analyze(as_form(DATA, form, tmp_path), "g"))
    with pytest.raises(DiscrimError, match=r'no numeric column.*categorical="auto"'):
        analyze(as_form(DATA[["job", "g"]], form, tmp_path), "g")


def test_codes_of_a_file_match_by_value(tmp_path):
    data = DATA[["age", "g"]].assign(zone=CODES + np.arange(1500) % 3)
    model = analyze(as_form(data, "csv", tmp_path), "g", categorical="zone", missing="fill").model
    written_as_floats = as_form(data.astype({"zone": float}), "csv", tmp_path)
    close(model.predict_proba(written_as_floats), model.predict_proba(data))


def test_columns_that_give_nothing_are_named():
    more = {"empty": np.nan, "ticket": [f"t{i // 2}" for i in X.index], "sum": X["age"].astype(str)}
    study = analyze(DATA.drop(columns="age").assign(**more), "g", stepwise=True, **RAW)
    assert "“empty” (is empty) and “ticket” (has only rare categories)" in words(study)
    assert "sum" in study.tables["steps"]["variable"]


def test_tables_say_what_was_filled_and_pooled():
    study = analyze(DATA, "g", **RAW)
    gaps, levels = (study.tables[key].to_frame() for key in ("gaps", "levels"))
    assert gaps["rows"].to_dict() == X[["income", "debt"]].isna().sum().to_dict()
    close(gaps["filled with"], X[["income", "debt"]].mean())
    assert gaps["indicator"].tolist() == [True, False]
    assert levels.loc[("job", "(other)"), "rows"] == X["job"].str.startswith("rare").sum()
    assert levels.loc[("home", "(other)")].tolist() == [2, "the mean", "boat"]
    assert levels.groupby("variable")["rows"].sum().tolist() == [1500, 1500]
    assert not study.tables["remedies"].to_frame().filter(regex="=|phone", axis=0)["remedy"].any()
    assert "more cases of “income=(missing)”" in words(study)
    assert study.to_html().count("<img") == 10
    assert json.loads(study.to_json())["tables"]["gaps"]["index"] == [["income"], ["debt"]]


def test_category_is_one_row_of_the_analysis_of_variance():
    found = analyze(DATA, "g", **RAW).tables["anova"].to_frame()
    indicators = np.column_stack([np.ones(1500), PREPARED.filter(like="job=")])
    unexplained = np.linalg.lstsq(indicators, CODES)[1] / (1500 * CODES.var())
    close(found.loc["job", "Wilks' lambda"], unexplained[0])
    gaps = PREPARED["income=(missing)"]
    close(
        found.loc["income=(missing)", "F"], stats.f_oneway(*(gaps[c == CODES] for c in (0, 1)))[0]
    )


def test_search_moves_a_variable_with_its_indicators():
    search = Stepwise(forced="home", blocks={"money": ["income", "debt"]})
    tables = analyze(DATA, "g", stepwise=search, **RAW).tables
    assert tables["steps"]["variable"][0] == "home"
    assert tables["steps"].to_frame().set_index("variable").loc[
        ["money", "job"], "df1"
    ].tolist() == [
        3,
        4,
    ]
    assert not tables["leave_one_out"].undefined


def test_patterns_of_a_search_take_the_longest_name():
    names = ["a", "a=x", "a=b", "a=b=y", "c"]
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 5)), columns=names)
    blocks = {"a": ["a=*"], "a=b": ["a=b=*"], "absent": ["z=*"]}
    search = Stepwise(p_enter=0, p_remove=0, forced="a=*", blocks=blocks, max_features=1)
    assert search.fit(rows, np.arange(60) % 2).get_feature_names_out().tolist() == ["a", "a=x"]


def test_level_that_is_absent_from_a_group():
    data = DATA.assign(job=X["job"].mask((X["job"] == "partime") & (Y == "bad"), "fixed"))
    assert "linear" in analyze(data, "g", rule="auto", **RAW).tables["priors"].note
    with pytest.warns(DiscrimWarning, match="'job=partime' is constant in it.*shrinkage"):
        analyze(data, "g", rule="quadratic", **RAW)
    assert analyze(data, "g", rule="quadratic", shrinkage="auto", **RAW).verdicts["beats_chance"]


def test_robust_rule_fills_with_no_indicator():
    rows = X.loc[:149, ["age", "income"]]
    study = analyze(rows.assign(g=Y[:150]), "g", missing="fill", robust=True)
    filled = rows.fillna(rows.mean())
    expected = LDA(robust=True).fit(filled, Y[:150]).predict_proba(filled)
    close(study.tables["posteriors"].values, expected)


def test_rows_outside_a_tree_are_classified():
    rows = X.loc[:299, ["age", "income"]]
    tree = discrim.cluster(rows.dropna(), "ward")
    study = analyze(rows, tree, n_clusters=2, missing="fill")
    assert study.tables["cases"]["rows"].tolist() == [len(tree), 300 - len(tree), 0, 300]
    assert np.isfinite(study.tables["posteriors"].values).all()


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"missing": "mean"}, "missing must be"),
        ({"ordered": {"home": ["rent", "owner"]}}, "cannot be ordered"),
        ({"nominal": "scores"}, "cannot be scores"),
        ({"robust": True}, "would be indicators: 'job', 'home'"),
        ({"transform": BoxCox(columns="job")}, "cannot be transformed: 'job'"),
        ({"stepwise": Stepwise(forced="jbo")}, "forced names 'jbo'"),
    ],
)
def test_combinations_that_are_refused(options, match):
    with pytest.raises(DiscrimError, match=match):
        analyze(DATA, "g", **RAW | options)


def test_infinity_is_no_gap():
    with pytest.raises(DiscrimError, match="infinity in row 9, column 'age'"):
        analyze(DATA.assign(age=X["age"].mask(X.index == 9, np.inf)), "g", **RAW)


def test_dropped_rows_are_counted_by_group():
    study, gaps = analyze(DATA, "g", ["age", "income"]), X["income"].isna()
    cases, counts = study.tables["cases"].to_frame(), pd.crosstab(gaps, Y)
    assert cases[["in bad", "in good"]].iloc[[0, 2]].to_numpy().tolist() == counts.values.tolist()
    out, kept = (np.mean(Y[rows] == "bad") for rows in (gaps, ~gaps))
    assert f"{out:.0%} of the rows left out are “bad”, against {kept:.0%} of" in words(study)
    assert 'missing="fill"' in words(study)
    unrelated = words(analyze(DATA, "g", ["age", "debt"]))
    assert f"{X['debt'][Y == 'bad'].isna().sum()} “bad”" in unrelated
    assert "tied to the group" not in unrelated


def test_group_that_has_no_complete_row_is_named():
    data = DATA.assign(g=DATA["g"].mask(X["debt"].isna(), "new"))
    assert "100% of the rows left out are “new”" in words(analyze(data, "g", ["age", "debt"]))


@pytest.mark.parametrize("sizes", [(3, 97), (10, 10), (20, 380), (150, 150)])
@pytest.mark.parametrize("share", [0.02, 0.1, 0.5, 0.9])
def test_dropping_that_ignores_the_group_is_seldom_called_tied(sizes, share):
    total, count = sum(sizes), max(round(share * sum(sizes)), 1)
    law, level = stats.hypergeom(total, sizes[0], count), 0
    for first in range(*np.add(law.support(), [0, 1])):
        out = np.array([first, count - first], float)
        level += law.pmf(first) * (Dropped("ab", out, sizes - out).tied_group(0.05) is not None)
    assert level <= 0.05
