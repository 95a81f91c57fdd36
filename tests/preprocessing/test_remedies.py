"""Transformations, coding, the robust rule, and the study's checks of normality."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special, stats
from sklearn.covariance import MinCovDet
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import discrim
from discrim import LDA, QDA, BoxCox, Coder, DiscrimError, DiscrimWarning, Ranks, analyze
from textbook import close, estimates, random_table

X, Y = random_table(0, 300)
SKEWED = np.exp(1.5 * X)
WEIGHTS = np.arange(300) % 3
REGION = np.array(["est", "nord", "ouest", "sud"])[(Y + (X[:, 0] > 0) + 2 * (X[:, 1] > 1)) % 4]


@pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")
@estimator_checks.parametrize_with_checks(
    [BoxCox(shift=50), BoxCox("spread", 50), Ranks(), Ranks(missing="drop"), Coder()]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_box_cox_without_groups_is_scipy_s():
    found = BoxCox().fit(SKEWED)
    close(found.powers_, [stats.boxcox_normmax(x, method="mle") for x in SKEWED.T], 1e-5)
    close(found.transform(SKEWED), special.boxcox(SKEWED, found.powers_))


def test_box_cox_maximizes_the_likelihood_within_groups():
    values, powers = SKEWED[:, :1] ** 0.3 + 2, np.linspace(-5, 5, 2001)

    def likelihood(power):
        within = estimates(special.boxcox(values - 1, power), Y)[3][0, 0]
        return -150 * np.log(within) + (power - 1) * np.log(values - 1).sum()

    close(BoxCox(shift=-1).fit(values, Y).powers_, [max(powers, key=likelihood)], 0.005)


def test_spread_against_level():
    low, median, high = np.array(
        [np.quantile(SKEWED[c == Y, 2], [0.25, 0.5, 0.75]) for c in range(3)]
    ).T
    found = BoxCox("spread").fit(SKEWED, Y)
    close(found.powers_[2], 1 - np.polyfit(np.log(median), np.log(high - low), 1)[0])
    close(found.plot(2, Figure().add_subplot()).lines[0].get_ydata(), np.log(high - low))


@pytest.mark.parametrize("step", [BoxCox(), BoxCox("spread"), Ranks()])
def test_weights_are_frequencies_and_units_do_not_matter(step):
    def posterior(X, *labels, unit=1):
        return (
            LDA()
            .fit(step.fit(X * unit, *labels).transform(SKEWED * unit), Y)
            .predict_proba(step.transform(SKEWED * unit))
        )

    repeated = posterior(SKEWED.repeat(WEIGHTS, 0), Y.repeat(WEIGHTS))
    close(posterior(SKEWED, Y, WEIGHTS, unit=np.array([1e-60, 1, 1e60, 7])), repeated, 1e-5)


def test_log_normal_classes():
    plain, mended = (
        discrim.cross_validate(m, SKEWED, Y).accuracy
        for m in (LDA(), make_pipeline(BoxCox(), LDA()))
    )
    assert plain + 0.08 < mended
    assert mended > discrim.cross_validate(LDA(), X, Y).accuracy - 0.02


def test_box_cox_refuses_what_is_not_positive():
    frame = pd.DataFrame({"income": [3.0, 1, -2, 5]})
    with pytest.raises(DiscrimError, match=r"column 'income' has -2 in row 2. Set a shift above 2"):
        BoxCox().fit(frame)
    with pytest.raises(DiscrimError, match="positive"):
        BoxCox().fit(frame + 3).transform(frame)
    assert np.isnan(BoxCox(missing="drop").fit(frame + 3).transform(frame)).ravel().tolist() == [
        0,
        0,
        1,
        0,
    ]


def test_ranks(library):
    rounded = X.round(1)
    close(
        library.host(Ranks().fit_transform(library.array(rounded))), stats.rankdata(rounded, axis=0)
    )
    fitted = Ranks(columns=[0]).fit([[1, 0], [3, 0], [3, 0], [7, 0]])
    close(
        fitted.transform([[-9, 5], [2, 6], [5, 7], [99, 8]]), [[1, 5], [1.75, 6], [3.25, 7], [4, 8]]
    )


def polars_frame(columns):
    import polars  # here, as the GPU check reads this file and may not have it

    return polars.DataFrame(columns)


@pytest.mark.parametrize(
    "kind", [pd.DataFrame, polars_frame, dict, lambda d: np.array(list(d.values()), object).T]
)
def test_nominal_scores_are_the_first_canonical_function(kind):
    coded = Coder().fit_transform(kind({"x": X[:, 0], "region": REGION}), Y)
    indicators = (REGION[:, None] == np.unique(REGION)[1:]) * 1.0
    scores = LDA().fit(indicators, Y).transform(indicators)[:, 0]
    close(abs(coded), abs(np.column_stack([X[:, 0], scores / scores.std()])))
    close(abs(np.corrcoef(coded[:, 1], scores)[0, 1]), 1)


def test_binary_ordinal_and_unseen():
    size = pd.Categorical(list("MSLLS"), list("SML"), ordered=True)
    frame = pd.DataFrame({"sex": list("mffmf"), "size": size, "grade": [3, 1, 1, 2, 3]})
    coder = Coder(ordered={"grade": [3, 2, 1]})
    expected = [[1, 3, 1.5], [0, 1.5, 4.5], [0, 4.5, 4.5], [1, 4.5, 3], [0, 1.5, 1.5]]
    close(coder.fit_transform(frame), expected)
    new = pd.DataFrame({"sex": ["x"], "size": ["L"], "grade": ["2"]})
    with pytest.warns(DiscrimWarning, match="column 'sex', the fit did not see 'x'"):
        close(coder.transform(new), [[0.4, 4.5, 3]])
    with pytest.raises(DiscrimError, match="did not see 'x'"):
        coder.set_params(unseen="raise").transform(new)
    with pytest.raises(DiscrimError, match="lacks its category '1'"):
        Coder(ordered={"grade": [3, 2]}).fit(frame)
    with pytest.raises(DiscrimError, match="row 1"):
        Coder().fit(frame.assign(grade=["3", "oops", "1", "2", "3"]))


@pytest.mark.parametrize("n", [120, 600])
def test_study_codes_noise_afresh_in_every_fold(n):
    rng = np.random.default_rng(0)
    data = {f"c{j}": rng.integers(n // 4, size=n) for j in range(3)} | {"g": np.arange(n) % 2}
    study = analyze(data, "g", categorical=["c0", "c1", "c2"])
    rates = study.tables["hit_rates"]["hit rate"]
    assert rates[0] > 0.75 > 0.6 > rates[2]
    assert "“c0” by Lancaster-Fisher scores" in study.summary[0]


@pytest.mark.parametrize("nominal", [None, "scores"])
def test_study_with_categories_equals_the_pipeline(nominal):
    frame = pd.DataFrame({"x": SKEWED[:, 0], "region": REGION, "g": Y})
    frame.loc[0, "region"], frame.loc[1, "g"] = None, None
    study = analyze(frame, "g", ["x", "region"], nominal=nominal, transform="box_cox")
    coder = Coder(nominal=nominal or "indicators")
    rows, model = frame[["x", "region"]], make_pipeline(coder, BoxCox(columns=[0]), LDA())
    expected = model.fit(rows[2:], Y[2:]).predict_proba(rows[1:])
    close(study.tables["posteriors"].to_frame()[1:], expected)
    close(study.model.predict_proba(rows[1:]), expected)
    values = model[0].codings_["region"].values if nominal else [0, 1, 1, 1]
    close(study.tables["coding"]["value"], values)
    close(
        study.tables["hit_rates"]["hit rate"][2],
        discrim.cross_validate(model, rows[2:], Y[2:]).accuracy,
    )
    assert "Coding of categories" in study.to_html()


@pytest.mark.parametrize("Model", [LDA, QDA])
def test_ten_percent_outliers(Model):
    rows, y = random_table(0, 3000)
    spoiled = (
        rows
        + (np.arange(3000) % 10 == 0)[:, None]
        * np.array([[40, -40, 0, 0], [0, 0, 9, 60], [-50, 0, 0, 0]])[y]
    )
    clean, robust = Model().fit(rows, y), Model(robust=True).fit(spoiled, y)
    assert Model().fit(spoiled, y).score(rows, y) < clean.score(rows, y) - 0.1
    assert robust.score(rows, y) > clean.score(rows, y) - 0.015
    close(robust.means_, clean.means_, 0.12)
    close(robust.priors_, clean.priors_)
    assert not hasattr(robust, "partial_fit")


def test_robust_estimates_are_consistent_and_near_scikit_learn_s():
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(60_000, 3)), np.arange(60_000) % 2
    close(LDA(robust=True).fit(rows + y[:, None], y).covariance_, np.eye(3), 0.03)
    theirs = MinCovDet(random_state=0).fit(X[Y == 0])
    close(QDA(robust=True).fit(X, Y).means_[0], theirs.location_, 0.1)


@pytest.mark.parametrize("Model", [LDA, QDA])
def test_robust_rule_ignores_units_and_takes_frequencies(Model):
    repeated = Model(robust=True).fit(X.repeat(WEIGHTS, 0), Y.repeat(WEIGHTS)).predict_proba(X)
    scaled = (X + 100) * [1e-9, 1, 1e9, 3]
    close(Model(robust=True).fit(scaled, Y, WEIGHTS).predict_proba(scaled), repeated, 1e-8)
    with pytest.raises(DiscrimError, match="lie in a plane"):
        Model(robust=True).fit(np.column_stack([X, np.arange(300) % 7 == 0]), Y)


def test_shape_and_mardia(engine):
    columns = dict(enumerate(SKEWED.T)) | {"g": Y, "w": WEIGHTS}
    tables = analyze(columns, "g", weights="w").tables
    groups = [SKEWED.repeat(WEIGHTS, 0)[Y.repeat(WEIGHTS) == c] for c in range(3)]
    for name, statistic in ("skewness", stats.skew), ("kurtosis", stats.kurtosis):
        close(tables["shape"][name], np.array([statistic(g, bias=False) for g in groups]).T.ravel())
    centred = [g - g.mean(axis=0) for g in groups]
    products = [g @ np.linalg.solve(np.cov(g.T, ddof=0), g.T) for g in centred]
    close(tables["mardia"]["skewness"], [np.mean(each**3) for each in products])
    close(tables["mardia"]["kurtosis"], [np.mean(np.diag(each) ** 2) for each in products])


def test_mardia_holds_its_level():
    rows = np.random.default_rng(0).normal(size=(200 * 400, 3))
    found = analyze(dict(enumerate(rows.T)) | {"g": np.arange(len(rows)) % 200}, "g").tables[
        "mardia"
    ]
    for name in "p skewness", "p kurtosis":
        assert 0.01 < np.mean(found[name] < 0.05) < 0.1


def test_remedies_fit_the_shapes():
    rng, y = np.random.default_rng(0), np.arange(3000) % 2
    shapes = {
        "": rng.normal(size=3000),
        "Box-Cox": rng.lognormal(size=3000),
        "ranks, or Box-Cox with a shift": rng.exponential(size=3000) - 2,
        "the robust rule, or ranks": rng.laplace(size=3000),
        "the kernel or neighbour rule": rng.choice([-3, 3], 3000) + rng.normal(size=3000),
    }
    study = analyze({f"x{j}": x + y for j, x in enumerate(shapes.values())} | {"g": y}, "g")
    assert list(study.tables["remedies"]["remedy"]) == list(shapes)
    assert "“x1”; compare Box-Cox" in study.summary[-1]


@pytest.mark.parametrize("rule", [discrim.NeighborsDA(7), discrim.KernelDA("biweight")])
def test_study_of_a_nonparametric_rule(rule):
    study = analyze(dict(enumerate(X.T)) | {"g": Y}, "g", rule=rule)
    close(study.tables["posteriors"].to_frame(), rule.fit(X, Y).predict_proba(X))
    close(study.tables["hit_rates"]["hit rate"][2], discrim.leave_one_out(rule, X, Y).accuracy)
    assert (study.tables["casewise"]["second"] != study.tables["casewise"]["predicted"]).all()
    assert "rule differs" in study.to_html()


@pytest.mark.parametrize("Model", [LDA, QDA])
def test_robust_rule_with_a_huge_placeholder(Model):
    rows = X.copy()
    rows[1:19, 2] += 15
    expected = Model(robust=True).fit(rows[1:], Y[1:]).means_
    rows[0] = 999_999_999
    close(Model(robust=True).fit(rows, Y).means_, expected, 0.1)


def test_robust_rule_keeps_clean_small_classes():
    rng, y = np.random.default_rng(0), np.arange(500) % 10
    rows = rng.normal(size=(500, 10)) + y[:, None]
    plain, robust = (QDA(robust=flag).fit(rows, y).log_determinants_ for flag in (False, True))
    assert abs(np.mean(robust - plain)) < 1  # the MCD alone is 4 or more too low


def test_flags_and_fractions_as_categories(tmp_path):
    frame = pd.DataFrame(
        {"x": SKEWED[:, 0], "flag": X[:, 1] > 0, "dose": (WEIGHTS + 1) / 2, "g": Y}
    )
    close(
        Coder(["flag"], {"dose": [1.5, 1, 0.5]}).fit_transform(frame)[:3, 2], [250.5, 150.5, 50.5]
    )
    powers = analyze(frame, "g", transform="box_cox").tables["powers"]["power"]
    assert np.isnan(powers).tolist() == [False, True, False]
    frame.to_parquet(tmp_path / "t.parquet")
    studies = [
        analyze(x, "g", categorical=["flag", "dose"]) for x in (frame, tmp_path / "t.parquet")
    ]
    close(*(study.tables["coding"]["value"] for study in studies))
    with pytest.raises(DiscrimError, match="name it as categorical"):
        analyze(frame.assign(kids=np.array(["1", "2", "3+"])[WEIGHTS]), "g", ["x", "kids"])
