"""Indicators, their degrees of freedom, and the search over blocks of columns."""

import datetime

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import discrim
from discrim import LDA, Coder, DiscrimError, DiscrimWarning, Stepwise, analyze
from textbook import close, distances, estimates, random_table

X, Y = random_table(0, 300)
RNG = np.random.default_rng(0)
REGION = np.array(["east", "north", "south", "west"])[(Y + RNG.integers(3, size=300)) % 4]
SHOP = np.char.add("s", RNG.integers(10, 20, 300).astype(str))
FRAME = pd.DataFrame({"x": X[:, 0], "region": REGION, "shop": SHOP, "z": RNG.normal(size=300)})
CODER = Coder(nominal="indicators").fit(FRAME)
CODED = CODER.transform(FRAME)
VARIABLES = {"x": [0], **CODER.blocks_, "z": [13]}


def test_indicators_are_those_of_pandas():
    expected = pd.get_dummies(FRAME, prefix_sep="=", drop_first=True)
    close(CODED, expected[CODER.get_feature_names_out()].to_numpy(float))
    assert CODER.blocks_ == {"region": [1, 2, 3], "shop": list(range(4, 13))}
    with pytest.warns(DiscrimWarning, match="did not see 'abroad'"):
        close(CODER.transform(FRAME[:1].assign(region="abroad"))[0, 1:4], CODED[:, 1:4].mean(0))


def test_levels_fix_the_columns():
    coder = Coder(nominal="indicators", levels={"region": ["west", "east", "north", "south"]})
    rows = FRAME[["region"]]
    coded = coder.fit(rows[REGION != "north"]).transform(rows[REGION != "north"])
    close(coded, REGION[REGION != "north", None] == ["east", "north", "south"])


