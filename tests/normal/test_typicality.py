"""Typicality of new rows, against Hotelling's distribution and in simulations."""

import numpy as np
import pytest
from scipy import stats

import discrim
from discrim import LDA, QDA, DiscrimError
from discrim.normal.typicality import f_tail
from textbook import close, distances, estimates, random_table

X, Y = random_table(0)


@pytest.mark.parametrize("divisor", ["df", "n"])
@pytest.mark.parametrize("quadratic", [False, True])
def test_exact_f(library, quadratic, divisor):
    sizes, means, separate, pooled = estimates(X, Y)
    df, squares = (
        (sizes - 1, distances(X, means, separate))
        if quadratic
        else (87, distances(X, means, pooled))
    )
    expected = stats.f.sf(sizes / (sizes + 1) * (df - 3) / (df * 4) * squares, 4, df - 3)
    make = discrim.quadratic_rule if quadratic else discrim.linear_rule
    found = library.run(
        lambda X, y: make(discrim.scatter(X, y, 3), divisor=divisor).typicality(X), X, Y
    )
    close(found, expected)


def test_chi_square_on_request_and_from_a_file(tmp_path):
    _, means, _, pooled = estimates(X, Y)
    np.savetxt(tmp_path / "t.csv", X, delimiter=",", header="a,b,c,d", comments="")
    for rows in X, tmp_path / "t.csv":
        found = LDA().fit(X, Y).typicality(rows, distribution="chi2")
        close(found, stats.chi2.sf(distances(X, means, pooled), 4))
    with pytest.raises(DiscrimError, match="distribution"):
        LDA().fit(X, Y).typicality(X, "t")


@pytest.mark.parametrize("df1", [1, 2, 7, 50, 333.3])
def test_f_tail_on_both_sides_of_the_expansion(library, df1):
    df2 = np.array([1, 9, 0.9, 1.1, 1e3]) * np.array([1, 1, *[100 * (df1**1.5 + 10)] * 3])
    expected = np.logspace(-12, -0.001, 40)[:, None] * np.ones(5)
    statistic = stats.f.isf(expected, df1, df2)
    found = library.run(f_tail, statistic, np.full(5, float(df1)), df2)
    np.testing.assert_allclose(found, stats.f.sf(statistic, df1, df2), rtol=1e-6)


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (LDA(), 50),
        (LDA(n_functions=1), 50),
        (QDA(), 20),
        (LDA(shrinkage="auto"), 50),
        (LDA(shrinkage="auto"), 2000),
        (LDA(shrinkage=0.1, shrinkage_target="identity"), 400),
        (QDA(shrinkage="auto"), 400),
        (QDA(pooling=0.5), 30),
    ],
    ids=repr,
)
@pytest.mark.parametrize("correlation", [0, 0.7])
def test_one_new_row_in_a_hundred_is_below_one_percent(model, columns, correlation):
    rng, y, found = np.random.default_rng(0), np.arange(400) % 2, []
    for _ in range(20):
        rows = rng.normal(size=(400, columns))
        for j in range(1, columns):
            rows[:, j] += correlation * rows[:, j - 1]
        rows[:, 0] += y
        found.append(model.fit(rows[:100], y[:100]).typicality(rows[100:])[range(300), y[100:]])
    assert 0.005 < np.mean(np.less(found, 0.01)) < 0.017
    assert 0.45 < np.mean(np.less(found, 0.5)) < 0.55


def test_shrunk_typicality_is_the_same_on_every_library(library):
    def typicality(X, y):
        return discrim.quadratic_rule(discrim.scatter(X, y, 3), None, "auto", 0.3).typicality(X)

    close(library.run(typicality, X, Y), typicality(X, Y))


@pytest.mark.simulation
@pytest.mark.parametrize("model", [LDA(), LDA(shrinkage="auto"), QDA(shrinkage=0.5)], ids=repr)
def test_new_rows_after_a_fit_with_sampling_weights(model):
    rng, y, found = np.random.default_rng(0), np.arange(400) % 2, []
    for _ in range(20):
        rows = rng.normal(size=(400, 500 if model.shrinkage else 40))
        model.fit(rows[:100], y[:100], rng.uniform(50, 300, 100))
        found.append(model.typicality(rows[100:])[range(300), y[100:]])
    assert np.mean(np.less(found, 0.01)) < 0.03
    assert 0.25 < np.median(found) < 0.75
    assert np.median(model.typicality(2 * rows[100:])) < 0.001


def test_fitted_on_another_library(library):
    model = LDA().fit(library.array(X), Y)
    for distribution in "F", "chi2":
        close(model.typicality(X, distribution), LDA().fit(X, Y).typicality(X, distribution))
