"""A scorecard's table, added up by hand, against the model's own posteriors."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import discrim
from commands import command  # noqa: F401
from customers import customers
from discrim import LDA, QDA, BoxCox, Coder, DiscrimError, Prepare, Ranks, Stepwise, scorecard

X, Y = customers()
X["year"] = 2015 + np.arange(len(Y)) % 4 + (Y == "bad")
COMPLETE = X.notna().all(axis=1)


def by_hand(table, X):
    def points(lines, value):
        levels = dict(zip(lines["level"], lines["points"], strict=True))
        if pd.isna(value):
            return levels["(missing)"]
        if (first := lines.iloc[0])["level"] == "each unit":
            return first["per_unit"] * (value - first["origin"])
        return levels.get(str(value), levels.get("(other)", levels.get("any value")))

    by_column = dict(list(table.groupby("column")))
    base = by_column.pop("(base)")["points"].item()
    return base + sum(np.array([points(by_column[x], cell) for cell in X[x]]) for x in by_column)


def scaled(model, X, code=1, points=600, odds=50, doubling=20):
    posterior = model.predict_proba(X)
    return points + doubling * np.log2(posterior[:, code] / posterior[:, 1 - code] / odds)


@pytest.mark.filterwarnings("ignore:.*did not see")
@pytest.mark.parametrize(
    "head",
    [
        [Prepare()],
        [Prepare(categorical="year", gap_indicators="all")],
        [Prepare(), Stepwise(max_features=4)],
        [Coder(nominal="scores")],
        [Coder(nominal="indicators"), Stepwise()],
    ],
    ids=repr,
)
def test_the_table_adds_up_to_the_scaled_log_odds(head):
    rows = COMPLETE if isinstance(head[0], Coder) else slice(None)
    model = make_pipeline(*head, LDA(priors=[0.1, 0.9])).fit(X[rows], Y[rows])
    new = X[rows][:150].copy()
    new.iloc[:3, 3] = "boat"
    scale = {"points": 500, "odds": 1 / 4, "doubling": 40}
    cards = scorecard(model), scorecard(model, "bad", **scale)
    for card, total in zip(
        cards, [scaled(model, new), scaled(model, new, 0, **scale)], strict=True
    ):
        assert_allclose(by_hand(card.to_frame(), new), total, rtol=1e-11)
        assert_allclose(card.points(new), total, rtol=1e-11)


def test_a_column_that_counts_only_by_its_gaps():
    debts = pd.DataFrame({"debt": np.where(np.arange(400) % 6, np.arange(400) // 6 % 5, np.nan)})
    model = make_pipeline(Prepare(), Stepwise(), LDA()).fit(debts, np.arange(400) % 2)
    table = scorecard(model).to_frame()
    assert list(table["level"]) == ["", "any value", "(missing)"]
    assert_allclose(by_hand(table, debts), scaled(model, debts))


def parsed(printed):
    """The table that a person reads from the page."""
    lines = printed.splitlines()
    spans = [match.span() for match in re.finditer("-+", lines[2])]
    last = next(i for i, line in enumerate(lines) if "points mean" in line)
    cells = [
        [line[a:b].strip().replace(",", "") or None for a, b in spans] for line in lines[3:last]
    ]
    table = pd.DataFrame(cells, columns=["column", "level", "points", "per_unit"])
    table[["level", "origin"]] = [[*str(x).split(" above "), 0][:2] for x in table["level"]]
    numbers = dict.fromkeys(["points", "per_unit", "origin"], float)
    return table.assign(column=table["column"].ffill()).astype(numbers)


def test_the_command_prints_enough_digits_to_add_up(command):  # noqa: F811
    far = X.assign(age=X["age"] + 1e12, income=X["income"] * 1e6)
    discrim.save(model := make_pipeline(Prepare(), LDA()).fit(far, Y), "m")
    printed = command("scorecard m --target bad --points 300 --odds 2 --doubling 10").out
    assert "300 points mean odds of 2 to 1 on 'bad' against 'good'" in printed
    assert_allclose(by_hand(parsed(printed), far), scaled(model, far, 0, 300, 2, 10), atol=0.05)
    assert "not a class" in command("scorecard m --target ugly", 1).err


@pytest.mark.parametrize("target", ["bad", "good"])
@pytest.mark.parametrize("settings", [{}, {"costs": [[0, 5], [1, 0]]}, {"decision": "nearest"}])
def test_the_cutoff_gives_the_decisions(settings, target):
    model = make_pipeline(Prepare(), LDA(priors=[0.2, 0.8], **settings)).fit(X, Y)
    card = scorecard(model, target)
    assert_array_equal(card.points(X) > card.cutoff, model.predict(X) == target)


def test_a_plain_rule_with_an_unused_column_and_incomplete_rows():
    numbers = X[["income", "age", "year"]].assign(twice=2 * X["age"])
    with pytest.warns(discrim.DiscrimWarning, match="twice"):
        model = LDA(missing="drop").fit(numbers, Y)
    card, complete = scorecard(model), numbers.dropna()
    assert list(card.to_frame()["column"]) == ["(base)", "income", "age", "year"]
    assert_allclose(by_hand(card.to_frame(), complete), scaled(model, complete))
    assert_allclose(card.points(numbers), scaled(model, numbers))
    with pytest.raises(DiscrimError, match="missing value"):
        scorecard(model.set_params(missing="raise")).points(numbers)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([QDA()], "needs LDA, and this model is QDA"),
        ([discrim.NeighborsDA()], "needs LDA"),
        ([Ranks(), LDA()], "After Ranks"),
        ([BoxCox(columns=[0]), LDA()], "After BoxCox"),
        ([LDA(priors=[0, 1])], "prior of 0"),
    ],
)
def test_models_that_have_no_scorecard(steps, message):
    with pytest.raises(DiscrimError, match=message):
        scorecard(make_pipeline(Prepare(), *steps).fit(X, Y))


def test_bad_arguments():
    with pytest.raises(DiscrimError, match="two classes, and this model has 3"):
        scorecard(make_pipeline(Prepare(), LDA()).fit(*customers(classes=(1, 2, 3))))
    model = make_pipeline(Prepare(), LDA()).fit(X, Y)
    for name, value in ("odds", 0), ("doubling", -20), ("points", np.nan), ("odds", "50"):
        with pytest.raises(DiscrimError, match=f"{name} must be a"):
            scorecard(model, **{name: value})
