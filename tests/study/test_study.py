"""The study's figures against R, SPSS and SAS, and what it does with awkward data."""

import functools
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline

import discrim
from cases import agree, every_case, load
from discrim import LDA, DiscrimError, DiscrimWarning, Stepwise, analyze
from textbook import close, distances, estimates, posterior, random_table

X, Y = random_table(0, 150)
COLUMNS = {f"x{j}": X[:, j] for j in range(4)} | {"g": np.array(["a", "b", "c"])[Y]}


@functools.cache
def study_of(name, **options):
    case = load(name)
    return analyze(
        dict(zip(case.variables, case.X.T, strict=True)) | {"g": case.labels}, "g", **options
    )


@every_case
def test_tables(name):
    case, tables = load(name), study_of(name).tables
    standardized = tables["standardized"].values
    signs = np.sign(standardized[abs(standardized).argmax(axis=0), range(standardized.shape[1])])
    scores = np.column_stack([tables["casewise"][f"score {i + 1}"] for i in range(len(signs))])
    signed = {
        "raw_coefficients": tables["coefficients"].values[:-1],
        "constants": tables["coefficients"].values[-1],
        "standardized_within": standardized,
        "standardized_total": tables["standardized_total"].values,
        "structure_within": tables["structure"].values,
        "structure_total": tables["structure_total"].values,
        "structure_between": tables["structure_between"].values,
        "centroids": tables["centroids"].values,
        "scores": scores[case.rows],
    }
    found = {
        "n": tables["cases"]["rows"][0],
        "counts": tables["groups"]["rows"],
        "means": tables["means"].values.T[:-1],
        "total_mean": tables["means"]["all groups"],
        "sds": tables["deviations"].values.T[:-1],
        "total_sd": tables["deviations"]["all groups"],
        "pooled_covariance": tables["pooled_covariance"].values,
        "log_det_groups": tables["log_determinants"]["log determinant"][:-1],
        "log_det_pooled": tables["log_determinants"]["log determinant"][-1],
        "anova.F": tables["anova"]["F"],
        "manova.pillai.F": tables["manova"]["F"][1],
        "dimension_tests.chi2": tables["dimension_tests"]["chi-square"],
        "canonical.cumulative": tables["eigenvalues"]["cumulative"],
        "canonical.correlations": tables["eigenvalues"]["canonical correlation"],
        "canonical.score_sds": tables["score_deviations"].values[:-1],
        "canonical.score_total_sd": tables["score_deviations"].values[-1],
        "mahalanobis": tables["distances"].values[case.rows],
        "lda.proportional.priors": tables["priors"]["prior"],
        "lda.proportional.posterior": tables["posteriors"].values[case.rows],
        "lda.proportional.classification_constants": tables["classification_functions"].values[-1],
        "lda.proportional.confusion": tables["resubstitution"].values[:, :-1],
        "lda.proportional.loo.confusion": tables["leave_one_out"].values[:, :-1],
        "lda.proportional.loo.chance.z": tables["chance"]["Z"][:-1],
    }
    agree(case, found | {f"canonical.{key}": values * signs for key, values in signed.items()})
    predicted = np.array(case.computed["lda"]["proportional"]["predicted"])[case.rows]
    expected = np.array(case.computed["canonical"]["typicality"])[range(len(predicted)), predicted]
    close(tables["casewise"]["centroid typicality"][case.rows], expected, 1e-8)


@every_case
def test_quadratic_rule_and_selection(name):
    case = load(name)
    if case.computed["qda"]:
        tables = study_of(name, rule="quadratic", priors="equal").tables
        found = {
            "generalized_distances": tables["generalized_distances"].values,
            "posterior": tables["posteriors"].values[case.rows],
            "error_rate": tables["hit_rates"]["error, weighted by priors"][0],
            "loo.error_rate": tables["hit_rates"]["error, weighted by priors"][-1],
        }
        agree(case, {f"qda.equal.{key}": values for key, values in found.items()})
    selected = study_of(name, stepwise=True).tables["standardized"]["variable"]
    assert set(selected) == set(case.computed["stepwise"]["p05_p10"]["selected"])


@every_case
def test_one_function_is_not_rotated(name):
    undefined = study_of(name).tables["rotation"].undefined or ""
    assert ("nothing to rotate" in undefined) == (load(name).computed["varimax"] is None)