def test_too_many_indicators_are_refused():
    with pytest.raises(DiscrimError, match=r"1,499 indicators.*scores"):
        Coder([0], nominal="indicators").fit(np.arange(3000)[:, None] // 2)


def wilks(columns):
    if not columns:
        return 1.0
    rows = CODED[:, columns]
    within, total = np.atleast_2d(estimates(rows, Y)[3] * 297, np.cov(rows.T) * 299)
    return np.linalg.det(within) / np.linalg.det(total)


def smallest_distance(columns):
    _, means, _, pooled = estimates(CODED[:, columns], Y)
    return distances(means, means, np.atleast_2d(pooled))[np.triu_indices(3, 1)].min()


def left_out_error(columns):
    return discrim.leave_one_out(LDA(), CODED[:, columns], Y).error_rate


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize(
    ("criterion", "by_refit"),
    [("wilks", wilks), ("mahalanobis", smallest_distance), ("loo_error", left_out_error)],
)
def test_blocks_against_brute_force(engine, direction, criterion, by_refit):
    search = Stepwise(direction, criterion, blocks=CODER.blocks_).fit(CODED, Y)
    assert search.steps_
    for table in search.variables_:
        inside = set(np.flatnonzero(table.inside))
        for columns in VARIABLES.values():
            assert len(set(table.inside[columns])) == 1
            if not (after := sorted(inside ^ set(columns))):
                continue
            close(table.criterion[columns], [by_refit(after)] * len(columns), 1e-8)
            others, m = sorted(inside - set(columns)), len(columns)
            root = np.sqrt(wilks(others + columns) / wilks(others))  # F is exact for 3 classes
            df = 297 - len(others) - m + 1
            close(table.p[columns[0]], stats.f.sf((1 - root) / root * df / m, 2 * m, 2 * df), 1e-8)


def test_block_with_a_redundant_column_and_a_forced_one():
    rows = np.column_stack([CODED, REGION == "east"])
    blocks = {"region": [1, 2, 3, 14], "shop": CODER.blocks_["shop"]}
    search = Stepwise(blocks=blocks, forced=[5], max_features=3).fit(rows, Y)
    assert [(step.variable, step.df1) for step in search.steps_] == [
        ("shop", 18),
        ("region", 6),
        (0, 2),
    ]
    with pytest.raises(DiscrimError, match="separated perfectly by variable 'leak'"):
        Stepwise(blocks={"leak": [1, 2]}).fit(np.column_stack([X[:, 0], Y == 0, Y == 1]), Y)


@pytest.mark.parametrize("nominal", ["indicators", "scores"])
@pytest.mark.parametrize("levels", [30, 300])
def test_random_category_costs_its_degrees_of_freedom(levels, nominal):
    rng, y = np.random.default_rng(1), np.arange(1500) % 2
    data = pd.DataFrame({"x": rng.normal(0.66 * y), "c": rng.integers(levels, size=1500), "g": y})
    study = analyze(data, "g", categorical="c", nominal=nominal, stepwise=True)
    expected = stats.f_oneway(*(rows for _, rows in data.groupby("c")["g"]))
    row = study.tables["anova"].to_frame().loc["c"]
    close(row[["F", "p", "df1"]], [*expected, data["c"].nunique() - 1])
    assert study.tables["steps"]["variable"].tolist() == ["x"]
    close(study.verdicts["hit_rate"], stats.norm.cdf(0.33), 0.025)


def test_study_selects_saves_and_scores_whole_variables(tmp_path):
    study = analyze(FRAME.assign(g=Y), "g", list(FRAME), stepwise=Stepwise(forced=["z"]))
    assert study.tables["steps"]["variable"].tolist() == ["z", "region", "x"]
    assert list(study.model.feature_names_in_) == ["x", "region", "z"]
    columns = [0, 1, 2, 3, 13]
    expected = LDA().fit(CODED[:, columns], Y).predict_proba(CODED[:, columns])
    discrim.save(study.model, tmp_path / "m")
    FRAME.drop(columns="shop").to_csv(tmp_path / "t.csv", index=False)
    discrim.score_file(discrim.load(tmp_path / "m"), tmp_path / "t.csv", tmp_path / "out.csv")
    close(pd.read_csv(tmp_path / "out.csv").filter(like="p_"), expected)


def test_pipeline_that_selects_some_indicators_scores_a_file(tmp_path):
    model = make_pipeline(Coder(nominal="indicators"), Stepwise(max_features=2), LDA())
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    discrim.score_file(model.fit(FRAME, Y), tmp_path / "t.csv", tmp_path / "out.csv")
    close(pd.read_csv(tmp_path / "out.csv").filter(like="p_"), model.predict_proba(FRAME))


@pytest.mark.parametrize("options", [{"rule": "quadratic"}, {"robust": True}])
def test_rules_that_have_no_fit_on_indicators_take_scores(options):
    data = pd.DataFrame({"x": X[:, 0], "c": np.arange(300) % 29, "g": Y})
    study = analyze(data, "g", categorical="c", **options)
    assert set(study.tables["coding"]["kind"]) == {"nominal"}
    assert study.verdicts["hit_rate"] is not None


DAYS = [datetime.date(2024, 1, day) for day in (1, 2)]


@pytest.mark.parametrize(
    ("fitted", "scored"),
    [
        ([False, True], ["false", "true"]),
        ([False, True], [0, 1]),
        (["FALSE", "TRUE"], [False, True]),
        ([1, 2], ["1.0", "2.00"]),
        (np.array([0.1, 2.5], np.float32), ["0,1", "2,50"]),
        (["north", "south"], ["North", "SOUTH"]),
        (pd.to_datetime(DAYS), ["2024-01-01", "2024-01-02"]),
    ],
)
def test_category_is_the_same_however_it_is_spelled(fitted, scored):
    coder = Coder(["c"]).fit(pd.DataFrame({"c": fitted}))
    close(coder.transform(pd.DataFrame({"c": scored})), [[0], [1]])


def test_categories_that_differ_only_in_spelling_stay_apart():
    coder = Coder(["c"]).fit(pd.DataFrame({"c": ["AB", "ab"]}))
    with pytest.warns(DiscrimWarning, match="did not see 'Ab'"):
        close(coder.transform(pd.DataFrame({"c": ["AB", "ab", "Ab"]})), [[0], [1], [0.5]])


def test_mostly_unseen_is_an_error():
    new = FRAME.assign(region=np.where(np.arange(300) < 200, "abroad", REGION))
    with pytest.raises(DiscrimError, match=r"column 'region'.*'abroad'.*most of the rows"):
        CODER.transform(new)
    with pytest.warns(DiscrimWarning, match="did not see"):
        assert len(Coder(unseen="allow").fit(FRAME, Y).transform(new)) == 300


def test_a_file_is_judged_as_a_whole(tmp_path):
    """Its first batch is all unseen."""
    model = make_pipeline(Coder(), LDA()).fit(FRAME[["x", "region"]], Y)
    path, output = tmp_path / "t.parquet", tmp_path / "out.parquet"

    def score(unseen):
        regions = np.where(np.arange(400_000) < unseen, "abroad", "east")
        pd.DataFrame({"x": 0.0, "region": regions}).to_parquet(path)
        return discrim.score_file(model, path, output)

    with pytest.raises(DiscrimError, match="most of the rows"):
        score(210_000)
    assert not output.exists()
    with (
        pytest.warns(DiscrimWarning, match="plainly not like"),
        pytest.warns(DiscrimWarning, match="did not see"),
    ):
        assert score(190_000) == (400_000, 0)


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
def test_new_categories_that_are_to_be_expected():
    rare = FRAME.assign(shop=np.random.default_rng(0).integers(400, size=300).astype(str))
    model = make_pipeline(Coder(["shop"]), LDA())
    assert np.isfinite(cross_val_score(model, rare, Y, error_score="raise")).all()
    grouped = np.arange(300) < 90
    data = FRAME.assign(g=np.where(grouped, Y, np.nan), region=np.where(grouped, REGION, "abroad"))
    study = analyze(data, "g", ["x", "region"])
    assert study.tables["cases"]["rows"].tolist() == [90, 210, 0, 300]
    assert (
        "abroad"
        in clone(study.model).fit(data[["x", "region"]], Y)[0].codings_["region"].categories
    )
