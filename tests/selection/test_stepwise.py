"""Stepwise selection against R, and against brute force over subsets."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import discrim
from cases import agree, every_case, load
from discrim import LDA, QDA, DiscrimError, DiscrimWarning, Stepwise
from textbook import close, distances, estimates, random_table

X, Y = random_table(3, 120, 7, 4)
SETTINGS = {
    "p05_p10": {},
    "p15_p15": {"p_enter": 0.15, "p_remove": 0.15},
    "F384_F271": {"f_enter": 3.84, "f_remove": 2.71},
    "backward_p10": {"direction": "backward"},
}


@every_case
@pytest.mark.parametrize("setting", SETTINGS)
def test_reference(engine, name, setting):
    case = load(name)
    expected = case.computed["stepwise"][setting]
    search = Stepwise(**SETTINGS[setting]).fit(
        pd.DataFrame(case.X, columns=case.variables), case.labels
    )
    assert [case.variables[j] for j in search.selected_] == expected["selected"]
    for step, known in zip(search.steps_, expected["steps"], strict=True):
        assert (step.action, step.variable) == (known["action"], known["variable"])
        for key in "F", "df1", "df2", "partial_r2", "tolerance", "wilks":
            close(getattr(step, key), known[key], 1e-8)
        assert step.p == pytest.approx(known["p"], rel=1e-6, abs=0)


@every_case
def test_greedy_wilks(engine, name):
    case = load(name)
    steps = pd.DataFrame(Stepwise("forward").fit(case.X, case.labels).steps_)
    found = {
        "variables": [case.variables[j] for j in steps.column],
        "wilks": steps.wilks,
        "F_enter": steps.F,
        "p_enter": steps.p,
        "F_overall": steps.wilks_F,
        "p_overall": steps.wilks_p,
    }
    agree(case, {f"greedy_wilks.{key}": np.array(values) for key, values in found.items()})


def criterion_of(name, columns, X=X, y=Y, weights=None):
    rows = X[:, sorted(columns)]
    if name == "loo_error":
        return discrim.leave_one_out(LDA(), rows, y, weights).error_rate
    n, means, _, S = estimates(rows, y)
    df, q, pairs = len(y) - len(n), len(columns), np.triu_indices(len(n), 1)
    D2 = distances(means, means, S)[pairs]
    return {
        "wilks": np.linalg.det(S * df)
        / np.linalg.det(np.atleast_2d(np.cov(rows.T)) * (len(y) - 1)),
        "unexplained": np.sum(4 / (4 + D2)),
        "mahalanobis": D2.min(),
        "smallest_f": (df - q + 1) / (q * df) * (D2 / (1 / n[pairs[0]] + 1 / n[pairs[1]])).min(),
        "rao": n @ distances(means, [rows.mean(axis=0)], S)[:, 0],
    }[name]


@pytest.mark.parametrize(
    "name", ["wilks", "unexplained", "mahalanobis", "smallest_f", "rao", "loo_error"]
)
def test_every_entry_is_the_best_by_brute_force(engine, name):
    search = Stepwise("forward", name, p_enter=1, max_features=4, min_gain=-np.inf).fit(X, Y)
    best = min if name in ("wilks", "unexplained", "loo_error") else max
    assert len(search.steps_) == 4
    for size, (step, table) in enumerate(zip(search.steps_, search.variables_, strict=False)):
        inside = set(search.selected_[:size])
        values = {j: criterion_of(name, inside ^ {j}) for j in range(7) if inside ^ {j}}
        close(table.criterion[list(values)], list(values.values()))
        close(step.criterion, best(value for j, value in values.items() if j not in inside))


@pytest.mark.parametrize("weights", [None, np.arange(120) % 3, np.linspace(0.1, 2, 120)])
def test_backward_by_validated_error(engine, weights):
    search = Stepwise("backward", "loo_error").fit(X, Y, weights)
    errors = [criterion_of("loo_error", range(7), weights=weights)]
    errors += [step.criterion for step in search.steps_]
    assert (np.diff(errors) <= 1e-12).all()
    chosen = set(search.selected_)
    close(errors[-1], criterion_of("loo_error", chosen, weights=weights))
    assert all(
        criterion_of("loo_error", chosen - {j}, weights=weights) > errors[-1] for j in chosen
    )


def test_table_of_variables_in_and_out():
    search = Stepwise(max_features=3).fit(X, Y)
    table, inside = search.variables_[-1], set(search.selected_)
    for j in range(7):
        others = sorted(inside - {j})
        ratio = criterion_of("wilks", others) / criterion_of("wilks", [*others, j])
        df = 116 - len(others)
        close([table.F[j], table.p[j]], [F := df / 3 * (ratio - 1), stats.f.sf(F, 3, df)])
        S = estimates(X[:, [j, *others]], Y)[3]
        close(table.tolerance[j], 1 / (S[0, 0] * np.linalg.inv(S)[0, 0]))


@pytest.mark.parametrize("direction", ["both", "forward", "backward"])
def test_forced_variables_and_a_ceiling(direction):
    frame = pd.DataFrame(X).add_prefix("x").assign(noise=np.random.default_rng(0).random(120))
    search = Stepwise(direction, max_features=3, forced=["noise"]).fit(frame, Y)
    assert len(search.selected_) == 3
    assert search.get_feature_names_out()[-1] == "noise"
    close(search.transform(frame), frame.to_numpy()[:, np.sort(search.selected_)])


def test_from_a_scatter_and_with_weights():
    weights = np.arange(120) % 3
    rows = np.repeat(np.arange(120), weights)
    expected = [step.F for step in Stepwise().fit(X[rows], Y[rows]).steps_]
    for search in Stepwise().fit(X, Y, weights), Stepwise().fit(discrim.scatter(X, Y, 5, weights)):
        close([step.F for step in search.steps_], expected)


@pytest.mark.parametrize("criterion", ["wilks", "rao", "loo_error"])
def test_constant_and_redundant_columns_never_enter(engine, criterion):
    rows = np.c_[Y * 0 + 0.1, X[:, :2] * [1e-9, 1e9], X[:, 0] - X[:, 1] + 1e3]
    search = Stepwise("forward", criterion, p_enter=1, tolerance=0, min_gain=-np.inf).fit(rows, Y)
    assert len(search.selected_) == 2
    assert 0 not in search.selected_


def test_tolerance_keeps_a_near_copy_out():
    rows = np.c_[X[:, 0], X[:, 0] + 0.01 * X[:, 1]]
    assert len(Stepwise(p_enter=1, p_remove=1).fit(rows, Y).selected_) == 1
    assert len(Stepwise(p_enter=1, p_remove=1, tolerance=1e-6).fit(rows, Y).selected_) == 2


@pytest.mark.parametrize("column", [0.1 * Y, X[:, 3] + Y])
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_separator_is_not_passed_over(column, direction):
    with pytest.raises(DiscrimError, match="separated perfectly"):
        Stepwise(direction, p_enter=1).fit(np.c_[X, column], Y)


@pytest.mark.parametrize(
    ("settings", "match"),
    [
        ({"p_enter": 0.2}, "p_enter is above p_remove"),
        ({"f_enter": 2, "f_remove": 3}, "f_enter is below f_remove"),
        ({"f_enter": 2}, "both f_enter and f_remove"),
        ({"forced": [0, 1], "max_features": 1}, "More variables are forced"),
        ({"forced": ["age"]}, "'age', which is not a column"),
        ({"max_features": 0}, "max_features"),
        ({"p_enter": -1}, "from 0 to 1"),
        ({"criterion": "aic"}, "criterion"),
    ],
)
def test_contradictory_settings(settings, match):
    with pytest.raises(DiscrimError, match=match):
        Stepwise(**settings).fit(X, Y)


@pytest.mark.parametrize(("Model", "cv"), list(itertools.product([LDA, QDA], [5, "loo"])))
@pytest.mark.parametrize("p_enter", [0.05, 1e-30], ids=["some selected", "none selected"])
def test_pipeline_from_fold_scatters_equals_refits(Model, cv, p_enter):
    steps = Stepwise(p_enter=p_enter), Model()
    quick = discrim.cross_validate(make_pipeline(*steps), X, Y, cv)
    slow = discrim.cross_validate(make_pipeline(FunctionTransformer(), *steps), X, Y, cv)
    close(quick.posterior, slow.posterior)
    assert (p_enter < 1e-9) == np.allclose(quick.posterior, np.bincount(Y) / 120)


@pytest.mark.simulation
def test_selection_on_noise_validates_at_chance():
    y, search = np.arange(40) % 2, Stepwise("forward", p_enter=1, max_features=5)
    honest, selected_once = [], []
    for noise in np.random.default_rng(0).normal(size=(8, 40, 200)):
        honest.append(discrim.leave_one_out(make_pipeline(search, LDA()), noise, y).accuracy)
        selected_once.append(
            discrim.leave_one_out(LDA(), search.fit_transform(noise, y), y).accuracy
        )
    assert 0.35 < np.mean(honest) < 0.6
    assert np.mean(selected_once) > 0.8


def test_nothing_selected():
    with pytest.warns(DiscrimWarning, match="none is selected"):
        assert Stepwise(p_enter=1e-30).fit_transform(X, Y).shape == (120, 0)


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
@estimator_checks.parametrize_with_checks([Stepwise(p_enter=0.5, p_remove=0.6, max_features=2)])
def test_estimator_checks(estimator, check):
    with_a_separator = "check_sample_weights_shape", "check_sample_weights_not_overwritten"
    if check.func.__name__ in with_a_separator:
        with pytest.raises(DiscrimError, match="separated perfectly"):
            check(estimator)
    else:
        check(estimator)


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("apart", [30, 100, 1000])
def test_redundant_column_among_far_classes_is_no_separator(dtype, apart):
    for rng in map(np.random.default_rng, range(20)):
        rows = (rng.normal(size=(120, 4)) + apart * rng.normal(size=(4, 4))[Y]).astype(dtype)
        rows = np.c_[rows, rows.sum(axis=1)]
        assert LDA().fit(rows, Y).support_.tolist() == [True] * 4 + [False]
        assert len(Stepwise("forward", p_enter=1).fit(rows, Y).selected_) == 4
