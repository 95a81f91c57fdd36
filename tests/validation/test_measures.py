"""Measures of a classification, against published figures and other programs."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from discrim import LDA, DiscrimError, assess, leave_one_out, permutation_test
from textbook import close, posterior, random_table


def survey(**options):
    """Groups of 60 and 40 with 50 and 37 hits (Salvador Figueras, 2000)."""
    return assess([1] * 60 + [2] * 40, [1] * 50 + [2] * 10 + [1] * 3 + [2] * 37, **options)


def test_proportional_chance():
    chance = survey().chance()
    close(chance.expected, [36, 16, 52])
    close(chance.z.round(2), [3.69, 6.78, 7.01])
    close((100 * chance.improvement).round(2), [58.33, 87.50, 72.92])


def test_maximum_chance_and_press_q():
    chance = survey().chance("maximum")
    close([chance.z[-1], chance.improvement[-1]], [27 / 24**0.5, 27 / 40])
    close(survey().press_q().statistic, stats.chisquare([87, 13]).statistic)


def test_press_q_has_a_p_only_where_it_holds():
    y = np.arange(100) % 2
    predicted = np.where(np.arange(100) < 64, y, 1 - y)
    close(assess(y, predicted).press_q(), stats.chisquare([64, 36]))
    assert np.isnan(assess(y, 1 - predicted).press_q().p)  # as large, from a bad rule
    assert np.isnan(assess([0] * 950 + [1] * 50, [0] * 1000).press_q().p)


def test_always_choosing_the_largest_class_is_no_skill():
    result = assess([0] * 350 + [1] * 150, [0] * 500)
    assert result.chance().z[-1] > 5
    assert np.isnan(result.chance().p).all()
    assert result.skill().p.tolist() == [1, 1, 1]


def test_skill_against_shuffled_decisions():
    rng = np.random.default_rng(0)
    y, predicted = rng.choice(3, 400, p=[0.7, 0.2, 0.1]), rng.choice(3, 400, p=[0.5, 0.1, 0.4])
    predicted[:30] = y[:30]
    shuffles = rng.permuted(np.tile(predicted, (20_000, 1)), axis=1)
    found, hits = assess(y, predicted).skill(), (shuffles == y).sum(axis=1)
    close(found.expected[-1], hits.mean(), 0.002)
    close(found.p[-1], stats.norm.sf((found.hits[-1] - 1 - hits.mean()) / hits.std()), 0.003)
    exact = stats.fisher_exact(metrics.confusion_matrix(y == 0, predicted == 0), "greater")
    close(found.p[0], exact.pvalue, 0.003)


def test_figures_about_new_cases_are_weighted_to_the_priors():
    """A balanced sample with the true priors must agree with a sample of the population."""
    rng, priors = np.random.default_rng(0), [0.967, 0.033]
    y, new = np.arange(40_000) % 2, (rng.random(600_000) < priors[1]) * 1
    rows, fresh = (rng.normal(2.0 * labels)[:, None] for labels in (y, new))
    model = LDA(priors).fit(rows, y)
    found = leave_one_out(model, rows, y)
    truth = assess(new, model.predict(fresh), model.predict_proba(fresh))
    close(1 - found.error_rate, truth.accuracy, 0.002)
    close(found.gains().lift, truth.gains().lift, 0.03)
    close(found.calibration(bins=2).observed, truth.calibration(bins=2).observed, 0.03)
    close(found.best_cutoff(1.5, 30).cutoff, 1.5 / 30, 0.015)
    assert found.counts.tolist() == [20_000, 20_000]


def test_sampling_weights_count_for_their_effective_size():
    weights = np.random.default_rng(0).uniform(50, 300, 100)
    expected = [w.sum() ** 2 / (w @ w) for w in (weights[:60], weights[60:])]
    close(survey(sample_weight=weights).sizes, expected)
    close(survey(sample_weight=weights.round()).size, weights.round().sum())


def test_rates_and_costs():
    result = survey(priors={1: 0.2, 2: 0.8}, costs={1: {2: 5}})
    assert result.confusion.tolist() == [[50, 10], [3, 37]]
    close([result.accuracy, *result.hit_rates], [0.87, 50 / 60, 37 / 40])
    close(result.error_rate, 0.2 * 10 / 60 + 0.8 * 3 / 40)
    close(result.expected_cost, 0.2 * 50 / 60 + 0.8 * 3 / 40)


def test_weights_scaled_down_leave_the_tests_alone():
    close(survey(sample_weight=np.full(100, 0.01)).chance().z, survey().chance().z)


X, Y = random_table(0, 500, k=2)
CHANCES = posterior(X, Y)


def test_log_loss_and_calibration():
    result = assess(Y, CHANCES.argmax(axis=1), CHANCES)
    close(result.log_loss, metrics.log_loss(Y, CHANCES))
    table = result.calibration(bins=5)
    close([table.observed, table.predicted], calibration_curve(Y, CHANCES[:, 1], n_bins=5))


def scored(y, scores, **options):
    return assess(y, y, np.column_stack([1 - np.array(scores), scores]), **options)


@pytest.mark.parametrize("y", [[1, 1, 0, 0, 0], [1, 0, 0, 1, 0]])
def test_gains_run_straight_through_ties(y):
    gains = scored(y, [0.9, 0.5, 0.5, 0.5, 0.1]).gains(fractions=[0.2, 0.4, 0.8, 1])
    close(gains.gain, [1 / 2, 2 / 3, 1, 1])
    close(gains.lift, [2.5, 5 / 3, 1.25, 1])


def test_best_cutoff_by_brute_force():
    scores, weights = CHANCES[:, 1].round(1), np.arange(500) % 3 + 1
    profits = {c: weights @ ((scores >= c) * (10 * Y - 3)) for c in np.unique(scores)}
    best = scored(Y, scores, sample_weight=weights).best_cutoff(cost=3, margin=10)
    close([best.cutoff, best.profit], [max(profits, key=profits.get), max(profits.values())])
    assert scored(Y, scores).best_cutoff(cost=11, margin=10) == (np.inf, 0, 0)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda: survey().gains(), "posteriors"),
        (lambda: assess([0, 1, 2], [0, 1, 2], np.eye(3)).gains(), "name the positive"),
        (lambda: assess([0, 1], [0, 1], np.eye(2), classes=[1, 0]), "sorted order"),
        (lambda: assess([0, 1], [0, 1], np.eye(2) - 3), "probabilities"),
        (lambda: assess([0, 1], [0]), "2 predictions"),
        (lambda: assess([0, 1], ["0", "1"]), "mixed types"),
        (lambda: scored([0, 1], [0.2, 0.7]).gains(fractions=[0]), "fractions"),
    ],
)
def test_bad_requests(call, match):
    with pytest.raises(DiscrimError, match=match):
        call()


def test_permutation_test_finds_signal():
    test = permutation_test(LDA(), X[:80], Y[:80], n_permutations=49)
    assert (test.accuracy, test.p) == (leave_one_out(LDA(), X[:80], Y[:80]).accuracy, 1 / 50)


@pytest.mark.simulation
def test_permutation_test_holds_its_level_on_noise():
    noise = np.random.default_rng(0).normal(size=(40, 30, 3))
    p = [permutation_test(LDA(), rows, np.arange(30) % 2, n_permutations=9).p for rows in noise]
    assert 0.45 < np.mean(p) < 0.75  # 0.55 without ties, and more with them


def test_permutation_between_groups_that_have_one_label():
    y, groups = np.arange(120) // 60, np.arange(120) // 6
    rows = np.random.default_rng(0).normal(3 * y[:, None], size=(120, 2))
    assert permutation_test(LDA(), rows, y, 4, 19, groups=groups).p == 1 / 20