def test_covariances_and_correlations():
    tables, (_, _, separate, pooled) = analyze(COLUMNS, "g").tables, estimates(X, Y)
    close(tables["total_covariance"].values, np.cov(X.T))
    close(tables["total_correlation"].values, np.corrcoef(X.T))
    close(tables["group_covariances"].values, np.vstack(separate))
    close(tables["group_correlations"].to_frame().loc["b"], np.corrcoef(X[Y == 1].T))
    close(tables["pooled_correlation"].values, pooled / np.sqrt(np.outer(*[pooled.diagonal()] * 2)))


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_cases_that_are_incomplete_or_ungrouped(frame):
    x, g = X[:, 0].copy(), COLUMNS["g"].tolist()
    x[[3, 4]], g[4], g[5] = np.nan, None, None
    data = frame(COLUMNS | {"x0": x, "g": g, "town": ["Pau"] * 150, "id": np.arange(150) + 1000})
    with pytest.warns(DiscrimWarning, match="Not used.*'town'"):
        tables = analyze(data, "g", ids="id").tables
    assert tables["cases"]["rows"].tolist() == [147, 1, 2, 150]
    expected = posterior(np.delete(X, [3, 4, 5], 0), np.delete(Y, [3, 4, 5]), X)
    expected[[3, 4]] = np.nan
    np.testing.assert_allclose(tables["posteriors"].values, expected, atol=1e-12)
    cases = tables["casewise"].to_frame()
    assert cases.loc[[1003, 1004], "predicted"].isna().all()
    assert cases.loc[1005, ["predicted", "second"]].tolist() == [
        "abc"[c] for c in np.argsort(-expected[5])[:2]
    ]


def test_typicality_and_outliers():
    rows = X.copy()
    rows[7] += 9
    cases = analyze(COLUMNS | {f"x{j}": rows[:, j] for j in range(4)}, "g").tables["casewise"]
    _, means, _, pooled = estimates(rows, Y)
    tails = stats.chi2.sf(distances(rows, means, pooled), 4)
    close(cases["typicality"], tails[range(150), posterior(rows, Y).argmax(axis=1)])
    assert (cases["outlier"] == (tails[range(150), Y] < 0.001)).all()
    assert cases["outlier"][7]


def test_whole_weights_are_repeated_rows():
    weights = np.arange(150) % 3
    weighted = analyze(COLUMNS | {"w": weights}, "g", weights="w").tables
    repeated = analyze({name: np.repeat(x, weights) for name, x in COLUMNS.items()}, "g").tables
    for key in "anova", "box_m", "manova", "pairwise", "structure_total", "leave_one_out", "chance":
        np.testing.assert_allclose(weighted[key].values, repeated[key].values, rtol=1e-9)


def test_constant_and_redundant_columns_cost_no_degrees_of_freedom():
    with pytest.warns(DiscrimWarning, match="Dropped"):
        study = analyze(COLUMNS | {"flat": Y * 0 + 0.1, "sum": X.sum(axis=1)}, "g")
    plain = analyze(COLUMNS, "g").tables
    for key in "box_m", "manova", "pairwise", "dimension_tests":
        np.testing.assert_allclose(study.tables[key].values, plain[key].values, rtol=1e-9)
    assert study.tables["variables"]["role"][4:].tolist() == [
        "dropped: constant",
        "dropped: redundant",
    ]
    assert np.isnan(study.tables["anova"]["F"][4])
    assert np.isnan(study.tables["structure"].values[4]).all()


def undefined(study):
    return {key for key, result in study.tables.items() if result.undefined}


def test_singular_group_leaves_only_box_m_undefined():
    study = analyze(COLUMNS | {"x3": X[:, 3] * (Y != 1)}, "g", rule="auto")
    assert undefined(study) == {"box_m"}
    assert "class 'b' is singular" in study.tables["box_m"].undefined
    assert "Undefined. Box's M needs" in str(study)
    assert study.tables["log_determinants"]["rank"].tolist() == [4, 3, 4, 4]


def test_separator_leaves_the_description_and_shrinkage_the_rule():
    data = COLUMNS | {"leak": Y}
    with pytest.warns(DiscrimWarning, match="no classification rule.*'leak'"):
        study = analyze(data, "g")
    assert {"manova", "eigenvalues", "leave_one_out"} < undefined(study)
    assert not {"means", "anova"} & undefined(study)
    assert "".join(study.summary).count("separated perfectly by column 'leak'") == 1
    study = analyze(data, "g", shrinkage="auto")
    assert study.tables["hit_rates"]["hit rate"].tolist() == [1, 1, 1]
    assert "shrinkage" not in study.tables["manova"].undefined


