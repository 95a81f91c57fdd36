"""A job has one answer, by whichever call and from whichever kind of input."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import get_tags

import discrim
from discrim import LDA, QDA, DiscrimWarning, GridSearch, KernelDA, NeighborsDA, Stepwise
from discrim.cli import main
from discrim.validation.steps import fit_steps


def simulate(n=120, p=4, shares=(0.6, 0.3, 0.1), seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n, p=shares)
    return rng.normal(size=(n, p)) + y[:, None] * np.linspace(1, 0, p), y


def as_frame(X, y):
    frame = pd.DataFrame(X).add_prefix("x").assign(group=np.array(list("abc"))[y])
    return frame.assign(customer_id=np.arange(len(y)) + 1000)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def without_first_column(base):
    class Subclass(base):
        def fit(self, X, y=None, sample_weight=None):
            noise = np.random.default_rng(0).normal(size=len(X)) * 100
            return super().fit(np.column_stack([noise, X[:, 1:]]), y, sample_weight)

    return Subclass


class NoisyPipeline(Pipeline):
    def fit(self, X, y):
        return super().fit(X, np.random.default_rng(0).permutation(y))


@pytest.mark.parametrize(
    "model",
    [
        without_first_column(LDA)(),
        without_first_column(QDA)(),
        without_first_column(NeighborsDA)(),
        NoisyPipeline([("rule", LDA())]),
    ],
)
def test_a_subclass_is_validated_by_its_own_fit(model):
    y = np.arange(100) % 2
    X = np.random.default_rng(1).normal(size=(100, 3)) + np.outer(y, [8, 0, 0])
    folds = StratifiedKFold(5)
    expected = cross_val_score(model, X, y, cv=folds).mean()
    assert expected < 0.8
    assert discrim.cross_validate(model, X, y, folds).accuracy == pytest.approx(expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_grid_scores_the_same_inside_a_pipeline(weighted):
    X, y = simulate(60)
    weights = np.linspace(0.5, 3, 60) if weighted else None
    values, rule = [None, 0.9, "auto"], LDA(priors="equal")
    bare = GridSearch(rule, {"shrinkage": values}, "loo", "neg_expected_cost")
    piped = clone(bare).set_params(
        estimator=make_pipeline(FunctionTransformer(), rule), param_grid={"lda__shrinkage": values}
    )
    first, second = (search.fit(X, y, weights).cv_results_ for search in (bare, piped))
    assert_allclose(first["mean_test_score"], second["mean_test_score"], rtol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        NeighborsDA(),
        KernelDA(),
        KernelDA("uniform", 2.0),
        KernelDA(pooled=False),
        LDA(shrinkage="auto"),
    ],
)
def test_leave_one_out_holds_the_same_things_inside_a_pipeline(model):
    X, y = simulate(70, 3)
    X = X.cumsum(axis=1)  # correlated, so that "auto" shrinks only a little
    bare = discrim.leave_one_out(model, X, y)
    for step in FunctionTransformer(), StandardScaler():
        piped = discrim.leave_one_out(make_pipeline(step, model), X, y)
        assert_allclose(piped.posterior, bare.posterior, atol=1e-9)


def test_a_group_with_no_complete_row_is_left_out_everywhere(tmp_path):
    frame = as_frame(*simulate()).drop(columns="customer_id")
    frame.loc[0, ["x1", "group"]] = np.nan, "lonely"
    path, saved = tmp_path / "rows.csv", tmp_path / "rule.discrim"
    frame.to_csv(path, index=False)
    assert main(["fit", str(path), "--group", "group", "--model", str(saved)]) == 0
    assert discrim.load(saved).classes_.tolist() == list("abc")
    for fit in (
        lambda: discrim.analyze(path, "group").model,
        lambda: LDA(missing="drop").fit(path, "group"),
        lambda: NeighborsDA(missing="drop").fit(frame.iloc[:, :4], frame["group"]),
    ):
        with pytest.warns(DiscrimWarning, match="no complete row.*'lonely'"):
            assert fit().classes_.tolist() == list("abc")


@pytest.mark.parametrize("cv", [3, "loo"])
def test_refits_keep_no_rows_unless_asked(cv):
    model = make_pipeline(StandardScaler(), LDA())
    result = discrim.cross_validate(model, *simulate(40), cv, keep_rows=False)
    assert result.posterior is result.predicted is result.rows is None


def test_a_batch_of_one_class_stays_pooled():
    rng = np.random.default_rng(0)
    model = LDA().fit(rng.normal(size=(1000, 50)), np.arange(1000) % 200)
    model.partial_fit(rng.normal(size=(1, 50)), [7])
    assert peak_bytes(lambda: model.partial_fit(rng.normal(size=(1, 50)), [7])) < 200 * 50 * 50 * 8
    assert discrim.scatter(np.eye(3), [0, 0, 0], pooled=True).is_pooled


@pytest.mark.parametrize("kind", [LDA, QDA])
def test_a_wide_model_needs_no_square_matrix(kind):
    X, y = simulate(20, 30_000, (0.5, 0.5))
    model = kind(shrinkage="auto").fit(X, y)
    assert peak_bytes(model._repr_html_) < 2**27
    assert not hasattr(model, "covariance_")
    line, logs = model.boundary(0, 1), model.predict_log_proba(X)
    assert_allclose(line.statistic(X) - line.cutoff, logs[:, 0] - logs[:, 1], rtol=1e-7)
    rates = model.error_rates()
    if kind is LDA:
        distance = model.mahalanobis(model.means_)[0, 1] ** 0.5
        assert rates[0] == pytest.approx(ndtr(line.cutoff / distance - distance / 2), rel=1e-6)


@pytest.mark.parametrize("name", ["collect", "toarray"])
def test_a_column_may_have_the_name_of_a_method(name):
    X, y = simulate()
    frame = pd.DataFrame(X, columns=[name, "b", "c", "d"]).astype({"d": "Float64"})
    assert_allclose(LDA().fit(frame, y).predict_proba(frame), LDA().fit(X, y).predict_proba(X))
    rows = list(map(tuple, X))
    assert_array_equal(discrim.Ranks().fit(rows).transform(rows), discrim.Ranks().fit_transform(X))


@pytest.mark.filterwarnings("ignore:Not used")
@pytest.mark.parametrize(
    "model", [LDA(), QDA(), NeighborsDA(), make_pipeline(Stepwise(), LDA())], ids=repr
)
def test_a_frame_is_read_as_its_file_is(model, tmp_path):
    frame, path = as_frame(*simulate()), tmp_path / "rows.parquet"
    frame.to_parquet(path)
    from_file, from_frame = (clone(model).fit(data, "group") for data in (path, frame))
    assert from_frame.feature_names_in_.tolist() == ["x0", "x1", "x2", "x3"]
    assert_allclose(from_frame.predict_proba(frame.iloc[:, ::-1]), from_file.predict_proba(path))
    group = frame["group"] if isinstance(model, Pipeline) else "group"
    assert from_frame.score(frame, group) == from_file.score(path, "group")
    results = [discrim.cross_validate(model, data, "group", 4) for data in (path, frame)]
    assert_allclose(results[0].posterior, results[1].posterior)


@pytest.mark.filterwarnings("ignore:Not used")
def test_the_models_of_the_study_and_the_command_score_a_frame_with_gaps(tmp_path):
    frame = as_frame(*simulate())
    frame.loc[3, "x1"] = np.nan
    path, saved, scored = (str(tmp_path / name) for name in ("a.csv", "a.discrim", "b.csv"))
    frame.to_csv(path, index=False)
    assert main(["fit", path, "--group", "group", "--model", saved]) == 0
    assert main(["score", saved, path, "--output", scored]) == 0
    expected = pd.read_csv(scored, skip_blank_lines=False).iloc[:, 1:]
    for model in discrim.load(saved), discrim.analyze(frame, "group").model:
        assert_allclose(model.predict_proba(frame), expected, atol=1e-6)
        assert model.predict(frame)[3] is None


def test_decision_function_is_the_linear_function_when_a_class_is_far():
    X, y = simulate()
    X[y == 2] += 300
    model = LDA().fit(X := X.astype(np.float32), y)
    expected = X @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-6 * np.abs(expected).max())


COSTS = {("c", "a"): 9.0, ("b", "a"): 3.0}
RULES = {
    "": (LDA(), {}),
    "--priors equal --costs c:a=9,b:a=3": (
        LDA("equal", COSTS), {"priors": "equal", "costs": COSTS}
    ),
    "--rule quadratic --shrinkage auto": (
        QDA(shrinkage="auto"), {"rule": "quadratic", "shrinkage": "auto"}
    ),
    "--robust": (LDA(robust=True), {"robust": True}),
    "--rule neighbors --neighbors 7": (NeighborsDA(7), {"rule": NeighborsDA(7)}),
    "--rule kernel": (KernelDA(), {"rule": "kernel"}),
    "--stepwise --rule quadratic": (
        make_pipeline(Stepwise(), QDA()), {"stepwise": True, "rule": "quadratic"}
    ),
    "--transform ranks": (make_pipeline(discrim.Ranks(), LDA()), {"transform": "ranks"}),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", RULES)
def test_estimator_command_study_and_file_hold_one_rule(options, weighted, tmp_path, monkeypatch):
    """Each equals the estimator on a clean array, although the table has gaps and an id."""
    monkeypatch.chdir(tmp_path)
    (X, y), (model, settings), variables = simulate(150), RULES[options], ["x0", "x1", "x2", "x3"]
    weights = np.arange(150) % 3 + 0.5 if weighted else np.ones(150)
    frame = as_frame(X, y).assign(w=weights)
    frame.loc[0, ["x0", "group"]] = np.nan, "lonely"
    frame.loc[1, "group"] = None
    frame.to_parquet("rows.parquet")
    clean = fit_steps(clone(model), X[2:], frame["group"][2:], weights[2:])
    posterior, labels = clean.predict_proba(X[1:]), clean.predict(X[1:])

    roles = "--group group --id customer_id --weights w"
    assert main(f"fit rows.parquet {roles} --model command {options}".split()) == 0
    study = discrim.analyze(frame, "group", ids="customer_id", weights="w", **settings)
    discrim.save(study.model, "study")
    models = [study.model, discrim.load("command"), discrim.load("study")]
    if not isinstance(model, Pipeline):
        file = discrim.File("rows.parquet", variables)
        models.append(clone(model).set_params(missing="drop").fit(file, "group", "w"))
    for each in models:
        assert each.classes_.tolist() == list("abc")
        assert_allclose(each.predict_proba(frame)[1:], posterior, atol=1e-9)
        assert each.predict("rows.parquet").tolist() == [None, *labels]
    assert_allclose(study.tables["posteriors"].values[1:], posterior, atol=1e-9)
    assert main(["score", "command", "rows.parquet", "--output", "scored.parquet"]) == 0
    scored = pd.read_parquet("scored.parquet")[1:]
    assert_allclose(scored.filter(like="p_"), posterior, atol=1e-9)
    assert scored["predicted"].tolist() == labels.tolist()


def test_a_permutation_test_leaves_out_rows_with_no_label():
    frame = as_frame(*simulate(shares=(0.5, 0.5))).drop(columns="customer_id")
    frame.loc[::6, "group"] = None
    found = discrim.permutation_test(LDA(missing="drop"), frame, "group", n_permutations=9)
    whole = frame.dropna()
    expected = discrim.permutation_test(LDA(), whole.iloc[:, :4], whole.group, n_permutations=9)
    assert found.accuracy == expected.accuracy
    assert_array_equal(found.permuted, expected.permuted)


@pytest.mark.parametrize(
    ("by_estimator", "by_name"),
    [
        ({"rule": QDA()}, {"rule": "quadratic"}),
        ({"rule": LDA(priors="equal"), "shrinkage": 0.5}, {"priors": "equal", "shrinkage": 0.5}),
        ({"rule": LDA(robust=True)}, {"robust": True}),
    ],
)
def test_a_study_takes_a_rule_as_an_estimator_or_by_name(by_estimator, by_name):
    frame = as_frame(*simulate(shares=(0.6, 0.4))).drop(columns="customer_id")
    first, second = (discrim.analyze(frame, "group", **x) for x in (by_estimator, by_name))
    assert first.to_dict() == second.to_dict()


def test_a_study_decides_by_distance_if_its_rule_does():
    frame = as_frame(*simulate()).drop(columns="customer_id")
    study = discrim.analyze(frame, "group", rule=LDA(decision="nearest"))
    expected = LDA(priors="equal").fit(frame, "group").predict(frame)
    assert (expected != LDA().fit(frame, "group").predict(frame)).any()
    assert_array_equal(study.tables["casewise"].to_frame()["predicted"], expected)


@pytest.mark.filterwarnings("ignore:A training fold")
@pytest.mark.parametrize("cv", ["loo", 4])
@pytest.mark.parametrize("model", [LDA(n_functions=2), LDA(n_components=2)])
def test_a_training_set_may_have_too_few_classes_for_the_functions(model, cv):
    X, y = simulate(40, shares=(0.5, 0.5))
    y[0] = 2
    with discrim.options(refit=True):
        expected = discrim.cross_validate(model, X, y, cv)
    assert_allclose(discrim.cross_validate(model, X, y, cv).posterior, expected.posterior, 1e-8)


def test_a_subclass_that_changes_nothing_stands_for_its_base(tmp_path):
    class Chain(Pipeline): ...

    class Linear(LDA): ...

    X, y = simulate()
    weights, costs = np.arange(len(y)) % 3, [[0, 9, 1], [1, 0, 1], [1, 1, 0]]
    plain = make_pipeline(Stepwise(), LDA(costs=costs))
    found, expected = (
        discrim.cross_validate(model, X, y, 3, weights) for model in (Chain(plain.steps), plain)
    )
    assert found.expected_cost == expected.expected_cost
    discrim.save(Chain(plain.steps).fit(X, y), tmp_path / "m")
    assert_allclose(discrim.load(tmp_path / "m").predict_proba(X), plain.predict_proba(X))
    frame = as_frame(X, y).iloc[:, :4]
    assert discrim.to_sql(Linear().fit(frame, y), "t") == discrim.to_sql(LDA().fit(frame, y), "t")


def test_a_pipeline_with_its_own_fit_keeps_its_costs_weights_and_missing_rows():
    class Chain(Pipeline):
        def fit(self, X, y, **params):
            return super().fit(X, y, **params)

    X, y = simulate()
    X[[3, 50], 0], weights = np.nan, np.arange(len(y)) % 4 + 1
    model = LDA([0.2, 0.3, 0.5], costs=[[0, 9, 1], [1, 0, 1], [1, 1, 0]], missing="drop")
    found, expected = (
        discrim.cross_validate(each, X, y, 3, weights) for each in (Chain([("lda", model)]), model)
    )
    assert_allclose(found.confusion, expected.confusion)
    assert_allclose(found.expected_cost, expected.expected_cost)
    assert_allclose(found.log_loss, expected.log_loss)


def test_a_subclass_with_its_own_fit_gets_an_array_and_is_not_exported():
    frame = as_frame(*simulate()).drop(columns="customer_id")
    X, model = frame.iloc[:, :4].to_numpy(), without_first_column(LDA)()
    found = discrim.cross_validate(model, frame, "group", 3)
    assert_allclose(found.posterior, discrim.cross_validate(model, X, frame.group, 3).posterior)
    with pytest.raises(TypeError, match="Subclass is not one of discrim's own"):
        discrim.to_sql(model.fit(X, frame.group), "t")


def test_a_coder_never_loses_the_text_of_a_frame():
    frame = as_frame(*simulate()).assign(region=["north", "south"] * 60)
    with pytest.raises(discrim.DiscrimError, match="needs X and y separately"):
        discrim.cross_validate(make_pipeline(discrim.Coder(), LDA()), frame, "group")


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
def test_a_gap_in_an_unused_column_matters_in_no_kind_of_input():
    X, y = simulate()
    X[:, 3] = 1
    frame = as_frame(X, y)
    model = LDA(missing="drop").fit(frame, "group")
    expected, score = model.predict(frame), model.score(frame, "group")
    frame.loc[:40, "x3"] = np.nan
    assert_array_equal(model.predict(frame.iloc[:, :4].to_numpy()), expected)
    assert_array_equal(model.predict(dict(frame.items())), expected)
    assert model.score([(frame, frame.group)]) == score
    search = GridSearch(LDA(), {}).fit(frame.iloc[:, :3], frame.group)
    assert search.score(frame, "group") == score


def test_only_parameters_are_saved_and_they_may_be_the_keys_of_a_dict(tmp_path):
    X, y = simulate()
    model = LDA()
    model.note = "not a parameter"
    discrim.save(model.fit(X, y), tmp_path / "m")
    assert_array_equal(discrim.load(tmp_path / "m").predict(X), model.predict(X))
    assert 3 in Stepwise(forced={3: "noise"}.keys()).fit(X, y).selected_
    model.classes_ = np.array(["z", "y", "x"])
    with pytest.raises(discrim.DiscrimError, match="distinct and sorted"):
        discrim.save(model, tmp_path / "m")


def test_the_command_names_its_steps_as_make_pipeline_does(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    as_frame(*simulate()).drop(columns="customer_id").to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "--group", "group", "--stepwise", "--model", "m"]) == 0
    assert list(discrim.load("m").named_steps) == ["stepwise", "lda"]
    assert main(["export", "m", "--output", "-"]) == 0
    assert "SELECT" in capfd.readouterr().out


@pytest.mark.parametrize("model", [LDA(), Stepwise(), discrim.BoxCox(), discrim.Ranks()])
def test_transformers_declare_that_they_keep_float32(model):
    assert "float32" in get_tags(model).transformer_tags.preserves_dtype


def test_normal_error_rates_needs_only_a_rule():
    X, y = simulate(shares=(0.5, 0.5))
    rule = discrim.linear_rule(discrim.scatter(X, y))
    assert_allclose(discrim.normal_error_rates(rule), LDA().fit(X, y).error_rates())


def test_the_group_of_a_file_may_also_name_the_cases(tmp_path):
    frame = as_frame(*simulate()).drop(columns="customer_id")
    frame.to_parquet(tmp_path / "t.parquet")
    found, expected = (
        discrim.analyze(data, "group", ids="group").tables["casewise"].to_frame().index
        for data in (tmp_path / "t.parquet", frame)
    )
    assert list(found) == list(expected) == list(frame.group)


def test_a_misspelt_decision_is_refused_after_fitting_too():
    X, y = simulate()
    with pytest.raises(discrim.DiscrimError, match="decision must be"):
        LDA().fit(X, y).set_params(decision="neerest").predict(X)


@pytest.mark.parametrize(
    ("model", "name"), [(LDA(), "decision"), (LDA(), "missing"), (discrim.Coder(), "unseen")]
)
def test_a_bad_scoring_setting_is_never_saved(model, name, tmp_path):
    model = clone(model).fit(*simulate()).set_params(**{name: "misspelt"})
    with pytest.raises(discrim.DiscrimError, match=f"{name} must be"):
        discrim.save(model, tmp_path / "m")
    assert not (tmp_path / "m").exists()


def test_score_uses_the_predict_of_a_subclass():
    class Shifted(LDA):
        def fit(self, X, y):
            return super().fit(X + 10, y)

        def predict(self, X):
            return super().predict(X + 10)

    X, y = simulate()
    for model in Shifted(), GridSearch(Shifted(), {}, 3):
        assert model.fit(X, y).score(X, y) == np.mean(LDA().fit(X, y).predict(X) == y)
