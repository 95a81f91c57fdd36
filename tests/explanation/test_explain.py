"""`explain` against Shapley values by enumeration, and against the model's own log odds."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import discrim
from customers import brute_force, customers, shapley_values
from discrim import LDA, QDA, BoxCox, Coder, DiscrimError, Prepare, Ranks, Stepwise, explain

THREE = "bad", "fair", "good"
HEADS = {
    "prepare": lambda: [Prepare()],
    "all gaps": lambda: [Prepare(gap_indicators="all")],
    "selected": lambda: [Prepare(), Stepwise(max_features=4)],
    "ranks": lambda: [Prepare(), Ranks()],
    "box-cox": lambda: [Prepare(), Stepwise(), BoxCox(columns=[0])],
    "scores": lambda: [Coder(nominal="scores"), BoxCox(columns=[0])],
    "indicators": lambda: [Coder(nominal="indicators"), Stepwise()],
}


def close(found, expected, tolerance=1e-9):
    assert_allclose(found, expected, rtol=0, atol=tolerance)


def numbers(n=200, p=4, k=2, seed=1):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % k
    return rng.normal(size=(n, p)) @ rng.normal(size=(p, p)) * (1 + y[:, None] / 3) + y[:, None], y


@pytest.mark.parametrize("classes", [("bad", "good"), THREE], ids=["two", "three"])
@pytest.mark.parametrize("rule", [LDA, QDA])
@pytest.mark.parametrize("head", HEADS)
def test_values_are_those_of_brute_force(head, rule, classes):
    X, y = customers(classes=classes)
    new = customers(60, classes, seed=5)[0]
    if isinstance(HEADS[head]()[0], Coder):
        X, y, new = X.dropna(), y[X.notna().all(axis=1)], new.dropna()
    else:
        new.loc[:3, "home"] = "boat"
    model = make_pipeline(*HEADS[head](), rule(shrinkage=0.05)).fit(X, y)
    why = explain(model, new)
    order = np.argsort(-model.predict_log_proba(new), axis=1)
    pair = order.T[:2] if classes == THREE else (1, 0)
    values, base = brute_force(model, X, new, *pair)
    assert why.columns == list(X.columns)
    assert type(why.values) is np.ndarray
    close(why.values, values)
    close(base, why.base)
    assert_array_equal([why.target, why.against], np.array(classes)[np.array(pair)])


@pytest.mark.parametrize("rule", [LDA, QDA])
def test_many_rows_add_up_to_the_decision_function(rule, engine):
    X, y = customers(40_000)
    model = make_pipeline(Prepare(), rule(priors=[0.2, 0.8])).fit(X, y)
    why = explain(model, X)
    assert (type(why.base), why.target, why.against) == (float, "good", "bad")
    close(why.values.sum(1) + why.base, model.decision_function(X))
    with discrim.options(threads=1):
        assert_array_equal(explain(model, X).values, why.values)


@pytest.mark.parametrize("rule", [LDA, QDA])
def test_named_classes(rule):
    X, y = customers(classes=THREE)
    model = make_pipeline(Prepare(), rule()).fit(X, y)
    logs = model.predict_log_proba(X)
    why = explain(model, X, "bad", "good")
    close(why.values, brute_force(model, X, X, 0, 2)[0])
    close(why.log_odds, logs[:, 0] - logs[:, 2])
    other = np.array(["bad", "good"])[logs[:, ::2].argmax(axis=1)]
    why, reverse = explain(model, X, "fair"), explain(model, X, against="fair")
    close(why.log_odds, logs[:, 1] - logs[:, ::2].max(axis=1))
    close(reverse.values, -why.values)
    assert why.target == reverse.against == "fair"
    assert_array_equal([why.against, reverse.target], [other, other])


def test_one_name_is_enough_for_two_classes():
    X, y = numbers()
    model = LDA().fit(X, y)
    for why in explain(model, X, 0), explain(model, X, against=1):
        assert (why.target, why.against, type(why.base)) == (0, 1, float)
        close(why.log_odds, -model.decision_function(X))


def test_costs_choose_the_target_and_far_rows_keep_their_runner_up():
    X, y = numbers(300, k=3)
    model = LDA(costs=[[0, 9, 9], [1, 0, 1], [1, 1, 0]]).fit(X, y)
    X = np.vstack([X, X * 1e4])
    why, logs, assigned = explain(model, X), model.predict_log_proba(X), model.predict(X)
    assert (assigned != logs.argmax(axis=1)).any()
    assert_array_equal(why.target, assigned)
    others = np.where(np.arange(3) == assigned[:, None], -np.inf, logs)
    close(why.log_odds, logs[np.arange(len(X)), assigned] - others.max(axis=1))


@pytest.mark.parametrize(
    "model",
    [LDA(n_functions=1), LDA(robust=True), QDA(pooling=0.5), LDA(decision="nearest")],
    ids=repr,
)
def test_other_settings_add_up(model):
    X, y = numbers(300, k=3)
    logs = model.fit(X, y).predict_log_proba(X)
    close(explain(model, X, 2, 1).log_odds, logs[:, 2] - logs[:, 1])


@pytest.mark.parametrize("rule", [LDA, QDA])
def test_a_wide_model(rule):
    X, y = numbers(20, 600)
    model, new = rule(shrinkage=0.5).fit(X, y), numbers(6, 600, seed=2)[0]
    assert not model.rule_.model.covariance.is_dense
    # The values of a quadratic add up over any group of columns.
    thirds = np.arange(600) // 200

    def log_odds(present):
        return model.decision_function(np.where(np.isin(thirds, list(present)), new, X.mean(0)))

    why = explain(model, new)
    close(why.values.reshape(6, 3, 200).sum(axis=2), shapley_values(log_odds, range(3)))
    close(why.log_odds, model.decision_function(new))


@pytest.mark.parametrize("rule", [LDA, QDA])
def test_origin_and_units_do_not_matter(rule):
    X, y = numbers(256)
    X = np.round(X * 16)  # so that the moved rows and their mean are exact
    moved = (X + 2.0**40) * [1, 2.0**-60, 2.0**60, 1]
    model = rule().fit(moved, y)
    why, expected = explain(model, moved), explain(rule().fit(X, y), X)
    close(why.values, expected.values)
    close(why.log_odds, model.decision_function(moved))


def test_the_reference_is_the_weighted_mean():
    X, y = numbers()
    weights = np.arange(len(y)) % 3
    why = explain(LDA(priors="equal").fit(X, y, weights), X)
    close(weights @ why.values, 0)


def test_unused_columns_get_zero_and_need_not_be_there():
    X, y = numbers()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(twice=lambda x: 2 * x["a"], same=1.0)
    with pytest.warns(discrim.DiscrimWarning):
        model = QDA().fit(frame[["a", "same", "b", "c", "d", "twice"]], y)
    why = explain(model, frame[list("abcd")].assign(other="text"))
    assert why.columns == ["a", "same", "b", "c", "d", "twice"]
    close(why.values, np.insert(explain(QDA().fit(X, y), X).values, [1, 4], 0, axis=1))
    assert_array_equal(why.to_frame()["b"], why.values[:, 2])


def test_a_table_of_categories_alone(engine):
    X, y = customers()
    X = X[["job", "home"]]
    model = make_pipeline(Prepare(), LDA()).fit(X, y)
    close(explain(model, X).values, brute_force(model, X, X, 1, 0)[0])


def test_every_kind_of_raw_table_and_model(tmp_path):
    X, y = customers(classes=THREE)
    model = make_pipeline(Prepare(), LDA()).fit(X, y)
    expected = explain(model, X)
    X.to_csv(tmp_path / "x.csv", index=False)
    X.to_parquet(tmp_path / "x.parquet")
    discrim.save(model, tmp_path / "m")
    grid = discrim.GridSearch(model, {"lda__shrinkage": [None]}, cv=2).fit(X, y)
    tables = [
        tmp_path / "x.csv",
        discrim.File(tmp_path / "x.parquet"),
        pl.from_pandas(X),
        pl.from_pandas(X).lazy(),
        dd.from_pandas(X, npartitions=3),
        lambda: iter([X[:500], X[:0], X[500:]]),
        X.to_numpy(),
    ]
    models = discrim.load(tmp_path / "m"), grid
    for why in [*(explain(model, x) for x in tables), *(explain(m, X) for m in models)]:
        close(why.values, expected.values)
        close(why.base, expected.base)
        assert_array_equal(why.against, expected.against)
        assert repr(why[700]) == repr(expected[700])


def test_every_kind_of_numbers():
    X, y = numbers()
    X = X.astype(np.float32)
    model = QDA().fit(X, y)
    expected = explain(model, X.astype(float))
    assert expected.columns == ["x0", "x1", "x2", "x3"]
    for given in X, X.tolist(), da.from_array(X, (70, 2)), pd.DataFrame(X), [(X[:9],), (X[9:],)]:
        close(explain(model, given).values, expected.values)
    for nothing in X[:0], lambda: iter([]):
        why = explain(model, nothing)
        assert why.values.shape == (0, 4)
        assert "0 rows" in repr(why)


def test_a_model_and_rows_of_another_library():
    jnp = pytest.importorskip("jax.numpy")
    X, y = numbers(k=3)
    rows = jnp.asarray(X, "float32")
    why, expected = explain(QDA().fit(rows, y), rows), explain(QDA().fit(X, y), X)
    close(why.values, expected.values, 1e-3)


def test_the_classifier_alone_takes_prepared_rows(tmp_path):
    X, y = customers()
    X.to_parquet(tmp_path / "x.parquet")
    prepare, lda = make_pipeline(Prepare(), LDA()).fit(X, y)
    why = explain(lda, prepare.transform(tmp_path / "x.parquet"))
    assert why.columns == list(prepare.get_feature_names_out())
    close(why.log_odds, lda.decision_function(prepare.transform(X)))


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("steps", [[], [Ranks], [Coder], [Stepwise]])
def test_incomplete_rows_follow_the_model(steps, k):
    X, y = numbers(k=k)
    frame = pd.DataFrame(X[:, :1], columns=["a"]).assign(b=y + X[:, 1] / 9)
    model = make_pipeline(*(step() for step in [*steps, LDA])).fit(frame, y)
    whole = explain(model, frame)
    frame.loc[3, "b"] = np.nan
    with pytest.raises(DiscrimError, match="row 3, column 'b'"):
        explain(model, frame)
    for step in model:
        step.missing = "drop"
    why = explain(model, frame)
    assert np.isnan(why.values[3]).all()
    assert np.isnan(why.log_odds[3])
    assert k == 2 or np.isnan([why.target[3], why.against[3], why.base[3]]).all()
    close(np.delete(why.values, 3, axis=0), np.delete(whole.values, 3, axis=0))
    close(why.importance, np.abs(np.delete(whole.values, 3, axis=0)).mean(axis=0))
    assert "200 rows, 1 incomplete" in repr(why)
    with pytest.raises(DiscrimError, match="no complete row"):
        why[3].plot()


def test_errors():
    X, y = numbers()
    with pytest.raises(DiscrimError, match="need LDA or QDA, and this model is NeighborsDA"):
        explain(discrim.NeighborsDA().fit(X, y), X)
    model = LDA().fit(X, y)
    with pytest.raises(DiscrimError, match="against names 7, which is not a class"):
        explain(model, X, against=7)
    with pytest.raises(DiscrimError, match="target and against are both 1"):
        explain(model, X, 1, 1)
    with pytest.raises(DiscrimError, match="X has 3 features"):
        explain(model, X[:, :3])
    with pytest.raises(DiscrimError, match="infinity in row 1, column 2"):
        explain(model, [[0, 0, 0, 0], [0, 0, np.inf, 0]])
    with pytest.raises(TypeError, match="to_frame"):
        explain(model, X)["x0"]
    with pytest.raises(IndexError, match="no row 200"):
        explain(model, X)[200]


def bars(why):
    ax = why.plot(Figure().add_subplot())
    ax.figure.draw_without_rendering()
    names = [text.get_text() for text in ax.get_yticklabels()]
    return dict(zip(names, [bar.get_width() for bar in ax.patches], strict=True))


def test_the_plot_and_the_table_of_one_row_show_its_own_values():
    X, y = customers()
    X = X.rename(columns={"age": r"$\nope$"})
    model = make_pipeline(Prepare(), Ranks(), LDA()).fit(X, y)
    X.iloc[7] = [np.nan, "partime", 31.5, "boat", True]
    why = explain(model, X)
    X.iloc[7, 2] = 0
    names = "income = missing", "job = partime", r"\$\nope\$ = 31.5", "home = boat", "phone = 1"
    assert bars(why[7]) == dict(zip(names, why.values[7], strict=True))
    assert ["job", "partime", f"{why.values[7, 1]:.3f}"] in map(str.split, repr(why[7]).split("\n"))
    assert repr(why[7]).endswith(f" {why.log_odds[7]:.3f}")


def test_the_plot_of_all_rows_ranks_the_columns():
    X, y = numbers(p=30)
    why = explain(LDA().fit(X, y), X)
    sizes, drawn = np.abs(why.values).mean(axis=0), bars(why)
    assert list(drawn) == [*(f"x{j}" for j in np.argsort(-sizes)[:14]), "sum of 16 others"]
    close(sum(drawn.values()), sizes.sum())
    close(sum(bars(why[-1]).values()), why.values[-1].sum())