@pytest.mark.parametrize(("spread", "rule"), [(1, "linear"), (3, "quadratic")])
def test_rule_chosen_by_box_m(spread, rule):
    x = np.random.default_rng(0).normal(Y, np.where(Y == 0, spread, 1))
    assert (
        f"This is the {rule}" in analyze({"x": x, "g": Y}, "g", rule="auto").tables["priors"].note
    )


@pytest.mark.parametrize("criterion", ["wilks", "loo_error"])
def test_validation_repeats_the_selection(criterion):
    noise, y = np.random.default_rng(0).normal(size=(40, 60)), np.arange(40) % 2
    search = Stepwise("forward", criterion, p_enter=1, max_features=4)
    tables = analyze(dict(enumerate(noise.T)) | {"g": y}, "g", stepwise=search).tables
    honest = discrim.leave_one_out(make_pipeline(search, LDA()), noise, y).accuracy
    assert tables["hit_rates"]["hit rate"][-1] == honest < tables["hit_rates"]["hit rate"][0] - 0.15
    assert len(tables["structure"]) == 60


@pytest.mark.parametrize("n", [12, 20, 21])
def test_one_estimate_is_the_headline(n):
    rows = np.concatenate([np.flatnonzero(c == Y)[:n] for c in range(3)])
    study = analyze({name: x[rows] for name, x in COLUMNS.items()}, "g")
    rates = study.tables["hit_rates"]
    assert rates["method"][rates["supported"]].tolist() == ["leave-one-out"]
    expected = discrim.leave_one_out(LDA(), X[rows], Y[rows]).accuracy
    assert rates["hit rate"][rates["supported"]] == study.verdicts["hit_rate"] == expected
    assert f"about {expected:.0%} of new cases" in " ".join(study.summary)


def test_summary_follows_the_figures():
    words = " ".join(study_of("bordeaux").summary)
    assert "The groups differ (Wilks' lambda 0.205" in words
    assert "Scores toward “good” are associated with higher “temperature”" in words
    assert "about 74% of new cases" in words
    noise = np.random.default_rng(1).normal(size=150)
    words = " ".join(analyze({"x": noise, "g": Y}, "g").summary)
    assert "no clear evidence" in words


def test_tiny_p_values_never_print_as_zero():
    rows, y = random_table(0, 20_000, 2, 2)
    study = analyze({"a": rows[:, 0] + 5 * y, "b": rows[:, 1], "g": y}, "g")
    assert study.tables["manova"]["p"][0] == 0
    assert "<1e-300" in repr(study.tables["manova"])
    assert "p < 1e-300" in study.summary[1]


def test_plain_data_view():
    study = analyze(COLUMNS | {"x0": np.r_[np.nan, X[1:, 0]]}, "g")
    plain = study.to_dict()
    assert json.loads(study.to_json()) == plain
    assert plain["tables"]["means"]["columns"] == ["a", "b", "c", "all groups"]
    close(plain["tables"]["means"]["data"][0][3], X[1:, 0].mean())
    assert plain["tables"]["posteriors"]["data"][0] == [None] * 3


@pytest.mark.parametrize(
    ("arguments", "match"),
    [
        ({"group": "G"}, "no column 'G' among 'x0'"),
        ({"group": "g", "variables": ["x0", "g"]}, "is the group"),
        ({"group": "x0"}, "continuous"),
        ({"group": "g", "priors": {"a": 0.5, "z": 0.5}}, "priors names 'z'"),
        ({"group": "g", "shrinkage": 3}, "shrinkage"),
        ({"group": "g", "rule": "cubic"}, "rule"),
        ({"group": "g", "weights": "x1"}, "not negative"),
        ({"group": "g", "stepwise": Stepwise(p_enter=0.5)}, "p_enter"),
    ],
)
def test_mistaken_requests(arguments, match):
    with pytest.raises(DiscrimError, match=match):
        analyze(COLUMNS, **arguments)


def test_id_column_taken_as_the_group():
    with pytest.raises(DiscrimError, match="2 to 500 groups, but column 'id' has 100,000"):
        analyze({"x": np.arange(100_000.0), "id": np.arange(100_000)}, "id")


def test_infinity_is_named_by_its_row_in_the_data():
    with pytest.raises(DiscrimError, match="infinity in row 9, column 'x1'"):
        analyze(COLUMNS | {"x1": np.r_[np.nan, X[1:9, 1], np.inf, X[10:, 1]]}, "g")
