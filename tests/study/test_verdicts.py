"""What a study claims, in seeded simulations where the truth is known."""

import json
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline

import discrim
from cases import every_case, load
from discrim import LDA, DiscrimError, DiscrimWarning, KernelDA, NeighborsDA, Stepwise, analyze
from discrim.data.labelled import label
from discrim.inference.outlying import allowing_for_outlying_rows
from discrim.rows.table import Table
from textbook import close

pytestmark = pytest.mark.filterwarnings("ignore::discrim.DiscrimWarning")

WEIGHTS = {
    "uniform": lambda rng, y: rng.uniform(50, 300, len(y)),
    "lognormal": lambda rng, y: (w := rng.lognormal(size=len(y))) / w.sum(),
    "by group": lambda rng, y: np.where(y, 1, 3) * rng.uniform(1, 2, len(y)),
    "whole": lambda rng, y: rng.integers(50, 300, len(y)),
}


@dataclass
class Design:
    sizes: tuple = (50, 50)
    columns: int = 4
    options: dict = field(default_factory=dict)
    weights: str | None = None
    repeats: int = 1
    levels: int = 0
    runs: int = 100
    step: float = 0  # to which the values are rounded
    gaps: float = 0  # their share; the categories are then text, and most of them are rare

    def draw(self, rng, signal, times=1):
        """Half of the columns, or at least two, carry the signal. Categories are noise."""
        y = rng.permutation(np.repeat(np.arange(len(self.sizes)), np.array(self.sizes) * times))
        X = rng.normal(size=(len(y), self.columns))
        X[:, : max(self.columns // 2, 2)] += signal * y[:, None]
        X = (X / self.step).round() * self.step if self.step else X
        data = pd.DataFrame(np.exp(X) if "transform" in self.options else X).add_prefix("x")
        if self.levels:
            data["c"] = rng.integers(self.levels, size=len(y))
        if self.levels and self.gaps:
            data["c"] = [f"c{int(self.levels**x)}" for x in rng.random(len(y))]
        if self.gaps:
            data = data.mask(rng.random(data.shape) < self.gaps)
        if self.weights:
            data["w"] = WEIGHTS[self.weights](rng, y)
        return data.assign(g=y)

    def run(self, seed, signal):
        """The verdicts, and the rule's true hit rate in the population."""
        rng = np.random.default_rng(seed)
        data = self.draw(rng, signal)
        data = data.loc[data.index.repeat(self.repeats)].reset_index(drop=True)
        study = analyze(data, "g", weights=self.weights and "w", **self.options)
        if study.verdicts["hit_rate"] is None:
            return study.verdicts, np.nan
        fresh, model = self.draw(rng, signal, 10), study.model
        hits = model.predict(fresh[list(model.feature_names_in_)]) == fresh["g"]
        return study.verdicts, study.tables["priors"]["prior"] @ hits.groupby(fresh["g"]).mean()


FILL = {"categorical": "auto", "missing": "fill"}
DESIGNS = {
    "default": Design(),
    "unequal groups": Design((140, 60)),
    "rare group": Design((380, 20)),
    "three groups": Design((60, 40, 20)),
    "equal priors": Design((160, 40), options={"priors": "equal"}),
    "given priors": Design((100, 100), options={"priors": [0.9, 0.1]}),
    "costs": Design((160, 40), options={"costs": [[0, 1], [6, 0]]}),
    "uniform weights": Design(weights="uniform"),
    "lognormal weights": Design((100, 100), weights="lognormal"),
    "weights by group": Design(weights="by group"),
    "whole weights": Design(weights="whole"),
    "whole weights, neighbours": Design(weights="whole", options={"rule": "neighbors"}),
    "every row twice": Design(repeats=2),
    "every row twice, kernel": Design(repeats=2, options={"rule": "kernel"}),
    "answers twice, kernel": Design(columns=20, repeats=2, step=1, options={"rule": "kernel"}),
    "rounded, whole weights": Design((100, 100), 2, {"rule": "neighbors"}, "whole", step=0.1),
    "rounded, no copies": Design((150, 150), 2, {"rule": "neighbors"}, step=0.5),
    "quadratic": Design((70, 30), options={"rule": "quadratic"}),
    "rule by a test": Design(options={"rule": "auto"}),
    "neighbours": Design((70, 30), options={"rule": "neighbors"}),
    "kernel": Design((70, 30), options={"rule": "kernel"}),
    "shrinkage, wide": Design((24, 16), 50, {"shrinkage": "auto"}),
    "robust": Design((40, 40), 2, {"robust": True}, runs=60),
    "stepwise": Design((110, 110), 30, {"stepwise": True}, runs=40),
    "stepwise, few variables": Design((30, 30), 8, {"stepwise": True}, runs=60),
    "stepwise, wide": Design((15, 15), 40, {"stepwise": True}, runs=60),
    "box_cox": Design((110, 100), 2, {"transform": "box_cox"}, runs=60),
    "ranks": Design((110, 100), 2, {"transform": "ranks"}, runs=60),
    "indicators": Design((210, 90), 2, {"categorical": "c"}, levels=30),
    "scores": Design((210, 90), 2, {"categorical": "c", "nominal": "scores"}, levels=30),
    "ordered": Design((110, 100), 2, {"ordered": {"c": range(5)}}, levels=5, runs=60),
    "filled": Design((140, 70), options=FILL, levels=40, gaps=0.1),
    "filled, rare group": Design((285, 15), 8, FILL, levels=40, gaps=0.01),
    "filled, weights": Design((110, 100), options=FILL, weights="lognormal", levels=9, gaps=0.1),
    "filled, stepwise": Design((110, 100), 10, FILL | {"stepwise": True}, levels=20, gaps=0.1),
    "filled, quadratic": Design(
        (140, 70), options=FILL | {"rule": "quadratic", "shrinkage": "auto"}, levels=20, gaps=0.1
    ),
    "filled, ranks": Design((110, 100), 2, FILL | {"transform": "ranks"}, gaps=0.1, runs=60),
}

# One of each kind. The others are quick enough for CI only in the ten runs with a signal.
MAIN_DESIGNS = {
    *("default", "rare group", "given priors", "costs", "lognormal weights", "whole weights"),
    *("every row twice, kernel", "quadratic", "neighbours", "stepwise, few variables"),
    *("box_cox", "ordered", "filled"),
}


@pytest.mark.simulation
@pytest.mark.parametrize(
    "name",
    [x if x in MAIN_DESIGNS else pytest.param(x, marks=pytest.mark.exhaustive) for x in DESIGNS],
)
def test_noise_is_seldom_a_finding(name):
    design = DESIGNS[name]
    verdicts, truths = zip(*(design.run(seed, 0) for seed in range(design.runs)), strict=True)
    assert np.mean([bool(x["groups_differ"] or x["beats_chance"]) for x in verdicts]) <= 0.1
    claimed = np.array([x["hit_rate"] for x in verdicts], float)
    assert abs(np.nanmean(claimed - truths)) < 0.03


@pytest.mark.simulation
@pytest.mark.parametrize("name", DESIGNS)
def test_clear_signal_is_found(name):
    verdicts, truths = zip(*(DESIGNS[name].run(seed, 2) for seed in range(10)), strict=True)
    assert np.mean([bool(x["groups_differ"] and x["beats_chance"]) for x in verdicts]) >= 0.9
    assert abs(np.mean([x["hit_rate"] for x in verdicts]) - np.mean(truths)) < 0.03


def words(study):
    return " ".join(study.summary)


def noise(sizes=(50, 50), columns=4, seed=0, **more):
    return Design(sizes, columns, **more).draw(np.random.default_rng(seed), 0)


@pytest.mark.parametrize("sizes", [(350, 150), (950, 50)])
def test_choosing_the_largest_group_is_no_skill(sizes):
    study = analyze(noise(sizes), "g")
    assert study.verdicts["beats_chance"] is False
    assert "not significantly better than chance" in words(study)
    assert not (study.tables["chance"]["p"] < 0.05).any()
    assert (study.tables["chance"]["p of skill"][:-1] > 0.05).all()
    assert np.isnan(study.tables["press_q"]["p"]).all()
    assert json.loads(study.to_json())["verdicts"] == study.verdicts


def test_verdict_after_a_search_tests_all_the_variables():
    data = noise((110, 110), 30, seed=1)
    study = analyze(data, "g", stepwise=True)
    assert study.tables["manova"]["p"][0] < 0.05 < analyze(data, "g").tables["manova"]["p"][0]
    assert study.verdicts["groups_differ"] is False
    assert "The groups differ" not in words(study)
    assert "canonical function" not in words(study)
    rates = study.tables["hit_rates"].to_frame()
    assert rates.index[rates["supported"]].tolist() == ["chance"]
    close([rates.loc["chance", "hit rate"], study.verdicts["hit_rate"]], [0.5, 0.5])


def test_rule_may_find_a_difference_that_the_means_do_not_show():
    data = noise((200, 200), 2)
    data[["x0", "x1"]] -= data.groupby("g").transform("mean")
    data.loc[data["g"] == 1, ["x0", "x1"]] *= 4
    study = analyze(data, "g", rule="quadratic")
    assert study.verdicts["groups_differ"] is study.verdicts["beats_chance"] is True
    assert "no clear evidence that their means differ" in words(study)


def test_verdicts_that_are_undefined():
    data = noise()
    leak = analyze(data.assign(leak=data["g"] * 2.5), "g")
    assert leak.verdicts == {"groups_differ": None, "beats_chance": None, "hit_rate": None}
    clusters = analyze(data, discrim.cluster(data[["x0", "x1"]], "ward"), n_clusters=2).verdicts
    assert clusters["groups_differ"] is clusters["beats_chance"] is None
    assert clusters["hit_rate"] > 0.8


@pytest.mark.simulation
def test_rare_categories_in_a_small_group_keep_the_level():
    rng, p = np.random.default_rng(0), []
    levels = np.unique(rng.integers(60, size=200), return_inverse=True)[1]
    table = Table(np.eye(levels.max() + 1)[levels][:, 1:])
    for _ in range(400):
        data = label(table, (rng.permutation(200) < 5) * 1)
        s = data.scatter(pooled=True)
        test = discrim.manova(s).wilks
        p.append([test.p, allowing_for_outlying_rows(test, data, s).p])
    plain, corrected = np.mean(np.array(p) < 0.05, axis=0)
    assert corrected < 0.08 < 0.12 < plain


@pytest.mark.parametrize("kind", ["uniform", "lognormal", "by group"])
def test_tests_go_by_the_effective_sample_size(kind, library):
    data = noise(weights=kind)
    X, y, w = data.filter(like="x").to_numpy(), data["g"].to_numpy(), data["w"].to_numpy()
    sizes = np.array([w[y == c].sum() ** 2 / np.sum(w[y == c] ** 2) for c in (0, 1)])
    means = [np.average(X[y == c], 0, w[y == c]) for c in (0, 1)]
    sds = [np.cov(X[y == c].T, aweights=w[y == c]).diagonal() ** 0.5 for c in (0, 1)]
    expected = stats.ttest_ind_from_stats(means[0], sds[0], sizes[0], means[1], sds[1], sizes[1])

    def in_two_parts(X, y, w):
        parts = slice(0, 30), slice(30, 100)
        return sum(discrim.scatter(X[rows, :], y[rows], 2, w[rows]) for rows in parts)

    close(discrim.anova(library.call(in_two_parts, X, y, w)).p, expected.pvalue)
    study = analyze(data, "g", weights="w")
    close(study.tables["anova"]["p"], expected.pvalue)
    close(study.tables["means"]["all groups"], np.average(X, 0, w))
    assert f"effective sample size, which is {sizes.sum():.0f}" in words(study)


@pytest.mark.simulation
def test_search_on_sampling_weights_keeps_its_level():
    entered = []
    for seed in range(200):
        data = noise(columns=1, seed=seed, weights="uniform")
        entered.append(len(Stepwise().fit(data[["x0"]], data["g"], data["w"]).selected_))
    assert 0.02 <= np.mean(entered) <= 0.08


@pytest.mark.parametrize("rule", [NeighborsDA(), KernelDA()], ids=repr)
@pytest.mark.parametrize("cv", ["loo", 5, 0.3])
def test_copies_of_a_continuous_row_leave_together(rule, cv):
    data, counts = noise((100, 100)), np.arange(200) % 4 + 2
    X, y = data.filter(like="x").to_numpy(), data["g"].to_numpy()
    weighted = discrim.cross_validate(rule, X, y, cv, counts)
    repeated = discrim.cross_validate(rule, X.repeat(counts, 0), y.repeat(counts), cv)
    assert (weighted.confusion == repeated.confusion).all()
    close(repeated.posterior, weighted.posterior.repeat(counts[weighted.rows], 0))
    assert (repeated.codes == y.repeat(counts)[repeated.rows]).all()
    assert abs(repeated.accuracy - 0.5) < 0.12


def test_study_of_copies_equals_refits_without_each_row():
    data = noise(weights="whole")
    X, y, w = data.filter(like="x").to_numpy(), data["g"].to_numpy(), data["w"].to_numpy()
    model, each = LDA(np.bincount(y, w) / w.sum()), np.arange(100)
    hits = [model.fit(X, y, w * (each != i)).predict(X[[i]])[0] == y[i] for i in each]
    study = analyze(data, "g", weights="w")
    close(study.verdicts["hit_rate"], np.average(hits, weights=w))
    assert "copies of 100 distinct rows" in words(study)
    assert "Nothing checked here casts doubt" in words(study)
    assert "linear rule" in words(analyze(data, "g", weights="w", rule="auto"))


def test_table_of_frequencies_counts_every_case():
    table = pd.DataFrame({"dose": np.tile(np.arange(12) * 0.37, 2), "g": np.repeat([0, 1], 12)})
    table["w"] = np.r_[np.arange(400, 160, -20), np.arange(200, 440, 20)]
    study = analyze(table, "g", weights="w")
    assert study.verdicts["groups_differ"] is study.verdicts["beats_chance"] is True
    assert "copies" not in words(study)


def test_many_rows_of_zeros_are_not_copies():
    data = noise((300, 100), 30)
    data.loc[data.index[data["g"] == 0][:200], data.columns[:-1]] = 0.0
    data[data.abs() < 0.5] = 0
    assert "copies" not in words(analyze(data, "g"))


@every_case
def test_textbook_tables_have_no_copies(name):
    case = load(name)
    study = analyze(dict(enumerate(case.X.T)) | {"g": case.labels}, "g")
    hits = np.trace(case.computed["lda"]["proportional"]["loo"]["confusion"])
    assert study.verdicts["hit_rate"] == hits / len(case.X)
    assert "copies" not in words(study)


def test_hit_rate_and_lift_are_those_of_the_population():
    rng, y = np.random.default_rng(0), np.arange(6000) % 2
    data = {"x": rng.normal(2.0 * y), "g": np.where(y, "default", "paid")}
    study = analyze(data, "g", priors={"default": 0.033, "paid": 0.967})
    cutoff = 1 + np.log(0.967 / 0.033) / 2
    truth = 0.967 * stats.norm.cdf(cutoff) + 0.033 * stats.norm.sf(cutoff - 2)
    close(study.verdicts["hit_rate"], truth, 0.003)
    assert "about 97% of new cases" in words(study)
    cutoffs = np.linspace(0, 3, 3001)
    shares = 0.967 * stats.norm.sf(cutoffs) + 0.033 * stats.norm.sf(cutoffs - 2)
    found = stats.norm.sf(cutoffs[np.argmin(abs(shares - 0.1))] - 2)
    close(study.tables["gains"]["lift"][0], found / 0.1, 0.03)
    assert study.tables["leave_one_out"].values[:, :2].sum(axis=1).tolist() == [3000, 3000]


@pytest.mark.filterwarnings("error::discrim.DiscrimWarning")
def test_search_stops_well_before_it_saturates():
    data = noise((20, 20), 500)
    X, y = data.filter(like="x"), data["g"]
    with pytest.warns(DiscrimWarning, match="stopped at 12 variables.*third of the 38 degrees"):
        model = make_pipeline(Stepwise(), LDA()).fit(X, y)
    assert len(model[0].selected_) == 12
    assert len(Stepwise(max_features=15).fit(X, y).selected_) == 15


def test_infinity_has_one_row_number_in_a_file(tmp_path):
    data, path = noise(levels=3), tmp_path / "t.csv"
    data.loc[0, "x1"] = np.inf
    data.to_csv(path, index=False)
    for call in LDA().fit, analyze, lambda *x: analyze(*x, categorical="c", transform="ranks"):
        with pytest.raises(
            DiscrimError, match=r"infinity in row 1 of the data in t\.csv, column 'x1'"
        ):
            call(path, "g")
