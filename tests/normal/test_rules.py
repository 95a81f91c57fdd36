"""Costs, boundaries, distances, shrinkage and known populations, against their definitions."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from scipy import stats
from sklearn.covariance import oas

import discrim
from discrim import LDA, QDA, DiscrimError
from textbook import bayes, close, distances, estimates, posterior, random_table

X, Y = random_table(0)
X2, Y2 = random_table(1, k=2)
TEXT = np.array(["a", "b", "c"])[Y]
SIZES, MEANS, SEPARATE, POOLED = estimates(X, Y)
COSTS = np.array([[0, 1, 9], [4, 0, 1], [1, 2, -1.0]])
both_models = pytest.mark.parametrize("Model", [LDA, QDA])


@pytest.mark.parametrize("quadratic", [False, True])
def test_every_output(library, quadratic):
    def analyse(X, y):
        make = discrim.quadratic_rule if quadratic else discrim.linear_rule
        rule = make(discrim.scatter(X, y, 3), costs=COSTS)
        methods = "posterior", "log_posterior", "classify", "mahalanobis", "nearest"
        found = {method: getattr(rule, method)(X) for method in methods}
        return found | {"typicality": rule.typicality(X, "chi2")}

    found = library.run(analyse, X, Y)
    chances = posterior(X, Y, quadratic=quadratic)
    squares = distances(X, MEANS, SEPARATE if quadratic else POOLED)
    close(found["posterior"], chances)
    close(found["log_posterior"], np.log(chances))
    close(found["mahalanobis"], squares)
    close(found["typicality"], stats.chi2.sf(squares, 4))
    assert (found["nearest"] == squares.argmin(axis=1)).all()
    assert (found["classify"] == (chances @ COSTS).argmin(axis=1)).all()
    assert (found["classify"] != chances.argmax(axis=1)).any()


@pytest.mark.parametrize("quadratic", [False, True])
def test_boundary_is_the_log_likelihood_ratio(library, quadratic):
    def analyse(X, y):
        make = discrim.quadratic_rule if quadratic else discrim.linear_rule
        line = make(discrim.scatter(X, y, 3), costs=COSTS).boundary(2, 0)
        return line.statistic(X), line.cutoff

    statistic, cutoff = library.run(analyse, X, Y)
    density = [
        stats.multivariate_normal(MEANS[c], SEPARATE[c] if quadratic else POOLED).logpdf(X)
        for c in (2, 0)
    ]
    close(statistic, density[0] - density[1])
    close(cutoff, np.log(SIZES[0] * 9 / (SIZES[2] * 2)))


@both_models
def test_two_class_cutoff_reproduces_predict(engine, Model):
    model = Model(priors=[0.3, 0.7], costs=[[0, 5], [1, 0]]).fit(X2, Y2)
    line = model.boundary(0, 1)
    assert ((line.statistic(X2) >= line.cutoff) == (model.predict(X2) == 0)).all()
    chances = posterior(X2, Y2, quadratic=Model is QDA, priors=[0.3, 0.7])
    close(model.decision_function(X2), np.log(chances[:, 1] / chances[:, 0]))


@pytest.mark.parametrize(
    "costs",
    [
        {"c": {"a": 1, "b": 2, "c": -1}, "a": {"c": 9}, "b": {"a": 4}},
        {("a", "c"): 9, ("b", "a"): 4, ("c", "b"): 2, ("c", "c"): -1},
        pd.DataFrame(COSTS, list("abc"), list("abc")).iloc[::-1, [1, 2, 0]],
    ],
)
def test_costs_by_name(costs):
    close(LDA(costs=costs).fit(X, TEXT).rule_.costs, COSTS)


@both_models
@pytest.mark.parametrize("mapping", [dict, pd.Series])
def test_priors_by_name(engine, Model, mapping):
    model = Model(priors=mapping({"c": 0.8, "b": 0.15, "a": 0.05})).fit(X, TEXT)
    close(model.predict_proba(X), posterior(X, Y, None, Model is QDA, [0.05, 0.15, 0.8]))


@both_models
@pytest.mark.parametrize(
    ("settings", "match"),
    [
        ({"priors": {"a": 0.5, "b": 0.25, "z": 0.25}}, "priors names 'z'"),
        ({"priors": {"a": 0.5, "b": 0.5}}, "no value for class 'c'"),
        ({"priors": 1.0}, "shape"),
        ({"priors": [1.0]}, "shape"),
        ({"priors": "uniform"}, "equal"),
        ({"costs": np.ones((2, 2))}, "shape"),
        ({"costs": {"a": {"z": 1}}}, "costs names 'z'"),
        ({"costs": {"a": 3}}, "true: {assigned"),
        ({"costs": COSTS * np.nan}, "finite"),
        ({"costs": COSTS, "decision": "nearest"}, "no costs"),
        ({"shrinkage": 1.5}, "from 0 to 1"),
        ({"shrinkage": "oas"}, "from 0 to 1"),
        ({"shrinkage_target": "zero"}, "shrinkage_target"),
        ({"divisor": "n-1"}, "divisor"),
        ({"decision": "best"}, "decision"),
        ({"missing": "mean"}, "missing"),
    ],
)
def test_bad_settings(Model, settings, match):
    with pytest.raises(DiscrimError, match=match):
        Model(**settings).fit(X, TEXT)


@pytest.mark.parametrize("name", ["n_components", "n_functions"])
@pytest.mark.parametrize("count", [0, 3, 1.5])
def test_bad_number_of_functions(name, count):
    with pytest.raises(DiscrimError, match=name):
        LDA(**{name: count}).fit(X, Y)


def test_canonical_functions_solve_the_eigenproblem(library):
    def analyse(X, y):
        axes = discrim.canonical(discrim.scatter(X, y, 3))
        return axes.eigenvalues, axes.coefficients

    eigenvalues, A = library.run(analyse, X, Y)
    W = POOLED * (len(X) - 3)
    between = np.cov(X.T) * (len(X) - 1) - W
    close(eigenvalues, scipy.linalg.eigvalsh(between, W)[:-3:-1])
    close(between @ A, W @ A * eigenvalues)
    close(A.T @ POOLED @ A, np.eye(2))


def test_classifying_on_the_first_function(engine):
    scores = LDA(n_components=1).fit(X, Y).transform(X)
    close(LDA(n_functions=1).fit(X, Y).predict_proba(X), posterior(scores, Y))
    close(LDA(n_components=1).fit(X, Y).predict_proba(X), posterior(X, Y))


def test_shrinkage_and_pooling(engine):
    diagonal = np.diag(POOLED.diagonal())
    shrunk = 0.7 * POOLED + 0.3 * diagonal
    close(LDA(shrinkage=0.3).fit(X, Y).predict_proba(X), bayes(X, MEANS, shrunk, SIZES))
    mixed = 0.7 * (0.6 * SEPARATE + 0.4 * POOLED) + 0.3 * diagonal
    close(QDA(None, None, 0.3, 0.4).fit(X, Y).predict_proba(X), bayes(X, MEANS, mixed, SIZES))
    close(QDA(pooling=1).fit(X, Y).predict_proba(X), posterior(X, Y))


@pytest.mark.parametrize("target", ["diagonal", "identity"])
def test_automatic_shrinkage_is_oas(target):
    # Any n - k rows with the pooled covariance give scikit-learn the same problem.
    rows = np.linalg.qr(np.random.default_rng(0).normal(size=(87, 4))).Q * 87**0.5
    rows = rows @ np.linalg.cholesky(POOLED).T
    if target == "diagonal":
        rows /= POOLED.diagonal() ** 0.5
    expected = oas(rows, assume_centered=True)[1]
    assert 0 < expected < 1
    close(LDA(shrinkage="auto", shrinkage_target=target).fit(X, Y).shrinkage_, expected)


@both_models
@pytest.mark.parametrize("target", ["diagonal", "identity"])
def test_constant_column_does_not_move_shrinkage(Model, target):
    model = Model(shrinkage="auto", shrinkage_target=target)
    expected, wider = model.fit(X, Y).predict_proba(X), np.c_[X, Y * 0 + 0.1]
    with pytest.warns(discrim.DiscrimWarning, match="column 4: constant"):
        close(model.fit(wider, Y).predict_proba(wider), expected)


def test_known_populations(library):
    def analyse(X, means, covariances):
        s = discrim.Scatter.from_parameters(means, covariances)
        return discrim.quadratic_rule(s, [0.2, 0.3, 0.5]).posterior(X)

    close(library.run(analyse, X, MEANS, SEPARATE), bayes(X, MEANS, SEPARATE, [0.2, 0.3, 0.5]))


def test_estimator_from_parameters(engine):
    model = LDA.from_parameters(MEANS, POOLED, classes=["a", "b", "c"])
    close(model.predict_proba(X), bayes(X, MEANS, POOLED, [1, 1, 1]))
    assert set(model.predict(X)) == {"a", "b", "c"}
    close(QDA.from_parameters(MEANS, [POOLED] * 3).predict_proba(X), model.predict_proba(X))
    with pytest.raises(DiscrimError, match="cannot learn"):
        model.partial_fit(X, TEXT)


def test_scatter_from_a_published_summary():
    for covariance in POOLED, SEPARATE:
        s = discrim.Scatter.from_parameters(MEANS, covariance, SIZES)
        close(discrim.linear_rule(s).posterior(X), posterior(X, Y))


@pytest.mark.parametrize(
    ("covariance", "match"),
    [([[1, 2], [2, 1]], "negative"), ([[1, 0.5], [0, 1]], "symmetric"), (np.eye(3), "shapes")],
)
def test_impossible_covariance(covariance, match):
    with pytest.raises(DiscrimError, match=match):
        LDA.from_parameters(np.eye(2), covariance)


@pytest.mark.parametrize(
    ("decision", "interval", "errors"),
    [("nearest", (79, 81.67), [2.32, 2.23]), ("bayes", (78.75, 81.92), [0.62, 3.02])],
)
def test_narrow_against_wide_population(engine, decision, interval, errors):
    model = QDA.from_parameters([[80], [75]], [[[0.25]], [[4]]], decision=decision)
    grid = np.arange(70, 90, 0.001)
    close(grid[model.predict(grid[:, None]) == 0][[0, -1]].round(2), interval)
    close((100 * model.error_rates()).round(2), errors)


def test_published_typicality():
    model = LDA.from_parameters([[0], [3]], [[1]])
    assert model.typicality([[0.279**0.5]])[0, 0].round(3) == 0.597


@both_models
@pytest.mark.parametrize("settings", [{"costs": [[0, 3], [1, 0]]}, {"decision": "nearest"}])
def test_error_rates_match_simulation(Model, settings):
    model = Model(priors=[0.3, 0.7], **settings).fit(X2, Y2)
    _, means, separate, pooled = estimates(X2, Y2)
    for c, rate in enumerate(model.error_rates()):
        covariance = separate[c] if Model is QDA else pooled
        rows = np.random.default_rng(c).multivariate_normal(means[c], covariance, 400_000)
        assert abs(np.mean(model.predict(rows) != c) - rate) < 4 * (rate / 400_000) ** 0.5


@pytest.mark.parametrize("p", [1, 2, 10, 300])
@pytest.mark.parametrize(("variance", "gap"), [(0.01, 1), (0.97, 0.01), (1.2, 1), (4, 20)])
def test_error_rates_of_spherical_classes_are_noncentral_chi_squared(p, variance, gap):
    model = QDA.from_parameters(np.outer([0, gap], np.eye(p)[0]), [np.eye(p), variance * np.eye(p)])
    centre = gap / (1 - variance)  # of the sphere that holds the narrower class
    radius2 = (p * np.log(variance) + gap**2 / variance) / (1 - 1 / variance) + centre**2
    first = stats.ncx2(p, centre**2)
    second = stats.ncx2(p, (gap - centre) ** 2 / variance, scale=variance)
    if variance > 1:
        expected = [first.sf(radius2), second.cdf(radius2)]
    else:
        expected = [first.cdf(radius2), second.sf(radius2)]
    np.testing.assert_allclose(model.error_rates(), expected, rtol=1e-6, atol=1e-100)


def test_error_rates_of_crossed_and_of_equal_covariances():
    crossed = QDA.from_parameters(np.zeros((2, 2)), [np.diag([9.0, 1]), np.diag([1.0, 9])])
    close(crossed.error_rates(), [2 / np.pi * np.arctan(1 / 3)] * 2, 1e-6)  # P(|y| > |x|)
    equal = QDA.from_parameters([[0, 0], [3, 4]], [np.eye(2)] * 2)
    close(equal.error_rates(), [stats.norm.cdf(-2.5)] * 2, 1e-6)


@pytest.mark.parametrize("divisor", ["df", "n"])
def test_error_rates_from_the_unbiased_distance(divisor):
    sizes, means, _, pooled = estimates(X2, Y2)
    delta = ((88 - 5) / 88 * distances(means, means, pooled)[0, 1] - 4 * np.sum(1 / sizes)) ** 0.5
    model = LDA(priors="equal", divisor=divisor).fit(X2, Y2)
    close(model.error_rates(unbiased=True), [stats.norm.cdf(-delta / 2)] * 2)


@pytest.mark.parametrize("p", [1, 2, 3, 10, 51, 120, 121])
def test_typicality_far_into_the_tail(p):
    rows = np.outer(np.r_[0, np.logspace(-4, 2, 200)], np.eye(p)[0])
    model = LDA.from_parameters([np.zeros(p), np.ones(p)], np.eye(p))
    expected = stats.chi2.sf(rows[:, 0] ** 2, p)
    np.testing.assert_allclose(model.typicality(rows)[:, 0], expected, rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize("Model", [discrim.LDA, discrim.QDA])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "settings", [{}, {"priors": [0.5, 0, 0.5]}, {"costs": [[0, 5, 1], [1, 0, 1], [2, 1, 0]]}]
)
def test_few_rows_score_as_many_do(Model, dtype, settings):
    rows, y = random_table(3)
    model, rows = Model(**settings).fit(rows, y), np.asfortranarray(rows * 3, dtype)
    with discrim.options(engine="portable"):
        expected, labels = model.predict_proba(rows), model.predict(rows)
    for some in slice(0, 0), slice(0, 1), slice(7, 8), slice(0, 90):
        assert model.predict_proba(rows[some]).dtype == dtype
        close(model.predict_proba(rows[some]), expected[some], 100 * np.finfo(dtype).eps)
        close(
            np.exp(model.predict_log_proba(rows[some])), expected[some], 100 * np.finfo(dtype).eps
        )
        assert (model.predict(rows[some]) == labels[some]).all()
    with pytest.raises(discrim.DiscrimError, match="row 0, column 0"):
        model.predict_proba(rows[:1] * np.inf)


def test_a_boundary_refuses_rows_of_another_width():
    rows, codes = random_table(0, 30, 3)
    boundary = discrim.linear_rule(discrim.scatter(rows, codes)).boundary()
    with pytest.raises(DiscrimError, match="1 columns, but the rule has 3"):
        boundary.statistic(rows[:, :1])


@pytest.mark.parametrize("pooled", [1, np.True_])
def test_a_moved_scatter_keeps_its_static_flag(pooled):
    s = discrim.scatter(*random_table(0, 30, 3), pooled=pooled)
    assert discrim.move(s, np.empty(0)).is_pooled is True
